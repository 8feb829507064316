"""With any strategy, the agent sees freqtrade's position and the run has freqtrade's trades."""

import pandas as pd
import pytest

from reinforge.cli.main import main
from reinforge.offline.datadir import resample, store_candles
from tests.support import own_rules
from tests.support.live import replay_beside_backtest
from tests.support.markets import EASY, START, rough_candles
from tests.support.real_trades import assert_follows_freqtrade, exported, stored_run
from tests.support.searches import QUICK
from tests.support.strategies import BOTH_SIDES

DAYS = "20240106-20240107"
STRATEGIES = ["Guarded", "Filtered", "OwnEntries", "CustomExits", "Vetoing"]
SPOT = ["BTC/USDT", "ETH/USDT", "XRP/USDT"]
FUTURES = [f"{pair}:USDT" for pair in SPOT]


@pytest.fixture
def ruled(user_dir):
    """Makes a user with fewer slots than pairs, and returns it with its candles."""

    def make(pairs):
        user = user_dir(pairs).configure(stoploss=-0.008, max_open_trades=max(len(pairs) - 1, 1))
        user.configure(dry_run_wallet=1000, stake_amount="unlimited", enable_protections=True)
        user.configure(
            freqai={"conv_width": 2, "rl_config": {"frame_stacking": 2, "train_cycles": 1}}
        )
        user.configure(freqai={"backtest_period_days": 2})
        user.write("strategies/OwnRules.py", own_rules.SOURCE)
        user.write("freqaimodels/Restless.py", BOTH_SIDES)
        candles = {pair: rough_candles(seed, decimals=4) for seed, pair in enumerate(pairs)}
        for pair, frame in candles.items():
            user.store(pair, frame)
        return user, candles

    return make


@pytest.mark.parametrize("pairs", [SPOT, FUTURES[:2]], ids=["spot", "futures"])
def test_the_agent_and_the_run_follow_freqtrade(ruled, pairs, capsys):
    user, candles = ruled(pairs)
    arguments = ["--timerange", DAYS, "--strategy-list", *STRATEGIES, "Confirming"]

    result = user.run("backtesting", *arguments, strategy="Guarded", model="Restless")

    assert result.status == 0, result.log[-5000:]
    runs = {name: assert_follows_freqtrade(user, name, candles) for name in STRATEGIES}
    reasons = {name: set(run.trades["exit_reason"]) for name, run in runs.items()}
    refusals = {name: set(run.candles["refused"]) for name, run in runs.items()}
    assert all("exit_signal" in each for each in reasons.values())
    assert all(set(run.trades["is_short"]) == {False, pairs != SPOT} for run in runs.values())
    assert "trailing_stop_loss" in reasons["Guarded"]
    assert {"max_open_trades", "a protection or a lock"} <= refusals["Guarded"]
    assert "the strategy's conditions" in refusals["Filtered"]
    assert set(runs["OwnEntries"].trades["open_date"].dt.minute) <= {5, 35}
    assert {"on_the_hour", "trailing_stop_loss"} <= reasons["CustomExits"]
    assert {"confirm_trade_entry", "confirm_trade_exit"} <= refusals["Vetoing"]
    # Every action was carried out, or has a reason: none was lost on the way to freqtrade.
    assert not any("unknown" in each for each in refusals.values())
    assert result.log.count("Training does not know about") == len(STRATEGIES) + 1

    # It reads earlier actions. The last few are followed, and any other difference is counted.
    confirming = stored_run(user, "Confirming")
    candles = confirming.candles
    asks, stays = candles["action"] == 2, candles["exit_price"].isna()
    earlier = asks.groupby(candles["pair"]).shift
    assert (asks & earlier(1)).any() and not (asks & earlier(1) & stays).any()
    n_missed, n_counted = (asks & earlier(8) & stays).sum(), confirming._run.info.unfollowed_candles
    assert n_missed <= n_counted and (n_missed or pairs != SPOT)
    assert (f"On {n_counted} candles" in confirming.verdict) == (n_counted > 0)

    assert (
        main(["report", user.models.name, "--userdir", str(user.path), "--strategy", "Guarded"])
        == 0
    )
    assert f"{exported(user, 'Guarded')[1]['profit_total']:+.2%}" in capsys.readouterr().out


