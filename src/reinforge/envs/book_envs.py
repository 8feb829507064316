"""The whole book as one environment: on the account and under the rules that it is traded with."""

from collections.abc import Mapping
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from stable_baselines3.common.vec_env.base_vec_env import VecEnv, VecEnvStepReturn

from reinforge.envs.batched import WholeBatchVecEnv
from reinforge.envs.book import Book
from reinforge.envs.book_rewards import BookReward, BookSteps
from reinforge.envs.spec import EnvSpec
from reinforge.errors import DivergedError
from reinforge.portfolio.costs import Costs
from reinforge.portfolio.moment import Targets
from reinforge.portfolio.rebalancing import Rebalancer

_RUIN = 0.01  # of the first equity, at which an episode is lost
# A learner that looks less far ahead is still paid a trade's later gains. With its own discount, it
# would be paid mostly for the risk that it already holds, and would run to the limits.
_LEAST_SHAPING_DISCOUNT = 0.98


class BookVecEnv(WholeBatchVecEnv):
    """An observation is (pairs, inputs), and an action the weights (pairs,) for the next open."""

    def __init__(self, spec: EnvSpec, n_envs: int) -> None:
        super().__init__(spec, n_envs)
        assert spec.book is not None
        self._book, self._plan, panel = spec.book, spec.plan, spec.book.panel
        self._features = panel.features if spec.layout.n_features else None
        self._costs = Costs.of_book(panel.rules, panel.candles)
        self._rebalancer = Rebalancer(
            lambda moment: Targets(self._wanted), panel, spec.settings.rl, panel.rules[0].stake
        )
        self.reward = BookReward(spec, n_envs)
        self._rngs = [np.random.default_rng(env) for env in range(n_envs)]
        self._accounts = [Book(panel.rules, self._book.wallet)] * n_envs
        self._rows, self._ends = np.zeros((2, n_envs), np.int64)
        self.held = np.zeros((n_envs, len(panel.pairs)))  # the weights at the present close
        # What is left of the wallet, now and at its peak. Unlike the account it has paid impact.
        self._equity, self._peak = np.ones((2, n_envs))

    def reset(self) -> np.ndarray:
        rows = self._book.rows
        for env, seed in enumerate(self._seeds):
            if seed is not None:
                self._rngs[env] = np.random.default_rng(seed)
            if seed is not None or not self._rows[env]:
                self._rows[env] = rows.start + env * len(rows) // self.num_envs
            self._restart(env)
        self._reset_seeds()
        return self._observe()

    def step_async(self, actions: np.ndarray) -> None:
        self._actions = np.asarray(actions, np.float64).reshape(self.held.shape)
        if not np.isfinite(self._actions).all():
            raise DivergedError(f"The action is {actions}. Give a finite weight for each pair.")

    def step_wait(self) -> VecEnvStepReturn:
        self.steps = self._trade()
        rewards = self.reward(self.steps, self.terms).astype(np.float32)
        is_lost = self._equity <= max(np.exp(self._plan.least_log_equity), _RUIN)
        dones, observations = is_lost | (self._rows >= self._ends), self._observe()
        infos: list[dict[str, Any]] = [{} for _ in dones]
        for env in np.flatnonzero(dones).tolist():
            infos[env] = {
                "terminal_observation": observations[env],
                "TimeLimit.truncated": not is_lost[env],
            }
            self._restart(env)
        return self._observe() if dones.any() else observations, rewards, dones, infos

    def pop_metrics(self) -> list[dict[str, float]]:
        """Return the whole batch's metrics, as the first environment's answer."""
        return [self.reward.pop_metrics()]

    def close(self) -> None:
        """Nothing to release: the batch is only arrays."""

    def _trade(self) -> BookSteps:
        rows, candles, before = self._rows.copy(), self._book.panel.candles, self.held.copy()
        amounts, traded, after = np.empty((3, *before.shape))
        opening, closing = np.empty((2, len(rows)))
        for env, (account, row) in enumerate(zip(self._accounts, rows.tolist(), strict=True)):
            self._wanted, opening[env] = self._actions[env], account.equity
            orders = self._rebalancer.step(row, account.holdings(slots=before.shape[1]))
            legs = account.trade(orders.amounts, candles[row], candles[row + 1])
            amounts[env], traded[env], closing[env] = legs["amount"], legs["traded"], account.equity
            after[env] = np.where(legs["stopped_by"], 0.0, legs["amount"])
        closes = np.nan_to_num(candles["close"][[rows, rows + 1]])
        weights, costs = amounts * closes[0] / opening[:, None], self._costs.at(rows + 1)
        self.held = after * closes[1] / closing[:, None].clip(1e-12)
        gains = ((closing - costs.impact_cost(traded).sum(axis=1)) / opening - 1).clip(_RUIN - 1)
        self._rows += 1
        self._equity *= 1 + gains
        self._peak = np.maximum(self._peak, self._equity)
        return BookSteps(
            *(rows, self._book.returns[rows], self._book.funding[rows], weights, before),
            *(costs.total(traded) / opening[:, None], self.terms.next_returns),
            *(traded.sum(axis=1) / opening, gains, self._equity.copy()),
            drawdown=1 - self._equity / self._peak,
        )

    def _restart(self, env: int) -> None:
        """Random episodes may overhang either end and are cut there, so all rows count alike."""
        rows, length = self._book.rows, self._plan.length
        row = int(self._rows[env])
        start, end = row if row in rows else rows.start, rows.stop
        if length:
            start = int(self._rngs[env].integers(rows.start - length + 1, rows.stop))
            start, end = max(start, rows.start), min(start + length, rows.stop)
        self._rows[env], self._ends[env] = start, end
        self._accounts[env] = Book(self._book.panel.rules, self._book.wallet)
        self.held[env], self._equity[env], self._peak[env] = 0.0, 1.0, 1.0
        self.reward.restart(env)

    def _observe(self) -> np.ndarray:
        self.terms = self._book.terms.take(self._rows)
        return self.terms.observations(self._features, self.held)


