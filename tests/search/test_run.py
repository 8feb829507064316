import threading
import time
from collections import Counter
from copy import deepcopy
from dataclasses import replace

import numpy as np
import optuna
import psutil
import pytest
from optuna.trial import TrialState

from reinforge.errors import ReinforgeError
from reinforge.parallel.stopping import Stop, Stopped
from reinforge.policy.runners import rollout
from reinforge.search.storage import StorageAddress
from reinforge.training.fit import fit
from tests.support.markets import returns_of
from tests.support.processes import workers
from tests.support.searches import LEARNING, POOR, QUICK, search_job, searched, stored_trials

pytestmark = pytest.mark.slow

AMPLE = {"train_cycles": 25, "n_eval_steps": 10_000}


def origins(choice):
    return [trial.user_attrs["origin"] for trial in choice.trials]


def assert_same_weights(one, other):
    np.testing.assert_equal(dict(one.weights), dict(other.weights))


@pytest.mark.parametrize("objective", ["net_return", "sharpe", "sortino", "calmar"])
def test_the_winners_own_weights_are_deployed(tmp_path, objective):
    job = search_job(
        {"objective": objective, "pruner": "none", "search_space": LEARNING}, rl=AMPLE, ppo=POOR
    )

    choice = searched(tmp_path, job)

    play = rollout(choice.fit.agent, job.validation[0])
    values = [trial.value for trial in choice.trials]
    assert returns_of(play).value(objective, 5) == max(values) > values[0]


def test_the_first_trial_is_the_training_without_a_search(tmp_path):
    job = search_job({"n_trials": 1, "search_space": {}}, ppo={"gamma": 0.777})

    assert_same_weights(searched(tmp_path, job).fit.agent, fit(job).agent)


@pytest.mark.parametrize("pruner", ["hyperband", "median", "none"])
def test_hopeless_trials_are_pruned(tmp_path, pruner):
    count = 12 if pruner == "none" else 24
    space = QUICK | {"learning_rate": [1e-9, 0.01]}
    job = search_job(
        {"n_trials": count, "n_startup_trials": count, "pruner": pruner, "search_space": space},
        {"train_cycles": 16},
    )

    trials = searched(tmp_path, job).trials

    pruned = [trial for trial in trials if trial.state == TrialState.PRUNED]
    assert len(pruned) == 0 if pruner == "none" else len(pruned) >= 4
    assert len({trial.params["rollout_steps"] for trial in trials}) == 3
    assert all(step % 1000 == 0 for trial in trials for step in trial.intermediate_values)


@pytest.mark.parametrize("sampler", ["tpe", "auto"])
def test_the_seed_decides_the_trials(tmp_path, sampler):
    def params(folder, seed):
        job = search_job({"seed": seed, "n_startup_trials": 2, "sampler": sampler})
        return [(t.params, t.value) for t in searched(tmp_path / folder, job).trials]

    assert params("one", 1) == params("two", 1) != params("three", 2)


def test_a_diverging_trial_fails_alone_and_a_bug_is_not_pruning(tmp_path):
    def reward(step):
        return step.log_return / step.divisor

    space = QUICK | {"learning_rate": [1e30, 0.003], "divisor": [0, 1]}
    rl = {"model_reward_parameters": {"divisor": 1}}
    job = search_job({"n_trials": 12, "search_space": space}, rl, user_reward=reward)

    choice = searched(tmp_path, job)

    kinds = Counter()
    for trial in choice.trials:
        cause = trial.user_attrs.get("cause", "")
        if trial.params["divisor"] == 0:
            assert trial.state == TrialState.FAIL and "step.log_return / step.divisor" in cause
        elif trial.params["learning_rate"] > 1:
            assert trial.state == TrialState.FAIL and "diverged" in cause
        kinds[cause[:9]] += 1
    assert len(kinds) == 3 and choice.fit


def test_if_no_trial_completes_the_configured_settings_train(tmp_path, caplog):
    job = search_job({"n_trials": 2}, user_reward=lambda step: np.nan)

    choice = searched(tmp_path, job)

    assert choice.fit is None and choice.job.settings.algo.gamma == job.settings.algo.gamma
    assert "no trial completed" in caplog.text and "The reward is nan" in caplog.text


def test_a_timeout_starts_no_more_trials(tmp_path):
    job = search_job({"n_trials": 10**6, "timeout_hours": 0.5 / 3600})

    assert searched(tmp_path, job).trials


def test_a_finished_study_runs_nothing_again_and_more_trials_extend_it(tmp_path):
    job = search_job({"storage": "sqlite"})
    first, again = searched(tmp_path, job), searched(tmp_path, job)
    assert again.trials == first.trials
    assert_same_weights(again.fit.agent, first.fit.agent)

    next(tmp_path.glob("winner-*")).write_bytes(b"torn")
    assert_same_weights(fit(searched(tmp_path, job).job).agent, first.fit.agent)

    longer = searched(tmp_path, search_job({"storage": "sqlite", "n_trials": 8})).trials
    assert longer[:5] == first.trials
    assert len({trial.params["learning_rate"] for trial in longer}) == 8


