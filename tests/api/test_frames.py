"""A frame as users really have it gives the clean frame's dataset, or a message with the column."""

import io

import numpy as np
import pandas as pd
import pytest
from freqtrade.data.btanalysis import get_tick_size_over_time

from reinforge import Dataset, ReinforgeError
from reinforge.data.candles import PRICES, infer_ticks
from tests.support.markets import EASY, START, frames

PAIR = "BTC/USDT"


@pytest.fixture
def frame():
    return frames(days=1)[PAIR]


def read(frame, **options):
    return Dataset.from_frames({PAIR: frame}, **{"fee": 0.001} | options).frames[PAIR]


@pytest.mark.parametrize(
    "retype",
    [
        lambda frame: frame.sample(frac=1, random_state=0),
        lambda frame: frame[::-1],
        lambda frame: pd.concat([frame, frame.tail(9)]),
        lambda frame: frame.set_index("date"),
        lambda frame: frame.set_index("date").rename_axis(None),
        lambda frame: frame.set_index("date", drop=False),
        lambda frame: frame.assign(date=frame["date"].dt.tz_convert("Asia/Kolkata")),
        lambda frame: frame.assign(date=frame["date"].dt.as_unit("s")),
        lambda frame: pd.read_csv(io.StringIO(frame.to_csv())),
        lambda frame: frame.astype({"close": str, "%-volume": object, "%-minute": "Int64"}),
        lambda frame: frame.convert_dtypes(dtype_backend="pyarrow"),
    ],
)
def test_an_untidy_frame_gives_the_clean_one(frame, retype):
    untidy = retype(frame)
    before, clean = untidy.copy(), read(frame)

    result = read(untidy)

    assert result["date"].tolist() == frame["date"].tolist()
    numbers = clean.columns.drop("date")
    np.testing.assert_allclose(result[numbers].astype(float), clean[numbers], rtol=1e-11)
    pd.testing.assert_frame_equal(untidy, before)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda frame: frame.assign(date=frame["date"].dt.tz_localize(None)), "no time zone"),
        (lambda frame: frame.assign(date=np.arange(len(frame))), "date column holds numbers"),
        (lambda frame: frame.assign(date="01/02/2024"), "date column holds something else"),
        (lambda frame: frame.assign(date=frame["date"].shift()), "date column is empty in 1 rows"),
        (lambda frame: pd.concat([frame, frame.tail(1).assign(low=1.0)]), "23:55:00.* twice"),
        (lambda frame: frame.drop(columns="high"), r"lacks the columns \['high'\]"),
        (lambda frame: frame.assign(**{"%-mood": "up"}), "column %-mood must hold numbers"),
        (lambda frame: frame.assign(**{"%-day": frame["date"]}), "column %-day must hold numbers"),
        (lambda frame: frame.assign(low=frame["low"].shift()), "low price nan on 2024-01-01"),
        (lambda frame: frame[["date", *PRICES]], "no features"),
        (lambda frame: frame[[*frame, "%-volume"]], r"\['%-volume'\] twice"),
        (lambda frame: frame.head(0), "no rows"),
        (lambda frame: frame.head(1), "one row"),
        (lambda frame: frame["close"], "Give each pair a DataFrame"),
    ],
)
def test_an_unsound_frame_is_named_with_its_column(frame, spoil, message):
    with pytest.raises(ReinforgeError, match=f"{PAIR}.*{message}"):
        read(spoil(frame))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"fee": 0.1}, "fee is 0.1"),
        ({"fee": {"ETH/USDT": 0.001}}, "fee is None"),
        ({"stoploss": 0}, "stoploss"),
        ({"stoploss": "-5%"}, "stoploss"),
        ({"minimal_roi": {"soon": 0.1}}, "minimal_roi"),
        ({"cooldown_candles": -1}, "cooldown_candles"),
        ({"trailing_only_offset_is_reached": True}, "trailing_stop_positive_offset"),
    ],
)
def test_an_unsound_rule_is_named(frame, options, message):
    with pytest.raises(ReinforgeError, match=message):
        read(frame, **options)


def test_a_gap_is_filled_with_flat_candles_that_have_no_features(frame, caplog):
    result = read(frame.drop(index=[10, 11]))

    assert (result.loc[10:11, PRICES] == frame.loc[9, "close"]).all(axis=None)
    assert result["%-volume"].isna().sum() == 2 and "lacks 2 candles" in caplog.text


def test_pairs_of_two_timeframes_are_refused(frame):
    with pytest.raises(ReinforgeError, match="differ in timeframe"):
        Dataset.from_frames({PAIR: frame, "ETH/USDT": frame[::3]}, fee=0.001)


@pytest.mark.parametrize(("scale", "decimals"), [(1e-7, 10), (1, 4), (700, 2), (1 / 3, 15)])
def test_price_steps_are_the_backtesters(scale, decimals):
    frame = EASY.candles(START, 70 * 24, seed=0, minutes=60, decimals=15)
    frame[PRICES] = (frame[PRICES] * scale).round(decimals)
    frame.loc[frame["date"].dt.month == 2, PRICES] = frame[PRICES].round(min(decimals, 9) - 1)

    theirs = get_tick_size_over_time(frame.copy())

    np.testing.assert_allclose(infer_ticks(frame), theirs.asof(frame["date"]), rtol=1e-12)
