"""One training, as plain data."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from reinforge.envs.spec import BookRows, EnvSpec
from reinforge.envs.user_env import UserEnvClass
from reinforge.errors import DataError
from reinforge.policy.agent import Agent
from reinforge.policy.forecasts import ForecastModel
from reinforge.policy.portfolio import PortfolioPlanner
from reinforge.portfolio.terms import HOLDING_INPUTS, INPUTS
from reinforge.rewards.custom import RewardFunction
from reinforge.settings.forecast import ForecastSettings
from reinforge.settings.root import Settings
from reinforge.settings.search import Objective
from reinforge.sim.episodes import EpisodeSpec
from reinforge.sim.market import Market
from reinforge.sim.observations import STATE_SIZE, ObservationSpec
from reinforge.sim.simulator import ONE_PASS


@dataclass(frozen=True, eq=False)
class JobForecast:
    """A forecast that was fitted to a job's rows."""

    settings: ForecastSettings
    model: ForecastModel
    markets: tuple[Market, ...]  # with the features that it was fitted to
    # Those rows as `model` shows them to an agent: with its latest estimates, and with each day's.
    train: tuple[Market, ...] = ()
    validation: tuple[Market, ...] = ()


@dataclass(frozen=True, eq=False)
class JobPlan:
    """The Planner that was fitted to a portfolio's rows, for an agent to build on."""

    made_from: tuple[object, ...]  # the settings
    planner: PortfolioPlanner
    book: BookRows


@dataclass(frozen=True, eq=False)
class Job:
    settings: Settings
    train: tuple[Market, ...]  # one for each pair
    validation: tuple[Market, ...]  # the rows after those, if any are left out
    seed: int
    name: str = ""  # for logs: the pair and the window
    start_from: Agent | None = None
    tensorboard_folder: Path | None = None
    checkpoint_folder: Path | None = None
    objective: Objective = "net_return"  # what chooses the checkpoint
    user_reward: RewardFunction | None = None
    user_env: UserEnvClass | None = None
    forecast: JobForecast | None = None  # see `learners.forecasting`
    plan: JobPlan | None = None  # see `learners.book_plan`

    @property
    def follows_forecast(self) -> bool:
        """Whether its agent is paid the forecast, and so is shown no feature."""
        return self.settings.reward == "forecast" and not self.user_reward

    @cached_property
    def layout(self) -> ObservationSpec:
        rl = self.settings.rl
        if self.plan:
            n_features = 0 if self.follows_forecast else self.train[0].features.shape[1]
            return ObservationSpec(n_features, state_size=len(INPUTS) + len(HOLDING_INPUTS))
        return ObservationSpec(
            n_features=self.train[0].features.shape[1] * (2 if rl.executes else 1),
            conv_width=self.settings.conv_width,
            frames=rl.frames,
            state_size=STATE_SIZE if rl.add_state_info else 0,
            is_sided=rl.executes,
            scales_age=bool(
                rl.add_state_info and self.user_env and self.user_env.observes_as_stock
            ),
        )

    @property
    def n_rows(self) -> int:
        """The training rows of all pairs."""
        return sum(market.n_rows for market in self.train)

    def train_spec(self) -> EnvSpec:
        rl = self.settings.rl
        kept = 1 - (rl.max_training_drawdown_pct or 1)
        plan = EpisodeSpec(
            length=rl.episode_candles if rl.randomize_starting_position else 0,
            least_log_equity=math.log(kept) if kept else -math.inf,
            ends_on_liquidation=True,
        )
        user_code = self.user_reward, self.user_env
        return EnvSpec(self.train, self.layout, self.settings, plan, *user_code, self._book(False))

    def validation_spec(self) -> EnvSpec | None:
        if not self.validation:
            return None
        spec = replace(self.train_spec(), markets=self.validation, plan=ONE_PASS)
        return replace(spec, book=self._book(validation=True))

    def _book(self, validation: bool) -> BookRows | None:
        """The last rows validate. An agent that is paid the forecast trains on them too."""
        if not self.plan:
            return None
        book, split = self.plan.book, self.settings.data_split_parameters
        stop, terms = book.rows.stop, book.terms
        counts = terms.tradable.any(axis=1) & (terms.has_edge | (not self.follows_forecast))
        start = int(counts[:stop].argmax())
        held_out = min(split.validation_rows(stop), stop - start - 1)
        if validation:
            return replace(book, rows=range(stop - held_out if held_out else start, stop))
        return replace(book, rows=range(start, stop if self.follows_forecast else stop - held_out))

    def without_forecast(self) -> "Job":
        """Return the job on the features from which its forecast, if it has one, was made."""
        if not self.forecast:
            return self
        return replace(self, train=self.forecast.markets, validation=(), forecast=None)

    def on_all_rows(self) -> "Job":
        """Return the job that trains on the validation split too, and so has no evaluation."""
        longest = {market.pair: market for market in (*self.train, *self.validation)}
        train = tuple(replace(longest[own.pair], first_row=own.first_row) for own in self.train)
        return replace(self, train=train, validation=())

    def holding_back(self) -> tuple["Job", tuple[Market, ...]]:
        """Return the job without the end of its validation split, and that end.

        Every pair is cut at the same date.
        """
        start = min((market.origin + market.first_row for market in self.validation), default=0)
        stop = max((market.origin + len(market.candles) for market in self.validation), default=0)
        cut = stop - round(self.settings.rl.edge_share * (stop - start))
        before, after = [], []
        for market in self.validation:
            row = min(max(cut - market.origin, market.first_row), len(market.candles))
            if row - market.first_row >= 2:
                before.append(market.between(market.first_row, row))
            if len(market.candles) - row >= 2:
                after.append(market.between(row, len(market.candles)))
        if not (before and after):
            raise DataError(
                f"require_edge cannot divide a validation split of {stop - start} rows. "
                "Raise freqai.data_split_parameters.test_size."
            )
        return replace(self, validation=tuple(before)), tuple(after)
