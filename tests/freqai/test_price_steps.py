import numpy as np
import pandas as pd
import pytest
from freqtrade.configuration import Configuration
from freqtrade.data.btanalysis import get_tick_size_over_time
from freqtrade.enums import RunMode
from freqtrade.optimize import backtesting as stock

from reinforge.data.candles import PRICES
from reinforge.offline.exchange import loopback_exchange
from tests.support.markets import EASY, START

SCALES = {"BTC/USDT": 700, "ETH/USDT": 1 / 3, "SHIB/USDT": 1e-7}


@pytest.mark.parametrize("version", ["2026.9", "2099.1"])
def test_the_backtester_gets_its_own_steps_without_printing_prices(version, user_dir, monkeypatch):
    monkeypatch.setattr("freqtrade.__version__", version)
    user = user_dir(list(SCALES), timeframe="1h")
    for pair, scale in SCALES.items():
        candles = EASY.candles(START, 150 * 24, seed=0, minutes=60, decimals=15)
        candles[PRICES] *= scale
        # Whole prices in the first month and in a later one, and all digits in the last.
        for month, decimals in (1, 0), (2, 3), (3, 0), (4, 1):
            shift = max(-int(np.log10(scale)), 0) * 2
            candles.loc[candles["date"].dt.month == month, PRICES] = candles[PRICES].round(
                decimals + shift
            )
        user.store(pair, candles)
    with loopback_exchange(user.pairs) as exchange:
        user.arguments("backtesting", exchange, "", "")
        arguments = {"config": [str(user.path / "config.json")], "user_data_dir": str(user.path)}
        arguments |= {"strategy": "ReinforgeStrategy", "datadir": str(user.datadir)}
        arguments["timerange"] = "20240110-20240525"
        made = stock.Backtesting(Configuration(arguments, RunMode.BACKTEST).get_config())
        try:
            data, _ = made.load_bt_data()
        finally:
            made.exchange.close()
            stock.Backtesting.cleanup()

    assert stock.get_tick_size_over_time is get_tick_size_over_time
    assert "load_bt_data" not in vars(made) and made.price_pair_prec["BTC/USDT"].isna().sum() == 2
    for pair, frame in data.items():
        assert ("max_count" in frame) == (version == "2099.1")  # freqtrade's way leaves that
        ours, theirs = made.price_pair_prec[pair], get_tick_size_over_time(frame)
        pd.testing.assert_series_equal(
            ours, theirs, check_exact=True, check_names=False, check_freq=False
        )
