"""A model that keeps learning between trainings, in a walk forward and in the API."""

import numpy as np
import pandas as pd
import pytest

import reinforge
from reinforge import Dataset, Model
from reinforge.learners import forecasting
from reinforge.models import training_data, updating
from reinforge.models.store import ModelFiles
from reinforge.records.run import RunInfo
from reinforge.records.training import TrainingRecord, record_path
from reinforge.trading.alarm import add_paper_days
from reinforge.walkforward.pair_walk import walk_pair
from reinforge.walkforward.runs import last_models, save_run
from reinforge.walkforward.simulated_run import simulate
from reinforge.walkforward.walk import WalkForward
from reinforge.walkforward.windows import plan_windows
from tests.support.learning import (
    FREQAI,
    PAIRS,
    RL,
    core_of,
    day,
    flat_predictions,
    learning_frames,
    walked,
)
from tests.support.markets import START
from tests.support.turning import turning_frames

BTC, ETH, NEW = PAIRS
KINDS = {
    "alone": {"pool_pairs": False},
    "pool": {},
    "portfolio": {"portfolio": {"target_volatility": 0.2}},
}


def date(days, hours=0):
    return START + pd.Timedelta(days=days, hours=hours)


def dataset(frames, start=None, stop=None):
    rows = {
        pair: f[f["date"].between(start or START, stop or date(999))] for pair, f in frames.items()
    }
    return Dataset.from_frames({p: f for p, f in rows.items() if len(f)}, 0.0005, can_short=True)


def walk(frames, folder=None, **rl):
    return reinforge.walk_forward(dataset(frames), FREQAI | {"rl_config": RL | rl}, folder=folder)


def decisions(run):
    """A row holds what was decided when its candle opened."""
    return run.candles.set_index(["pair", "date"])[["action", "forecast"]]


def mirrored(frame, start, stop):
    """The same prices, where the feature says the opposite."""
    feature = frame["%-volume"]
    is_turned = frame["date"].between(start, stop)
    return frame.assign(**{"%-volume": feature.mask(is_turned, 2 * np.log(1000) - feature)})


@pytest.fixture(scope="module")
def frames():
    return learning_frames()


@pytest.fixture(scope="module")
def stored(frames, tmp_path_factory):
    folder = tmp_path_factory.mktemp("user") / "models" / "pool"
    return walk(frames, folder), folder


@pytest.mark.parametrize("kind", KINDS)
def test_later_candles_change_no_earlier_action(frames, kind):
    given, cut = {pair: frames[pair] for pair in (BTC, ETH)}, date(64, 7)
    given = {pair: frame[frame["date"] <= date(95)] for pair, frame in given.items()}
    other = mirrored(given[ETH], cut, date(999))
    prices = ["open", "high", "low", "close"]
    other.loc[other["date"] > cut, prices] *= 1.03

    before, after = (decisions(walk(own, **KINDS[kind])) for own in (given, given | {ETH: other}))

    is_earlier = before.index.get_level_values("date") <= cut
    pd.testing.assert_frame_equal(before[is_earlier], after[is_earlier], check_exact=True)
    assert before[is_earlier]["action"].nunique() > 1
    # Within the same window, and on a pair whose own candles are the same unless it learns alone.
    pair, days = ETH if kind == "alone" else BTC, slice(date(66), date(68))
    assert (before.loc[pair].loc[days] != after.loc[pair].loc[days])["forecast"].any()


def test_a_rerun_gives_the_same_trades_from_the_cache_unless_the_state_differs(frames, tmp_path):
    def predicted(core, start):
        calls = []
        walk, models = walked(core, start)
        predict = lambda request: calls.append(request) or core.predict(request)  # noqa: E731
        return walk_pair(walk, core.pairs[0], models[-1:], predict).windows[0].predictions, calls

    first, _ = predicted(core_of(tmp_path), 60)
    again, calls = predicted(core := core_of(tmp_path), 60)
    pd.testing.assert_frame_equal(again, first, check_exact=True)
    assert not core.trained and not calls

    # Only the first window trains on these candles, and of another pair.
    edited = frames | {ETH: mirrored(frames[ETH], date(5), date(25))}
    changed, calls = predicted(core := core_of(tmp_path, edited), 60)
    assert [request.train_end for request in core.trained] == [day(60)] and calls
    assert not changed["rl_expected_return"].equals(first["rl_expected_return"])


