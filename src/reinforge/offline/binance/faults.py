"""What goes wrong at the exchange, and when: from a script, or drawn from a seed."""

import random
from collections import Counter
from collections.abc import Collection, Sequence
from datetime import UTC, datetime
from functools import cached_property
from math import ceil, inf
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError, model_validator

from reinforge.errors import SettingsError

Requests = Literal["markets", "candles", "history", "prices", "orders", "account"]
RequestFault = Literal["rate_limit", "server_error", "timeout", "lost_answer", "slow", "empty"]
OrderFault = Literal["reject", "reject_stop", "rest", "partial"]
MarketFault = Literal["late_candle", "listing", "delisting", "halt", "leverage_cut"]
Moment = Annotated[
    datetime, AfterValidator(lambda date: date if date.tzinfo else date.replace(tzinfo=UTC))
]

_DAY = 24 * 3600
_DAYS_BETWEEN_DRAWS = 5


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Fault(_Strict):
    kind: RequestFault | OrderFault | MarketFault
    start: Moment | None = None
    end: Moment | None = None
    pair: str | None = None
    timeframe: str | None = None
    requests: tuple[Requests, ...] = ()
    times: int | None = Field(None, ge=1)
    seconds: float | None = Field(None, gt=0)
    share: float = Field(0.5, gt=0, lt=1)
    leverage: int | None = Field(None, ge=0)

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        needs = {
            "late_candle": "start",
            "listing": "start",
            "delisting": "start",
            "slow": "seconds",
            "leverage_cut": "leverage",
        }
        if self.kind in needs and getattr(self, needs[self.kind]) is None:
            raise ValueError(f"{self.kind} needs {needs[self.kind]}")
        if self.start and self.end and self.end <= self.start:
            raise ValueError("end must be after start")
        return self

    @cached_property
    def period(self) -> tuple[float, float]:
        """In milliseconds."""
        return (
            1000 * self.start.timestamp() if self.start else -inf,
            1000 * self.end.timestamp() if self.end else inf,
        )

    @cached_property
    def key(self) -> str:
        return self.model_dump_json(exclude_defaults=True)


class Limits(_Strict):
    """A pair's rules, where they are to differ from the stand-in's own."""

    min_value: float | None = Field(None, ge=0)
    min_amount: float | None = Field(None, gt=0)
    amount_step: float | None = Field(None, ge=1e-8)
    price_step: float | None = Field(None, ge=1e-8)
    max_leverage: int | None = Field(None, ge=0)


class Script(_Strict):
    markets: dict[str, Limits] = {}
    faults: tuple[Fault, ...] = ()


def read_script(path: Path, pairs: Sequence[str]) -> Script:
    try:
        script = Script.model_validate_json(path.read_bytes())
    except ValidationError as error:
        lines = (f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors())
        raise SettingsError(f"{path} is no script of faults. {'; '.join(lines)}.") from error
    named = {*script.markets, *(fault.pair for fault in script.faults if fault.pair)}
    if unknown := sorted(named - set(pairs)):
        raise SettingsError(
            f"{path} names {', '.join(unknown)}, and the replay has only {', '.join(pairs)}."
        )
    return script


class Faults:
    def __init__(self, faults: Sequence[Fault]) -> None:
        self._faults = faults
        self.hits: Counter[str] = Counter()  # by the fault's key

    def of(self, kind: str, pair: str) -> list[Fault]:
        return [each for each in self._faults if each.kind == kind and each.pair in (None, pair)]

    def active(
        self,
        kinds: Collection[str],
        pair: str | None,
        now: int,
        requests: Collection[str] = (),
        timeframe: str | None = None,
    ) -> Fault | None:
        for fault in self._faults:
            if (
                fault.kind in kinds
                and fault.period[0] <= now < fault.period[1]
                and fault.pair in (None, pair)
                and fault.timeframe in (None, timeframe)
                and not (fault.requests and requests and set(fault.requests).isdisjoint(requests))
                and self.hits[fault.key] < (fault.times or inf)
            ):
                return fault
        return None


def draw_faults(
    seed: int, traded: Sequence[str], others: Sequence[str], start: int, stop: int, candle: int
) -> list[Fault]:
    """Draw each passing fault once for every five days, and one of each lasting fault.

    `others` are the corr pairs, which stay listed. Times are in seconds. Faults begin at a
    candle's close, when the bot has most to do, and spare its start.
    """
    rng, pairs = random.Random(seed), sorted({*traded, *others})
    closes = range((start // candle + 2) * candle, stop, candle)
    if not closes:
        raise SettingsError("--fault-seed needs a --timerange of at least three candles.")

    def fault(kind: str, length: float | None, **fields: object) -> Fault:
        first = rng.choice(closes)
        end = length and first + length
        return Fault.model_validate({"kind": kind, "start": first, "end": end, **fields})

    def brief() -> int:
        return rng.choice([3, 10, 30, 120, 600])

    def some_requests() -> tuple[str, ...]:
        return rng.choice([(), ("candles",), ("prices",), ("orders",), ("account",)])

    faults = []
    for _ in range(ceil((stop - start) / _DAY / _DAYS_BETWEEN_DRAWS)):
        faults += [
            fault("rate_limit", brief(), requests=some_requests()),
            fault("server_error", brief(), requests=some_requests()),
            fault("timeout", brief(), requests=some_requests()),
            fault("slow", brief(), requests=some_requests(), seconds=rng.randint(1, 9)),
            fault("empty", brief(), pair=rng.choice(pairs), requests=["prices"]),
            fault("empty", brief(), pair=rng.choice([*pairs, *others]), requests=["candles"]),
            fault("late_candle", brief(), pair=rng.choice(sorted(others) or pairs)),
            fault("late_candle", brief(), pair=rng.choice(pairs)),
            fault("reject", None, times=1),
            fault("reject_stop", None, times=1),
            fault("rest", None, times=1, seconds=brief()),
            fault("partial", None, times=1, seconds=brief(), share=rng.randint(1, 9) / 10),
        ]
    # One pair is spared, so that there is something left to rehearse.
    candidates = sorted(set(traded) - set(others))
    victims = rng.sample(candidates, min(len(candidates), len(traded) - 1))
    lasting = [
        ("delisting", None, {}),
        ("listing", None, {}),
        ("halt", rng.randint(1, 6) * 3600, {}),
        *([("leverage_cut", None, {"leverage": 1})] if ":" in pairs[0] else []),
    ]
    for pair, (kind, length, fields) in zip(victims, lasting, strict=False):
        faults.append(fault(kind, length, pair=pair, **fields))
    return sorted(faults, key=lambda each: each.period)
