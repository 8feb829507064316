"""What a run records of a book's decisions."""

from typing import Any

import numpy as np
import pandas as pd

from reinforge.portfolio.limits import BOUNDS
from reinforge.portfolio.rebalancing import CLOSING_RULES, Orders

_REASONS = ("expected", "risk", "cost")  # as in `Targets`
_BOUNDS = [*BOUNDS, *CLOSING_RULES[1:]]

# One pair's part of a decision.
DECISION = np.dtype(
    [
        *((name, "f8") for name in ("held", "weight", *_REASONS)),
        ("bound", "u1"),
        ("usable", "?"),
    ]
)


def undecided(shape: int | tuple[int, ...]) -> np.ndarray:
    decisions = np.zeros(shape, DECISION)
    for name in _REASONS:
        decisions[name] = np.nan
    return decisions


def note_decision(decision: np.ndarray, orders: Orders, usable: np.ndarray) -> None:
    """Fill in `decision`, (pairs,) of DECISION."""
    targets = orders.targets
    decision["held"], decision["weight"], decision["usable"] = orders.held, orders.weights, usable
    for name, values in zip((*_REASONS, "bound"), targets[1:], strict=True):
        if values is not None:
            decision[name] = values
    if np.count_nonzero(orders.closed_by):
        closed = orders.closed_by > 0
        decision["bound"][closed] = orders.closed_by[closed] + len(BOUNDS) - 1


def reason_columns(decisions: np.ndarray) -> dict[str, Any]:
    """Return the ledger's columns for one pair's `decisions`, (rows,)."""
    return {
        "forecast": decisions["expected"],
        "risk": decisions["risk"],
        "cost": decisions["cost"],
        "bound": pd.Categorical.from_codes(decisions["bound"].astype(np.int8), _BOUNDS),
    }
