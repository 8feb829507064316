"""The portfolio's Planner through the API."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import reinforge
from benchmarks.portfolio_markets import MARKETS, START
from reinforge.records.training import TrainingRecord

pytestmark = pytest.mark.slow

SMALL = {"pairs": 6, "features": 3, "train_days": 30, "trade_days": 30}
BOOK = replace(MARKETS["relative"], strength=0.05, funding=0.0003, **SMALL).generate(0)
PORTFOLIO = {"target_volatility": 0.15, "max_gross": 3, "max_net": 3, "max_weight": 1}


def walk(frames, portfolio=PORTFOLIO, window=15, can_short=True, rl=(), **options):
    data = reinforge.Dataset.from_frames(frames, 0.0005, can_short=can_short)
    config = {
        "train_period_days": 30,
        "backtest_period_days": window,
        "activate_tensorboard": False,
        "rl_config": {"portfolio": portfolio, **dict(rl)},
    }
    return reinforge.walk_forward(data, config, **options)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("user") / "models" / "book"


@pytest.fixture(scope="module")
def run(folder):
    return walk(BOOK.frames, folder=folder)


def test_it_finds_a_relative_edge_and_trades_it_at_the_target(run):
    weights = BOOK.decided(run.weights)
    assert BOOK.share_of_optimum(weights) > 0.85
    assert 0.6 < BOOK.volatility(weights) / 0.15 < 1.2


def test_each_training_records_the_evidence(run):
    forecasts = [record.forecast for record in run._run.records]
    assert len(forecasts) == 2 and forecasts[0].evidence.p_value < 0.05
    assert list(forecasts[0].features.values()) == ["%-feature_0"]


def test_stored_windows_and_other_windows_give_the_same_weights(run, folder):
    np.testing.assert_array_equal(walk(BOOK.frames, folder=folder).weights, run.weights)
    np.testing.assert_allclose(walk(BOOK.frames, window=30).weights, run.weights, atol=0.005)


def test_later_candles_of_any_pair_change_no_earlier_weight(run):
    cut, frames = START + pd.Timedelta(days=50, hours=7), dict(BOOK.frames)
    changed, ended = BOOK.pairs[:2]
    frame = frames[changed] = frames[changed].copy()
    is_later = frame["date"] >= cut
    frame.loc[is_later, ["high", "close", "funding_rate", "%-feature_0"]] *= 1.2
    frames[ended] = frames[ended][frame["date"] <= cut + pd.Timedelta(hours=1)]

    weights = walk(frames).weights

    np.testing.assert_allclose(weights[:cut], run.weights[:cut], rtol=0, atol=1e-12)
    assert (weights - run.weights).abs().max(axis=None) > 0.01


def test_funding_alone_carries_a_book():
    book = replace(MARKETS["carry"], funding=0.0005, **SMALL).generate(1)
    assert book.share_of_optimum(book.decided(walk(book.frames, window=30).weights)) > 0.85


def test_luck_in_a_short_history_is_not_scaled_up_to_the_target():
    volatilities = []
    for seed in range(7):
        book = replace(MARKETS["carry"], funding=0.0005, **SMALL).generate(seed)
        without = {pair: frame.drop(columns="funding_rate") for pair, frame in book.frames.items()}
        volatilities.append(book.volatility(book.decided(walk(without, window=30).weights)))
    shares = np.array(volatilities) / PORTFOLIO["target_volatility"]
    assert np.median(shares) == 0 and 0 < shares[-1] < 0.4  # the last is the luckiest
    assert walk(without, window=30, rl={"require_edge": True}).trades.empty


def test_a_neutral_book_hedges_a_delisting_and_takes_up_a_listing():
    frames, (late, gone) = dict(BOOK.frames), BOOK.pairs[:2]
    frames[late], frames[gone] = frames[late].iloc[24 * 40 :], frames[gone].iloc[: 24 * 50]

    weights = walk(frames, {"max_net": 0}).weights

    listed, ended = (START + pd.Timedelta(days=days) for days in (40, 50))
    assert not weights[late][: listed + pd.Timedelta(hours=30)].any()
    assert weights[late][listed + pd.Timedelta(days=3) :].ne(0).mean() > 0.8
    assert weights.sum(axis=1).drop(ended).abs().max() < 0.002
    assert 0.5 < weights.abs().sum(axis=1).max() <= 1


def test_a_search_chooses_its_cost_multiple(tmp_path):
    data = reinforge.Dataset.from_frames(BOOK.frames, 0.0005, can_short=True)
    search = {"enabled": True, "n_trials": 3}

    reinforge.train(
        data, {"rl_config": {"portfolio": True}, "rl_config_optuna": search}, folder=tmp_path
    )

    (record,) = map(TrainingRecord.load, tmp_path.glob("records/pooled/[0-9]*.json"))
    values = {trial.params["cost_multiple"]: trial.value for trial in record.search.trials}
    assert len(set(values.values())) == 3
    assert record.validation.net_return == pytest.approx(max(values.values()))
