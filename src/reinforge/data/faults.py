"""Sentences on what is broken in a pair's candles and features."""

from collections.abc import Iterator

import numpy as np

from reinforge.data.features import feature_columns, feature_values, listed
from reinforge.data.halts import find_redenominations, streaks, undecided_limit
from reinforge.data.pair import PairData


def describe_faults(data: PairData, first_row: int = 0) -> list[str]:
    """Name each redenomination, and the features that are long empty from `first_row` on."""
    return [*describe_redenominations(data), *_empty_features(data, first_row)]


def describe_redenominations(data: PairData) -> Iterator[str]:
    for row, factor in find_redenominations(data.candles):
        move = f"rises {factor:,.0f}" if factor > 1 else f"falls {1 / factor:,.0f}"
        yield (
            f"{data.pair}'s price {move}-fold on {data.frame['date'].iloc[row]:%F %R}. That is "
            "taken for a redenomination: nothing trades or trains across it."
        )


def _empty_features(data: PairData, first_row: int) -> Iterator[str]:
    limit, n_traded = undecided_limit(data.rules), len(data.frame) - first_row
    longest: dict[str, tuple[int, int]] = {}  # the length and the last row of each one's gap
    names = feature_columns(data.frame) if n_traded > limit else []
    for name, values in zip(names, feature_values(data.frame, names).T, strict=True):
        is_missing = ~np.isfinite(values)
        if is_missing[first_row:].sum() <= limit:
            continue
        warm_up = len(is_missing) if is_missing.all() else int(is_missing.argmin())
        if 2 * (warm_up - first_row) < n_traded:  # as where a pair was listed late
            is_missing[:warm_up] = False
        lengths = streaks(is_missing[first_row:])
        if lengths.max() > limit:
            longest[name] = int(lengths.max()), first_row + int(lengths.argmax())
    if not longest:
        return
    length, last = max(longest.values())
    start, end = data.frame["date"].iloc[[last + 1 - length, last]]
    effect = (
        "TWAP works the orders there"
        if data.rules.execution_candles
        else f"The agent cannot act there, so an open trade is closed after {limit} candles"
    )
    yield (
        f"{data.pair} has no values of {listed(list(longest))} for up to {length} candles in a "
        f"row, from {start:%F %R} to {end:%F %R}. {effect}. Fill or remove such features."
    )
