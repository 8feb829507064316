"""Many environments on a device: their state, a step, and what they observe."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from reinforge.envs.tensor.account import ACCOUNT_FIELDS, TRADE_FIELDS, Accounts, price_profit
from reinforge.envs.tensor.episodes import Episodes, EpisodeSampler
from reinforge.envs.tensor.market import TensorMarket, to_device
from reinforge.envs.tensor.trading import Trades, action_masks, trade_candle
from reinforge.sim.episodes import EpisodeSpec
from reinforge.sim.market import Market
from reinforge.sim.observations import HALF_DURATION, HALF_PROFIT, STATE_SIZE, ObservationSpec
from reinforge.sim.segments import segment_table
from reinforge.sim.simulator import ONE_PASS


class Steps(NamedTuple):
    """One step of every environment."""

    trades: Trades
    row: Tensor  # at whose close the action was chosen
    volatility: Tensor
    terminated: Tensor
    truncated: Tensor


class TensorSimulator:
    """As `Simulator`. Its state is only ever written in place, which a CUDA graph relies on."""

    def __init__(
        self,
        markets: Sequence[Market],
        layout: ObservationSpec,
        n_envs: int,
        plan: EpisodeSpec = ONE_PASS,
        device: torch.device | str = "cpu",
    ) -> None:
        for market in markets:  # an index out of bounds would end a process's use of its GPU
            fits = layout.lookback <= market.first_row < market.last_row
            if not fits or market.features.shape[1] != layout.n_features:
                raise ValueError(
                    f"{layout} does not fit a market of {market.features.shape[1]} features "
                    f"with {market.first_row} rows of lookback and {market.n_rows} to play"
                )
        self.layout, self.n_envs, self.plan = layout, n_envs, plan
        self.device = device = torch.device(device)
        self.market, self._segments = TensorMarket(markets, device), segment_table(markets)
        self._planner = EpisodeSampler(plan, self._segments, self.market)
        rows_back = np.add.outer(np.arange(layout.conv_width), np.arange(layout.frames))
        self._window = to_device(rows_back.ravel() - layout.lookback, device)

        self.accounts = torch.zeros(len(ACCOUNT_FIELDS), n_envs, dtype=torch.float64, device=device)
        self.episodes = torch.zeros(len(Episodes._fields), n_envs, dtype=torch.int64, device=device)
        self.histories = torch.zeros(
            n_envs, layout.frames, STATE_SIZE, dtype=torch.float32, device=device
        )
        self._episodes = Episodes(*self.episodes.unbind())
        self.rows = self._episodes.row
        self.rows.fill_(markets[0].first_row)
        self._episodes.end_row.fill_(markets[0].last_row)

    @property
    def longest_episode(self) -> int:
        rows = int((self._segments["last_row"] - self._segments["first_row"]).max())
        return min(self.plan.length or rows, rows)

    def seed(self, seeds: Sequence[int]) -> None:
        bits = np.array(seeds, dtype=np.uint64).view(np.int64)
        self._episodes.generator.copy_(torch.from_numpy(bits))

    def spread(self, shares: Sequence[float] | np.ndarray) -> None:
        """Place environments at these shares of the rows, for episodes that are not random."""
        first_rows = self._segments["first_row"]
        starts = np.r_[0, (self._segments["last_row"] - first_rows).cumsum()]
        offsets = (np.array(shares) * starts[-1]).astype(np.int64)
        chosen = starts[:-1].searchsorted(offsets, side="right") - 1
        self._episodes.segment.copy_(torch.from_numpy(chosen))
        self.rows.copy_(torch.from_numpy(first_rows[chosen] + offsets - starts[chosen]))

    def reset(self) -> None:
        self.restart(torch.ones(self.n_envs, dtype=torch.bool, device=self.device))

    def restart(self, ended: Tensor) -> None:
        """Begin a new episode where one has `ended`. It must follow each step."""
        following = torch.stack(self._planner.following(self._episodes))
        self.episodes.copy_(torch.where(ended, following, self.episodes))
        account = self.account()
        account.clear(ended, *TRADE_FIELDS, "log_equity", "log_peak", "cooldown")
        self._keep(account)
        self.histories.masked_fill_(ended[:, None, None], 0.0)

    def step(self, actions: Tensor) -> Steps:
        """Advance each environment by a candle. `actions` is (envs,)."""
        market, account, row = self.market, self.account(), self.rows.clone()
        self.rows.add_(1)
        seen, candle = market.candles(row), market.candles(self.rows)
        rules = market.rules_of(self._episodes.segment)
        trades = trade_candle(
            account, actions.double(), seen, market.conditions(row), candle, rules
        )

        profit = price_profit(account, candle.close, rules)
        duration = account.age * account.side.abs()
        state = [
            profit / (profit.abs() + HALF_PROFIT * candle.volatility),
            account.side * account.exposure,
            duration / (duration + HALF_DURATION),
        ]
        newest = torch.stack(state, dim=1).float()[:, None]
        self.histories.copy_(torch.cat([self.histories[:, 1:], newest], dim=1))

        lost = account.log_equity < self.plan.least_log_equity
        if self.plan.ends_on_liquidation:
            lost = lost | trades.liquidated
        self._keep(account)
        out_of_rows = self.rows == self._episodes.end_row
        return Steps(trades, row, seen.volatility, lost, out_of_rows & ~lost)

    def observe(self) -> Tensor:
        return self.observe_at(self.rows, self.histories)

    def observe_at(self, rows: Tensor, histories: Tensor) -> Tensor:
        """Return (rows, *layout.shape), for positions that are given: (rows, frames, 3)."""
        layout = self.layout
        windows = self.market.features[rows[:, None] + self._window]
        windows = windows.view(-1, layout.conv_width, layout.frames, layout.n_features)
        if layout.state_size:
            states = histories[:, None].expand(-1, layout.conv_width, -1, -1)
            windows = torch.cat([windows, states], dim=3)
        return windows.flatten(2)

    def masks(self) -> Tensor:
        """Return (envs, actions), as `Simulator.masks` does in training."""
        conditions = self.market.conditions(self.rows)
        return action_masks(self.account(), conditions, self.market.rules.can_short)

    def account(self) -> Accounts:
        """Return views of `accounts`, by name."""
        return Accounts(*self.accounts.unbind())

    def _keep(self, account: Accounts) -> None:
        self.accounts.copy_(torch.stack([getattr(account, name) for name in ACCOUNT_FIELDS]))
