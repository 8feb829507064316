"""What a bot keeps across saves and restarts, and what runs of earlier releases still tell."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import reinforge
from reinforge.bot.record import DecisionRow, LiveRecord
from reinforge.cli.main import main
from reinforge.config import load_settings
from reinforge.data.candles import read_candles
from reinforge.data.pair import PairData
from reinforge.models.store import stored_models
from reinforge.models.traded import TradedModels, traded_models
from reinforge.records.fills import Fill
from reinforge.records.live import load_live
from reinforge.records.orders import SentOrder, append_order, load_orders
from reinforge.records.run import RunInfo
from reinforge.records.trades import TradeRecord
from reinforge.sim.market import make_rules
from tests.support.wallet import Wallet

PAIR, FEE, SAMPLES = "BTC/USDT", 0.001, Path(__file__).parents[1] / "formats"
DATES = pd.date_range("2024-01-31 21:00", periods=8, freq="h", tz="UTC")  # into a new month
CLOSES = np.array([100.0, 102, 99, 103, 108, 104, 110, 111])
FRAME = pd.DataFrame({"date": DATES, "open": np.r_[100, CLOSES[:-1]], "close": CLOSES}).assign(
    high=120.0, low=90.0, volume=1e6
)
HOURS = [date.timestamp() for date in DATES]


def as_freqtrade_knows_it(row):
    """The trades at a row's close, and the funding of the open one.

    The entry fills in two parts, and is dated by its last. A reduction is heard of a candle late.
    """
    entry = Fill(HOURS[1] + 5, 100.0, 1.0, FEE * 100, order_id="in", order_time=HOURS[1] + 5)
    if row >= 3:
        entry = entry._replace(time=HOURS[3] + 900, price=98.0, amount=3.0, fee=FEE * 294)
    fills = [entry] + [Fill(HOURS[4] + 3599, 107.0, -1.0, FEE * 107, order_id="less")] * (row >= 5)
    trade = TradeRecord(1, 1.0, FEE, fills, funding=-0.5 * row)
    if row < 6:
        return [trade] * (row >= 1), trade.funding
    fills.append(Fill(HOURS[6] + 2, 105.0, -2.0, FEE * 210, order_id="out"))
    profit = 107 + 210 - 294 - FEE * (107 + 210 + 294) - 2.75
    return [trade._replace(closed=HOURS[6] + 2, profit=profit, funding=-2.75)], 0.0


@pytest.mark.parametrize("restarts", [(), (2, 3)], ids=["one process", "restarted"])
def test_a_bot_that_saves_on_every_candle_books_each_fill_and_payment_once(tmp_path, restarts):
    info, known = RunInfo(id="live", kind="live", started=HOURS[1], wallet=1000), []
    data = PairData(
        PAIR, FRAME, read_candles(FRAME, 0.0, PAIR), make_rules(fee=FEE, candle_minutes=60)
    )
    for row in range(len(DATES)):
        if row in (0, *restarts):
            record = LiveRecord(tmp_path, load_settings({}), info, lambda pair, since: known)
        known[:], funding = as_freqtrade_knows_it(row)
        prices = {name: FRAME[name][row] for name in ("open", "close")}
        record.note(
            data.take(slice(row + 1)), DecisionRow(DATES[row], **prices, open_funding=funding)
        )
        record.save([])

    run, wallet, worths = load_live(tmp_path), Wallet(FEE), []
    fills = {1: (1, 100), 3: (2, 97), 5: (-1, 107), 6: (-2, 105)}
    for row in range(1, len(DATES)):
        wallet.fill(*fills.get(row, (0, 0)))
        worths.append(wallet.worth(CLOSES[row]) - min(0.5 * row, 2.75))
    np.testing.assert_allclose(1000 * run.gains.cumsum(), worths)
    np.testing.assert_allclose(run.fills[["amount", "price"]], list(fills.values()))
    assert run.candles[PAIR]["funding"].tolist() == [-0.5] * 5 + [-0.25, 0]
    assert run.trades["profit_abs"].item() == pytest.approx(worths[-1]) and not run.lacks


def test_an_order_that_a_kill_cut_short_costs_no_other(tmp_path):
    orders = [SentOrder(moment, PAIR, -1.0, 100.0, True, False, "7") for moment in HOURS[:5]]
    append_order(tmp_path, orders[0])
    (path,) = tmp_path.glob("records/*")
    path.write_text(path.read_text()[:-9])

    for order in orders[1:]:
        append_order(tmp_path, order)

    assert load_orders(tmp_path)["date"].tolist() == DATES[1:5].tolist()


def unpacked(release, user_dir):
    shutil.unpack_archive(SAMPLES / f"{release}.zip", root := user_dir / "models" / "old")
    return root


def test_a_bot_keeps_each_model_once_and_drops_the_oldest_beyond_a_size(tmp_path):
    files = stored_models(unpacked("0.2.0", tmp_path), PAIR)[0]
    model, size = files.load(), sum(path.stat().st_size for path in files.folder.iterdir())

    def note(kept, *train_ends):
        for end in train_ends:
            kept.note(PAIR, replace(model, train_end=end), date=next(dates))
        return [(first, files.load().train_end) for first, files in traded_models(tmp_path, PAIR)]

    dates = iter(range(100, 200))
    assert note(TradedModels(tmp_path), 1, 1, 2) == [(100, 1), (102, 2)]
    # After a restart, and going back to an earlier model.
    assert note(TradedModels(tmp_path), 2, 1) == [(100, 1), (102, 2), (104, 1)]
    assert note(TradedModels(tmp_path, most_bytes=size // 10), 3) == [(105, 3)]


@pytest.mark.parametrize("release", ["0.1.0", "0.2.0"])
def test_a_released_run_reports_and_says_what_it_lacks(release, tmp_path, capsys, caplog):
    root = unpacked(release, tmp_path)
    run = reinforge.load_run("old", tmp_path)

    assert main(["report", "old@backtest", "--userdir", str(tmp_path)]) == 0

    said = " ".join(capsys.readouterr().out.split())
    assert "fills" in run.lacks and all(name in said for name in run.lacks)
    assert run.fills.empty and "lacks the fills" in caplog.text
    assert run.attribution.sum(axis=None) == pytest.approx(run.total_return) != 0
    assert run.weights.abs().max(axis=None) > 0 and run.trades["fees"].isna().all()
    assert "so it lacks fills" in str(run.explain(PAIR))
    assert "Where the money came from" in (root / "report.html").read_text("utf-8")
