"""Sparing the backtester its slow way to each month's price step.

It prints every price and searches the text, which is a fifth of a plain backtest. That happens
before it makes a model, so only the strategy's constructor is early enough to step in.
"""

from functools import partial
from types import FunctionType
from typing import Any

import pandas as pd
from freqtrade.optimize.backtesting import Backtesting

from reinforge.data.candles import monthly_ticks
from reinforge.freqai.internals import find_caller, is_tested_version


def speed_up_price_steps() -> None:
    """Have the backtester that is making this strategy, if any, infer its steps with NumPy."""
    backtesting = find_caller(Backtesting)
    if type(backtesting) is Backtesting and is_tested_version():
        vars(backtesting).setdefault("load_bt_data", partial(_load, backtesting))


def _load(backtesting: Backtesting) -> Any:
    """Run freqtrade's own method, in a copy of its module's names in which one is ours."""
    del vars(backtesting)["load_bt_data"]  # hyperopt pickles the backtester
    stock = Backtesting.load_bt_data
    names = stock.__globals__ | {"get_tick_size_over_time": _steps}
    return FunctionType(stock.__code__, names)(backtesting)


def _steps(candles: pd.DataFrame) -> pd.Series:
    return monthly_ticks(candles).tz_localize("UTC")
