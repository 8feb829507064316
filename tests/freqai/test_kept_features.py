"""Features are kept between runs, and whatever could have changed them has them computed again."""

import logging
import os
import sys

import numpy as np
import pandas as pd
import pytest
from freqtrade.data.dataprovider import DataProvider
from freqtrade.enums import CandleType, RunMode
from freqtrade.freqai.data_kitchen import FreqaiDataKitchen

from reinforge.data import frame_files
from reinforge.data.frame_files import FrameFiles
from reinforge.freqai.features import kept
from reinforge.freqai.inputs.frames import add_features
from reinforge.offline.datadir import store_candles
from tests.support.markets import EASY, START

PAIR, OTHER = "BTC/USDT:USDT", "ETH/USDT:USDT"
HELPER = """
SPAN = 3


class Smoother:
    def __init__(self, span):
        self.span = span

    def __call__(self, column):
        return column.rolling(self.span + 0).mean()


def smooth(column, extra=0):
    return column.rolling(SPAN + extra).mean()
"""
STRATEGY = """
import os
import time
from datetime import datetime
from functools import cache

import numpy as np
import pandas as pd
import talib.abstract as ta
from freqtrade.strategy import IntParameter
from numpy.random import standard_normal
from talib import SMA

import kept_helper
from kept_helper import Smoother, smooth
from reinforge import ReinforgeStrategyBase

WEIGHTS, SEEN = np.array([1.0, 2.0]), []


def scaling(factor):
    return lambda column: factor * column


DOUBLE = scaling(2)
UFUNC, remembered = np.frompyfunc(DOUBLE, 1, 1), cache(lambda: 2)


class Mine(ReinforgeStrategyBase):
    timeframe, startup_candle_count, stoploss = "1h", 5, -0.1
    spans, smoother = {"fast": 4}, Smoother(5)
    period = IntParameter(2, 9, default=6, space="buy")

    @property
    def slow(self):
        return 7

    def feature_engineering_standard(self, df, metadata, **kwargs):
        close = df["close"]
        # Only old rows have it, so that the probe of the last ones finds nothing.
        df["%-x"] = (FEATURE) * (df["date"] < "2024-01-03")
        df["note"] = "text"
        return super().feature_engineering_standard(df, metadata)
"""


class Project:
    """Each `run` loads the user's files anew, as a new process would."""

    def __init__(self, folder, caplog, feature):
        self.folder, self._caplog = folder, caplog
        self.files = {"Mine.py": STRATEGY.replace("FEATURE", feature), "kept_helper.py": HELPER}
        parameters = {"include_timeframes": ["1h"], "indicator_periods_candles": [2]}
        periods = {"train_period_days": 5, "backtest_period_days": 5, "identifier": "one"}
        self.config = {
            "runmode": RunMode.BACKTEST,
            "timeframe": "1h",
            "timerange": "20240106-20240120",
            "user_data_dir": folder,
            "datadir": folder / "data",
            "dataformat_ohlcv": "feather",
            "trading_mode": "futures",
            "candle_type_def": CandleType.FUTURES,
            "config_files": [folder / "Mine.py"],
            "exchange": {"pair_whitelist": [PAIR]},
            "my_span": 3,
            "freqai": {
                **periods,
                "enabled": True,
                "rl_config": {"conv": 2},
                "feature_parameters": parameters | {"include_shifted_candles": 0},
            },
        }
        for pair in PAIR, OTHER:
            self.store(pair)

    def store(self, pair, first_close=1.0, first_rate=1.0):
        candles = EASY.candles(START, 480, seed=0, minutes=60).assign(funding_rate=1e-4)
        candles.loc[10, ["close", "funding_rate"]] *= [first_close, first_rate]
        store_candles(self.config["datadir"], pair, "1h", candles)

    def edit(self, old, new):
        assert any(old in source for source in self.files.values())
        self.files = {name: source.replace(old, new) for name, source in self.files.items()}

    def run(self, compare=True):
        """Return the features, and whether they were read from the folder."""
        for name, source in self.files.items():
            (self.folder / name).write_text(source)
        helper = sys.modules["kept_helper"] = type(sys)("kept_helper")
        helper.__file__ = str(self.folder / "kept_helper.py")
        exec(self.files["kept_helper.py"], vars(helper))
        known = {"__name__": "Mine", "__file__": str(self.folder / "Mine.py")}
        exec(self.files["Mine.py"], known)
        self.strategy = strategy = known["Mine"](self.config)
        strategy.dp = DataProvider(self.config, None)
        dk, candles = (
            FreqaiDataKitchen(self.config, False, PAIR),
            strategy.dp.get_pair_dataframe(PAIR),
        )
        self._caplog.clear()
        frame = kept.KeptFeatures(strategy).features(dk, candles)
        if compare:
            expected = add_features(dk, strategy, prediction_dataframe=candles)
            pd.testing.assert_frame_equal(frame, expected, check_exact=True)
        return frame, "features are read" in self._caplog.text


@pytest.fixture
def project(tmp_path, caplog, monkeypatch):
    caplog.set_level(logging.INFO, "reinforge")
    monkeypatch.setitem(sys.modules, "kept_helper", None)
    return lambda feature: Project(tmp_path, caplog, feature)


def edit(old, new):
    return lambda project: project.edit(old, new)


