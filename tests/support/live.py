import json

import numpy as np
import pandas as pd
import pytest

from reinforge import load_run
from reinforge.cli.main import main
from reinforge.offline.binance.ledger import read_ledger

DAY = "20240106-20240107"
LIKE_A_BACKTEST = "--lenient"  # no spread and no steps, so that amounts can be compared
TWO_LOOPS = "--loops=2"  # in a candle, where no stop or order depends on its prices


def faults(user, *scripted, markets=None):
    """The arguments with which a replay meets these faults, and these limits by pair."""
    user.write("faults.json", json.dumps({"faults": scripted, "markets": markets or {}}))
    return "--faults", user.path / "faults.json"


def ledger(user, kind):
    """The events of one kind that the replay's exchange has seen."""
    events = [event for event in read_ledger(user.path / "replay") if event["event"] == kind]
    frame = pd.DataFrame(events or {"time": [], "pair": []})
    return frame.assign(time=pd.to_datetime(frame["time"], unit="ms", utc=True))


def promote_and_freeze(user):
    assert main(user.reinforge("promote", "live")) == 0
    user.configure(freqai={"identifier": "live", "rl_config": {"freeze_model": True}})


def assert_replay_equals_backtest(user, model, candles, loops=TWO_LOOPS):
    """With a restart inside a candle, in the middle of an open trade."""
    trades = user.backtest(DAY, strategy="Ordinary", model=model).succeeded().trades
    expected = {pair: user.predictions(pair).set_index("date").head(candles) for pair in user.pairs}
    backtest = load_run(user.models.name, user.path).candles
    promote_and_freeze(user)
    first, last = expected[user.pairs[0]].index[[0, -1]] + pd.Timedelta(minutes=5)
    early = trades[(trades["trade_duration"] >= 15) & (trades["close_date"] < last)]
    pause = early["open_date"].iloc[len(early) // 2] + pd.Timedelta(minutes=6)

    for start, stop in (first, pause), (pause, last + pd.Timedelta(minutes=1)):
        period = f"{start:%Y%m%dT%H%M}-{stop:%Y%m%dT%H%M}"
        result = user.replay(period, LIKE_A_BACKTEST, loops, model=model).succeeded()
        assert not result.trained and "changes to" not in result.log
        assert stop != pause or result.trades["is_open"].any()

    for pair, backtested in expected.items():
        live = user.live_predictions(pair)
        assert live.index.is_unique
        for column in ("&-action", "do_predict"):
            assert live.loc[backtested.index, column].tolist() == backtested[column].tolist()
    closed = result.trades[result.trades["close_date"] < last].copy()
    trades = trades[trades["close_date"] < last]
    closed[["open_date", "close_date"]] = closed[["open_date", "close_date"]].apply(
        lambda dates: dates.dt.floor("5min")
    )
    columns = ["pair", "open_date", "close_date", "is_short", "exit_reason"]
    assert sorted(closed[columns].to_numpy().tolist()) == sorted(
        trades[columns].to_numpy().tolist()
    )
    # The two records tell the same story.
    bot = load_run("live", user.path / "replay").candles
    for pair in user.pairs:
        real = bot[bot["pair"] == pair].set_index("date")
        simulated = backtest.query("pair == @pair").set_index("date").loc[real.index]
        assert (
            len(real) == candles - 1 and real["entered"].tolist() == simulated["entered"].tolist()
        )
        np.testing.assert_allclose(real["held"], simulated["held"], atol=1e-2)
        own = result.trades.query("pair == @pair and close_date < @last")
        until_flat = real.loc[real.index <= own["close_date"].max(), "gain"]
        assert until_flat.sum() == pytest.approx(own["close_profit_abs"].sum())
    assert main(["report", "live", "--userdir", str(user.path / "replay")]) == 0
    return closed


def replay_beside_backtest(user, strategy, model, hours):
    """Return the backtest's candles and a frozen bot's, for the same pairs and dates."""
    timerange = f"20240106T0000-20240106T{hours + 1:02}00"
    user.backtest(timerange, strategy=strategy, model=model).succeeded()
    backtest = load_run(user.models.name, user.path).candles.set_index(["pair", "date"])
    promote_and_freeze(user)
    period = f"20240106T0005-20240106T{hours:02}01"
    user.replay(period, LIKE_A_BACKTEST, TWO_LOOPS, strategy=strategy, model=model).succeeded()
    bot = load_run("live", user.path / "replay").candles.query("window > 0")
    assert len(bot) == len(user.pairs) * (12 * hours - 1)
    same_rows = backtest.loc[pd.MultiIndex.from_frame(bot[["pair", "date"]])]
    return same_rows.reset_index(), bot.reset_index(drop=True)
