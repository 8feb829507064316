"""What an algorithm combines with. Anything else is refused at start-up."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from reinforge.settings.algorithm import AlgorithmSettings


@dataclass(frozen=True)
class Capabilities:
    parameters: Mapping[str, type[AlgorithmSettings]]  # for each action space that it takes
    networks: tuple[str, ...] = ("mlp", "conv1d", "lstm")
    policy_types: tuple[str, ...] = ("MlpPolicy",)
    vec_envs: tuple[str, ...] = ("auto", "dummy", "subproc")
    takes_user_env: bool = True
    is_recurrent: bool = False  # its policy remembers earlier candles
    needs_random_starts: bool = False
    sets_n_envs: bool = False  # it has one environment for each candidate, whatever the config says
    rl_defaults: Mapping[str, Any] = field(default_factory=dict)  # its own, for `rl_config`
    # More of those, for where it learns from realised returns.
    rl_defaults_on_returns: Mapping[str, Any] = field(default_factory=dict)
    # Its action spaces in which it misses much of a slow edge: in realised returns, or in a book.
    misses_slow_edges: tuple[str, ...] = ()

    def parameters_for(self, action_space: str) -> type[AlgorithmSettings]:
        """Return the class of its `model_training_parameters`.

        An action space that it does not take gets its first, so that only that mistake is reported.
        """
        return self.parameters.get(action_space, next(iter(self.parameters.values())))


# By `model_type`. It is the context in which pydantic validates the settings.
Algorithms = Mapping[str, Capabilities]
