"""Configs and classes written for ReforceXY and for freqtrade's own models."""

import re

import psutil
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from reinforge.policy.storage import load_agent
from tests.support import models
from tests.support.reforcexy import EVERY_KEY
from tests.support.strategies import ordinary

TIMERANGE = "20240106-20240107"
NO_TEST_SPLIT = {"data_split_parameters": {"test_size": 0}}  # or profit would choose the weights


def run(user, source, rl_config, strategy=None, **freqai):
    user.write("freqaimodels/Mine.py", source)
    if strategy:
        user.write("strategies/Ordinary.py", strategy)
    eager = {"batch_size": 64, "n_epochs": 8, "ent_coef": 0.02}  # these environments are slow
    user.configure(freqai={"rl_config": rl_config, "model_training_parameters": eager, **freqai})
    return user.backtest(TIMERANGE, strategy="Ordinary", model="Mine")


def assert_long_in_each_first_half_hour(trades, lag=0):
    trades = trades.query("exit_reason != 'force_exit' and not is_short")
    assert len(trades) >= 22
    assert trades["open_date"].dt.minute.between(5 + lag, 10 + lag).mean() > 0.9
    assert trades["close_date"].dt.minute.between(35 + lag, 40 + lag).mean() > 0.9


def test_a_config_with_every_reforcexy_key(user_dir):
    user = user_dir()
    user.config["freqai"]["rl_config"] = {}
    user.configure(freqai=EVERY_KEY)

    result = user.backtest(TIMERANGE, strategy="Ordinary").succeeded()

    assert "does not read" not in result.log
    assert result.log.count('The reward is "shaped", because') == 1
    assert result.log.count("multiprocessing: the batched simulator") == 1
    agent = load_agent(next(user.models.glob("sub-train*/*_model.zip")))
    assert (agent.layout.shape, agent.policy.activation) == ((2, 2 * (7 + 3)), "elu")
    assert agent.weights["action_net.weight"].shape == (5, 128)
    # The config charges so much for every idle candle that the agent is hardly ever out.
    assert result.trades["trade_duration"].sum() > 0.6 * 24 * 60


def test_the_settings_of_freqtrades_own_example(user_dir):
    user = user_dir(["BTC/USDT:USDT"])
    user.config["freqai"]["rl_config"] = {
        "train_cycles": 25,
        "add_state_info": True,
        "max_trade_duration_candles": 300,
        "max_training_drawdown_pct": 0.02,
        "cpu_count": 8,
        "model_type": "PPO",
        "policy_type": "MlpPolicy",
        "model_reward_parameters": {"rr": 1, "profit_aim": 0.025},
    }
    parameters = {"learning_rate": 0.00025, "gamma": 0.9, "verbose": 1}
    user.configure(freqai={"model_training_parameters": parameters, "backtest_period_days": 2})

    result = user.backtest(TIMERANGE, strategy="Ordinary").succeeded()

    assert re.search(r"learning_rate +\| 0.00025", result.log)
    assert "does not read" not in result.log


def test_a_compiled_reward_reads_a_column_that_the_agent_does_not_see(user_dir):
    strategy = ordinary().replace(
        "        return dataframe",
        '        dataframe[f"minute_{metadata[\'pair\']}"] = dataframe["date"].dt.minute\n'
        "        return dataframe",
        1,
    )
    user = user_dir(["BTC/USDT:USDT"])
    rl = {"model_reward_parameters": {"bonus": 1}, "train_cycles": 25}
    freqai = {"backtest_period_days": 2, **NO_TEST_SPLIT}

    result = run(user, models.COMPILED_REWARD, rl, strategy, **freqai).succeeded()

    assert_long_in_each_first_half_hour(result.trades)
    assert "cannot be compiled" not in result.log
    assert load_agent(next(user.models.glob("sub-train*/*_model.zip"))).layout.n_features == 3


def test_a_reward_only_environment(user_dir):
    user = user_dir()
    rl = {"my_bonus": 1, "train_cycles": 6}  # the agent is shown its trade's age
    freqai = {"backtest_period_days": 2, **NO_TEST_SPLIT}

    result = run(user, models.REWARD_ONLY_ENV, rl, **freqai).succeeded()

    assert_long_in_each_first_half_hour(result.trades, lag=5)
    board = EventAccumulator(str(next(user.models.rglob("events.*")))).Reload()
    assert "custom/wanted" in board.Tags()["scalars"]


def test_a_stateful_environment_on_four_actions_in_worker_processes(user_dir, forked_workers):
    user = user_dir()
    user.write("freqaimodels/my_helpers.py", "HOLD = 3")
    strategy = ordinary().replace('1), "enter', '2), "enter').replace('2), "exit', '1), "exit')
    rl = {"multiprocessing": True, "n_envs": 2, "frame_stacking": 2, "train_cycles": 4}
    rl |= {"my_folder": str(user.path), "n_eval_steps": 10**6}

    result = run(user, models.STATEFUL_ENV, rl, strategy, conv_width=2, backtest_period_days=2)

    trades = result.succeeded().trades.query("exit_reason != 'force_exit'")
    assert len(trades) > 65 and (trades["trade_duration"] == 15).mean() > 0.9
    pids = [int(file.stem) for file in user.path.glob("*.pid")]
    assert len(pids) == 1 + 2  # freqtrade itself, and two workers
    assert not any(map(psutil.pid_exists, pids))


def test_an_environment_on_three_actions(user_dir):
    user = user_dir(["BTC/USDT:USDT"])
    strategy = ordinary(can_short=True).replace("== 3", "== 2").replace("== 4", "== 1")
    rl = {"train_cycles": 6, "add_state_info": False, "check_envs": True}
    freqai = {"backtest_period_days": 2, **NO_TEST_SPLIT}

    result = run(user, models.THREE_ACTION_ENV, rl, strategy, **freqai).succeeded()

    assert_long_in_each_first_half_hour(result.trades, lag=5)
    assert result.trades["is_short"].mean() == pytest.approx(0.5, abs=0.03)


def test_an_error_inside_a_worker_is_shown_and_the_next_pair_trains(
    user_dir, monkeypatch, forked_workers
):
    monkeypatch.setenv("TERM", "xterm")
    user = user_dir(["BTC/USDT", "ETH/USDT"])
    rl = {"multiprocessing": True, "n_envs": 2, "train_cycles": 1, "skip_failed_windows": True}
    user.configure(freqai={"rl_config": rl}).write("freqaimodels/Mine.py", models.FAULTY_ENV)

    result = user.run_in_terminal(
        "backtesting", "--timerange", "20240106-20240107", strategy="Ordinary", model="Mine"
    )

    screen = result.log
    assert (user.path / "backtest_results" / ".last_result.json").exists()
    assert result.status == 0 and "━" in screen and list(user.models.glob("tensorboard/*/*"))
    assert 'return {"ETH/USDT": 0.0}[self.pair]' in screen
    assert "KeyError: 'BTC/USDT'" in screen
    assert "Trained ETH/USDT" in screen