def test_it_follows_within_candles_and_with_an_empty_wallet(ruled):
    user, candles = ruled(SPOT)
    user.configure(
        freqai={"backtest_period_days": 0.5},
        stake_amount=600,
        max_open_trades=3,
        minimal_roi={"0": 0.006},
    )
    for seed, pair in enumerate(SPOT):
        minutes = EASY.candles(START, 8 * 1440, seed, minutes=1)
        candles[pair] = resample(minutes, "5min")
        user.store(pair, candles[pair])
        store_candles(user.datadir, pair, "1m", minutes)

    detail = ["--timeframe-detail", "1m"]
    user.backtest(DAYS, *detail, strategy="CustomExits", model="Restless").succeeded()

    run = assert_follows_freqtrade(user, "CustomExits", candles)
    assert (run.trades["close_date"].dt.minute % 5 > 0).any()
    assert "the wallet" in set(run.candles["refused"])


def test_a_cached_rerun_and_hyperopts_workers_follow_too(ruled):
    user, _ = ruled(SPOT[:2])
    search = {"enabled": True, "n_trials": 2, "search_space": QUICK}
    user.configure(freqai={"rl_config_optuna": search})
    first = user.backtest(DAYS, strategy="Vetoing", model="Restless").succeeded()

    again = user.backtest(DAYS, strategy="Vetoing", model="Restless").succeeded()

    assert first.trained and not again.trained
    pd.testing.assert_frame_equal(again.trades, first.trades)

    # One value to choose from, so that every epoch must equal the backtest.
    space = """
    class HyperOpt:
        def stoploss_space():
            from freqtrade.optimize.space import Categorical
            return [Categorical([-0.008], name="stoploss")]


class Confirming"""
    user.write("strategies/OwnRules.py", own_rules.SOURCE.replace("\n\nclass Confirming", space))
    options = ["-j", "2", "-e", "2", "--spaces", "stoploss", "--disable-param-export"]
    options += ["--hyperopt-loss", "OnlyProfitHyperOptLoss", "--timerange", DAYS]
    result = user.run("hyperopt", *options, strategy="Vetoing", model="Restless")

    assert result.status == 0, result.log[-5000:]
    (epochs,) = (user.path / "hyperopt_results").glob("*.fthypt")
    metrics = pd.read_json(epochs, lines=True)["results_metrics"][0]
    assert metrics["total_trades"] == len(first.trades)
    assert metrics["profit_total_abs"] == pytest.approx(first.trades["profit_abs"].sum())


@pytest.mark.parametrize(
    ("strategy", "pairs", "hours"),
    [("Filtered", SPOT[:2], 2), ("OwnEntries", FUTURES[:1], 3), ("Vetoing", SPOT[:1], 4)],
)
def test_a_frozen_bot_makes_the_backtests_trades(ruled, strategy, pairs, hours):
    user, _ = ruled(pairs)
    user.configure(stoploss=-0.5)  # no exit within a candle

    backtest, bot = replay_beside_backtest(user, strategy, "Restless", hours)

    for column in ("side", "action", "entered"):
        assert bot[column].tolist() == backtest[column].tolist()
    assert bot["exit_price"].notna().tolist() == backtest["exit_price"].notna().tolist()
    assert bot["exit_price"].count() >= 2


@pytest.mark.parametrize(
    ("strategy", "pairs"), [("Guarded", SPOT[:2]), ("CustomExits", FUTURES[:1])]
)
def test_with_exits_within_candles_it_acts_alike_where_it_holds_the_same(ruled, strategy, pairs):
    user, _ = ruled(pairs)
    user.configure(freqai={"rl_config": {"frame_stacking": 1}})

    backtest, bot = replay_beside_backtest(user, strategy, "Restless", hours=2)

    def held_since(candles):
        opened = candles["date"].where(candles["entered"] != 0).ffill().shift()
        return opened.where(candles["side"] != 0, START)

    is_same = (held_since(bot) == held_since(backtest)) & (bot["side"] == backtest["side"])
    assert (is_same & (bot["side"] != 0)).sum() > 5
    assert bot["action"][is_same].tolist() == backtest["action"][is_same].tolist()
