"""A training's result: the agent, and how its evaluations went."""

from dataclasses import dataclass, replace
from pathlib import Path

from pydantic import BaseModel, TypeAdapter

from reinforge.errors import DamagedFileError
from reinforge.io.files import quarantine
from reinforge.learners.metrics import Metrics
from reinforge.policy.agent import Agent
from reinforge.policy.storage import load_agent, save_agent


class Evaluation(BaseModel, frozen=True):
    steps: int
    score: Metrics
    value: float  # of the job's objective
    reward: float | None = None  # the total, if it chooses the checkpoint


@dataclass(frozen=True)
class TrainingHistory:
    steps: int
    seconds: float
    evaluations: tuple[Evaluation, ...] = ()
    best: Evaluation | None = None
    stopped_early: bool = False

    def discarded_most(self) -> bool:
        """Whether weights from the first half were kept that trade quite unlike the final ones."""
        if self.best is None or 2 * self.best.steps > self.steps:
            return False
        counts = self.best.score.n_trades, self.evaluations[-1].score.n_trades
        return max(counts) > 2 * min(counts) + 2

    def summary(self, of_orders: bool = False) -> str:
        speed = f"{self.steps:,} steps at {self.steps / self.seconds:,.0f} a second"
        if self.best is None:
            return f"{speed}; no validation split, so the final weights are kept"
        score = self.best.score
        result = f"return {score.net_return:+.2%} in {score.n_trades} trades"
        if of_orders:
            result = f"advantage {1e4 * score.net_return:+.2f} basis points"
        return (
            f"{speed}{', stopped early' if self.stopped_early else ''}; validation {result}; "
            "checkpoint "
            f"{self.evaluations.index(self.best) + 1} of {len(self.evaluations)} won "
            f"(step {self.best.steps:,})"
        )


@dataclass(frozen=True)
class FitResult:
    agent: Agent
    history: TrainingHistory


_HISTORY = TypeAdapter(TrainingHistory)


def save_result(result: FitResult, path: Path) -> None:
    # "course" is the stored name of the training's history.
    notes = {"course": _HISTORY.dump_python(result.history, mode="json")}
    save_agent(replace(result.agent, notes=notes), path)


def load_result(path: Path) -> FitResult | None:
    if not path.is_file():
        return None
    try:
        agent = load_agent(path)
        return FitResult(replace(agent, notes={}), _HISTORY.validate_python(agent.notes["course"]))
    except (DamagedFileError, KeyError) as error:
        quarantine(path, error)
        return None