def test_a_new_window_goes_on_as_the_last_model_would_have(tmp_path):
    _, short = walked(core := core_of(tmp_path, backtest_period_days=7), 60, 68)
    _, long = walked(core_of(tmp_path / "one"), 60, 68)

    retrained, kept = (
        flat_predictions(core, models)["rl_expected_return"] for models in (short, long)
    )

    # Only each pair's volatility is measured anew.
    assert len(short) == 2 and len(long) == 1 and kept.abs().max() > 0
    np.testing.assert_allclose(
        retrained.sort_index(), kept.sort_index(), atol=0.01 * kept.abs().max()
    )


def test_learning_in_stretches_changes_nothing(tmp_path, monkeypatch):
    core = core_of(tmp_path)
    whole = flat_predictions(core, walked(core, 60, 90)[1])
    monkeypatch.setattr(updating, "stretch_candles", lambda *_: 100)

    pd.testing.assert_frame_equal(flat_predictions(core, walked(core, 60, 90)[1]), whole)


def test_the_last_model_repeats_its_window_and_goes_on_learning(frames, stored, tmp_path):
    _, folder = stored
    early = reinforge.walk_forward(dataset(frames), FREQAI, timerange="-20240415")
    early.model.save(tmp_path)
    core, flat = core_of(tmp_path / "walk"), reinforge.Position()
    core.pairs = dataset(frames)._pairs_under(core.settings)
    expected = flat_predictions(core, walked(core)[1])["&-action"]

    loaded = reinforge.load_run(folder.name, folder.parents[1]).model
    for model in early.model, Model.load(tmp_path), loaded:
        got = model.predict(dataset(frames, stop=date(119, 22)), flat)
        got = got[got["date"] >= date(90)]
        closes = got["date"].dt.as_unit("s").astype("int64") + 3600.0
        rows = pd.MultiIndex.from_arrays([got["pair"], closes])
        assert got["action"].tolist() == expected[rows].tolist()
    assert got["action"].nunique() == 3


def test_a_prediction_on_the_newest_candles_uses_all_that_the_model_has_learned(frames, stored):
    run, _ = stored
    later = learning_frames(days=122)

    few, all_ = (
        run.model.predict(dataset(later, start), reinforge.Position()).set_index(["pair", "date"])
        for start in (date(95), None)
    )

    newest = few[few.index.get_level_values("date") >= date(120)]
    pd.testing.assert_frame_equal(newest, all_.loc[newest.index])
    assert newest["action"].nunique() > 1


def test_the_run_keeps_each_weight_through_time_and_its_report_draws_it(stored, tmp_path):
    run, folder = stored

    table = reinforge.load_run(folder.name, folder.parents[1]).signal_weights

    pd.testing.assert_frame_equal(table, run.signal_weights)
    own = table[table["signal"].str.contains("volume")].groupby("date")["weight"].sum()
    assert own[date(65)] > 0 > own[date(88)] and own[date(119)] > 0  # as it was planted
    assert (table["error"] > 0).all() and table["date"].min() == date(60)
    page = run.report(tmp_path / "page.html").read_text()
    assert 'id="belief"' in page and 'id="signal-weights"' in page


def retrained_and_renewed(root, frames, rl, first, last, **periods):
    """Walk from one day to another, with a training for each window, and as usual."""
    for trains_each in (True, False):
        core = core_of(root / str(trains_each), frames, rl, **periods)
        windows = plan_windows(core.settings, day(first), day(last))
        walk = WalkForward(core.settings, core.root, core.recipe, windows, core.train)
        walk.has_own_training = trains_each
        models = list(walk.models("pooled", core.pairs))
        yield core, models, simulate(walk, core.pairs, {"pooled": models}, wallet=1.0)


@pytest.mark.parametrize("kind", ["pool", "portfolio"])
def test_a_renewed_planner_trades_as_a_retrained_one(frames, tmp_path, kind):
    walks = retrained_and_renewed(tmp_path, frames, KINDS[kind], 60, 88, backtest_period_days=7)
    (_, _, retrained), (core, models, renewed) = walks
    expected, table = (
        pd.concat(own.predictions for each in run.windows.values() for own in each)
        for run in (retrained, renewed)
    )

    pd.testing.assert_frame_equal(table, expected, atol=1e-5)
    assert table["&-action"].nunique() > 2
    # The pair that is listed on day 75 calls for a training.
    assert [request.train_end for request in core.trained] == [day(60), day(81)]
    assert [record.is_renewed for *_, record in models] == [False, True, True, False]
    stored = ModelFiles(core.root, "pooled", day(74)).load()
    assert stored.updated * 3600 == day(74) and stored.volatilities == models[2].model.volatilities


