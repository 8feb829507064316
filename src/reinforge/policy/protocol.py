"""What a policy is: immutable, with its own stored form. `registry` lists every kind."""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import fields
from typing import Any, ClassVar, NamedTuple, Protocol, Self

import numpy as np

from reinforge.data.panel import Panel
from reinforge.forecast import SignalPath
from reinforge.portfolio.moment import Moment, Targets
from reinforge.settings.algorithm import AlgorithmSettings
from reinforge.settings.root import Settings
from reinforge.sim.observations import ObservationSpec

Arrays = Mapping[str, np.ndarray]


class Adaptive(Protocol):
    """Something that may keep learning from the market between trainings. By default it does not.

    A class that names a protocol as its base inherits the methods with a body.
    """

    @property
    def updated(self) -> int | None:
        """The candle number before which it has learned everything, or None if it is frozen."""
        return None

    def partial_fit(self, panel: Panel) -> Self:
        """Learn every whole update period after `updated`, and keep the path of the estimates.

        Estimates that have learned the candles before b first act on row b. So the result can act
        on any row since `updated`, with only what was known at that row's close.
        """
        return self

    def latest(self, since: int | None = None) -> Self:
        """Drop the path, but for what the rows from the candle number `since` need."""
        return self

    def continued_from(self, earlier: Self) -> Self:
        """Go on from the state of the one that traded before, so that the book does not jump."""
        return self

    def signal_path(self) -> SignalPath | None:
        """Return its belief in an edge and its signals' weights along the path, if it has such."""
        return None

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Return its stored form, which needs no pickle. By default, a dataclass's fields."""
        own: Any = self
        return {field.name: np.asarray(getattr(self, field.name)) for field in fields(own)}

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        return cls(**{name: own if own.ndim else own.item() for name, own in arrays.items()})


class Policy(Adaptive, Protocol):
    kind: ClassVar[str]  # its name in the registry, and in stored models


class Choice(NamedTuple):
    action: float
    confidence: float  # the action's probability, or the size of an exposure; NaN if unknown


class Chooser(Protocol):
    """A `PairPolicy` at work on one pair. It may remember the earlier observations."""

    def choose(self, observation: np.ndarray, mask: np.ndarray | None, candle: int) -> Choice:
        """Return the best allowed action. `candle` is the observation's number since 1970."""

    def strength(self, action: float) -> float:
        """Return how strongly the last `choose` preferred `action` to waiting."""

    def probabilities(
        self, observations: np.ndarray, masks: np.ndarray, first_candle: int
    ) -> np.ndarray:
        """Return (count, actions) for `observations`, (count, size)."""


class PairPolicy(Policy):
    """It looks at each pair alone, through an observation of its features and its position."""

    @property
    @abstractmethod
    def sized(self) -> bool:
        """Whether its action is an exposure, and not one of several."""

    @property
    def remembered_rows(self) -> int:
        """How many earlier observations bear on an action."""
        return 0

    @abstractmethod
    def chooser(self, layout: ObservationSpec) -> Chooser: ...


class BookPolicy(Policy):
    """It sees all pairs at once. With `rl_config.portfolio`, its `kind` is a `model_type`."""

    parameters: ClassVar[type[AlgorithmSettings]] = AlgorithmSettings  # model_training_parameters
    has_learner: ClassVar[bool] = False  # if so, that has the `model_type`, and `fit` is not used

    @classmethod
    @abstractmethod
    def fit(cls, panel: Panel, settings: Settings) -> Self:
        """Train on all of `panel`. It is then scored on those rows, so it must not look ahead."""

    @classmethod
    def search_space(cls, settings: Settings) -> dict[str, Any]:
        """Return what is searched by default, written as the config's `search_space` is."""
        return {}

    @abstractmethod
    def start(self, panel: Panel) -> Callable[[Moment], Targets]:
        """Return its step on `panel`, whose rows come in order. Limits are enforced after it."""


def grouped(groups: Mapping[str, Arrays]) -> dict[str, np.ndarray]:
    """Join several parts' arrays, each under its prefix."""
    return {f"{prefix}/{name}": own[name] for prefix, own in groups.items() for name in own}


def group(arrays: Arrays, prefix: str) -> dict[str, np.ndarray]:
    """Return one part of what `grouped` joined."""
    names = [name for name in arrays if name.startswith(f"{prefix}/")]
    return {name.removeprefix(f"{prefix}/"): arrays[name] for name in names}
