"""Features that the API computes with a user's function, and the check of a dataset's features."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from functools import partial

import numpy as np
import pandas as pd

from reinforge.data.candles import PRICES, RAW_PRICES
from reinforge.data.cuts import TILTED_CANDLES, Cut, tilted
from reinforge.data.features import feature_columns, feature_values
from reinforge.data.frames import clean_frame
from reinforge.data.lookahead import Findings, LookaheadCheck, PairFindings, compare_cuts, screen
from reinforge.data.pair import PairData
from reinforge.data.signals import SIGNALS
from reinforge.errors import DataError

FeatureFunction = Callable[..., pd.DataFrame]


def compute_features(
    function: FeatureFunction, frames: Mapping[str, pd.DataFrame], check: LookaheadCheck
) -> dict[str, pd.DataFrame]:
    """Return the clean `frames` with the function's columns, and `check` those."""
    if not callable(function):
        raise DataError(
            f"features is a {type(function).__name__}. Give a function that takes a pair's frame, "
            "and returns it with its features."
        )
    computed = {}
    for index, pair in enumerate(frames):
        computed[pair] = frame = clean_frame(_apply(function, frames, pair), pair)
        closes = frame["close"].to_numpy(dtype=np.float64)
        compute = partial(_table_at, function, frames, pair)
        check.add(pair, compare_cuts(_table(frame), closes, compute, 0, index))
    return computed


def screened(check: LookaheadCheck, pairs: Sequence[PairData], is_given: bool) -> Findings:
    """Return all findings. Some of the columns came finished if it `is_given`."""
    for data in pairs:
        check.add(data.pair, screen(PairFindings(), data.frame, _table(data.frame)))
    return check.findings._replace(given_features=is_given)


def has_finished_columns(frame: pd.DataFrame) -> bool:
    return bool({*feature_columns(frame), *SIGNALS}.intersection(frame) - set(RAW_PRICES))


def _table(frame: pd.DataFrame) -> pd.DataFrame:
    features = feature_columns(frame)
    table = pd.DataFrame(feature_values(frame, features), frame["date"], features, copy=False)
    signals = {
        name: frame[name].eq(1).fillna(False).to_numpy(float) for name in SIGNALS if name in frame
    }
    return table.assign(**signals)


def _table_at(
    function: FeatureFunction, frames: Mapping[str, pd.DataFrame], pair: str, cut: Cut
) -> pd.DataFrame:
    known = {}
    for name, frame in frames.items():
        if name == pair or "frames" in _parameters(function):
            count = int(frame["date"].searchsorted(cut.last, side="right"))
            own = frame.iloc[: count + TILTED_CANDLES * abs(cut.tilt)]
            known[name] = tilted(own, np.arange(len(own)) >= count, cut.tilt) if cut.tilt else own
    return _table(clean_frame(_apply(function, known, pair), pair))


def _apply(
    function: FeatureFunction, frames: Mapping[str, pd.DataFrame], pair: str
) -> pd.DataFrame:
    """Return the pair's candles with the function's columns. A row that it drops has no values."""
    frame, wanted, extras = frames[pair], _parameters(function), dict[str, object]()
    if "pair" in wanted:
        extras["pair"] = pair
    if "frames" in wanted:
        extras["frames"] = {name: each.copy() for name, each in frames.items()}
    result = function(frame.copy(), **extras)
    if not isinstance(result, pd.DataFrame):
        returned = "nothing" if result is None else f"a {type(result).__name__}"
        raise DataError(f"The features function returned {returned} for {pair}. Return the frame.")
    if "date" in result:
        result = result.set_index("date")
    rows = pd.Index(frame["date"]) if isinstance(result.index, pd.DatetimeIndex) else frame.index
    if not (result.index.is_unique and result.index.isin(rows).all()):
        raise DataError(
            f"The features function returned other rows than {pair}'s candles. Keep their dates."
        )
    added = result.drop(columns=PRICES, errors="ignore").reindex(rows).set_axis(frame.index)
    return pd.concat([frame.drop(columns=added.columns, errors="ignore"), added], axis=1)


def _parameters(function: FeatureFunction) -> list[str]:
    return list(inspect.signature(function).parameters)[1:]
