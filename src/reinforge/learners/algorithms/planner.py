"""The Planner: it trades a forecast by the plan that nets the most after costs.

`learners.forecasting` fits the forecast and the plan, and `policy.plan` follows them.
"""

import logging
from typing import Any

from reinforge.learners.closed_form import ClosedFormLearner
from reinforge.learners.protocol import log_range
from reinforge.policy.plan import PlanPolicy
from reinforge.policy.protocol import Policy
from reinforge.settings.algorithm import AlgorithmSettings
from reinforge.settings.capabilities import Capabilities
from reinforge.settings.fields import NonNegative, Positive
from reinforge.settings.root import Settings

logger = logging.getLogger(__name__)

_UNUSED_IN_RL_CONFIG = ("train_cycles", "net_arch", "feature_shrinkage", "model_reward_parameters")


class PlannerSettings(AlgorithmSettings):
    cost_multiple: NonNegative = 1.0
    """Plan as if each fill cost this many times its fee and slippage."""
    position_scale: Positive = 1.0
    """`target`: the exposure that a typical forecast earns on the pair of median volatility."""


class PlannerLearner(ClosedFormLearner):
    capabilities = Capabilities(
        {"discrete": PlannerSettings, "target": PlannerSettings},
        networks=("mlp",),
        policy_types=("MlpPolicy", "LinearPolicy"),
        vec_envs=("auto", "dummy"),
    )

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
        space = {"interactions": [True, False], "cost_multiple": log_range(0.7, 3.0)}
        return space | ({"position_scale": log_range(0.3, 3.0)} if settings.rl.sized else {})

    def policy(self) -> Policy:
        return PlanPolicy(self.job.settings.rl.sized)
