"""The real `freqtrade trade`, against the replay exchange."""

import re

import pandas as pd
import psutil
import pytest

from reinforge.cli.main import main
from reinforge.offline.datadir import resample, store_candles
from reinforge.policy.storage import load_agent
from tests.support import models
from tests.support.cluster import wait_for
from tests.support.live import DAY, assert_replay_equals_backtest, promote_and_freeze
from tests.support.markets import EASY, START
from tests.support.processes import alive, read_gauges, workers
from tests.support.searches import QUICK
from tests.support.strategies import ordinary

HISTORY = {"conv_width": 3, "rl_config": {"frame_stacking": 2, "train_cycles": 1}}
HOLDS = models.SCRIPTED.replace("EXIT_BIAS", "-1")
ONE_LOOP = "--loops", "1"  # in a candle, where nothing happens within one
EXPANDING = """
    def feature_engineering_expand_basic(self, dataframe, **kwargs):
        dataframe["%-body"] = dataframe["close"] / dataframe["open"]
        return dataframe
"""


def test_the_bot_acts_as_the_backtest_did(user_dir):
    user = user_dir(["BTC/USDT", "ETH/USDT"]).configure(stoploss=-0.003, freqai=HISTORY)

    trades = assert_replay_equals_backtest(user, "Restless", candles=30, loops="--loops=4")

    assert set(trades["exit_reason"]) == {"exit_signal", "stop_loss"}


def test_a_users_environment_with_other_pairs_and_timeframes_acts_as_in_the_backtest(user_dir):
    user = user_dir(["BTC/USDT", "ETH/USDT"]).configure(stoploss=-0.5)
    features = {"include_timeframes": ["5m", "15m"], "include_corr_pairlist": ["BTC/USDT"]}
    user.configure(freqai={"feature_parameters": features})
    user.write("strategies/Ordinary.py", ordinary() + EXPANDING)
    for seed, pair in enumerate(user.pairs):
        store_candles(
            user.datadir, pair, "15m", resample(EASY.candles(START, 12 * 288, seed), "15min")
        )
    user.configure(freqai={"rl_config": {"frame_stacking": 2, "train_cycles": 1, "my_bonus": 1}})
    user.write(
        "freqaimodels/Mine.py",
        models.REWARD_ONLY_ENV.replace(
            "from reinforge import Reinforge", "from Restless import Restless"
        ).replace("Mine(Reinforge)", "Mine(Restless)"),
    )

    assert len(assert_replay_equals_backtest(user, "Mine", candles=20)) > 1


def test_retraining_goes_on_from_a_copy_until_the_features_change(user_dir):
    freqai = {"live_retrain_hours": 0.5, "continual_learning": True, "purge_old_models": 2}
    user = user_dir(["BTC/USDT:USDT"]).configure(
        freqai=freqai | {"rl_config": {"frame_stacking": 2}}
    )

    result = user.replay("20240106-20240106T0145", *ONE_LOOP).succeeded()

    assert result.log.count("Trained BTC/USDT") == 4 and " - ERROR - " not in result.log
    assert len(result.trades) > 1 and "starts cold" not in result.log
    older, newer = (load_agent(path) for path in sorted(user.live_models.glob("sub*/*model.zip")))
    assert older.layout == newer.layout
    assert (older.weights["action_net.weight"] != newer.weights["action_net.weight"]).any()

    user.write("strategies/Ordinary.py", ordinary(can_short=True).replace("%-change", "%-renamed"))
    user.configure(freqai={"model_training_parameters": {"gamma": 0.9}})
    log = user.replay("20240106T0150-20240106T0300", *ONE_LOOP).succeeded().log

    assert "changes to model_training_parameters.gamma, the features, the features' code" in log
    assert log.count("starts cold, because the features changed") == 1
    assert len(list(user.live_models.glob("sub*"))) == 2 + 2  # the old config's are not purged


def test_twenty_retrainings_with_failed_and_pruned_trials_level_off(user_dir):
    space = QUICK | {"learning_rate": [1e30]}
    search = {"enabled": True, "n_trials": 2, "search_space": space, "storage": "file"}
    user = user_dir().configure(
        freqai={
            "live_retrain_hours": 0,
            "rl_config": {"train_cycles": 4},
            "rl_config_optuna": search,
        }
    )
    user.write("freqaimodels/Gauged.py", models.GAUGED)

    log = user.replay("20240106-20240106T0145", *ONE_LOOP, model="Gauged").succeeded().log

    memory, descriptors, children = zip(*read_gauges(log), strict=True)
    failed, pruned = log.count("0 pruned, 1 failed"), log.count("1 pruned, 0 failed")
    assert failed + pruned == len(memory) >= 20 and failed > pruned
    assert memory[-1] < 1.03 * memory[7]
    assert (descriptors[-1], children[-1]) == (descriptors[7], children[7])


