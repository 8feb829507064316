"""A strategy's own entry and exit signals, as freqtrade reads them."""

import numpy as np
import pandas as pd

from reinforge.sim.actions import ENTER_LONG, ENTER_SHORT, EXIT_LONG, EXIT_SHORT
from reinforge.sim.market import Rules

SIGNALS = ["enter_long", "exit_long", "enter_short", "exit_short"]


def effective_signals(flags: np.ndarray, can_short: bool) -> dict[int, np.ndarray]:
    """Return where each action happens. The last axis of `flags` is SIGNALS."""
    enter_long, exit_long, enter_short, exit_short = np.moveaxis(flags, -1, 0)
    enter_short, exit_short = enter_short & can_short, exit_short & can_short
    return {
        ENTER_LONG: enter_long & ~(exit_long | enter_short),
        ENTER_SHORT: enter_short & ~(exit_short | enter_long),
        EXIT_LONG: exit_long & ~enter_long,
        EXIT_SHORT: exit_short & ~enter_short,
    }


def signal_bits(frame: pd.DataFrame, rules: Rules, first_row: int = 0) -> np.ndarray:
    """Return for each row a bit for each action that happens. None does before `first_row`."""
    flags = (frame.reindex(columns=SIGNALS) == 1).fillna(False).to_numpy(dtype=np.bool_)
    bits = np.zeros(len(frame), dtype=np.uint8)
    for action, happens in effective_signals(flags, rules.can_short).items():
        if rules.use_exit_signal or action in (ENTER_LONG, ENTER_SHORT):
            bits |= happens.astype(np.uint8) << action
    bits[:first_row] = 0
    return bits
