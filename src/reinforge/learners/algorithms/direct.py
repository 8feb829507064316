"""DirectRL: two networks on top of the Planner, each trusted as far as held-out rows support it.

`learners.direct` has the networks' training, and `policy.departures` what they change.
"""

import logging
import math
from collections.abc import Mapping
from typing import Annotated, Any, cast

import numpy as np
import torch
from pydantic import Field

from reinforge.errors import DivergedError, SettingsError
from reinforge.learners.budget import Budget, make_budget
from reinforge.learners.direct.forecasting import FORECAST_PARTS, ForecastNetwork
from reinforge.learners.direct.network import Shared, WalkingNetwork
from reinforge.learners.direct.simulation import BookSimulation
from reinforge.learners.direct.trading import TradingNetwork
from reinforge.learners.metrics import Returns
from reinforge.learners.protocol import Learner, LearnerSetup, log_range
from reinforge.learners.sb3.devices import choose_device
from reinforge.learners.sb3.learner import SB3Learner
from reinforge.policy.agent import Agent
from reinforge.policy.book_networks import DirectPolicy
from reinforge.policy.departures import network_inputs
from reinforge.policy.portfolio import PortfolioPlannerSettings
from reinforge.policy.protocol import grouped
from reinforge.portfolio.rebalancing import limits_of
from reinforge.settings.capabilities import Capabilities
from reinforge.settings.fields import Count
from reinforge.settings.network import Layers
from reinforge.settings.reward import PNL_PENALTIES
from reinforge.settings.rl import PORTFOLIO
from reinforge.settings.root import Settings

logger = logging.getLogger(__name__)

_FORECAST_SHARE = 0.6  # of the updates, which come first
_LEAST_BATCH = 512  # candles, unless `train_cycles` is set


class DirectRLSettings(PortfolioPlannerSettings):
    DEFAULTS = {"learning_rate": 0.03}

    n_updates: Annotated[Count, Field(ge=40, le=10**6)] = 240
    """Gradient steps of its two networks together. They share the budget of `train_cycles`."""


