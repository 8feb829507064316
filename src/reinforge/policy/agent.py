"""A trained agent: its weights, and what it takes to use them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from reinforge.policy.actor import MEMORY_PERIOD, NetworkSpec, Weights
from reinforge.policy.forecasts import ForecastModel
from reinforge.sim.market import Market
from reinforge.sim.observations import ObservationSpec


@dataclass(frozen=True, eq=False)
class Agent:
    """Plain data. A `PolicyRunner` makes it act."""

    algorithm: str
    layout: ObservationSpec
    activation: str
    weights: Weights  # the state dict of SB3's policy
    network_spec: NetworkSpec
    settings: Mapping[str, Any] = field(default_factory=dict)  # as the user wrote them
    for_user_env: bool = False  # if so, that environment lays out the observations
    other_members: Sequence[Weights] = ()  # the rest of an ensemble
    stands_aside: bool = False  # it showed no edge, and may only leave a trade
    experience: Weights = field(default_factory=dict)  # a replay buffer, for continual learning
    notes: Mapping[str, Any] = field(default_factory=dict)  # JSON that is stored with it
    forecast: ForecastModel | None = None  # if so, it observes that in place of the features

    @property
    def sized(self) -> bool:
        """Whether its action is an exposure, and not one of several."""
        return self.network_spec.n_outputs == 1

    @property
    def executes(self) -> bool:
        """Whether it works orders. If it then `stands_aside`, TWAP works them."""
        return self.settings.get("rl_config", {}).get("action_space") == "execution"

    @property
    def remembered_rows(self) -> int:
        """How many earlier observations bear on an action."""
        return MEMORY_PERIOD - 1 if self.network_spec.lstm else 0

    def observed(self, market: Market) -> Market:
        """Return a market of scaled features as this agent is to be shown it."""
        return self.forecast.observed(market) if self.forecast else market

    def members(self) -> list["Agent"]:
        """Return each member of the ensemble as an agent of its own."""
        return [
            replace(self, weights=weights, other_members=())
            for weights in (self.weights, *self.other_members)
        ]
