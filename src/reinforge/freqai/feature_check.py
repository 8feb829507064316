"""Finding the features that see the future, and those that a bot would compute differently."""

import logging
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from freqtrade.strategy import IStrategy

from reinforge.data.features import feature_columns, feature_values, pooled_features, usable_rows
from reinforge.data.pair import PairData
from reinforge.freqai.past_only import features_at

logger = logging.getLogger(__name__)

_FEWEST_ROWS = 64
_CUT_WITHIN = 1000  # rows from the first complete one, so that each computation is short
_FEWEST_CUTS, _MOST_CUTS = 2, 6
_ROUNDING = 1e-6  # of a feature's size
# A feature's error on a short history, in its deviations. See `_unsettled`.
_LEAST_ERROR, _CURED_BELOW, _WARNED_ABOVE = 0.001, 0.02, 0.05
_LONGER_HISTORIES = (1.5, 2, 3, 4)
_MOST_NAMED = 8
_CURE_FOR_LEAKS = (
    "Their values change when later candles are cut off, so the result means nothing. Look for a "
    "negative shift, a centred window, a backfill, or a statistic of the whole column."
)

Compute = Callable[..., pd.DataFrame]  # as `features_at`, from the last candle's date on


class Findings(NamedTuple):
    """The fields of a RunInfo. Both are empty if the pair has too few candles to tell."""

    features: list[str]
    leaks: list[str]


def check_features(strategy: IStrategy, data: PairData, n_sent: int | None = None) -> Findings:
    """Warn of what is found on this pair. A bot is sent `n_sent` candles: by default, as here."""
    names = feature_columns(data.frame)
    values = feature_values(data.frame, names)
    whole = pd.DataFrame(values, data.frame["date"], names, copy=False)
    complete = np.flatnonzero(usable_rows(values))
    if len(complete) < _FEWEST_ROWS:
        return Findings([], [])
    features = pooled_features({data.pair: names}, ())
    compute = partial(features_at, strategy, data.pair)
    leaks: list[str] = []
    try:
        leaks, random = _changed_by_later_candles(whole, compute, int(complete[0]))
        _warn(leaks, "see the future", _CURE_FOR_LEAKS)
        _warn(random, "are random, so a bot would get other values", "Seed them by the date.")
        sound = whole.drop(columns=[*leaks, *random])
        _check_short_history(sound, compute, n_sent or _sent_to_a_bot(strategy))
    except Exception as error:  # the check must not cost a backtest its result
        logger.warning(
            "The features could not be checked: on fewer candles the strategy raises %s: %s. A bot "
            "has fewer too.",
            *(type(error).__name__, error),
        )
    return Findings(features, leaks)


def _changed_by_later_candles(
    whole: pd.DataFrame, compute: Compute, first: int
) -> tuple[list[str], list[str]]:
    """Return the features that leak, and those that differ from one computation to the next."""
    cuts = [compute(whole.index[row]) for row in _rows_to_cut_at(whole.to_numpy(), first)]
    tolerance = _ROUNDING * (_deviations(whole) + _finite(whole).abs().mean())
    if not any(_differing(cut, whole, tolerance) for cut in cuts):
        return [], []
    # Rule out that the backtest's frame was made from other candles than these computations.
    again, reference = compute(cuts[0].index[-1]), compute(whole.index[-1])
    random = _differing(again, cuts[0], tolerance)
    changed = {name for cut in cuts for name in _differing(cut, reference, tolerance)}
    return [name for name in whole if name in changed and name not in random], random


