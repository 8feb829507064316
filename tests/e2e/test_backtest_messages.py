"""What a backtest tells its user."""

import re

from reinforge.walkforward.runs import list_backtests, load_run
from tests.support.markets import EASY, START

TIMERANGE = "20240106-20240109"


def test_each_training_logs_a_line_and_unknowns_warn_once(user_dir):
    user = user_dir(["BTC/USDT", "ETH/USDT"]).configure(trailing_stop=True, max_open_trades=1)
    user.configure(freqai={"rl_config": {"my_own_bonus": 3}})

    log = user.backtest("20240106-20240108").succeeded().log

    line = (
        r"Trained ETH/USDT 2024-01-0\d 00:00 to 2024-01-0\d 23:55: [\d,]+ steps at [\d,]+ a second;"
        r" validation return \+\d+\.\d\d% in \d+ trades; checkpoint \d+ of \d+ won"
    )
    assert len(re.findall(line, log)) == 2
    assert log.count("does not know about: max_open_trades") == 1
    assert log.count("does not read freqai.rl_config.my_own_bonus") == 1
    assert list((user.models / "tensorboard").rglob("events.*"))


def test_a_wrong_setting_stops_the_run_before_any_training(user_dir):
    user = user_dir().configure(freqai={"rl_config": {"frame_stackng": 4, "train_cycles": -1}})

    result = user.backtest(TIMERANGE)

    assert result.status == 2
    assert "frame_stackng is not a setting. Did you mean frame_stacking?" in result.log
    assert "freqai.rl_config.train_cycles is -1" in result.log
    assert "Traceback" not in result.log


def test_a_failed_training_ends_the_run_and_is_not_cached(user_dir):
    user = user_dir()
    candles = EASY.candles(START, 12 * 288, 0)
    candles.loc[candles["date"].between("2024-01-03", "2024-01-07"), "volume"] = 0
    user.store("BTC/USDT", candles)

    result = user.backtest(TIMERANGE, strategy="Ordinary")

    assert result.status == 2
    assert "BTC/USDT failed in the window from 2024-01-07" in result.log
    assert "The feature %-volume is NaN or infinite in 1152 rows" in result.log
    assert user.predictions("BTC/USDT")["date"].dt.day.unique().tolist() == [6]
    assert not list_backtests(user.models)[-1].complete

    user.configure(freqai={"rl_config": {"skip_failed_windows": True}})
    log = user.backtest(TIMERANGE, "--cache=day", strategy="Ordinary").succeeded().log
    assert "Windows skipped" in log and log.count("Pass --cache none") == 1
    assert user.predictions("BTC/USDT")["date"].dt.day.unique().tolist() == [6, 8]
    run = load_run(user.models)
    assert len(run.records) == 2 and "2024-01-07" in run.info.skipped[0]


def test_a_terminal_shows_a_progress_bar(user_dir, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    user = user_dir().configure(freqai={"rl_config": {"train_cycles": 300}})

    result = user.run_in_terminal("backtesting", "--timerange", "20240106-20240107")

    assert result.status == 0
    assert re.search(r"Training BTC/USDT 2024-01-02 00:00 to [^\n]*━[^\n]*\d+%", result.log)