@pytest.mark.parametrize(
    ("options", "recipe", "carried"),
    [
        ({}, "a", True),
        ({"continuous": True}, "a", False),
        ({"continuous": True, "warm_start": True}, "a", 1),
        ({"purge_period": 2}, "a", 1),
        ({}, "edited", False),
    ],
)
def test_earlier_windows_only_seed_the_search(tmp_path, options, recipe, carried):
    job = search_job({"pruner": "none", "search_space": LEARNING, **options}, rl=AMPLE, ppo=POOR)
    first = searched(tmp_path, job, window=1)

    second = searched(tmp_path, replace(job, seed=2), window=2, recipe=recipe)

    count = sum(origin.startswith("earlier") for origin in origins(second))
    assert count >= 2 if carried is True else count == carried
    assert (second.trials[1].params == first.trials[first.winner].params) == bool(carried)
    assert [len(trials) for trials in stored_trials(tmp_path, job.settings.search).values()] == [
        5,
        5,
    ]


def test_a_later_window_never_seeds_an_earlier_one(tmp_path):
    job = search_job({"warm_start": True, "storage": "sqlite"}, rl=AMPLE, ppo=POOR)
    searched(tmp_path, job, window=2)

    assert set(origins(searched(tmp_path, job, window=1))) == {"configured", "sampled"}


def test_an_edited_space_starts_a_new_study_without_the_stale_values(tmp_path):
    def job(activations):
        space = LEARNING | {"activation_fn": activations}
        return search_job({"search_space": space, "warm_start": True}, rl=AMPLE, ppo=POOR)

    old = searched(tmp_path, job(["tanh", "elu"]))
    new = searched(tmp_path, job(["leaky_relu"]), recipe="edited")

    assert new.trials[1].params == old.trials[old.winner].params | {"activation_fn": "leaky_relu"}
    assert len(stored_trials(tmp_path, job(["elu"]).settings.search)) == 2


def test_retune_every_reuses_the_best_settings_between_searches(tmp_path):
    job = search_job({"retune_every": 2, "search_space": LEARNING}, rl=AMPLE, ppo=POOR)

    for recipe in ("a", "edited"):  # what the first run left must not upset the second
        first, between, third = (searched(tmp_path, job, window, recipe) for window in (1, 2, 3))

        assert (len(first.trials), len(between.trials), len(third.trials)) == (5, 0, 5)
        assert between.job.settings == first.job.settings != job.settings


def test_trials_start_cold_and_a_refit_takes_all_rows(tmp_path):
    job = search_job({"refit": True})
    deployed = fit(job).agent
    kept = deepcopy(deployed)

    warm = searched(tmp_path / "warm", replace(job, start_from=deployed))

    assert [t.value for t in warm.trials] == [t.value for t in searched(tmp_path, job).trials]
    assert_same_weights(deployed, kept)
    assert warm.fit is None and not warm.job.validation
    assert warm.job.train[0].last_row == job.validation[0].last_row


@pytest.mark.parametrize("storage", ["sqlite", "file"])
def test_a_foreign_file_is_set_aside(tmp_path, storage):
    folder = tmp_path / "what? 100% é"
    searched(folder, job := search_job({"storage": storage, "n_trials": 2}))
    next(folder.glob("studies.*")).write_text("not a study\n" * 200)

    assert len(searched(folder, job).trials) == 2
    assert len(list(folder.glob("*.damaged"))) == 1


def test_a_study_of_a_newer_format_is_refused_by_name(tmp_path):
    searched(tmp_path, job := search_job({"n_trials": 1}))
    with StorageAddress.of(job.settings.search, tmp_path).opened() as storage:
        optuna.load_study(study_name=None, storage=storage).set_user_attr("format", 99)

    with pytest.raises(ReinforgeError, match=r"window 1 \w+ has format version 99"):
        searched(tmp_path, job)


@pytest.mark.parametrize(("password", "cause"), [("hush", "socket"), ("so@hush", "%40")])
def test_a_database_that_cannot_be_opened_does_not_show_its_password(
    tmp_path, monkeypatch, password, cause
):
    monkeypatch.setenv("REINFORGE_STORAGE_URL", f"postgresql://me:{password}@/db?host={tmp_path}")

    with pytest.raises(ReinforgeError, match=f"database cannot be opened.*{cause}") as caught:
        searched(tmp_path, search_job({"storage": "database"}))

    assert "hush" not in str(caught.value) and caught.value.__context__ is None


def test_a_pool_outlives_a_killed_worker_and_ends_on_a_stop(tmp_path, forked_workers):
    job = search_job({"n_jobs": 2, "n_trials": 10**4, "storage": "file"})
    before, event = workers(), threading.Event()

    def completed():
        lines = (
            (tmp_path / "studies.journal").read_text() if any(tmp_path.glob("*.journal")) else ""
        )
        return lines.count('"validation"')

    def meddle():
        while completed() < 2:
            time.sleep(0.05)
        psutil.Process(max(workers() - before)).kill()
        then = completed()
        while completed() < then + 5:
            time.sleep(0.05)
        event.set()

    threading.Thread(target=meddle, daemon=True).start()
    with pytest.raises(Stopped):
        searched(tmp_path, job, stop=Stop(event))

    assert workers() == before
    (trials,) = stored_trials(tmp_path, job.settings.search).values()
    assert any("worker died" in trial.user_attrs.get("cause", "") for trial in trials)