def test_failed_retrainings_back_off_and_an_expired_model_gets_out(user_dir):
    user = user_dir().configure(freqai={"live_retrain_hours": 0.25, "expiration_hours": 1})
    fails_later = (
        'assert self.training_timerange.stopts < 1704499800, "my own bug"\n        agent ='
    )
    user.write("freqaimodels/Scripted.py", HOLDS.replace("agent =", fails_later))

    result = user.replay(
        "20240106-20240106T0110", *ONE_LOOP, strategy="ReinforgeStrategy", model="Scripted"
    )

    (trade,) = result.succeeded().trades.itertuples()
    assert (f"{trade.open_date:%R}", f"{trade.close_date:%R}") == ("00:05", "01:00")
    assert trade.exit_reason == "no_model"
    delays = re.findall(r"failed: my own bug .* The next try is in (\d+) min", result.log)
    assert delays == ["1", "2", "4", "8", "16", "32"]


def test_the_old_model_exits_after_a_retraining_diverges(user_dir):
    user = user_dir().configure(freqai={"live_retrain_hours": 0.25})
    user.write("freqaimodels/Scripted.py", models.SCRIPTED.replace("EXIT_BIAS", "1") + NAN_LATER)

    result = user.replay("20240106-20240106T0045", *ONE_LOOP, model="Scripted").succeeded()

    assert result.trained == ["BTC_USDT"] and "The reward is nan" in result.log
    late = result.trades[result.trades["close_date"] > "2024-01-06 00:25"]
    assert len(late) >= 2 and set(late["exit_reason"]) == {"exit_signal"}


NAN_LATER = """
    reward_columns = {"odd": "odd"}

    @staticmethod
    def reward(step):
        return step.odd

    def train(self, frame, pair, dk, **kwargs):
        is_later = self.training_timerange.stopts > 1704499800
        return super().train(frame.assign(odd=np.nan if is_later else 0.0), pair, dk)
"""


def test_promote_takes_the_latest_backtests_model_and_no_backtest_replaces_it(user_dir):
    user = user_dir()
    user.backtest("20240106-20240108").succeeded()
    user.configure(freqai={"model_training_parameters": {"seed": 1}, "save_backtest_models": False})
    user.backtest(DAY).succeeded()
    promote_and_freeze(user)

    (promoted,) = user.models.glob("sub*/*_model.zip")
    assert load_agent(promoted).settings["model_training_parameters"]["seed"] == 1
    assert "a backtest would replace the models" in user.backtest(DAY).log


MEDDLING = """
    def custom_exit(self, current_time, **kwargs):
        return "by_hand" if (current_time.hour, current_time.minute) == (0, 22) else None

    def custom_entry_price(self, current_time, proposed_rate, **kwargs):
        return proposed_rate * (0.5 if current_time.hour == 0 and current_time.minute > 20 else 1)
"""


def test_the_agent_sees_a_manual_exit_and_an_order_that_never_fills(user_dir):
    user = user_dir().configure(order_types={"entry": "limit"}, custom_price_max_distance_ratio=0.6)
    user.configure(unfilledtimeout={"entry": 12, "unit": "minutes"})
    user.write("strategies/Ordinary.py", ordinary() + MEDDLING)
    user.write("freqaimodels/Scripted.py", HOLDS)

    result = user.replay("20240106-20240106T0130", model="Scripted").succeeded()

    actions = user.live_predictions("BTC/USDT").loc["2024-01-06":, "&-action"]
    filled = result.trades["open_date"].iloc[-1].floor("5min")
    assert result.trades["exit_reason"].iloc[0] == "by_hand" and filled.hour == 1
    asking = actions[actions == 1].index
    assert asking.tolist() == [actions.index[0], *actions.index[4 : actions.index.get_loc(filled)]]


