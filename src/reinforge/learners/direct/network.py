"""One of DirectRL's networks in training, with a walk forward of its own.

It learns from the first rows, is tested on the next, and then learns from those too. So its
evidence comes only from rows that lie after all that it had seen.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch

from reinforge.learners.direct.simulation import BookSimulation
from reinforge.policy.departures import OUTPUTS, PARTS, forward
from reinforge.portfolio.terms import INPUTS
from reinforge.settings.root import Settings

CHUNK_ROWS = 2048  # at a time, to bound the memory

_STAGES = np.linspace(0.3, 1, 8)  # the shares of the rows that it has seen in each
_WARM_UP = 0.35  # the share of the updates in the first stage
_LEAST_SCALE = 0.05  # of an input, so that one that hardly moved in training cannot take over
_SHRINKAGE_T = 10  # the t-statistic that an input needs, for a `feature_shrinkage` of 1


class Shared(NamedTuple):
    """What both networks of a training have in common."""

    simulation: BookSimulation
    inputs: Sequence[torch.Tensor]  # the `network_inputs`, on the device
    settings: Settings
    optimizer: Callable[[list[dict[str, Any]]], torch.optim.Optimizer]
    seed: int


class WalkingNetwork(ABC):
    name: ClassVar[str]
    established: ClassVar[float]  # the size of a weight beyond which its shrinkage fades

    def __init__(self, shared: Shared, rows: np.ndarray) -> None:
        """`rows` are those to learn from, in order. There is at least one."""
        self.shared, self.rows = shared, rows
        self.rng = np.random.default_rng([shared.seed, len(self.name)])
        self.weights = self._first_weights()
        self._trained = [own for own in self.weights.values() if own.requires_grad]
        others = [own for own in self._trained if own is not self.weights["bias"]]
        self._optimizer = shared.optimizer([{"params": others}, {"params": [self.weights["bias"]]}])
        self._stage = 0
        self.records: dict[str, np.ndarray] = {}  # a subclass's state, which checkpoints keep

    @abstractmethod
    def objective(self, n_rows: int) -> torch.Tensor:
        """Return what is to be ascended, on about `n_rows` of the `seen` rows."""

    @abstractmethod
    def test(self, rows: np.ndarray) -> None:
        """Record how it does on these consecutive rows."""

    @abstractmethod
    def trust(self) -> Any:
        """Return what its outputs are multiplied by in trading, from 0 to 1."""

    def arrays(self) -> dict[str, np.ndarray]:
        """Return a copy of its weights, with its `trust`."""
        weights = {name: own.detach().cpu().numpy().copy() for name, own in self.weights.items()}
        return weights | {"trust": np.array(self.trust())}

    def pace(self, progress: float) -> float:
        """Return the share of the learning rate that all weights but the outputs' bias get."""
        return 1.0

    @property
    def seen(self) -> np.ndarray:
        return self.rows[: self._count(self._stage)]

    @property
    def tested(self) -> np.ndarray:
        return self.seen[self._count(0) :]

    def outputs(self, rows: np.ndarray) -> torch.Tensor:
        activation = self.shared.settings.algo.policy_kwargs.activation_fn
        return forward(torch, self.weights, [own[rows] for own in self.shared.inputs], activation)

    def update(self, progress: float, n_rows: int) -> float:
        """Take one gradient step, and return the objective. `progress` runs from 0 up to 1."""
        settings, last = self.shared.settings, len(_STAGES) - 1
        while self._stage < min(
            math.floor(1 + last * (progress - _WARM_UP) / (1 - _WARM_UP)), last
        ):
            self._next_stage()
        objective = self.objective(n_rows)
        rate = settings.algo.learning_rate * (1 - progress * settings.rl.lr_schedule)
        self._optimizer.zero_grad()
        (-objective).backward()
        others, bias = self._optimizer.param_groups
        others["lr"], bias["lr"] = rate * self.pace(progress), rate
        self._optimizer.step()
        self._shrink(others["lr"], min(progress / _WARM_UP, 1.0), min(n_rows / len(self.seen), 1.0))
        return objective.item()

    def state_dict(self) -> dict[str, Any]:
        return {
            "weights": {name: own.detach().cpu() for name, own in self.weights.items()},
            "optimizer": self._optimizer.state_dict(),
            "rng": self.rng.bit_generator.state,
            "stage": self._stage,
            "records": {name: torch.tensor(own) for name, own in self.records.items()},
        }

    @torch.no_grad()
    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        for name, own in self.weights.items():
            own.copy_(state["weights"][name])
        self._optimizer.load_state_dict(state["optimizer"])
        self.rng.bit_generator.state, self._stage = state["rng"], state["stage"]
        self.records = {name: own.numpy() for name, own in state["records"].items()}

    def _count(self, stage: int) -> int:
        return math.ceil(_STAGES[stage] * len(self.rows))

    @torch.no_grad()
    def _next_stage(self) -> None:
        new = self.rows[self._count(self._stage) : self._count(self._stage + 1)]
        for start in range(new[0], new[-1] + 1, CHUNK_ROWS) if len(new) else ():
            self.test(np.arange(start, min(start + CHUNK_ROWS, new[-1] + 1)))
        self._stage += 1

    @torch.no_grad()
    def _shrink(self, rate: float, hidden_share: float, batch_share: float) -> None:
        """A lasso on the inputs' weights, since most inputs are noise.

        Adam moves a weight by the rate times its gradient's mean over its root mean square. So
        this removes those whose t-statistic over all the seen rows is too small. The hidden layer
        is spared at first, since an interaction shows only once both of its inputs are in.
        """
        ratio = _SHRINKAGE_T * self.shared.settings.rl.feature_shrinkage * math.sqrt(batch_share)
        amount = rate * ratio / math.hypot(1, ratio)
        for part in PARTS:
            linear, hidden = self.weights[f"{part}_linear"], self.weights[f"{part}_hidden"]
            groups = hidden.square().mean(dim=1, keepdim=True).sqrt()
            for own, sizes, share in ((linear, linear.abs(), 1.0), (hidden, groups, hidden_share)):
                pull = share * amount / (1 + (sizes / self.established) ** 2)
                own *= (1 - pull / (sizes + 1e-12)).clamp(min=0)

    def _first_weights(self) -> dict[str, torch.Tensor]:
        """Its outputs are all but 0."""
        inputs, layers = self.shared.inputs, self.shared.settings.layers.pi
        size, outputs, width = inputs[0].shape[2], OUTPUTS[self.name], (*layers, 0)[0]
        first = {
            "pair_linear": np.zeros((size, outputs)),
            "book_linear": np.zeros((2 * size, outputs)),
            "pair_hidden": self.rng.normal(0, size**-0.5, (size, width)),
            "book_hidden": np.zeros((2 * size, width)),
            "bias": np.zeros(outputs),
        }
        for layer, shape in enumerate(pairwise([*layers, outputs])):
            gain = 0.1 if layer + 1 == len(layers) else 1.0
            first[f"layer{layer}"] = self.rng.normal(0, gain / np.sqrt(shape[0]), shape)
            first[f"bias{layer}"] = np.zeros(shape[0])
        weights = {
            name: torch.tensor(own).to(inputs[0]).requires_grad_() for name, own in first.items()
        }
        rows = self.rows[:: max(len(self.rows) // CHUNK_ROWS, 1)]
        samples = inputs[0][rows][self.shared.simulation.terms.tradable[rows]], inputs[1][rows, 0]
        for part, sample in zip(PARTS, samples, strict=True):
            scale, weights[f"{part}_centre"] = torch.std_mean(sample, dim=0, correction=0)
            # The Planner's forecasts keep their own unit: they may be 0 now, and large later.
            scale.view(-1, size)[:, -len(INPUTS) :][:, :2].clamp_(min=1.0)
            weights[f"{part}_scale"] = scale.clamp(min=_LEAST_SCALE)
        return weights
