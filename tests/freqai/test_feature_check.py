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


LEAKING = """
import numpy as np
from reinforge import ReinforgeStrategyBase


class Leaking(ReinforgeStrategyBase):
    timeframe = "5m"
    startup_candle_count = 20

    def feature_engineering_standard(self, df, metadata, **kwargs):
        close, is_second = df["close"], metadata["pair"].startswith("ETH")
        df["%-signal"] = np.log(df["volume"])
        df["%-second_pair"] = close / close.rolling(5, center=is_second).mean()
        df["%-late"] = close.shift(-1).where(df["date"] > "2024-01-09 12:00", close) / close
        return super().feature_engineering_standard(df, metadata, **kwargs)

    def populate_indicators(self, df, metadata):
        df["lagging_span"] = df["close"].shift(-26)  # only drawn
        df["falls"] = df["close"].shift(-1) < df["close"]
        return self.freqai.start(df, metadata, self)

    def populate_entry_trend(self, df, metadata):
        rises = df["close"].shift(-3) > df["close"]
        df["enter_long"] = ((df["&-action"] == 1) & rises).astype(int)
        df["enter_short"] = ((df["&-action"] == 3) & (df["&-action"].shift() != 3)).astype(int)
        return df

    def populate_exit_trend(self, df, metadata):
        is_spike = df["close"].pct_change() > 0.008
        df["exit_long"] = ((df["&-action"] == 2) & (df["rl_confidence"] > 0.3)).astype(int)
        df["exit_short"] = (is_spike & ~df["falls"] & (df["rl_confidence"] > 0.3)).astype(int)
        return df
"""
LEAKING_NAMES = {"%-second_pair", "%-late", "the signal enter_long", "the signal exit_short"}


def test_a_backtest_and_its_dataset_name_the_leaks_of_every_pair_period_and_condition(user_dir):
    user = user_dir(["BTC/USDT", "ETH/USDT"])
    user.write("strategies/Leaking.py", LEAKING)

    result = user.backtest("20240109-20240110", strategy="Leaking").succeeded()

    run = reinforge.load_run(user.models.name, user.path)
    assert result.trades["profit_ratio"].sum() > 0.1 and run.verdict.startswith("No verdict")
    assert set(run._run.info.leaks) == LEAKING_NAMES and "%-second_pair" in run.verdict
    assert set(dataset_of(user, "Leaking", "20240109-20240110")._findings.leaks) == LEAKING_NAMES


def dataset_of(user, strategy, timerange):
    user.reinforge("check")  # which writes the config
    places = {"user_dir": user.path, "datadir": user.datadir}
    return reinforge.load_dataset(user.path / "config.json", timerange, strategy=strategy, **places)


def test_a_strategy_that_raises_on_fewer_candles_gets_no_verdict(user):
    write(user, {"peek": 'close.shift(-1) / close[df["date"] == "2024-01-12"].item()'})

    data = dataset_of(user, "Mine", "20240110-20240112")

    freqai = {"train_period_days": 4, "rl_config": {"model_type": "Planner"}}
    verdict = reinforge.walk_forward(data, freqai).verdict
    assert verdict.startswith("No verdict") and "raises ValueError" in verdict


def test_monthly_candles_raise_no_alarm(user_dir):
    user = user_dir(timeframe="1d")
    days = EASY.candles(START, 500, seed=0, minutes=1440)
    user.store("BTC/USDT", days)
    totals = {"open": "first", "high": "max", "low": "min", "close": "last", "volume": "sum"}
    months = days.resample("MS", on="date").agg(totals).reset_index()
    store_candles(user.datadir, "BTC/USDT", "1M", months)
    periods = {"include_timeframes": ["1d", "1M"], "indicator_periods_candles": [2]}
    user.configure(freqai={"train_period_days": 100, "feature_parameters": periods})

    data = dataset_of(user, "ReinforgeStrategy", "20250101-20250302")  # it ends after a February

    assert data.frames["BTC/USDT"].filter(like="_1M").tail(1).notna().all(axis=None)
    assert data._findings.features and not (data._findings.leaks or data._findings.unchecked)