@pytest.fixture(scope="module", params=["pool", "portfolio"])
def faded(request, tmp_path_factory):
    """Both walks through an edge that ends on day 45."""
    fading = turning_frames([BTC, ETH], days=110)
    for frame in fading.values():
        frame.loc[frame["date"] >= date(45), "%-volume"] = frame["%-volume"].shift(500)
    root, rl = tmp_path_factory.mktemp("faded"), KINDS[request.param]
    periods = {"train_period_days": 30, "backtest_period_days": 20}
    return list(retrained_and_renewed(root, fading, rl, 30, 110, **periods))


def test_a_planner_trains_once_and_its_alarm_still_expects_what_a_training_would(faded):
    (_, _, each), (core, _, once) = faded
    expected = [
        [np.mean([own[day(n)].mean for own in run.paper_days.values()]) for n in (32, 52, 72, 92)]
        for run in (each, once)
    ]

    retrained, renewed = np.array(expected) / expected[0][0]
    assert len(core.trained) == 1 and retrained[-1] < 0.1
    # A training spends its first days on finding the edge, where a renewed model has earned.
    np.testing.assert_allclose(renewed.clip(0), retrained.clip(0), atol=1 / 3)


def test_a_bot_that_starts_from_a_renewed_planner_expects_what_the_walk_did(faded):
    _, (core, models, simulated) = faded
    run = simulated.run("walk", RunInfo.starting("walk"))

    save_run(core.root, run, {"pooled": models[-1].model})

    ((_, promoted),) = last_models(core.root, run.info)
    replayed = TrainingRecord.load(record_path(core.root, "pooled", day(90)))
    for record in promoted, replayed:
        expected = {}
        for name in (*simulated.paper_days, NEW):
            add_paper_days(
                days := {}, name, day(91) + 3600 * np.arange(1, 25), np.zeros(24), record
            )
            expected[name] = days[day(92)].mean
        of_walk = {name: days[day(92)].mean for name, days in simulated.paper_days.items()}
        assert expected == pytest.approx(of_walk | {NEW: np.mean(list(of_walk.values()))})
        assert all(
            days[day(92)].mean < days[day(32)].mean / 3 for days in simulated.paper_days.values()
        )


@pytest.mark.parametrize("later", [1e3, 0.0], ids=["clipped", "no longer constant"])
def test_a_planner_trains_again_once_a_feature_outgrows_its_scaling(frames, tmp_path, later):
    given = {pair: frames[pair].copy() for pair in (BTC, ETH)}
    for frame in given.values():
        noise = np.random.default_rng(0).standard_normal(len(frame))
        frame["%-level"] = np.where(frame["date"] < date(69), noise * bool(later), later + noise)
    core = core_of(tmp_path, given, backtest_period_days=7)

    walked(core, 60, 80)

    assert [request.train_end for request in core.trained] == [day(60), day(74)]


@pytest.mark.parametrize("hours", [1, 10**4], ids=["a rare flag", "a step between two windows"])
def test_a_planner_trains_again_once_a_dropped_feature_has_varied_at_all(frames, tmp_path, hours):
    given = {pair: frames[pair].copy() for pair in (BTC, ETH)}
    start = date(110, 1) if hours == 1 else date(110)
    for frame in given.values():
        is_set = frame["date"].between(start, start + pd.Timedelta(hours=hours), "left")
        frame["%-flag"] = 1.0 * is_set
    days = 50 if hours == 1 else 5  # of a long window, only a sample is scaled
    core = core_of(tmp_path, given, train_period_days=60, backtest_period_days=days)

    walked(core, 65, 119)

    assert [request.train_end for request in core.trained] == [day(65), day(115)]


def test_a_pool_that_is_scaled_as_it_is_read_trains_the_same(frames, monkeypatch):
    def trained():
        model = reinforge.train(dataset(frames), {"rl_config": RL})
        return model._models["pooled"].state()

    whole = trained()
    monkeypatch.setattr(training_data, "_MOST_VALUES", 0)
    monkeypatch.setattr(forecasting, "stretch_candles", lambda *_: 100)

    for name, values in trained().items():
        if values.dtype.kind == "f":
            np.testing.assert_allclose(values, whole[name], 1e-3, 1e-3, err_msg=name)
