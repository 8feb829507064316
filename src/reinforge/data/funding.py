"""Whether a training period's funding is known."""

import logging
from collections.abc import Sequence

import pandas as pd

from reinforge.data.pair import PairData
from reinforge.errors import DataError

logger = logging.getLogger(__name__)

_LONGEST_INTERVAL = pd.Timedelta(days=1)  # between two payments, on any exchange


def check_funding_coverage(pairs: Sequence[PairData]) -> None:
    """Warn of each gap in the funding. If no pair has any, it is an error."""
    gaps = [gap for data in pairs if (gap := _widest_gap(data))]
    if len(gaps) == len(pairs) and not any(has_some for _, has_some in gaps):
        raise DataError(gaps[0][0])
    for message, _ in gaps:
        logger.warning("%s Training counts no funding there.", message)


def _widest_gap(data: PairData) -> tuple[str, bool] | None:
    """Return a message, and whether any funding is known, or None if there is no gap."""
    if data.funding_dates is None:
        return None
    first, last = data.frame["date"].iloc[[0, -1]]
    known = data.funding_dates[data.funding_dates.between(first, last)]
    edges = pd.concat([pd.Series([first]), known, pd.Series([last])], ignore_index=True)
    if (gaps := edges.diff()).max() <= _LONGEST_INTERVAL:
        return None
    widest = int(gaps.argmax())
    message = (
        f"{data.pair} has no funding rates or mark prices from {edges[widest - 1]} to "
        f"{edges[widest]}. Get them with `freqtrade download-data --trading-mode futures "
        f"--pairs {data.pair} --timerange {first:%Y%m%d}- --prepend`, or set "
        "futures_funding_rate for a time when the exchange has none."
    )
    return message, not known.empty