def _rows_to_cut_at(values: np.ndarray, first: int) -> Iterator[int]:
    """Yield rows to cut at, such that each feature takes a new value on one, if a few can do that.

    A rare signal, a backfill and an unfinished candle give themselves away only on such a row.
    """
    start = first + _FEWEST_ROWS // 4
    stop = start + min(_CUT_WITHIN, (len(values) - start) // 2)
    rows = values[start:stop]
    is_new = (rows != values[start - 1 : stop - 1]) & np.isfinite(rows)
    is_new &= rows != np.median(rows, axis=0)  # as where a signal returns to its resting value
    weights, taken = 1 / np.maximum(is_new.sum(axis=0), 1), np.zeros(len(rows), dtype=np.bool_)
    for count in range(_MOST_CUTS):
        # Ties go to the row that is farthest from those taken.
        distance = np.abs(np.arange(len(rows))[:, None] - np.flatnonzero(taken))
        scores = is_new @ weights
        if count >= _FEWEST_CUTS and not scores.any():
            return
        row = np.lexsort((distance.min(axis=1, initial=len(rows)), scores))[-1]
        taken[row], weights = True, weights * ~is_new[row]
        yield start + int(row)


def _check_short_history(whole: pd.DataFrame, compute: Compute, n_sent: int) -> None:
    if len(whole) <= n_sent:  # a bot has all that this backtest has
        return
    short = compute(whole.index[-1], n_sent)
    _warn(
        _backfilled(short, whole),
        "fill their first candles from later ones (a backfill)",
        "That is harmless only within startup_candle_count. Leave those candles empty.",
    )
    remaining, tried = _unsettled(short, whole, _WARNED_ABOVE), n_sent
    fault = f"would differ in a bot, which computes them from the last {n_sent} candles"
    for factor in _LONGER_HISTORIES:
        if remaining and (count := int(round(factor * n_sent, -2))) < len(whole):
            still = _unsettled(compute(whole.index[-1], count), whole[remaining], _CURED_BELOW)
            cured = [name for name in remaining if name not in still]
            _warn(cured, fault, f"Set startup_candle_count to {count}.")
            remaining, tried = still, count
    cure = f"No startup_candle_count up to {tried} cures that. Give each a fixed look-back."
    _warn(remaining, fault, cure)


def _unsettled(short: pd.DataFrame, whole: pd.DataFrame, share: float) -> list[str]:
    """List the features whose last value in `short` still shows where their candles began.

    Its error is more than `share` of the feature's deviation, or of the largest error before it.
    The latter finds a slow average that happened to start near its true value.
    """
    names = [name for name in whole if name in short]
    ours, true = feature_values(short, names), whole.reindex(short.index)[names].to_numpy()
    with np.errstate(invalid="ignore"):
        errors = np.nan_to_num(np.abs(ours - true), nan=0, posinf=0)
    deviations = _deviations(whole)[names].to_numpy()
    limit = np.maximum(
        share * np.minimum(deviations, errors.max(axis=0)), _LEAST_ERROR * deviations
    )
    is_off = (errors[-1] > limit) | (np.isfinite(ours[-1]) != np.isfinite(true[-1]))
    return [name for name, flag in zip(names, is_off, strict=True) if flag]


def _backfilled(short: pd.DataFrame, whole: pd.DataFrame) -> list[str]:
    """List the features whose first rows in `short` all have a value that really comes later."""
    found = []
    for name in whole.columns.intersection(short.columns):
        values, true = short[name].to_numpy(float), whole[name].reindex(short.index).to_numpy()
        filled = int((values != values[0]).argmax())
        is_continuous = len(np.unique(true)) > 0.9 * len(true)  # or it could be chance
        if filled > 1 and is_continuous and np.isclose(values[0], true[filled - 1], 1e-9, 0):
            found.append(name)
    return found


def _differing(frame: pd.DataFrame, reference: pd.DataFrame, tolerance: pd.Series) -> list[str]:
    """List the features in `tolerance` that differ by more than it, on the dates that both have."""
    names = [name for name in tolerance.index if name in frame and name in reference]
    dates = frame.index.intersection(reference.index)
    ours, theirs = (feature_values(each.loc[dates], names) for each in (frame, reference))
    same = np.isclose(ours, theirs, 0, tolerance[names].fillna(0).to_numpy(), equal_nan=True)
    return [name for name, is_same in zip(names, same.all(axis=0), strict=True) if not is_same]


def _finite(frame: pd.DataFrame) -> pd.DataFrame:
    sample = frame.iloc[:: len(frame) // 2000 * 2 + 1]
    return sample.where(np.isfinite(sample))


def _deviations(frame: pd.DataFrame) -> pd.Series:
    sample = _finite(frame)
    return sample.std() + _ROUNDING * sample.abs().mean()


def _sent_to_a_bot(strategy: IStrategy) -> int:
    """Return how many candles it gets: whole pages, less the open candle."""
    exchange, config = strategy.dp._exchange, strategy.config
    assert exchange is not None
    page = exchange.ohlcv_candle_limit(strategy.timeframe, config["candle_type_def"])
    return page * (config["startup_candle_count"] // page + 1) - 1


def _warn(names: Sequence[str], fault: str, cure: str) -> None:
    if names:
        others = f" and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
        listed = ", ".join(names[:_MOST_NAMED]) + others
        logger.warning("These features %s: %s. %s", fault, listed, cure)
