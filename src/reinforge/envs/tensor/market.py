"""The markets of a pool on a device, and what each environment reads of them in a step."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from reinforge.sim.actions import N_ACTIONS
from reinforge.sim.market import PAIR_RULES, Market, Rules
from reinforge.sim.segments import joined, segment_table


class Candles(NamedTuple):
    """The fields of `CANDLE`, each (envs,) of float64."""

    open: Tensor
    high: Tensor
    low: Tensor
    close: Tensor
    tick: Tensor
    funding: Tensor
    earlier_funding: Tensor
    volatility: Tensor
    volume: Tensor
    impact: Tensor
    cooldown: Tensor
    settles_funding: Tensor


class Conditions(NamedTuple):
    """What the strategy makes of an action at a close."""

    usable: Tensor  # (envs,) of bool
    may_enter: Tensor  # with the whole stake, under `max_volume_share`
    blocked: Tensor  # (actions, envs) of bool
    forced: Tensor


class PairRules(NamedTuple):
    """The rules of each environment's pair."""

    fee: Tensor  # (envs,), as are the next four
    long_liquidation: Tensor
    short_liquidation: Tensor
    least_order: Tensor
    least_amount: Tensor
    # CUDA divides by a Python number through its reciprocal, which can move a stop by a tick.
    leverage: Tensor
    cost_share: Tensor  # of slippage and impact, that is charged. `fee` is scaled already
    roi: Tensor  # (3, steps): minutes, the profit to take, and whether that is at a candle's open
    has_ticks: bool
    shared: Rules


ROW_BYTES = 8 * len(Candles._fields) + 2 + 2 * N_ACTIONS  # of a row, besides its features


def to_device(values: np.ndarray, device: torch.device) -> Tensor:
    """Return a copy, since the markets' arrays are read-only and PyTorch has no such tensors."""
    return torch.tensor(np.ascontiguousarray(values), device=device)


class TensorMarket:
    def __init__(self, markets: Sequence[Market], device: torch.device) -> None:
        candles, segments = joined([market.candles for market in markets]), segment_table(markets)
        self.rules = rules = markets[0].rules
        features = joined([market.features for market in markets])
        self.features = to_device(features.astype(np.float32, copy=False), device)
        self.first_rows = to_device(segments["first_row"], device)
        self.last_rows = to_device(segments["last_row"], device)

        columns = [candles[name] for name in Candles._fields]
        self._candles = to_device(np.array(columns, dtype=np.float64), device)
        bits = 1 << np.arange(N_ACTIONS, dtype=np.uint8)[:, None]
        may_enter = (rules.max_volume_share * candles["volume"] >= 1) | (not rules.max_volume_share)
        flags = [
            candles["usable"],
            may_enter,
            *candles["blocked"] & bits,
            *candles["forced"] & bits,
        ]
        self._conditions = to_device(np.array(flags, dtype=np.bool_), device)
        self._pair_rules = to_device(np.array([segments[name] for name in PAIR_RULES]), device)
        self._leverage = torch.tensor(rules.leverage, dtype=torch.float64, device=device)
        self.cost_share = torch.ones_like(self._leverage)  # a tensor, so a CUDA graph sees changes
        at_an_open = rules.roi[:, 0] % rules.candle_minutes == 0
        self._roi = to_device(np.vstack([rules.roi.T, at_an_open]), device)
        self._has_ticks = bool(candles["tick"].any())

    def candles(self, rows: Tensor) -> Candles:
        return Candles(*self._candles.index_select(1, rows).unbind())

    def conditions(self, rows: Tensor) -> Conditions:
        flags = self._conditions.index_select(1, rows)
        return Conditions(flags[0], flags[1], flags[2 : 2 + N_ACTIONS], flags[2 + N_ACTIONS :])

    def rules_of(self, segments: Tensor) -> PairRules:
        own = dict(zip(PAIR_RULES, self._pair_rules.index_select(1, segments), strict=True))
        own["fee"] = own["fee"] * self.cost_share
        return PairRules(
            **own,
            leverage=self._leverage,
            cost_share=self.cost_share,
            roi=self._roi,
            has_ticks=self._has_ticks,
            shared=self.rules,
        )
