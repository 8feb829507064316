"""Where episodes start and end."""

import math
from typing import NamedTuple

import numpy as np

from reinforge.compiled import exact

EPISODE = np.dtype(
    [
        ("generator", "u8"),  # SplitMix64's state
        ("end_row", "i8"),
        ("segment", "i8"),  # which pair it plays
    ]
)


class EpisodeSpec(NamedTuple):
    """Without a `length`, episodes take up where the last one ended and run to the last row."""

    length: int = 0  # candles in an episode that starts at random
    least_log_equity: float = -math.inf  # an episode is lost below this
    ends_on_liquidation: bool = False


@exact
def _draw_below(episode: np.void, bound: int) -> np.int64:
    episode["generator"] += np.uint64(0x9E3779B97F4A7C15)
    bits = episode["generator"]
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64((bits ^ (bits >> np.uint64(31))) % np.uint64(bound))


@exact
def plan_episode(episode: np.void, plan: EpisodeSpec, row: int, segments: np.ndarray) -> int:
    """Set the next episode's pair and end, and return its start. `row` is the last one's end."""
    if plan.length == 0:
        if row >= segments[episode["segment"]]["last_row"]:
            episode["segment"] = (episode["segment"] + 1) % len(segments)
            row = segments[episode["segment"]]["first_row"]
        episode["end_row"] = segments[episode["segment"]]["last_row"]
        return row

    # Episodes may overhang either end and are cut there, so that every row is played equally often.
    overhang, n_starts = plan.length - 1, 0
    for index in range(len(segments)):
        n_starts += segments[index]["last_row"] - segments[index]["first_row"] + overhang
    drawn = int(_draw_below(episode, n_starts))
    for index in range(len(segments)):
        first, last = segments[index]["first_row"], segments[index]["last_row"]
        start = first - overhang + drawn
        if start < last:
            break
        drawn = start - last
    episode["segment"], episode["end_row"] = index, min(start + plan.length, last)
    return max(start, first)
