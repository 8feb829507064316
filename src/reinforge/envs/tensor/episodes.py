"""Where episodes start and end. Equal seeds give the episodes of the compiled simulator."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from reinforge.envs.tensor.market import TensorMarket, to_device
from reinforge.sim.episodes import EpisodeSpec

# SplitMix64's constants. PyTorch computes in signed integers, which wrap around to the same bits.
_INCREMENT, _FIRST_MIX, _SECOND_MIX = (
    constant - 2**64 for constant in (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB)
)


class Episodes(NamedTuple):
    """Each is (envs,) of int64."""

    row: Tensor  # the candle that has just closed
    end_row: Tensor
    segment: Tensor
    generator: Tensor


class EpisodeSampler:
    def __init__(self, plan: EpisodeSpec, segments: np.ndarray, market: TensorMarket) -> None:
        self._length, device = plan.length, market.features.device
        self._first_rows, self._last_rows = market.first_rows, market.last_rows
        # Episodes may overhang either end and are cut there, so every row is played equally often.
        starts = (segments["last_row"] - segments["first_row"] + plan.length - 1).cumsum()
        self._n_starts = int(starts[-1])
        self._starts_so_far = to_device(starts, device)
        self._row_of_draw = to_device(segments["last_row"] - starts, device)

    def following(self, episodes: Episodes) -> Episodes:
        """Return the episode that each environment would play next."""
        if self._length == 0:
            is_over = episodes.row >= self._last_rows[episodes.segment]
            segment = (episodes.segment + is_over) % len(self._last_rows)
            row = torch.where(is_over, self._first_rows[segment], episodes.row)
            return Episodes(row, self._last_rows[segment], segment, episodes.generator)

        generator = episodes.generator + _INCREMENT
        drawn = _draw_below(generator, self._n_starts)
        segment = torch.searchsorted(self._starts_so_far, drawn, right=True)
        start = drawn + self._row_of_draw[segment]
        end_row = (start + self._length).minimum(self._last_rows[segment])
        return Episodes(start.maximum(self._first_rows[segment]), end_row, segment, generator)


def _draw_below(bits: Tensor, bound: int) -> Tensor:
    bits = (bits ^ _shifted(bits, 30)) * _FIRST_MIX
    bits = (bits ^ _shifted(bits, 27)) * _SECOND_MIX
    bits = bits ^ _shifted(bits, 31)
    return (_shifted(bits, 1) % bound * 2 + (bits & 1)) % bound  # as if it were unsigned


def _shifted(bits: Tensor, places: int) -> Tensor:
    """Shift right without the sign."""
    return (bits >> places) & ((1 << (64 - places)) - 1)
