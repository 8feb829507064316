import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from gymnasium.utils.env_checker import check_env
from sb3_contrib import MaskablePPO

import reinforge
from reinforge import Dataset, Model, Position, ReinforgeError
from tests.support.markets import frames
from tests.support.searches import QUICK

PAIRS = ["BTC/USDT", "ETH/USDT"]
FREQAI = {"train_period_days": 4, "backtest_period_days": 1}
EXAMPLE = Path(__file__).parents[2] / "examples" / "walk_forward.py"


@pytest.fixture(scope="module")
def data():
    return Dataset.from_frames(frames(PAIRS, days=6), fee=0.0005, stoploss=-0.01)


@pytest.fixture(scope="module")
def model(data):
    return reinforge.train(data, FREQAI)


def test_the_example_goes_from_frames_to_a_report_without_importing_freqtrade(tmp_path):
    script = f"{EXAMPLE.read_text()}\nimport sys\nassert 'freqtrade' not in sys.modules"

    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True)

    assert done.returncode == 0, done.stderr.decode()
    assert b"An edge" in done.stdout and "An edge" in (tmp_path / "report.html").read_text("utf-8")
    assert Model.load(tmp_path / "my-model").pairs == PAIRS


def test_a_stored_run_loads_as_it_was_returned(data, tmp_path):
    run = reinforge.walk_forward(data, FREQAI, folder=tmp_path / "models" / "mine")

    loaded = reinforge.load_run("mine", tmp_path)

    assert len(run.trades) > 50 and set(run.trades["pair"]) == set(PAIRS)
    pd.testing.assert_frame_equal(loaded.trades, run.trades)
    assert loaded.total_return == pytest.approx(run.trades["profit_abs"].sum() / len(PAIRS))
    assert reinforge.list_runs("mine", tmp_path)["id"].tolist() == [run.id]
    pd.testing.assert_frame_equal(
        reinforge.load_model("mine", tmp_path).predict(data), run.model.predict(data)
    )


def test_a_saved_model_acts_the_same_on_a_dataset_and_on_a_frame(data, model, tmp_path):
    model.save(tmp_path)

    loaded = Model.load(str(tmp_path)).predict(data.frames["ETH/USDT"], pair="ETH/USDT")

    expected = model.predict(data).query("pair == 'ETH/USDT'").reset_index(drop=True)
    pd.testing.assert_frame_equal(loaded, expected)
    assert set(loaded["action"]) == {0, 1, 2} and not list(tmp_path.rglob("*.pkl"))


def test_a_frame_is_traded_under_the_cooldown_that_the_model_trained_under():
    data = Dataset.from_frames(frames(days=4), fee=0.0005, cooldown_candles=6)
    model = reinforge.train(data)

    pd.testing.assert_frame_equal(model.predict(data.frames["BTC/USDT"]), model.predict(data))


def test_it_enters_on_the_planted_signal_and_exits_without_it(data, model):
    frame = data.frames["BTC/USDT"]
    is_high, is_low = frame["volume"] > 2000, frame["volume"] < 500

    flat = model.predict(frame, Position(), pair="BTC/USDT")["action"]
    long = model.predict(frame, Position(side=1, age=2), pair="BTC/USDT")["action"]

    assert (flat[is_high] == 1).mean() > 0.9 and (flat[is_low] == 0).all()
    assert (long[is_low] == 2).mean() > 0.9 and (long[is_high] == 0).all()


@pytest.mark.parametrize("position", [None, Position(side=1, age=2)])
def test_the_likeliest_action_is_the_one_taken(data, model, position):
    chances = model.probabilities(data, position).drop(columns=["pair", "date"]).to_numpy()

    np.testing.assert_allclose(chances.sum(axis=1), 1, rtol=1e-5)
    assert chances.argmax(axis=1).tolist() == model.predict(data, position)["action"].tolist()
    assert not chances[:, 3:].any()  # it cannot go short


def test_the_search_works_and_the_report_shows_it(data, tmp_path):
    search = {"enabled": True, "n_trials": 3, "search_space": QUICK}
    freqai = FREQAI | {"rl_config_optuna": search, "rl_config": {"pool_pairs": True}}

    run = reinforge.walk_forward(data, freqai, timerange="20240106-", folder=tmp_path)

    assert len(run._run.records[0].search.trials) == 3 and len(run.trades) > 20
    assert "trial" in run.report(tmp_path / "report.html").read_text("utf-8")


def test_a_reward_of_ones_own_is_learned(data):
    def reward(step):
        return step.next_position * (1 if step.minute < 30 else -1)

    freqai = FREQAI | {"rl_config": {"best_checkpoint": "reward"}}
    model = reinforge.train(data, freqai, reward=reward, reward_columns={"minute": "%-minute"})

    table = model.predict(data, Position())
    assert ((table["action"] == 1) == (table["date"].dt.minute < 30)).mean() > 0.9


def test_the_environment_passes_gymnasiums_checks(data):
    env = reinforge.make_env(data, FREQAI)

    check_env(env, skip_render_check=True)

    env.reset(seed=0)
    assert env.action_masks().tolist() == [True, True, False, False, False]


def test_a_learner_of_ones_own_finds_the_signal_in_the_vector_environment(data):
    envs = reinforge.make_vec_env(data, FREQAI, n_envs=32, seed=0)
    options = {"n_steps": 32, "batch_size": 512, "learning_rate": 3e-3, "gamma": 0.5, "n_epochs": 4}
    learner = MaskablePPO("MlpPolicy", envs, seed=0, **options).learn(6000)
    env = reinforge.make_env(data, FREQAI, validation=True)

    (observation, _), rewards, done = env.reset(seed=0), [], False
    while not done:
        action, _ = learner.predict(
            observation, deterministic=True, action_masks=env.action_masks()
        )
        observation, reward, *ends, _ = env.step(action)
        rewards, done = [*rewards, reward], any(ends)

    assert len(rewards) > 200 and np.mean(rewards) > 2 * np.std(rewards) / len(rewards) ** 0.5


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda data, model: reinforge.train(data.frames, FREQAI), "Dataset.from_frames"),
        (lambda data, model: reinforge.train(data, "config.json"), "as a dict"),
        (lambda data, model: reinforge.walk_forward(data, {}), "train_period_days"),
        (lambda data, model: reinforge.walk_forward(data, FREQAI, timerange="May"), "like 2024"),
        (
            lambda data, model: reinforge.walk_forward(data, FREQAI, timerange="20250101-"),
            "Give more candles",
        ),
        (lambda data, model: model.predict(data.frames["BTC/USDT"]), "which pair"),
        (lambda data, model: model.predict(data, pair="XRP/USDT"), "no agent for XRP/USDT"),
        (lambda data, model: model.predict(data, 1), "reinforge.Position"),
        (
            lambda data, model: model.predict(
                data.frames["BTC/USDT"].drop(columns="%-minute"), pair="BTC/USDT"
            ),
            "%-minute",
        ),
        (lambda data, model: Model.load(Path(__file__).parent), "holds no model"),
        (lambda data, model: reinforge.load_run("nothing"), "Check the identifier"),
    ],
)
def test_a_mistake_is_explained(data, model, call, message):
    with pytest.raises(ReinforgeError, match=message):
        call(data, model)
