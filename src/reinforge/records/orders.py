"""Every order that a bot has sent. freqtrade forgets those that were refused or never filled."""

import json
import logging
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from reinforge.io.files import refuse_newer_format
from reinforge.records.fills import dates_of

logger = logging.getLogger(__name__)

FORMAT_VERSION = 1


class SentOrder(NamedTuple):
    time: float  # a timestamp
    pair: str
    amount: float  # positive for a purchase
    price: float  # the limit, or what a market order was expected to get
    is_limit: bool
    is_forced: bool  # the user's own
    order_id: str = ""  # "" if it was refused


def append_order(root: Path, order: SentOrder) -> None:
    """It is written at once, so that a kill loses none."""
    path = root / "records" / f"sent-orders-{pd.Timestamp(order.time, unit='s'):%Y-%m}.jsonl"
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as file:  # the line break comes first, and so ends a torn line
        file.write("\n" + json.dumps({"format": FORMAT_VERSION, **order._asdict()}))


def load_orders(root: Path) -> pd.DataFrame:
    """Return a row for each order, with its `date` in place of its time."""
    rows = []
    for path in sorted(root.glob("records/sent-orders-*.jsonl")):
        for line in filter(None, path.read_text().splitlines()):
            try:
                rows.append(json.loads(line))
            except ValueError:
                logger.warning("%s has a line that a kill cut short. It is left out.", path)
        if rows:
            refuse_newer_format(path, rows[-1]["format"], FORMAT_VERSION)
    table = pd.DataFrame(rows, columns=SentOrder._fields).astype(SentOrder.__annotations__)
    return table.assign(date=dates_of(table["time"].to_numpy())).drop(columns="time")
