"""DirectRL: when it leaves the Planner, what that earns, and its place under the usual loop."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import optuna
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import reinforge
from reinforge.envs.book_envs import PairwiseVecEnv
from reinforge.learners.direct.evidence import sharpe_terms, t_statistic
from reinforge.learners.registry import budget_of
from reinforge.parallel.stopping import Stopped
from reinforge.policy.storage import load_agent, save_agent
from reinforge.portfolio.limits import Limits
from reinforge.portfolio.moment import Moment
from reinforge.records.training import TrainingRecord
from reinforge.search.trial import TrialJob, run_trial
from reinforge.settings.search import SearchSettings
from reinforge.training.books import book_returns
from reinforge.training.callbacks import TrainingCallback
from reinforge.training.fit import fit
from tests.support.book_agents import config, dataset, drawn, job_of, walk

pytestmark = pytest.mark.slow

QUICK = {"n_updates": 100, "learning_rate": 0.05}


def sharpe(book, run):
    return book.sharpe(book.decided(run.weights))


def test_without_evidence_it_trades_as_the_planner():
    own, planned = walk(drawn("relative"), "DirectRL", QUICK), walk(drawn("relative"), "Planner")

    np.testing.assert_array_equal(own.weights, planned.weights)
    assert own.weights.any().any()


@pytest.mark.parametrize("name", ["crashes", "leader"])
def test_it_beats_the_planner_where_a_plans_assumptions_fail(name):
    books = [drawn(name, seed) for seed in range(3)]  # in one, the evidence may be too weak

    own, planned = (
        sum(sharpe(book, walk(book, *each)) for book in books)
        for each in (["DirectRL", QUICK], ["Planner"])
    )

    assert own > 1.1 * planned > 0


@pytest.fixture(scope="module")
def departed():
    job = job_of(drawn("leader"), "DirectRL", QUICK, checkpoint_steps=10_000)
    result = fit(job)
    assert (
        result.agent.weights["trading/trust"] > 0 and result.agent.weights["forecast/trust"].any()
    )
    return job, result


def decided(policy, panel, rows):
    step, count = policy.start(panel), len(panel.pairs)
    none, most = np.zeros(count), np.ones(count)
    moments = (Moment(row, none, 1.0, -most, most, none, 99, Limits(3, 3, 1)) for row in rows)
    return np.array([step(moment).weights for moment in moments])


def test_it_is_indifferent_to_the_order_of_the_pairs_and_to_later_candles(departed):
    job, result = departed
    policy, panel, order = result.agent.policy, job.plan.book.panel, [3, 0, 5, 1, 4, 2]
    arrays = {name: getattr(panel, name)[:, order] for name in ("candles", "listed", "features")}
    shuffled = replace(panel, pairs=tuple(panel.pairs[pair] for pair in order), **arrays)
    rows = range(1000, 1030)

    weights = decided(policy, panel, rows)

    assert np.abs(weights).max() > 0.01
    np.testing.assert_allclose(decided(policy, shuffled, rows), weights[:, order], atol=1e-6)
    np.testing.assert_allclose(decided(policy, panel.take(0, 1011), rows[:11]), weights[:11])
    np.testing.assert_allclose(decided(policy, panel, rows[5:]), weights[5:], atol=1e-12)


def test_its_explanation_adds_up_to_what_it_expects(departed):
    job, result = departed
    policy, panel, none = result.agent.policy, job.plan.book.panel, np.zeros(6)

    names, parts = policy.explain(panel, slice(980, 1001))

    moment = Moment(1000, none, 1.0, none - 1, none + 1, none, 99, Limits(3, 3, 1))
    np.testing.assert_allclose(parts[-1].sum(axis=1), policy.start(panel)(moment).expected, 1e-5)
    assert parts[:, :, names.index("network")].all() and not policy.is_flat


def test_it_trades_from_its_file_without_pytorch(departed, tmp_path):
    job, result = departed
    save_agent(result.agent, tmp_path / "agent.zip")
    panel, rows = job.plan.book.panel, range(900, 910)
    check = "import sys, reinforge.policy.storage; sys.exit('torch' in sys.modules)"

    stored = load_agent(tmp_path / "agent.zip").policy

    np.testing.assert_array_equal(*(decided(p, panel, rows) for p in (stored, result.agent.policy)))
    assert subprocess.run([sys.executable, "-c", check], check=False).returncode == 0


# It prices impact at the starting wallet, while the account's compounds.
@pytest.mark.parametrize(("name", "tolerance"), [("relative", 0.01), ("liquidity", 0.3)])
def test_its_simulator_earns_what_the_account_does(name, tolerance):
    job = job_of(drawn(name), "DirectRL", {"n_updates": 40, "learning_rate": 1e-9})
    result = fit(job)
    assert not result.agent.weights["trading/trust"]

    traded = book_returns(result.agent, job)

    assert result.history.best.score.net_return == pytest.approx(traded.net_return, rel=tolerance)


@pytest.mark.parametrize("updates", [30, 85])
def test_a_stopped_training_ends_with_the_weights_of_an_unbroken_one(departed, updates, tmp_path):
    class Interruption(TrainingCallback):
        def before_update(self, training):
            counts.append(training.learner.n_updates)
            if len(counts) == updates:
                raise Stopped
            return True

    job, counts = replace(departed[0], checkpoint_folder=tmp_path), []
    with pytest.raises(Stopped):
        fit(job, callbacks=[Interruption()])

    resumed = fit(job, callbacks=[Interruption()])

    assert counts[updates] > updates - 10
    np.testing.assert_equal(dict(resumed.agent.weights), dict(departed[1].agent.weights))
    assert resumed.history.evaluations == departed[1].history.evaluations


def test_a_searchs_winner_trains_as_an_ensemble(tmp_path):
    book = drawn("leader")
    own = config(book, "DirectRL", {"n_updates": 40}, ensemble=2)
    rates = {"learning_rate": [0.06, 0.05]}
    own["rl_config_optuna"] = {
        "enabled": True,
        "n_trials": 2,
        "search_space": rates,
    }

    run = reinforge.walk_forward(dataset(book), own, folder=tmp_path)

    (record,) = map(TrainingRecord.load, tmp_path.glob("records/pooled/[0-9]*.json"))
    assert {trial.state for trial in record.search.trials} <= {"complete", "pruned"}
    values = [each.value for each in record.courses[0].evaluations]  # what the pruner is told
    assert len(values) == 16 and values[-1] != values[0]
    assert len(record.courses) == 2 and run.weights.any().any()


def test_optuna_prunes_a_trial_that_learns_nothing_and_its_environments_close(
    departed, monkeypatch
):
    job, result = departed
    storage, interval = optuna.storages.InMemoryStorage(), budget_of(job).evaluation_interval
    study = optuna.create_study(storage=storage, study_name="study", direction="maximize")
    curve = {each.steps // interval * interval: each.value for each in result.history.evaluations}
    study.add_trials([optuna.trial.create_trial(value=1.0, intermediate_values=curve)] * 3)
    poor = job.settings.algo.model_copy(update={"learning_rate": 1e-9})
    changes = {
        "model_training_parameters": poor,
        "rl_config_optuna": SearchSettings(pruner="median"),
    }
    settings = job.settings.model_copy(update=changes)
    opened, closed, build = [], [], PairwiseVecEnv.__init__

    def building(env, *arguments):
        opened.append(env)
        build(env, *arguments)

    monkeypatch.setattr(PairwiseVecEnv, "__init__", building)
    monkeypatch.setattr(PairwiseVecEnv, "close", lambda env: closed.append(env))

    task = TrialJob(replace(job, settings=settings), None, "study", None, study.ask().number, True)
    outcome = run_trial(task, storage, None)

    assert outcome.state == optuna.trial.TrialState.PRUNED, outcome.cause
    assert 0 < outcome.steps < result.history.steps
    assert len(opened) == 2 and closed == opened[::-1]


def test_tensorboard_shows_its_evidence(departed, tmp_path):
    fit(replace(departed[0], tensorboard_folder=tmp_path))

    events = (EventAccumulator(str(path)).Reload() for path in tmp_path.rglob("events.out*"))
    tags = {tag for each in events for tag in each.Tags()["scalars"]}
    assert {"eval/net_return", "forecast/market_t", "trading/t", "trading/objective"} <= tags


def test_its_evidence_is_a_t_statistic_where_two_books_are_equally_good():
    rng, found = np.random.default_rng(0), []
    for _ in range(300):
        shared, *own = rng.standard_t(6, (3, 2000))
        first, second = (sharpe_terms(0.3 + shared + each, (shared + each) ** 2) for each in own)
        found.append(t_statistic(first - second))
    assert abs(np.mean(found)) < 0.2 and 0.85 < np.std(found) < 1.2


@pytest.mark.parametrize("count", [1, 6])
def test_it_keeps_the_limits_of_spot_through_listings_and_gaps(count):
    book = drawn("leader")
    frames = dict(list(book.frames.items())[-count:])
    changes = slice(62 * 24, None), slice(65 * 24), slice(500, None), slice(900)
    for pair, rows in zip(list(frames)[1:], changes, strict=False):
        frames[pair] = frames[pair].iloc[rows]
    first = next(iter(frames))
    frames[first] = frames[first].drop(index=range(700, 730))
    own = config(book, "DirectRL", {"n_updates": 40}, portfolio={"max_gross": 0.8})

    weights = reinforge.walk_forward(dataset(book, frames, can_short=False), own).weights

    assert weights.min().min() >= 0 and weights.sum(axis=1).max() <= 0.8
    assert weights.max().max() <= 0.25
