"""Finding what in a strategy sees the future, and what a bot would compute differently."""

from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd
from freqtrade.strategy import IStrategy

from reinforge.data.features import feature_columns, feature_values, listed, pooled_features
from reinforge.data.lookahead import (
    ROUNDING,
    LookaheadCheck,
    PairFindings,
    compare_cuts,
    finite_sample,
    screen,
)
from reinforge.data.pair import PairData
from reinforge.freqai.inputs.past_only import PastOnly

_FEWEST_ROWS = 64
# A feature's error on a short history, in its deviations. See `_unsettled`.
_LEAST_ERROR, _CURED_BELOW, _WARNED_ABOVE = 0.001, 0.02, 0.05
_LONGER_HISTORIES = (1.5, 2, 3, 4)

Compute = Callable[[int], pd.DataFrame]  # the last features, from so many candles


def check_features(
    strategy: IStrategy,
    data: PairData,
    n_sent: int | None = None,
    check: LookaheadCheck | None = None,
    find: Callable[[PairData, int], PairFindings] | None = None,
) -> None:
    """Warn of what is found on this pair, and add it to the `check` of the pairs before.

    A bot is sent `n_sent` candles: by default, as many as by this exchange. `find` stands in for
    `examine`.
    """
    if len(data.frame) <= data.first_traded_row and len(data.frame) < _FEWEST_ROWS:
        return  # it neither trades nor trains
    check = check or LookaheadCheck()
    if not (index := check.n_pairs):
        names = pooled_features({data.pair: feature_columns(data.frame)}, ())
        check.findings = check.findings._replace(features=names)
    check.n_pairs += 1
    check.add(data.pair, find(data, index) if find else examine(strategy, data, index, n_sent))


def examine(strategy: IStrategy, data: PairData, index: int, n_sent: int | None) -> PairFindings:
    """Return the findings on the pair that is checked after `index` others."""
    found = PairFindings()
    try:
        past = PastOnly(strategy, data)
        closes, first = data.candles["close"], data.first_traded_row
        found = compare_cuts(past.whole, closes, past.at, first, index)
        unsound = {*found.leaks, *found.random}
        sound = past.whole[[name for name in feature_columns(data.frame) if name not in unsound]]
        found = screen(found, data.frame, sound)
        n_sent = n_sent or sent_to_a_bot(strategy)
        for names, fault, cure in (
            () if index else _short_history(sound, past.features_from, n_sent)
        ):
            if names:
                warning = f"These features {fault}: {listed(names)}. {cure}"
                found = found._replace(warnings=[*found.warnings, warning])
    except Exception as error:  # the check must not cost a backtest its result
        return found.with_error(error)
    return found


def _short_history(
    whole: pd.DataFrame, compute: Compute, n_sent: int
) -> Iterator[tuple[list[str], str, str]]:
    """Yield features that a bot's few candles would spoil, with the fault and its cure."""
    if len(whole) <= n_sent:  # a bot has all that this backtest has
        return
    short = compute(n_sent)
    yield (
        _backfilled(short, whole),
        "fill their first candles from later ones (a backfill)",
        "That is harmless only within startup_candle_count. Leave those candles empty.",
    )
    remaining, tried = _unsettled(short, whole, _WARNED_ABOVE), n_sent
    fault = f"would differ in a bot, which computes them from the last {n_sent} candles"
    for factor in _LONGER_HISTORIES:
        if remaining and (count := int(round(factor * n_sent, -2))) < len(whole):
            still = _unsettled(compute(count), whole[remaining], _CURED_BELOW)
            cured = [name for name in remaining if name not in still]
            yield cured, fault, f"Set startup_candle_count to {count}."
            remaining, tried = still, count
    cure = f"No startup_candle_count up to {tried} cures that. Give each a fixed look-back."
    yield remaining, fault, cure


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


def _deviations(frame: pd.DataFrame) -> pd.Series:
    sample = finite_sample(frame)
    return sample.std() + ROUNDING * sample.abs().mean()


def sent_to_a_bot(strategy: IStrategy) -> int:
    """Return how many candles it gets: whole pages, less the open candle."""
    exchange, config = strategy.dp._exchange, strategy.config
    assert exchange is not None
    page = exchange.ohlcv_candle_limit(strategy.timeframe, config["candle_type_def"])
    return page * (config["startup_candle_count"] // page + 1) - 1