CHANGES = {
    "the hook": ("close + 1", edit("close + 1", "close + 2")),
    "a helper's global": ("smooth(close)", edit("SPAN = 3", "SPAN = 4")),
    "a helper's default": ("kept_helper.smooth(close)", edit("extra=0", "extra=1")),
    "an array": ("close * WEIGHTS[1]", edit("2.0]", "3.0]")),
    "a closure": ("DOUBLE(close)", edit("scaling(2)", "scaling(3)")),
    "an attribute": ("SMA(close, self.spans['fast'])", edit('"fast": 4', '"fast": 5')),
    "a property": ("getattr(ta, 'S' + metadata.get('', 'MA'))(df, self.slow)", edit("n 7", "n 8")),
    "a literal getattr": ("close * getattr(self, 'stoploss')", edit("-0.1", "-0.2")),
    "a parameter": ("close * self.period.value", edit("default=6", "default=7")),
    "an object": ("self.smoother(close)", edit("Smoother(5)", "Smoother(6)")),
    "an object's class": ("self.smoother(close)", edit("span + 0", "span + 1")),
    "the config": ("close * self.config['my_span']", lambda p: p.config.update(my_span=4)),
    "rl_config": (
        "close * self.config['freqai']['rl_config']['conv']",
        lambda p: p.config["freqai"]["rl_config"].update(conv=3),
    ),
    "a candle": ("close", lambda p: p.store(PAIR, first_close=1.001)),
    "another pair's candle": (
        f"self.dp.get_pair_dataframe('{OTHER}')['close']",
        lambda p: p.store(OTHER, first_close=1.001),
    ),
    "a funding rate": (
        "self.funding_rates(df, metadata['pair'])",
        lambda p: p.store(PAIR, first_rate=2),
    ),
}


@pytest.mark.parametrize(("feature", "change"), CHANGES.values(), ids=CHANGES)
def test_a_change_to_anything_that_a_hook_reads_is_seen(project, feature, change):
    project = project(feature)
    (before, _), (_, is_read) = project.run(compare=False), project.run()

    change(project)
    after, is_stale = project.run()

    assert is_read and not is_stale and not after.equals(before)


def test_what_no_hook_reads_may_change(project):
    project = project("smooth(close) * self.config['my_span']")
    project.run()
    project.config["freqai"] |= {"identifier": "two", "rl_config": {"leverage": 2}}
    project.edit("-0.1", "-0.2")
    project.edit("Smoother(5)", "Smoother(6)")

    assert project.run()[1]
    project.config["freqai"]["feature_parameters"]["include_shifted_candles"] = 1
    assert not project.run()[1]


@pytest.mark.parametrize(
    ("feature", "reason"),
    [
        ("close * len(pd.read_csv(__file__, nrows=2))", "files"),
        ("close * len(open(__file__).readline())", "call open"),
        ("close * len(os.environ)", "module os"),
        ("close * time.time()", "module time"),
        ("close * datetime.now().year", "the clock"),
        ("close * pd.Timestamp('today').year", "today"),
        ("close + np.random.rand()", "random"),
        ("close + standard_normal()", "no fingerprint"),
        ("close * getattr(self, 'stop' + metadata.get('', 'loss'))", "getattr"),
        ("close * len([SEEN.append(1)])", "change the strategy or a global"),
        ("close * self.spans.setdefault('slow', 2)", "change the strategy or a global"),
        ("close * len(self.dp.get_analyzed_dataframe('', '1h'))", "get_analyzed_dataframe"),
        ("UFUNC(close).astype(float)", "no fingerprint"),
        ("remembered() * close", "no fingerprint"),
        ("close * len([self.is_pair_locked])", "is_pair_locked"),
    ],
)
def test_what_has_no_fingerprint_is_not_kept(project, caplog, feature, reason):
    project = project(feature)
    project.run(compare=False)

    (line,) = [each for each in caplog.messages if "not kept" in each]
    assert reason in line and not list(project.folder.glob(f"{kept.FOLDER}/*"))


def test_the_probe_finds_what_the_fingerprint_cannot(project, monkeypatch):
    project = project("close.patched()) + (0")
    monkeypatch.setattr(pd.Series, "patched", lambda self: self, raising=False)
    project.run()
    monkeypatch.setattr(pd.Series, "patched", lambda self: 2 * self)

    assert not project.run()[1]


def test_another_version_of_a_library_is_seen(project, monkeypatch):
    (project := project("close")).run()
    monkeypatch.setattr(np, "__version__", "0")
    monkeypatch.setattr(kept, "installation_digest", kept.installation_digest.__wrapped__)

    assert not project.run()[1]


@pytest.mark.parametrize("suffix", ["json", "npy", "feather"])
def test_a_damaged_file_is_made_again(project, suffix, monkeypatch):
    monkeypatch.setattr(frame_files, "LARGE_BYTES", 0)  # so that it is mapped
    (project := project("close")).run()
    (path,) = project.folder.glob(f"{kept.FOLDER}/*.{suffix}")
    content = path.read_bytes()

    for damaged in content[:100], content[:-5] + b"12345":
        path.write_bytes(damaged)
        assert [project.run()[1], project.run()[1]] == [False, True]


def test_the_folder_loses_its_oldest_entries_but_none_of_this_run(tmp_path):
    frame = pd.DataFrame({"x": np.arange(10_000.0)})
    for key in "abc":
        FrameFiles(tmp_path).save_frame(key, frame, {})
        for path in tmp_path.glob(f"{key}.*"):
            os.utime(path, (ord(key), ord(key)))
    files = FrameFiles(tmp_path)
    assert files.frame("a", files.notes("a")).equals(frame)

    files.trim(200_000)
    assert {path.stem for path in tmp_path.iterdir()} == {"a", "c"}
    files.trim(0)
    assert {path.stem for path in tmp_path.iterdir()} == {"a"}
