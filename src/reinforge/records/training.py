"""The record of one training."""

import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from reinforge.forecast import Evidence
from reinforge.io.documents import Document
from reinforge.io.files import pair_slug
from reinforge.learners.metrics import Metrics
from reinforge.records.signal_weights import SignalWeights
from reinforge.training.result import TrainingHistory

_AMENDING = threading.Lock()  # a bot's updates and its trading both add to a record


class Rows(BaseModel, frozen=True):
    first: int  # the timestamps of the first candle and of the last
    last: int
    count: int


class TrialRecord(BaseModel, frozen=True):
    number: int
    state: str
    value: float | None
    validation: Metrics | None
    params: dict[str, Any]


class SearchRecord(BaseModel, frozen=True):
    objective: str
    winner: int | None
    trials: list[TrialRecord]
    distributions: dict[str, str]  # in Optuna's JSON


class ForecastRecord(BaseModel, frozen=True):
    evidence: Evidence
    features: dict[int, str]  # the names of the evidence's columns
    volatility: float  # of the median pair: the unit of the evidence's sizes
    round_trip: float  # the median pair's fees and slippage for an entry and an exit, as a ratio
    is_empty: bool  # it found no edge

    def summary(self) -> str:
        evidence = self.evidence
        if self.is_empty:
            return f"no feature forecasts the returns of {evidence.rows:,} rows beyond chance"
        names = ", ".join(self.features[each.feature] for each in evidence.features[:3])
        return (
            f"{names or 'a drift'} forecast about {evidence.size * self.volatility:.3%} over "
            f"{evidence.horizon} candles, and a round trip costs {self.round_trip:.3%}; out of "
            f"sample t = {evidence.t_statistic:.1f}, p = {evidence.p_value:.2g}"
        )


class OutOfSample(BaseModel, frozen=True):
    """Money is counted in stakes."""

    rows: Rows
    net_return: float
    fees: float
    n_trades: int
    unusable_candles: int


class PaperGains(BaseModel, frozen=True):
    """The gain of a candle's paper trades, over the latest `candles` before a window."""

    candles: int
    mean: float
    variance: float


class TrainingRecord(Document):
    pair: str  # or "pooled"
    window: int  # the end of the training period, as a timestamp
    pairs: list[str] = []  # that it trained on
    fingerprint: str = ""  # of its model, in a walk forward
    settings: dict[str, Any]
    seed: int
    rows: dict[str, Rows]  # training, and if there are such, validation and held_back
    seconds: float
    courses: list[TrainingHistory]  # one for each member of an ensemble
    search: SearchRecord | None
    validation: Metrics | None
    action_counts: dict[str, int]
    held_back: Metrics | None
    stands_aside: bool
    importances: dict[str, float]
    forecast: ForecastRecord | None = None
    is_renewed: bool = False  # if so, it did not train, and its scores are the last training's
    # If it is renewed, those since that training: by pair, or a portfolio's under "pooled".
    paper_gains: dict[str, PaperGains] = {}
    out_of_sample: OutOfSample | None = None
    signal_weights: SignalWeights | None = None  # while it traded, if it went on learning

    def with_result(self, result: OutOfSample) -> "TrainingRecord":
        return self.model_copy(update={"out_of_sample": result})

    def with_paper_gains(self, gains: dict[str, PaperGains]) -> "TrainingRecord":
        return self.model_copy(update={"paper_gains": gains})


def pair_folder(root: Path, pair: str) -> Path:
    return root / "records" / pair_slug(pair)


def record_path(root: Path, pair: str, window: int) -> Path:
    return pair_folder(root, pair) / f"{window}.json"


def amend_record(path: Path, change: Callable[[TrainingRecord], TrainingRecord]) -> None:
    """Store a `change` to a record, if there is such a record."""
    with _AMENDING:
        if (record := TrainingRecord.load(path)) and (changed := change(record)) != record:
            changed.save(path)


def load_records(folder: Path) -> Iterator[TrainingRecord]:
    return filter(None, map(TrainingRecord.load, sorted(folder.glob("[0-9]*.json"))))