def test_exits_work_without_position_state_after_a_gap_and_after_an_overlap(user_dir):
    user = user_dir().configure(freqai={"rl_config": {"add_state_info": False}})
    user.write("freqaimodels/Scripted.py", models.SCRIPTED.replace("EXIT_BIAS", "1"))
    user.backtest(DAY, strategy="Ordinary", model="Scripted").succeeded()
    promote_and_freeze(user)

    def replay(start, stop):
        result = user.replay(f"20240106T{start}-20240106T{stop}", model="Scripted").succeeded()
        return [
            (f"{t.open_date:%R}", t.is_open or f"{t.close_date:%R}")
            for t in result.trades.itertuples()
        ]

    assert replay("0100", "0112") == [("01:00", "01:05"), ("01:10", True)]
    path = user.live_models / "historic_predictions.pkl"
    path.write_bytes(path.read_bytes()[:999])
    (user.live_models / "metric_tracker.json").write_text('{"BTC/')
    user.configure(freqai={"write_metrics_to_disk": True})
    assert replay("0300", "0307")[1:] == [("01:10", "03:00"), ("03:05", True)]
    assert len(list(user.live_models.glob("*.damaged"))) == 2
    assert user.live_predictions("BTC/USDT").loc["2024-01-06 01:00", "&-action"] == 2
    # The stored predictions run ahead of the trades, as after a database was restored.
    ahead = pd.read_pickle(path)
    rows = ahead["BTC/USDT"]
    later = rows.tail(6).assign(date_pred=lambda rows: rows["date_pred"] + pd.Timedelta("30min"))
    pd.to_pickle({"BTC/USDT": pd.concat([rows, later], ignore_index=True)}, path)
    assert replay("0310", "0312")[2:] == [("03:05", "03:10")]
    assert (user.live_predictions("BTC/USDT").index.diff()[1:] == "5min").all()


RELOADING = """
    def bot_loop_start(self, current_time, **kwargs):
        __import__("threading").Event().wait(0.1)  # so that no whole day passes
        (self.config["user_data_dir"] / f"{current_time:%H%M}").touch()
        if (flag := self.config["user_data_dir"] / "reload").exists():
            flag.unlink()
            self.dp._DataProvider__rpc._rpc._rpc_reload_config()
"""


def test_a_reload_and_a_stop_during_a_search_lose_nothing(user_dir, forked_workers):
    user = user_dir().configure(freqai={"live_retrain_hours": 1})
    user.write("strategies/Ordinary.py", ordinary() + RELOADING)
    user.replay("20240106-20240106T0030", *ONE_LOOP).succeeded()
    search = {"enabled": True, "n_jobs": 2, "storage": "file"}
    user.configure(freqai={"rl_config_optuna": search, "rl_config": {"train_cycles": 10**6}})
    journal = user.live_models / "search" / "BTC_USDT" / "studies.journal"

    with user.replaying("20240106T0030-20240112", "--no-wait", *ONE_LOOP) as (process, log):

        def searching(trials):
            wait_for(lambda: journal.exists() and journal.read_text().count('"origin"') == trials)
            wait_for(lambda: len(workers(process.pid)) == 2)
            return [*map(psutil.Process, workers(process.pid))]

        first = searching(2)
        wait_for((user.path / "replay" / "0045").exists)
        (user.path / "replay" / "reload").touch()
        second = searching(4)
        assert not alive(first)
        process.terminate()
        process.wait()

    text = log.read_text()
    assert text.count("Training BTC/USDT was stopped") == 2 and not alive(second)
    assert len(set(re.findall('"study_name":"(.*?)"', journal.read_text()))) == 1
    # the reload took up the same study
    assert len(list(user.live_models.glob("sub-train*/*_model.zip"))) == 1
    predictions = user.live_predictions("BTC/USDT")["2024-01-06":]
    while_searching = predictions["2024-01-06 00:30":]
    assert len(while_searching) > 1 and set(while_searching["do_predict"]) == {1}


@pytest.mark.parametrize(
    ("changes", "arguments", "message"),
    [
        ({"dry_run": False}, ["replay", "--timerange", DAY], "only for a dry run"),
        ({}, ["replay", "--timerange", "20240106-"], "both ends"),
        ({}, ["replay", "--timerange", "20250106-20250107", "--datadir", "data"], "within them"),
        ({}, ["replay", "--timerange", DAY, "--keep", "data"], "holds other files"),
        ({}, ["promote", "live"], "has no record of a backtest"),
        ({}, ["promote", "../up"], "cannot name a folder"),
    ],
)
def test_a_mistake_is_explained(user_dir, changes, arguments, message, capsys, monkeypatch):
    user = user_dir().configure(**changes)
    monkeypatch.chdir(user.path)

    assert main(user.reinforge(*arguments)) == 2
    assert message in capsys.readouterr().err
