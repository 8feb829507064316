"""The agent as the manager of a strategy's exits, and as a filter on its entries."""

import re
from pathlib import Path

import numpy as np
import pytest

from reinforge.data.generated import PlantedMarket
from tests.support.markets import START
from tests.support.real_trades import exported

RECIPES = (Path(__file__).parents[2] / "docs" / "strategies.md").read_text("utf-8")
HEAD = """
from ReinforgeStrategy import ReinforgeStrategy


def my_entry(dataframe):
    return (dataframe["date"].dt.minute == 0) & (dataframe["date"].dt.hour % 2 == 0)


def my_exit(dataframe):
    return dataframe["date"].dt.minute == 50


"""
FEE, FIRST_DAY, DAYS, GAP = 0.0005, 40, 60, 24


@pytest.fixture
def traded(user_dir):
    """Runs one of the manual's recipes. Returns its trades, the opens, and the entries' rows."""

    def backtest(strategy):
        candles = PlantedMarket(persistence=0.9, strength=0.0006).candles(START, DAYS * 288 + 1, 7)
        user = user_dir().configure(freqai={"train_period_days": 38, "backtest_period_days": 20})
        user.config["freqai"]["rl_config"] = {}  # the defaults
        user.store("BTC/USDT", candles)
        recipes = "\n\n".join(re.findall(r"```python\n(.*?)```", RECIPES, re.DOTALL))
        user.write("strategies/Roles.py", HEAD + recipes)
        user.backtest("20240210-20240301", strategy=strategy).succeeded()
        entries = np.arange(FIRST_DAY * 288 + 1, DAYS * 288, GAP)
        return exported(user, strategy)[0], candles, entries

    return backtest


def profits(candles, entries, holding):
    opens = candles["open"].to_numpy()
    exits = np.minimum(entries + holding, len(opens) - 1)
    return opens[exits] * (1 - FEE) / (opens[entries] * (1 + FEE)) - 1


def test_its_exits_earn_more_than_any_fixed_holding_time(traded):
    trades, candles, entries = traded("ExitManager")

    # An entry is missed while the last trade is still held.
    fixed = [
        profits(candles, entries[:: holding // GAP + 1], holding).sum() for holding in range(1, 289)
    ]
    assert set(trades["open_date"]) <= set(candles["date"][entries]) and len(trades) > 150
    assert trades["profit_ratio"].sum() > max(*fixed, 0) + 0.05


def test_as_a_filter_it_earns_more_than_taking_every_entry(traded):
    trades, candles, entries = traded("EntryFilter")

    every, is_bad = profits(candles, entries, 10), candles["volume"][entries - 1] < 1000
    taken = candles["date"][entries].isin(trades["open_date"])
    assert taken.sum() == len(trades) and set(trades["trade_duration"]) == {50}
    assert 0.4 < is_bad.mean() < 0.6 and taken.to_numpy()[is_bad].mean() < 0.3
    assert trades["profit_ratio"].sum() > max(every.sum(), 0) + 0.05
