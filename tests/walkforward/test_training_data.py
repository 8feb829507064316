import numpy as np
import pytest
from datasieve.pipeline import Pipeline
from datasieve.transforms import SKLearnWrapper
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import StandardScaler

from reinforge.data.candles import RAW_PRICES, read_candles
from reinforge.data.features import observed_columns, split_rows
from reinforge.errors import DataError
from reinforge.walkforward.training_data import data_dictionary
from tests.support.markets import EASY, START, settings_of

PAIR = "BTC/USDT"


@pytest.fixture
def frame():
    frame = EASY.candles(START, 203, seed=0)
    return frame.assign(**{"%-a": frame["volume"], "%-b": frame["close"]})


def prepared(frame):
    columns = ["%-a", "%-b"]
    split = split_rows(frame, columns, {"test_size": 0.25}, 0, PAIR)
    pipeline = Pipeline([("scale", SKLearnWrapper(StandardScaler()))])
    return data_dictionary(frame, read_candles(frame, 0.0, PAIR), split, columns, pipeline, seed=0)


def test_raw_prices_are_hidden_unless_asked_for():
    features = ["%-a", *RAW_PRICES]

    assert observed_columns(features, settings_of(), PAIR) == ["%-a"]
    shown = settings_of({"drop_ohlc_from_features": False})
    assert observed_columns(features, shown, PAIR) == features


def test_a_missing_raw_price_is_named():
    with pytest.raises(DataError, match="BTC/USDT no %-raw_open"):
        observed_columns(["%-a", *RAW_PRICES[1:]], settings_of(), PAIR)


@pytest.mark.parametrize("parameters", [{}, {"test_size": 0.33}, {"test_size": 40}])
def test_the_split_is_scikit_learns(frame, parameters):
    _, test = train_test_split(frame, shuffle=False, **parameters)

    assert split_rows(frame, ["%-a"], parameters, 0, PAIR).test == test.index[0]


def test_a_row_with_a_missing_feature_keeps_its_candle(frame, caplog):
    frame.loc[:4, "%-a"], frame.loc[50, "%-b"] = np.nan, np.inf

    data = prepared(frame)

    assert data["candles"]["close"].tolist() == frame["close"][5:].tolist()
    assert np.flatnonzero(~data["candles"]["usable"]).tolist() == [45]
    assert np.isfinite(data["train_features"]).all(axis=None)
    assert "cannot act on 1 training rows" in caplog.text


def test_scaling_does_not_see_the_test_rows(frame):
    before = prepared(frame)["train_features"]
    frame.loc[160:, "%-a"] *= 1e300

    data = prepared(frame)

    assert data["train_features"].equals(before)
    assert data["test_features"].max(axis=None) == 10


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda frame: frame.assign(**{"%-b": np.nan}), "%-b is NaN or infinite in 203 rows"),
        (lambda frame: frame.head(20), "20 complete rows of 20: 15 to train on"),
        (lambda frame: frame.head(0), "0 complete rows"),
        (lambda frame: frame.assign(**{"%-a": 1.0, "%-b": 2.0}), "Every feature is constant"),
        (lambda frame: frame.assign(**{"%-b": "up"}), r"\['%-b'\] are not"),
        (lambda frame: frame.assign(low=0.0), "BTC/USDT has the low price 0.0 on 2024-01-01"),
    ],
)
def test_unsound_data_is_named(frame, spoil, message):
    with pytest.raises(DataError, match=message):
        prepared(spoil(frame))
