"""Two runs side by side, a run's fragility, and the count of runs tried."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import reinforge
from benchmarks.ladder_markets import LadderMarket
from reinforge.cli.main import main
from reinforge.records.run import RunInfo
from reinforge.records.tries import count_tries
from reinforge.report import fragility
from reinforge.report.comparison import NO_DIFFERENCE, Comparison
from reinforge.report.verdict import TOO_LITTLE
from reinforge.walkforward.runs import load_run

MARKET = LadderMarket(strength=0.3, persistence=0.8, pairs=2, useless_features=2)
FRAMES = {
    f"P{number}/USDT": pair.candles
    for number, pair in enumerate(
        MARKET.generate(24 * 130, 0, pd.Timestamp("2022-10-01", tz="UTC"))
    )
}


def walk(folder, fee=MARKET.fee, frames=FRAMES, **algorithm):
    freqai = {
        "train_period_days": 50,
        "backtest_period_days": 16,
        "rl_config": {"model_type": "Planner", "pool_pairs": True},
        "model_training_parameters": algorithm,
    }
    reinforge.walk_forward(reinforge.Dataset.from_frames(frames, fee), freqai, folder=folder)
    return load_run(folder)


@pytest.fixture(scope="module")
def user_dir(tmp_path_factory):
    return tmp_path_factory.mktemp("user")


@pytest.fixture(scope="module")
def good(user_dir):
    return walk(user_dir / "models" / "good")


@pytest.fixture(scope="module")
def timid(user_dir):
    return walk(user_dir / "models" / "timid", cost_multiple=80)


def with_gains(run, change):
    candles = {pair: rows.assign(gain=change(rows)) for pair, rows in run.candles.items()}
    return replace(run, candles=candles)


def test_the_command_compares_an_identifier_with_a_run(user_dir, good, timid, capsys):
    assert main(["report", "--userdir", str(user_dir), "timid", good.info.id]) == 0

    said = " ".join(capsys.readouterr().out.split())
    made = [run.trades["profit_abs"].sum() / 2 for run in (timid, good)]
    assert "B did better." in said and "A made {:+.2%} and B {:+.2%}".format(*made) in said
    assert "model_training_parameters.cost_multiple: 80.0 in A, (default) in B" in said
    page = (user_dir / "models" / "good" / "comparison.html").read_text("utf-8")
    assert f'id="lead">{made[1] - made[0]:+.2%}<' in page


def test_a_lead_is_no_difference_if_days_or_trainings_disagree(good):
    rng, windows = np.random.default_rng(0), sorted(record.window for record in good.records)
    noisy = with_gains(good, lambda rows: rows["gain"] + rng.normal(0, 0.002, len(rows)))
    one_lucky_model = with_gains(
        noisy, lambda rows: rows["gain"] + 0.005 * (rows["window"] == windows[1])
    )
    only_model = with_gains(
        good, lambda rows: rows["gain"] + 0.005 * (rows["window"] == windows[1])
    )

    assert Comparison.of(good, good).headline == "No difference"
    assert Comparison.of(good, noisy).headline == NO_DIFFERENCE
    assert "rests on few models" in Comparison.of(good, one_lucky_model).reason
    assert Comparison.of(good, only_model).headline == TOO_LITTLE


def test_features_are_compared_and_runs_must_share_candles(good):
    a, b = (
        replace(good, info=good.info.model_copy(update={"features": names}))
        for names in (["%-a", "%-both"], ["%-both", "%-b"])
    )
    later = {
        pair: rows.assign(date=rows["date"] + pd.Timedelta(days=400))
        for pair, rows in good.candles.items()
    }

    assert Comparison.of(a, b).features() == (["%-a"], ["%-b"])
    with pytest.raises(reinforge.ReinforgeError, match="share no candles"):
        Comparison.of(good, replace(good, candles=later))


def test_fragility_agrees_with_the_trades_valued_afresh(good, tmp_path):
    as_run, dearer, late, without_best, _ = fragility.scenarios(good)

    # Planned as before, and charged twice.
    doubled = walk(tmp_path, fee=2 * MARKET.fee, cost_multiple=0.5)
    assert len(doubled.trades) == len(good.trades)
    assert as_run.net_return - dearer.net_return == pytest.approx(
        as_run.net_return - doubled.gains.sum(), rel=0.03
    )
    delayed = 0.0
    for trade in good.trades.itertuples():
        opens = FRAMES[trade.pair].set_index("date")["open"].shift(-1).ffill()
        delayed += (opens[trade.close_date] / opens[trade.open_date] - 1 - 2 * MARKET.fee) / 2
    assert as_run.net_return - late.net_return == pytest.approx(
        as_run.net_return - delayed, rel=0.1
    )
    assert without_best.net_return == pytest.approx(
        good.trades.groupby("pair")["profit_abs"].sum().min() / 2
    )
    years = fragility.years(good)
    assert [year.name for year in years] == ["2022", "2023"]
    assert sum(year.net_return for year in years) == pytest.approx(as_run.net_return)


def test_the_trend_rule_rides_a_rise_a_day_late_and_sits_out_a_fall(good):
    def trend(hourly):
        candles = {pair: rows.assign(market_return=hourly) for pair, rows in good.candles.items()}
        return fragility.trend_rule(replace(good, candles=candles))

    rising = trend(0.001)
    waited = (rising.index < rising.index[0].floor("D") + pd.Timedelta(days=2)).sum()
    assert rising.sum() == pytest.approx(0.001 * (len(rising) - waited) - MARKET.fee, abs=1e-5)
    assert not trend(-0.001).any()


def test_tries_are_other_results_on_the_same_candles(tmp_path):
    def store(identifier, result, timerange="20240101-20240301", pairs=("A/B",), n_trades=30):
        facts = {"total_return": result, "n_trades": n_trades, "timerange": timerange}
        info = RunInfo.starting(pairs=list(pairs), complete=True, **facts)
        info.save(tmp_path / identifier / "runs" / info.id / "run.json")
        return info

    mine = store("one", 0.1)
    store("one", 0.2)
    store("two", 0.3, "1704067200-", ("A/B", "C/B"))
    store("two", 0.1)  # a rerun
    store("two", 0.0, n_trades=0)
    store("two", 0.4, "20240220-20240601")
    store("two", 0.5, pairs=("C/B",))
    (tmp_path / "two" / "runs" / store("two", 0.6).id / "run.json").write_text("{")

    assert count_tries(mine, tmp_path) == 3
