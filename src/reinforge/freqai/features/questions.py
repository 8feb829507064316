"""What a strategy asks of freqtrade while it computes. A kept result needs the same answers."""

import copy
import json
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import pandas as pd
from freqtrade.strategy import IStrategy

from reinforge.data.frame_files import frame_digest
from reinforge.freqai.internals import replaced
from reinforge.models.fingerprint import digest

WATCHED = ("dp", "freqai", "wallets", "_funding")  # attributes of the strategy
# Methods of `dp` whose answers stay the same throughout a backtest's analysis.
_REPEATABLE = (
    *("get_pair_dataframe", "historic_ohlcv", "current_whitelist", "market"),
    "get_funding_rate_timeframe",
)
_FUNDING = "funding_rates"


class NotKept(Exception):
    """Its message completes the sentence "The strategy's hooks ..."."""


class Questions:
    """A question is the JSON of a method's name and arguments, and an answer is a digest."""

    def __init__(self, strategy: IStrategy) -> None:
        self._strategy = strategy
        self._answers: dict[str, str] = {}

    @contextmanager
    def recorded(self) -> Iterator["Record"]:
        record = Record(copy.copy(self._strategy))
        with ExitStack() as stack:
            for name in WATCHED:
                if (real := getattr(self._strategy, name, None)) is not None:
                    watcher = _Watcher(real, name, record)
                    stack.enter_context(replaced(self._strategy, name, watcher))
            yield record

    def answers(self, questions: Any) -> dict[str, str]:
        for question in set(questions) - self._answers.keys():
            self._answers[question] = self._ask(*json.loads(question))
        return {question: self._answers[question] for question in questions}

    def _ask(self, method: str, args: list[Any], kwargs: dict[str, Any]) -> str:
        strategy: Any = self._strategy
        try:
            if method == _FUNDING:
                answer = strategy._funding.rates(strategy, *args, 0, 0)
            else:
                answer = getattr(strategy.dp, method)(*args, **kwargs)
        except Exception as error:  # the strategy has met it too, and has caught it
            return repr(error)
        return frame_digest(answer) if isinstance(answer, pd.DataFrame) else digest(answer)


class Record:
    def __init__(self, unwatched: IStrategy) -> None:
        self.unwatched = unwatched
        self.questions: set[str] = set()
        self.unrepeatable: set[str] = set()

    def note(self, method: str, *args: Any, **kwargs: Any) -> None:
        try:
            self.questions.add(json.dumps([method, args, kwargs]))
        except TypeError:
            self.unrepeatable.add(f"{method} with such arguments")

    def check(self) -> None:
        if self.unrepeatable:
            raise NotKept(f"use {min(self.unrepeatable)}")


class _Watcher:
    """Stands in for one of WATCHED, and passes everything on."""

    def __init__(self, real: Any, name: str, record: Record) -> None:
        self.__real, self.__name, self.__record = real, name, record

    def __getattr__(self, name: str) -> Any:
        if name.startswith(("__", "_Watcher")):  # as `copy` asks of an empty one
            raise AttributeError(name)
        member = getattr(self.__real, name)
        if self.__name == "dp" and name in _REPEATABLE:
            return partial(self.__call, name, member)
        if (self.__name, name) == ("_funding", "by_candle"):
            return partial(self.__funding, member)
        if (self.__name, name) != ("dp", "runmode"):  # which is in every fingerprint
            self.__record.unrepeatable.add(f"self.{self.__name}.{name}")
        return member

    def __call(self, method: str, member: Any, /, *args: Any, **kwargs: Any) -> Any:
        self.__record.note(method, *args, **kwargs)
        return member(*args, **kwargs)

    def __funding(self, member: Any, strategy: IStrategy, pair: str, dates: pd.Series) -> Any:
        if strategy.config.get("trading_mode") == "futures":
            self.__record.note(_FUNDING, pair)
        return member(self.__record.unwatched, pair, dates)
