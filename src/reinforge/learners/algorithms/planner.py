"""The Planner: it trades a forecast by the plan that nets the most after costs.

`learners.forecasting` fits the forecast and the plan, and makes each row's observation the plan's
verdict on it. What is left is a rule on those and on the position. It is written as the weights of
a small network, so that it is stored and run as every other policy is.
"""

import logging
from collections.abc import Mapping
from typing import Any

import numpy as np

from reinforge.learners.budget import Budget
from reinforge.learners.protocol import Learner, LearnerSetup, log_range
from reinforge.policy.actor import NetworkSpec, Weights
from reinforge.policy.agent import Agent
from reinforge.policy.forecasts import PLAN_COLUMNS
from reinforge.settings.algorithm import AlgorithmSettings
from reinforge.settings.capabilities import Capabilities
from reinforge.settings.fields import NonNegative, Positive
from reinforge.settings.root import Settings
from reinforge.sim.actions import ACTION_NAMES, N_ACTIONS
from reinforge.sim.observations import ObservationSpec

logger = logging.getLogger(__name__)

_EXPOSURE = 1  # its place in the state
_UNUSED_IN_RL_CONFIG = ("train_cycles", "net_arch", "feature_shrinkage", "model_reward_parameters")


class PlannerSettings(AlgorithmSettings):
    cost_multiple: NonNegative = 1.0
    """Plan as if each fill cost this many times its fee and slippage."""
    position_scale: Positive = 1.0
    """`target`: the exposure that a typical forecast earns on the pair of median volatility."""


class PlannerLearner(Learner):
    capabilities = Capabilities(
        {"discrete": PlannerSettings, "target": PlannerSettings},
        networks=("mlp",),
        policy_types=("MlpPolicy", "LinearPolicy"),
        vec_envs=("auto", "dummy"),
    )

    @classmethod
    def budget(cls, settings: Settings, n_rows: int, batched: bool) -> Budget:
        return Budget(1, n_rows, n_rows, n_rollouts=1, evaluation_interval=n_rows)

    @classmethod
    def check(cls, settings: Settings) -> None:
        rl, algo = settings.rl, settings.algo
        unused = [key for key in _UNUSED_IN_RL_CONFIG if rl.is_set(key)]
        unused += [key for key in ("learning_rate", "gamma", "policy_kwargs") if algo.is_set(key)]
        unused += ["reward"] * (settings.reward not in ("pnl", "forecast"))
        unused += ["conv_width", "frame_stacking"] * bool(settings.lookback)
        unused += ["continual_learning"] * settings.continual_learning
        if unused:
            logger.warning(
                "%s: no effect on the Planner, which forecasts afresh from each candle's own "
                "features and plans for the net return.",
                ", ".join(unused),
            )

    @classmethod
    def search_space(cls, settings: Settings) -> dict[str, Any]:
        """`significance` is left out: a search would loosen it until some noise got through."""
        space = {
            "shrinkage": {"low": 0.0, "high": 6.0},
            "half_life": [None, 2048, 8192, 32768],
            "interactions": [True, False],
            "num_leaves": [0, 4, 8, 16],
            "cost_multiple": log_range(0.7, 3.0),
        }
        return space | ({"position_scale": log_range(0.3, 3.0)} if settings.rl.sized else {})

    def __init__(self, setup: LearnerSetup) -> None:
        self._job, self._logger = setup.job, setup.logger
        self._total, self._steps = setup.budget.total_steps, 0

    @property
    def steps(self) -> int:
        return self._steps

    @property
    def n_updates(self) -> int:
        return int(self._steps > 0)

    def update(self) -> bool:
        self._steps = self._total
        return True

    def agent(self) -> Agent:
        settings, layout = self._job.settings, self._job.layout
        weights = _clip_to_band(layout) if settings.rl.sized else _margins_as_logits(layout)
        layers = tuple(dict.fromkeys(name.partition(".")[0] for name in weights))
        return Agent(
            algorithm=settings.rl.model_type,
            layout=layout,
            activation="relu",
            weights=weights,
            network_spec=NetworkSpec(layers, 1 if settings.rl.sized else N_ACTIONS),
            settings=settings.model_dump(mode="json", exclude_unset=True),
        )

    def state_dict(self) -> dict[str, Any]:
        return {}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Its only update leaves nothing to resume."""

    def write_logs(self) -> None:
        self._logger.dump(self._steps)

    def finish(self) -> None:
        pass

    def close(self) -> None:
        pass


def _margins_as_logits(layout: ObservationSpec) -> Weights:
    """Waiting has the logit 0, so the best allowed action is taken if its margin is positive."""
    matrix = np.array([np.zeros(layout.size), *(_pick(layout, name) for name in ACTION_NAMES[1:])])
    return _layer("action", matrix, np.zeros(N_ACTIONS))


def _clip_to_band(layout: ObservationSpec) -> Weights:
    """clip(held, lower, upper) = (lower + 1) + relu(held - lower) - relu(held - upper) - 1."""
    lower, upper, held = _pick(layout, "lower"), _pick(layout, "upper"), np.zeros(layout.size)
    if layout.state_size:
        held[_EXPOSURE - layout.state_size] = 1.0
    return {
        **_layer("band", np.array([lower, held - lower, held - upper]), np.array([1, 0, 0])),
        **_layer("action", np.array([[1, 1, -1]]), np.array([-1])),
    }


def _pick(layout: ObservationSpec, name: str) -> np.ndarray:
    """Return the weights that read one column of the newest row."""
    newest = layout.size - layout.state_size - layout.n_features
    return 1.0 * (np.arange(layout.size) == newest + PLAN_COLUMNS.index(name))


def _layer(name: str, matrix: np.ndarray, bias: np.ndarray) -> Weights:
    return {f"{name}.weight": matrix.astype(np.float32), f"{name}.bias": bias.astype(np.float32)}