class DirectRLLearner(Learner):
    capabilities = Capabilities(
        {PORTFOLIO: DirectRLSettings},
        networks=("mlp",),
        policy_types=("MlpPolicy", "LinearPolicy"),
        vec_envs=("auto", "dummy", "tensor"),
        takes_user_env=False,
        needs_random_starts=True,
        rl_defaults={
            "train_cycles": 28,
            "net_arch": Layers(pi=(16,), vf=(16,)),
            "feature_shrinkage": 0.3,
            "episode_candles": 256,
            "lr_schedule": True,
            "best_checkpoint": "final",
        },
    )

    @classmethod
    def budget(cls, settings: Settings, n_rows: int, batched: bool) -> Budget:
        """A step is one pair on one candle."""
        n_updates = cast(DirectRLSettings, settings.algo).n_updates
        batch = math.ceil(settings.rl.train_cycles * n_rows / n_updates)
        return make_budget(settings, n_rows, 1, batch, batch)._replace(n_rollouts=n_updates)

    @classmethod
    def check(cls, settings: Settings) -> None:
        SB3Learner.check(settings)  # the device and the optimiser
        if settings.continual_learning:
            raise SettingsError(
                "DirectRL is tested on rows that its networks have not seen, so they start afresh. "
                "Turn freqai.continual_learning off. Its forecast keeps learning anyway."
            )
        rl = settings.rl
        unused = sorted(PNL_PENALTIES & rl.model_reward_parameters.model_fields_set)
        unused += [key for key in ("n_envs", "max_training_drawdown_pct") if rl.is_set(key)]
        unused += ["gamma"] * settings.algo.is_set("gamma")
        unused += ["reward"] * (settings.reward == "pnl" and rl.is_set("reward"))
        if unused:
            logger.warning(
                "%s: no effect on DirectRL, which ascends the net risk-adjusted return.",
                ", ".join(unused),
            )

    @classmethod
    def search_space(cls, settings: Settings) -> dict[str, Any]:
        """The evidence that it needs is left out: a search would loosen it until noise passed."""
        return {
            "learning_rate": log_range(0.01, 0.06),
            "feature_shrinkage": log_range(0.1, 0.5),
            "net_arch": [[8], [16], [32], [16, 16]],
            "activation_fn": ["relu", "tanh", "elu", "leaky_relu"],
        }

    def __init__(self, setup: LearnerSetup) -> None:
        self.job, self._logger, self._budget = setup.job, setup.logger, setup.budget
        assert self.job.plan is not None
        settings, book = self.job.settings, self.job.plan.book
        panel, terms = book.panel, book.terms
        simulation = BookSimulation(book, limits_of(panel, settings.rl))
        self._planned = simulation.play(np.array(book.rows), np.zeros((1, len(panel.pairs))))
        arrays = network_inputs(terms, panel.features)
        device = choose_device(settings, arrays[0].shape[2])
        inputs = [torch.asarray(own).to(device) for own in arrays]
        # The lasso does the work of weight decay.
        optimizer = SB3Learner.optimizer(settings)
        given = settings.algo.policy_kwargs.optimizer_kwargs
        optimizer.keywords.update({"weight_decay": 0.0, "eps": 1e-8} | given)
        self._shared = Shared(simulation, inputs, settings, optimizer, self.job.seed)

        self._rows = np.flatnonzero(terms.tradable[:-1].any(axis=1))
        self._batch_rows = math.ceil(setup.budget.batch_size * len(book.rows) / self.job.n_rows)
        if not settings.rl.is_set("train_cycles"):
            self._batch_rows = max(self._batch_rows, min(_LEAST_BATCH, len(book.rows)))
        self._turn = round(_FORECAST_SHARE * setup.budget.n_rollouts)
        self._forecast = ForecastNetwork(self._shared, self._rows) if len(self._rows) else None
        self._trading: TradingNetwork | None = None
        self._n_updates = 0

    @property
    def steps(self) -> int:
        return self._n_updates * self._budget.batch_size

    @property
    def n_updates(self) -> int:
        return self._n_updates

    def update(self) -> bool:
        done, turn = self._n_updates, self._turn
        if done == turn:
            self._trading = self._trading_network()
        network: WalkingNetwork | None = self._forecast if done < turn else self._trading
        progress = done / turn if done < turn else (done - turn) / (self._budget.n_rollouts - turn)
        self._n_updates += 1
        if network:
            if not math.isfinite(objective := network.update(progress, self._batch_rows)):
                raise DivergedError.after(self.steps)
            self._logger.record(f"{network.name}/objective", objective)
        return True

    def agent(self) -> Agent:
        assert self.job.plan is not None
        settings, weights = self.job.settings, {}
        if self._forecast and self._trading:
            weights = grouped({own.name: own.arrays() for own in (self._forecast, self._trading)})
        activation = settings.algo.policy_kwargs.activation_fn
        policy = DirectPolicy.on(self.job.plan.planner, weights, activation=activation)
        written = settings.model_dump(mode="json", exclude_unset=True)
        return Agent(settings.rl.model_type, self.job.layout, policy, written)

    def held_out(self) -> Returns:
        if self._trading:
            return self._trading.held_out()
        rows, none = np.arange(len(self._planned.held)), np.zeros((*self._planned.held.shape, 4))
        gains = self._shared.simulation.gains(rows, self._planned, none)
        return Returns(gains.realised.numpy(), int(self._planned.entries.sum()))

    def state_dict(self) -> dict[str, Any]:
        networks = (own for own in (self._forecast, self._trading) if own)
        return {"n_updates": self._n_updates, **{own.name: own.state_dict() for own in networks}}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._n_updates = state["n_updates"]
        if self._forecast:
            self._forecast.load_state_dict(state["forecast"])
        if "trading" in state and (trading := self._trading_network()):
            trading.load_state_dict(state["trading"])
            self._trading = trading

    def write_logs(self) -> None:
        for name, value in self._evidence().items():
            self._logger.record(name, value)
        self._logger.dump(self.steps)

    def finish(self) -> None:
        trust = self._trading.trust() if self._trading else 0.0
        outcome = f"departs from the Planner, with a trust of {trust:.0%}"
        found = ", ".join(f"{name} {value:.1f}" for name, value in self._evidence().items())
        logger.info(
            "%s: DirectRL %s. On held-out rows: %s.",
            *(self.job.name, outcome if trust else "trades as the Planner", found or "too few"),
        )

    def close(self) -> None:
        pass

    def _trading_network(self) -> TradingNetwork | None:
        """There is none without a forecast to trade, be it the Planner's or its own."""
        if not self._forecast:
            return None
        corrections, has_edge = self._forecast.corrections(), self._shared.simulation.terms.has_edge
        rows = self._rows[has_edge[self._rows] | corrections[..., :2].any()]
        return TradingNetwork(self._shared, rows, self._planned, corrections) if len(rows) else None

    def _evidence(self) -> dict[str, float]:
        found = {}
        if self._forecast:
            names = (f"forecast/{part}_t" for part in FORECAST_PARTS)
            found = dict(zip(names, self._forecast.t_statistics(), strict=True))
        return found | ({"trading/t": self._trading.t_statistic()} if self._trading else {})
