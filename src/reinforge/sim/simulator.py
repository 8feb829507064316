"""The simulator as Python sees it."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from reinforge.compiled import TypedCall
from reinforge.sim.account import ACCOUNT, STEP
from reinforge.sim.actions import N_ACTIONS
from reinforge.sim.batch import Batch, restart_ended, show_orders, signal_for, step_all, write_masks
from reinforge.sim.episodes import EPISODE, EpisodeSpec
from reinforge.sim.market import CANDLE, Market, read_only
from reinforge.sim.observations import STATE_SIZE, ObservationSpec, write_observations
from reinforge.sim.segments import joined, segment_table
from reinforge.sim.turns import follow_orders

ONE_PASS = EpisodeSpec()


class Simulator:
    """Environments on one market or a pool. They begin flat on the first row, until `reset`."""

    def __init__(
        self,
        markets: Market | Sequence[Market],
        layout: ObservationSpec,
        n_envs: int = 1,
        plan: EpisodeSpec = ONE_PASS,
    ) -> None:
        markets = [markets] if isinstance(markets, Market) else markets
        for market in markets:
            if market.first_row < layout.lookback or market.features.shape[1] != layout.n_columns:
                raise ValueError(
                    f"{layout} does not fit a market of {market.features.shape[1]} features "
                    f"with {market.first_row} rows of lookback"
                )
        self.market = market = markets[0]
        self.layout = layout
        self.n_envs = n_envs
        self.batch = Batch(
            candles=read_only(joined([each.candles for each in markets]), CANDLE),
            features=read_only(joined([each.features for each in markets]), np.float32),
            segments=segment_table(markets),
            rules=market.rules,
            layout=layout,
            plan=plan,
            rows=np.full(n_envs, market.first_row, dtype=np.int64),
            accounts=np.zeros(n_envs, dtype=ACCOUNT),
            episodes=np.zeros(n_envs, dtype=EPISODE),
            histories=np.zeros((n_envs, layout.frames, STATE_SIZE), dtype=np.float32),
        )
        self._step, self._write_masks, self._signal = map(
            TypedCall, (step_all, write_masks, signal_for)
        )
        self._show_orders = TypedCall(show_orders)
        self.batch.episodes["end_row"] = market.last_row

    def seed(self, seeds: Sequence[int]) -> None:
        self.batch.episodes["generator"] = seeds

    def spread(self, shares: Sequence[float]) -> None:
        """Place environments at these shares of the rows, for episodes that are not random."""
        segments = self.batch.segments
        starts = np.r_[0, (segments["last_row"] - segments["first_row"]).cumsum()]
        offsets = (np.array(shares) * starts[-1]).astype(np.int64)
        chosen = starts[:-1].searchsorted(offsets, side="right") - 1
        self.batch.episodes["segment"] = chosen
        self.batch.rows[:] = segments["first_row"][chosen] + offsets - starts[chosen]

    def reset(self) -> None:
        ended = np.zeros(self.n_envs, dtype=STEP)
        ended["truncated"] = True
        self.restart_ended(ended)

    def restart_ended(self, steps: np.ndarray) -> None:
        restart_ended(self.batch, steps)

    def place_orders(
        self, rows: ArrayLike, sides: ArrayLike, filled: float = 0.0, used: int = 0
    ) -> None:
        """Give each environment an order at its row, which has `used` some of its candles."""
        batch = self.batch
        batch.rows[:], batch.accounts["side"] = rows, sides
        batch.accounts["exposure"], batch.accounts["age"] = filled, used
        self._show_orders(batch)

    def step(self, actions: np.ndarray) -> tuple[np.ndarray, int]:
        """One step record for each environment, and the number of episodes that ended."""
        steps = np.empty(self.n_envs, dtype=STEP)
        actions = np.array(actions, dtype=np.float64).reshape(self.n_envs)
        return steps, self._step(self.batch, actions, steps)

    def follow(self, orders: np.ndarray) -> np.ndarray:
        """Step the only environment through `orders`, (candles,), and return its records."""
        return self.trace(orders)[0]

    def trace(self, orders: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """As `follow`, and also return the ACCOUNT after each step."""
        column = np.array(orders, dtype=np.float64).reshape(len(orders), self.n_envs)
        steps, accounts = np.empty(column.shape, dtype=STEP), np.empty(len(column), dtype=ACCOUNT)
        follow_orders(self.batch, column, steps, accounts)
        return steps[:, 0], accounts

    def observe(self) -> np.ndarray:
        """(envs, *layout.shape), in a new array: SB3 holds on to the previous one."""
        flat = self.observe_at(self.batch.rows, self.batch.histories)
        return flat.reshape(self.n_envs, *self.layout.shape)

    def observe_at(self, rows: np.ndarray, histories: np.ndarray) -> np.ndarray:
        """(rows, layout.size), for positions that are given: (rows, frames, STATE_SIZE)."""
        out = np.empty((len(rows), self.layout.size), dtype=np.float32)
        write_observations(out, self.batch.features, rows, histories, self.layout)
        return out

    def masks(self, training: bool = False) -> np.ndarray:
        """Return (envs, actions). See `write_masks` for what `training` adds."""
        masks = np.empty((self.n_envs, N_ACTIONS), dtype=np.bool_)
        self._write_masks(self.batch, masks, training)
        return masks

    def signal(self, action: float, may_enter: bool = True) -> float:
        """Return the only environment's `action` as freqtrade is given it."""
        return self._signal(self.batch, float(action), may_enter)
