"""Bad candles, typed configs and rival runs, through the real freqtrade."""

import re
import signal

import numpy as np

from reinforge.models.store import stored_models
from tests.support import models
from tests.support.cluster import wait_for
from tests.support.markets import EASY, START
from tests.support.strategies import ordinary

DAY, DAYS = "20240106-20240107", "20240106-20240108"


def test_odd_candles_train_soundly_or_are_named(user_dir):
    pairs = ["GAP/USDT", "IDLE/USDT", "FLAT/USDT", "WILD/USDT", "SHORT/USDT"]
    user = user_dir(pairs).configure(freqai={"rl_config": {"skip_failed_windows": True}})
    user.write("strategies/Ordinary.py", ordinary().replace('dataframe["date"].dt.minute', "1.0"))
    base = EASY.candles(START, 12 * 288, 0)
    user.store("GAP/USDT", base.drop(range(700, 760)))
    user.store("IDLE/USDT", base.assign(volume=base["volume"].where(base.index % 50 > 0, 0)))
    user.store("FLAT/USDT", base.assign(open=5.0, high=5.0, low=5.0, close=5.0, volume=1.0))
    user.store("WILD/USDT", base.assign(volume=base["volume"].where(base.index != 800, np.inf)))
    user.store("SHORT/USDT", base.assign(volume=base["volume"].where(base.index > 1420, 0)))

    result = user.backtest("20240106-20240107", strategy="Ordinary").succeeded()

    profits = result.trades.groupby("pair")["profit_ratio"].sum()
    assert sorted(profits[profits > 0.05].index) == ["GAP/USDT", "IDLE/USDT", "WILD/USDT"]
    assert re.search(
        r"WILD/USDT: .* %-volume is NaN or infinite in 1 rows, last on 2024-01-03 18:40", result.log
    )
    assert re.search(r"FLAT/USDT failed .* Every feature is constant from 2024-01-02", result.log)
    assert re.search(r"SHORT/USDT has 19 complete rows of 1152", result.log)
    assert "Traceback" not in result.log


def test_a_typed_config_and_other_formats_give_the_clean_trades(user_dir, monkeypatch):
    rl = {"model_type": "MaskablePPO", "n_envs": 8, "episode_candles": 100, "frame_stacking": 2}
    user = user_dir().configure(freqai={"rl_config": rl, "backtest_period_days": 2})
    clean = user.backtest(DAY).succeeded().trades

    typed = user.path / "second config é.json"
    typed.write_text("""{  // mine
        "freqai": {
            "rl_config": {"model_type": "maskableppo", "n_envs": "8", "episode_candles": 100.0,},
        },
    }""")
    user.config["freqai"]["rl_config"] = {"reward": "pnl", "train_cycles": 25}
    environment = user.environment() | {"FREQTRADE__FREQAI__RL_CONFIG__FRAME_STACKING": "2"}
    monkeypatch.setattr(user, "environment", lambda: environment)
    for data_format in ("jsongz", "parquet"):
        user.store("BTC/USDT", EASY.candles(START, 12 * 288, 0), data_format=data_format)
        user.configure(dataformat_ohlcv=data_format, freqai={"identifier": data_format})
        trades = user.backtest(DAY, "--config", typed).succeeded().trades
        assert trades[["open_date", "close_date"]].equals(clean[["open_date", "close_date"]])


def test_ctrl_c_caches_nothing_half_done_and_two_rival_reruns_finish_it(user_dir):
    user = user_dir().configure(
        freqai={"rl_config": {"train_cycles": 150, "checkpoint_steps": 10_000}}
    )
    with user.started("backtesting", "--timerange", DAYS) as process:
        wait_for(lambda: list(user.models.glob("checkpoints/*/*/*/*.pt")))
        process.send_signal(signal.SIGINT)
        process.communicate()
    assert process.returncode == 130 and not list(user.models.glob("sub-train*"))

    arguments = ("backtesting", "--timerange", DAYS, "--export", "none", "--cache", "none")
    with user.started(*arguments) as one, user.started(*arguments) as other:
        logs = "".join(process.communicate()[0] for process in (one, other))

    assert (one.returncode, other.returncode) == (0, 0)
    assert (
        logs.count("Resuming from"),
        logs.count("Trained BTC"),
        logs.count("Reusing the pred"),
    ) == (1, 2, 2)
    assert not list(user.models.rglob("*.damaged")) and not list(
        user.models.glob("checkpoints/*/*")
    )


def test_edited_reward_code_is_never_answered_from_the_cache(user_dir):
    user = user_dir()
    source = models.COMPILED_REWARD.replace('"minute_{pair}"', '"%-hour_sin"')
    source = source.replace("step.bonus", "BONUS").replace("< 30", "> 0")
    entries = []
    for bonus in ("1", "-1"):
        user.write("freqaimodels/Mine.py", source.replace("BONUS", bonus))
        user.configure(freqai={"data_split_parameters": {"test_size": 0}})
        # With freqtrade's own result cache at its default, too.
        trades = user.backtest("20240106-20240107", "--cache=day", model="Mine").succeeded().trades
        entries.append(trades["open_date"][trades["trade_duration"].idxmax()].hour)

    assert entries[0] < 6 < entries[1]


def test_continual_learning_keeps_its_scaling_until_that_no_longer_fits(user_dir):
    user = user_dir().configure(freqai={"continual_learning": True, "backtest_period_days": 2})
    user.configure(freqai={"feature_parameters": {"principal_component_analysis": True}})
    grows = 'dataframe["close"].pct_change() * np.where(dataframe["date"] < "2024-01-08", 1, 100)'
    user.write(
        "strategies/Ordinary.py", ordinary().replace('dataframe["close"].pct_change()', grows)
    )

    result = user.backtest("20240106-20240112", strategy="Ordinary").succeeded()

    third, second, first = (files.load().scaler for files in stored_models(user.models, "BTC/USDT"))
    row = np.ones((1, 3))
    assert (first.transform(row) == second.transform(row)).all()
    assert (first.transform(row) != third.transform(row)).all()
    assert result.log.count("starts cold, because its scaling no longer fits") == 1
    assert "project" in dict(first.steps) and "Deactivating PCA" not in result.log