class BookEnv(gymnasium.Env[np.ndarray, np.ndarray]):
    """One book, for Gymnasium. A step's info is the `BookSteps` of that candle."""

    def __init__(self, spec: EnvSpec) -> None:
        self._batch = BookVecEnv(spec, 1)
        self.observation_space, self.action_space = spec.observation_space(), spec.action_space()
        self.pairs = tuple(market.pair for market in spec.markets)
        self._begun: np.ndarray | None = None  # the episode that the batch has begun by itself

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        if seed is not None:
            self._batch.seed(seed)
        begun, self._begun = self._begun, None
        return np.asarray(self._batch.reset())[
            0
        ] if begun is None or seed is not None else begun, {}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        observations, (reward,), (is_done,), (ending,) = self._batch.step(np.asarray(action)[None])
        latest = np.asarray(observations)[0]
        self._begun = latest if is_done else None
        info = {name: own[0] for name, own in self._batch.steps._asdict().items()}
        is_cut = ending.get("TimeLimit.truncated", False)
        observation = ending.get("terminal_observation", latest)
        return observation, float(reward), bool(is_done and not is_cut), is_cut, info


class PairwiseVecEnv(WholeBatchVecEnv):
    """Books as SB3 trains on them: each pair is an environment, so one network serves all.

    An action moves the pair's weight. Its reward is the book's, less the other pairs' own parts.
    Potential-based shaping pays a trade's later gains at once.
    """

    def __init__(self, spec: EnvSpec, n_books: int) -> None:
        self.books, self.render_mode = BookVecEnv(spec, n_books), None
        self._n_pairs, self._shape = len(spec.markets), spec.layout.shape
        self._gamma = max(spec.settings.algo.gamma, _LEAST_SHAPING_DISCOUNT)
        bound = float(np.finfo(np.float32).max)
        observed = spaces.Box(-bound, bound, self._shape, np.float32)
        actions = spaces.Box(-1.0, 1.0, (1,), np.float32)
        VecEnv.__init__(self, n_books * self._n_pairs, observed, actions)

    def reset(self) -> np.ndarray:
        if self._seeds[0] is not None:
            self.books.seed(self._seeds[0])
        self._reset_seeds()
        return self.books.reset().reshape(-1, *self._shape)

    def step_async(self, actions: np.ndarray) -> None:
        books = self.books
        books.step_async(books.terms.moved(books.held, actions.reshape(books.held.shape)))

    def step_wait(self) -> VecEnvStepReturn:
        before = self.books.reward.potential(self.books.terms, self.books.held)
        observations, rewards, dones, endings = self.books.step_wait()
        after = self.books.reward.potential(self.books.terms, self.books.held)
        shaping = (self._gamma * after - before) * ~dones[:, None]
        assert isinstance(observations, np.ndarray)
        own = self.books.reward.own_parts
        shared = rewards - own.sum(axis=1)
        infos = [self._info(ending, pair) for ending in endings for pair in range(self._n_pairs)]
        paid = (own + shared[:, None] + shaping).astype(np.float32).ravel()
        return observations.reshape(-1, *self._shape), paid, dones.repeat(self._n_pairs), infos

    def pop_metrics(self) -> list[dict[str, float]]:
        return self.books.pop_metrics()

    def close(self) -> None:
        self.books.close()

    def _info(self, ending: Mapping[str, Any], pair: int) -> dict[str, Any]:
        if not ending:
            return {}
        return {**ending, "terminal_observation": ending["terminal_observation"][pair, None]}
