"""Features of each kind, through `reinforge check` and through a backtest."""

import re
from importlib.resources import files

import pytest

import reinforge
from reinforge.cli.init import template
from reinforge.cli.main import main
from reinforge.offline.datadir import resample, store_candles
from tests.support.markets import EASY, START

STRATEGY = """
import numpy as np
import pandas as pd
import talib.abstract as ta
from freqtrade.strategy import informative, merge_informative_pair
from reinforge import ReinforgeStrategyBase


class Mine(ReinforgeStrategyBase):
    timeframe = "5m"
    startup_candle_count = STARTUP

    @informative("1h")
    def populate_indicators_1h(self, dataframe, metadata):
        dataframe["%-decorated"] = ta.RSI(dataframe)
        return dataframe

    def feature_engineering_expand_all(self, dataframe, period, metadata, **kwargs):
        for name in ("RSI", "ADX", "ATR", "EMA", "MFI", "CCI", "KAMA"):
            dataframe[f"%-{name}"] = getattr(ta, name)(dataframe, timeperiod=period)
        return dataframe

    def feature_engineering_standard(self, df, metadata, **kwargs):
        close, high, minute = df["close"], df["high"], df["date"].dt.minute
        hours = self.dp.get_pair_dataframe(metadata["pair"], "1h")[["date", "close"]]
        df["%-shifted_hour"] = merge_informative_pair(df[["date"]], hours, "5m", "1h")["close_1h"]
        df["%-record"] = (high > high.shift().rolling(30).max()).astype(int)
        FEATURES
        return super().feature_engineering_standard(df, metadata, **kwargs)
"""
LEAKS = {
    "centred": "close / close.rolling(5, center=True).mean()",
    "negative_shift": "close.shift(-1) / close",
    "filled_shift": "close.shift(-3).ffill()",
    "standardised": "(close - close.mean()) / close.std()",
    "ranked": "close.rank(pct=True)",
    "backfill": "close.where(minute == 0).bfill()",
    "interpolated": "close.where(minute == 30).interpolate()",
    "unshifted_hour": 'df[["date"]].merge(hours, how="left")["close"].ffill()',
    "days_high": 'high.groupby(df["date"].dt.date).transform("max")',
    "rare_peak": "(high == high.rolling(101, center=True).max()).astype(int)",
}


@pytest.fixture
def user(user_dir):
    user = user_dir(["BTC/USDT"])
    periods = {"include_timeframes": ["5m", "1h"], "include_corr_pairlist": ["ETH/USDT"]}
    user.configure(freqai={"feature_parameters": periods | {"include_shifted_candles": 1}})
    for seed, pair in enumerate(["BTC/USDT", "ETH/USDT"]):
        user.store(pair, candles := EASY.candles(START, 40 * 288, seed))
        store_candles(user.datadir, pair, "1h", resample(candles, "1h"))
    return user


def write(user, features, startup=40):
    lines = "\n        ".join(f'df["%-{name}"] = {code}' for name, code in features.items())
    source = STRATEGY.replace("FEATURES", lines).replace("STARTUP", str(startup))
    user.write("strategies/Mine.py", source)


def warnings_of(user, capsys, *extra, strategy="Mine"):
    status = main(user.reinforge("check", "--strategy", strategy, *extra))
    shown = "".join(capsys.readouterr())
    assert status == 0 and "could not be checked" not in shown, shown
    found = re.findall(r"These features (.*?): (.*?)\. (.*)", shown)
    return [(fault, set(names.split(", ")), cure) for fault, names, cure in found]


@pytest.mark.parametrize("names", [list(LEAKS)[:5], list(LEAKS)[5:]], ids=["dense", "sparse"])
def test_each_leak_is_named_and_no_clean_feature(user, capsys, names):
    write(user, {name: LEAKS[name] for name in names})

    ((fault, named, _),) = warnings_of(user, capsys, "--datadir", user.datadir)

    assert fault == "see the future" and named == {f"%-{name}" for name in names}


def test_what_a_bot_would_compute_differently_is_named_with_its_cure(user, capsys):
    slow = {"slow": "close / close.ewm(span=1200, adjust=False).mean()"}
    others = {
        "running_total": 'df["volume"].cumsum()',
        "noise": "np.random.default_rng().random(len(df))",
        "warm_up": "close.rolling(30).mean().bfill()",
    }
    write(user, slow | others)

    found = warnings_of(user, capsys, "--datadir", user.datadir)

    said = {name: f"{fault} {cure}" for fault, names, cure in found for name in names}
    assert said.keys() == {"%-slow", "%-running_total", "%-noise", "%-warm_up"}
    assert "No startup_candle_count up to" in said["%-running_total"]
    assert "are random" in said["%-noise"] and "a backfill" in said["%-warm_up"]
    write(user, slow, startup=int(re.search(r"startup_candle_count to (\d+)", said["%-slow"])[1]))
    assert not warnings_of(user, capsys, "--datadir", user.datadir)


def test_the_examples_raise_no_alarm(user, capsys):
    stock = (files("freqtrade") / "templates" / "FreqaiExampleStrategy.py").read_text()
    prices = 'dataframe["%-hour_of_day"] = dataframe["date"].dt.hour\n        return'
    added = 'for p in ("open", "high", "low", "close"): dataframe[f"%-raw_{p}"] = dataframe[p]'
    stock = stock.replace(prices, prices.replace("return", f"{added}\n        return"))
    user.write("strategies/Stock.py", stock.replace("can_short = True", "can_short = False"))
    periods = {"indicator_periods_candles": [10, 20], "label_period_candles": 20}
    user.configure(freqai={"feature_parameters": periods})

    for strategy in ("ReinforgeStrategy", "FreqaiExampleStrategy"):
        assert not warnings_of(user, capsys, strategy=strategy)
    user.write("basket.json", template("config.basket.json"))
    basket = ["--config", str(user.path / "basket.json"), "--userdir", str(user.path)]
    assert main(["check", *basket, "--strategy", "BasketStrategy"]) == 0
    assert "features" not in "".join(re.findall("Warning.*", capsys.readouterr().out))


def test_a_backtest_names_a_leak_and_gets_no_verdict_of_an_edge(user):
    write(user, {"peek": LEAKS["centred"]})
    user.configure(freqai={"backtest_period_days": 16, "rl_config": {"train_cycles": 50}})

    result = user.backtest("20240110-20240126", strategy="Mine").succeeded()

    assert result.log.count("These features see the future: %-peek.") == 1
    run = reinforge.load_run(user.models.name, user.path)
    assert result.trades["profit_ratio"].sum() > 1
    assert "%-peek" in run.verdict and not run.verdict.startswith("An edge")
