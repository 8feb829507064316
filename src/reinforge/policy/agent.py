"""A trained agent: its policy, and what it takes to use it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from reinforge.policy.book_networks import BookNetwork
from reinforge.policy.forecasts import ForecastModel
from reinforge.policy.network import NetworkPolicy, SchedulePolicy
from reinforge.policy.protocol import Adaptive, Arrays, Chooser, PairPolicy, Policy
from reinforge.sim.market import Market
from reinforge.sim.observations import ObservationSpec


@dataclass(frozen=True, eq=False)
class Agent:
    """Plain data. A `Trader` makes it act."""

    algorithm: str
    layout: ObservationSpec
    policy: Policy
    settings: Mapping[str, Any] = field(default_factory=dict)  # as the user wrote them
    for_user_env: bool = False  # if so, that environment lays out the observations
    stands_aside: bool = False  # it showed no edge, and may only leave a trade
    experience: Arrays = field(default_factory=dict)  # a replay buffer, for continual learning
    notes: Mapping[str, Any] = field(default_factory=dict)  # JSON that is stored with it
    forecast: ForecastModel | None = None  # if so, it observes that in place of the features

    @property
    def holds_a_book(self) -> bool:
        """Whether it decides for all pairs at once."""
        return not isinstance(self.policy, PairPolicy)

    @property
    def sized(self) -> bool:
        """Whether its action is an exposure or a weight, and not one of several."""
        return not isinstance(self.policy, PairPolicy) or self.policy.sized

    @property
    def executes(self) -> bool:
        """Whether it works orders. If it then `stands_aside`, TWAP works them."""
        return isinstance(self.policy, SchedulePolicy)

    @property
    def remembered_rows(self) -> int:
        """How many earlier observations bear on an action."""
        return self.policy.remembered_rows if isinstance(self.policy, PairPolicy) else 0

    @property
    def weights(self) -> Arrays:
        """What training changes step by step: a network's weights, or else nothing."""
        return self.policy.weights if isinstance(self.policy, NetworkPolicy | BookNetwork) else {}

    @property
    def adaptive(self) -> Adaptive:
        """The part that may keep learning between trainings."""
        return self.forecast or self.policy

    def adapted(self, change: Callable[[Any], Any]) -> "Agent":
        """Return it with a `change` to its `adaptive` part."""
        changed = change(self.adaptive)
        return replace(self, forecast=changed) if self.forecast else replace(self, policy=changed)

    def chooser(self) -> Chooser:
        assert isinstance(self.policy, PairPolicy)
        return self.policy.chooser(self.layout)

    def observed(self, market: Market) -> Market:
        """Return a market of scaled features as this agent is to be shown it."""
        return self.forecast.observed(market) if self.forecast else market

    def with_weights(self, weights: Arrays, other_members: Sequence[Arrays] = ()) -> "Agent":
        if not isinstance(self.policy, NetworkPolicy | BookNetwork):
            return self
        policy = replace(self.policy, weights=weights, other_members=other_members)
        return replace(self, policy=policy)

    def members(self) -> list["Agent"]:
        """Return each member of the ensemble as an agent of its own."""
        if not isinstance(self.policy, NetworkPolicy | BookNetwork):
            return [self]
        return [replace(self, policy=member) for member in self.policy.members()]
