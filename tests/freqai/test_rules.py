import pytest
from freqtrade.configuration import Configuration
from freqtrade.enums import RunMode
from freqtrade.optimize.backtesting import Backtesting

from reinforge.freqai.checks import unknown_to_training
from reinforge.freqai.inputs.rules import rules_for, warn_of_another_fee
from reinforge.offline.exchange import loopback_exchange
from reinforge.settings.rl import RLSettings

RL = RLSettings()


@pytest.fixture
def backtesting(user_dir):
    user = user_dir(["BTC/USDT", "ETH/USDT"])
    del user.config["fee"]
    with loopback_exchange(user.pairs) as exchange:
        user.arguments("backtesting", exchange, "", "")
        arguments = {"config": [str(user.path / "config.json")], "user_data_dir": str(user.path)}
        arguments |= {"strategy": "ReinforgeStrategy", "timerange": "20240106-20240107"}
        made = Backtesting(Configuration(arguments, RunMode.BACKTEST).get_config())
        made.strategylist[0].dp = made.dataprovider
        yield made
        made.exchange.close()
        Backtesting.cleanup()


def test_a_pair_trains_at_its_own_fee_and_is_told_of_the_one_charged(backtesting, caplog):
    strategy = backtesting.strategylist[0]
    backtesting.exchange._api.markets["ETH/USDT"].update(taker=0.004, maker=0.002)
    backtesting.set_fee()

    assert rules_for(strategy, "BTC/USDT", RL).fee == 0.001
    assert rules_for(strategy, "ETH/USDT", RL).fee == 0.004
    warn_of_another_fee(strategy, "ETH/USDT")
    assert backtesting.fee == 0.001 and "charges it BTC/USDT's 0.001" in caplog.text
    assert "ETH/USDT trains at its own fee of 0.004" in caplog.text

    strategy.config["fee"] = 0
    assert rules_for(strategy, "ETH/USDT", RL).fee == 0


def test_callbacks_that_change_trades_are_found(backtesting):
    plain = backtesting.strategylist[0]
    assert unknown_to_training(plain, RL) == []

    class Guarded(type(plain)):
        protections = [{"method": "CooldownPeriod"}, {"method": "MaxDrawdown"}]
        max_open_trades = 2

        def custom_exit(self, **kwargs):
            return None

    guarded = Guarded(plain.config | {"enable_protections": True})
    guarded.dp = plain.dp
    assert unknown_to_training(guarded, RL) == ["custom_exit", "MaxDrawdown"]


def test_a_fee_that_the_exchange_does_not_tell_is_the_backtesters(backtesting):
    strategy, market = backtesting.strategylist[0], backtesting.exchange._api.markets["ETH/USDT"]
    market.update(taker=None, maker=0.002)
    assert rules_for(strategy, "ETH/USDT", RL).fee == 0.002

    market.update(maker=None)
    assert rules_for(strategy, "ETH/USDT", RL).fee == 0.001  # the exchange's usual one
