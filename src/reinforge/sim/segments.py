"""Several pairs as one set of arrays, with a table of which rows belong to which pair."""

from collections.abc import Sequence

import numpy as np

from reinforge.compiled import inlined
from reinforge.sim.market import PAIR_RULES, Market, Rules

SEGMENT = np.dtype(
    [("first_row", "i8"), ("last_row", "i8"), *((name, "f8") for name in PAIR_RULES)]
)
_N_PAIR_RULES = len(PAIR_RULES)


def segment_table(markets: Sequence[Market]) -> np.ndarray:
    """Return one SEGMENT for each market. Its rows count through the joined arrays."""
    starts = np.cumsum([0, *(len(market.candles) for market in markets[:-1])])
    segments = [
        (start + market.first_row, start + market.last_row, *market.rules[:_N_PAIR_RULES])
        for start, market in zip(starts, markets, strict=True)
    ]
    return np.array(segments, dtype=SEGMENT)


def joined(arrays: Sequence[np.ndarray]) -> np.ndarray:
    """Concatenate one array of each market. A single one is not copied."""
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays, dtype=arrays[0].dtype)


@inlined
def rules_of(segment: np.void, shared: Rules) -> Rules:
    return Rules(
        segment["fee"],
        segment["long_liquidation"],
        segment["short_liquidation"],
        segment["least_order"],
        segment["least_amount"],
        *shared[_N_PAIR_RULES:],  # type: ignore[arg-type]
    )
