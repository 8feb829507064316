import numpy as np
import pytest
from sklearn.model_selection import train_test_split

from reinforge.data.candles import RAW_PRICES, read_candles
from reinforge.data.features import observed_columns
from reinforge.data.pair import PairData
from reinforge.errors import DataError
from reinforge.models.training_data import TrainingRequest, prepare
from reinforge.models.user_code import UserCode
from reinforge.sim.market import make_rules
from tests.support.markets import EASY, START, settings_of

PAIR = "BTC/USDT"


@pytest.fixture
def frame():
    frame = EASY.candles(START, 203, seed=0)
    return frame.assign(**{"%-a": frame["volume"], "%-b": frame["close"]})


def prepared(frame, split=None, **others):
    pairs = [
        PairData(pair, own, read_candles(own, 0.0, pair), make_rules(fee=0))
        for pair, own in ({PAIR: frame} | others).items()
    ]
    split = {"test_size": 0.25} if split is None else split
    settings = settings_of({"pool_pairs": bool(others)}, data_split_parameters=split)
    return prepare(TrainingRequest(PAIR, pairs, 0), settings, UserCode())


def test_raw_prices_are_hidden_unless_asked_for(frame):
    frame = frame.assign(**dict.fromkeys(RAW_PRICES, 1.0))

    assert observed_columns(frame, True) == ["%-a", "%-b"]
    assert observed_columns(frame, False) == ["%-a", "%-b", *RAW_PRICES]


@pytest.mark.parametrize(
    "parameters", [{}, {"test_size": 0.33}, {"test_size": 40}, {"train_size": 0.6}]
)
def test_the_split_is_scikit_learns(frame, parameters):
    _, test = train_test_split(frame, shuffle=False, **parameters)

    assert prepared(frame, parameters).n_train == [test.index[0]]


def test_a_row_with_a_missing_feature_keeps_its_candle(frame, caplog):
    frame.loc[:4, "%-a"], frame.loc[50, "%-b"] = np.nan, np.inf

    data = prepared(frame)

    assert data.pairs[0].candles["close"].tolist() == frame["close"][5:].tolist()
    assert np.flatnonzero(~data.pairs[0].candles["usable"]).tolist() == [45]
    assert np.isfinite(data.train_features).all(axis=None)
    assert "cannot act on 1 training rows" in caplog.text


def test_scaling_does_not_see_the_test_rows(frame):
    before = prepared(frame).train_features
    frame.loc[160:, "%-a"] *= 1e300

    data = prepared(frame)

    assert data.train_features.equals(before)
    assert data.validation_features.max(axis=None) == 10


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


def test_a_pool_is_split_at_one_date_and_each_pair_keeps_its_volatility(frame, caplog):
    prices = ["open", "high", "low", "close"]
    wild = frame.assign(**(frame[prices] / 100) ** 3)
    others = {"LATE": wild.iloc[80:], "ENDED": frame.iloc[:100], "NEW": frame.iloc[190:]}

    data = prepared(frame, **others)

    dates = {each.pair: each.frame["date"] for each in data.pairs}
    last_trained = [own.iloc[n - 1] for own, n in zip(dates.values(), data.n_train, strict=True)]
    assert last_trained == frame["date"][[151, 151, 99]].tolist()
    assert "trains without a pair. NEW has 13 complete rows" in caplog.text
    assert data.volatilities["LATE"] / data.volatilities[PAIR] == pytest.approx(3, rel=0.15)
