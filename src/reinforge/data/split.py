"""Dividing a training period's rows into those to train on and those to validate on."""

import logging
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from reinforge.data.candles import timestamps
from reinforge.data.features import columns_for, describe_gaps
from reinforge.data.pair import PairData
from reinforge.errors import DataError
from reinforge.settings.root import Settings

logger = logging.getLogger(__name__)

_FEWEST_TRAINING_ROWS = 32
_FEWEST_VALIDATION_ROWS = 2


class Split(NamedTuple):
    """Row numbers. Training runs from `first` to `middle`, and validation from there to `stop`."""

    first: int
    middle: int
    stop: int


def split_rows(
    pairs: Sequence[PairData],
    usable: Mapping[str, np.ndarray],
    features: Sequence[str],
    settings: Settings,
) -> dict[str, Split]:
    """Split every pair at the same date, found as FreqAI does: by the count of complete rows.

    A pair with too few rows is left out, with a warning. If that leaves none, it is an error.
    """
    times = {data.pair: timestamps(data.frame["date"])[usable[data.pair]] for data in pairs}
    dates = np.unique(np.concatenate(list(times.values())))
    n_train = len(dates)
    if not settings.rl.has_forecast:  # a forecast is tested on each row, and then learns it
        n_train -= settings.data_split_parameters.validation_rows(len(dates))
    cut = dates[max(n_train, 0)] if max(n_train, 0) < len(dates) else np.inf
    needed = settings.lookback + _FEWEST_TRAINING_ROWS + settings.rl.order_candles
    to_validate = _FEWEST_VALIDATION_ROWS + settings.rl.order_candles

    splits, shortfalls = {}, []
    for data in pairs:
        complete, own_train = np.flatnonzero(usable[data.pair]), int((times[data.pair] < cut).sum())
        own_validation, gaps = len(complete) - own_train, ""
        if len(complete) < len(data.frame):
            gaps = describe_gaps(data.frame, columns_for(data.pair, features))
        if own_train < needed or (0 < own_validation < to_validate and len(pairs) == 1):
            cure = f"{gaps} Correct that feature, raise" if gaps else "Raise"
            shortfalls.append(
                f"{data.pair} has {len(complete)} complete rows of {len(data.frame)}: {own_train} "
                f"to train on and {own_validation} to validate on, where it needs {needed} and "
                f"{to_validate}. {cure} freqai.train_period_days, or download earlier "
                "candles."
            )
            continue
        if own_validation < to_validate:  # it ended before the others
            complete = complete[:own_train]
        first, stop = int(complete[0]), int(complete[-1]) + 1
        if gaps and (skipped := stop - first - len(complete)):
            logger.warning(
                "%s: the agent cannot act on %d training rows. %s", data.pair, skipped, gaps
            )
        middle = int(complete[own_train]) if own_train < len(complete) else stop
        splits[data.pair] = Split(first, middle, stop)
    if not splits:
        raise DataError(shortfalls[0])
    for shortfall in shortfalls:
        logger.warning("The pool trains without a pair. %s", shortfall)
    return splits
