"""What a strategy makes of each action on each candle, found by asking it.

Its `populate_*` methods run on a copy of it, whose `freqai.start` answers with a given action.
"""

import copy
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from freqtrade.strategy import IStrategy

from reinforge.data.signals import SIGNALS, effective_signals
from reinforge.freqai.inputs.frames import check_rows, checked_hook
from reinforge.freqai.inputs.parameters import as_in_an_epoch
from reinforge.freqai.internals import TAGS, wrapped
from reinforge.freqai.model_class import overrides, own_classes
from reinforge.sim.actions import ENTER_LONG, ENTER_SHORT, EXIT_LONG, EXIT_SHORT, N_ACTIONS, NEUTRAL
from reinforge.trading.inference import INSIGHTS

SIZED_ACTIONS = (0.0, 1.0, -1.0)  # a strategy's signals follow only the exposure's sign
_POPULATE = ("populate_indicators", "populate_entry_trend", "populate_exit_trend")


class _ScriptedModel:
    def __init__(self, model: Any, answer: Callable[[pd.DataFrame], pd.DataFrame]) -> None:
        self._model, self._answer = model, answer
        self.n_rows: int | None = None  # that `start` returned

    def start(self, dataframe: pd.DataFrame, metadata: dict, strategy: IStrategy) -> pd.DataFrame:
        result = self._answer(dataframe)
        self.n_rows = len(result)
        return result

    def __getattr__(self, name: str) -> Any:
        return getattr(self._model, name)


def has_own_signals(strategy: IStrategy) -> bool:
    """Whether it does anything but pass the actions on, as ReinforgeStrategyBase does."""
    return any(overrides(type(strategy), name) for name in _POPULATE)


def indicators_given(
    strategy: IStrategy,
    candles: pd.DataFrame,
    pair: str,
    answer: Callable[[pd.DataFrame], pd.DataFrame],
) -> pd.DataFrame:
    """Return the strategy's indicators if `freqai.start` were `answer`."""
    with _checked_twin(strategy) as twin:
        twin.freqai = model = _ScriptedModel(strategy.freqai, answer)
        indicators = twin.advise_indicators(candles.copy(), {"pair": pair})
    if model.n_rows is not None:
        check_rows("populate_indicators", model.n_rows, indicators)
    return indicators


def signals_of(strategy: IStrategy, indicators: pd.DataFrame, pair: str) -> pd.DataFrame:
    """Return the columns SIGNALS, as booleans, and TAGS."""
    with as_in_an_epoch(), _checked_twin(strategy) as twin:
        frame = twin.ft_advise_signals(indicators.copy(), {"pair": pair})
    return read_signals(frame)


def read_signals(frame: pd.DataFrame) -> pd.DataFrame:
    flags = (frame.reindex(columns=SIGNALS) == 1).fillna(False).astype(bool)
    for name, tags in frame.reindex(columns=TAGS).items():
        codes, texts = tags.factorize()  # so that equal tags are one object
        flags[name] = pd.Series(np.array([*texts, None], object)[codes], frame.index, object)
    return flags


@dataclass(frozen=True, eq=False)
class ActionColumns:
    """The indicators that depend on the action: its own column, and any that are made from it."""

    label: str
    actions: Sequence[float]
    derived: Sequence[pd.DataFrame]  # for each of `actions`, taken on every candle

    @classmethod
    def find(
        cls,
        label: str,
        actions: Sequence[float],
        waiting: pd.DataFrame,
        given: Callable[[Any], pd.DataFrame],
    ) -> "ActionColumns":
        """`given` returns the indicators for some actions, and `waiting` are those for action 0."""
        mixed = given(mixed_actions(actions, len(waiting)))
        names = [
            name for name in waiting if name != label and not waiting[name].equals(mixed.get(name))
        ]
        derived = [given(action)[names] if names else waiting[[]] for action in actions]
        return cls(label, actions, derived)

    def put(self, indicators: pd.DataFrame, index: int) -> pd.DataFrame:
        """Return `indicators` as they are when the agent always takes the action at `index`."""
        derived = {name: column.to_numpy() for name, column in self.derived[index].items()}
        return indicators.assign(**{self.label: float(self.actions[index])}, **derived)


class SignalTable(NamedTuple):
    flags: np.ndarray  # (actions, rows, SIGNALS) of bool
    tags: np.ndarray  # (actions, rows, TAGS) of str or None

    @classmethod
    def of(
        cls, strategy: IStrategy, indicators: pd.DataFrame, pair: str, columns: ActionColumns
    ) -> "SignalTable":
        each = [
            signals_of(strategy, columns.put(indicators, index), pair)
            for index in range(len(columns.actions))
        ]
        return cls(np.array([one[SIGNALS] for one in each]), np.array([one[TAGS] for one in each]))

    def holds_for_any_order(
        self,
        strategy: IStrategy,
        pair: str,
        actions: Sequence[float],
        given: Callable[[Any], pd.DataFrame],
    ) -> bool:
        """Whether a candle's signals depend on that candle's action alone, as the table assumes."""
        n_rows = self.flags.shape[1]
        chosen = mixed_actions(range(len(actions)), n_rows).astype(np.int64)
        real = signals_of(strategy, given(np.array(actions)[chosen]), pair)[SIGNALS].to_numpy()
        return bool((real == self.flags[chosen, np.arange(n_rows)]).all())

    def constraints(self, can_short: bool, sized: bool) -> tuple[np.ndarray, np.ndarray]:
        """Return each candle's `blocked` and `forced` actions, as freqtrade reads signals."""
        happens = effective_signals(self.flags, can_short)
        # For each of those: the index of the action that asks for it, and of the one that does not.
        asking = {action: (action, NEUTRAL) for action in range(1, N_ACTIONS)}
        if sized:
            asking = {
                ENTER_LONG: (1, 0),
                ENTER_SHORT: (2, 0),
                EXIT_LONG: (0, 1),
                EXIT_SHORT: (0, 2),
            }
        blocked, forced = np.zeros((2, self.flags.shape[1]), dtype=np.uint8)
        for action in (ENTER_LONG, EXIT_LONG, ENTER_SHORT, EXIT_SHORT)[: 4 if can_short else 2]:
            asks, waits = asking[action]
            blocked |= (~happens[action][asks]).astype(np.uint8) << action
            forced |= happens[action][waits].astype(np.uint8) << action
        return blocked, forced


def mixed_actions(actions: Sequence[float], n_rows: int) -> np.ndarray:
    """Return random ones. With more rows they begin the same."""
    chosen = np.random.default_rng(0).random(n_rows) * len(actions)
    return np.array(actions, dtype=np.float64)[chosen.astype(np.int64)]


def made_up_insights(n_rows: int) -> dict[str, np.ndarray]:
    """Return random values of the rl_* columns. With more rows they begin the same."""
    draws = np.random.default_rng(1).random((n_rows, len(INSIGHTS)))
    confidence, expected, age, aside, belief = draws.T
    insights = confidence, (expected - 0.5) ** 3, 1000 * age**4, aside.round(), belief
    return dict(zip(INSIGHTS, insights, strict=True))


def twin_of(strategy: IStrategy) -> IStrategy:
    """Return a copy to ask, so that what the hooks note on `self` does not reach the strategy."""
    twin = copy.copy(strategy)
    vars(twin).pop("ft_advise_signals", None)  # a backtest's wrapper, bound to the original
    for owner in (*own_classes(type(strategy)), strategy):
        for name, value in list(vars(owner).items()):
            if type(value) in (dict, list, set) and name != "config" and not name.startswith("__"):
                vars(twin)[name] = copy.copy(getattr(strategy, name))
    return twin


@contextmanager
def _checked_twin(strategy: IStrategy) -> Iterator[IStrategy]:
    """The checks refer to the twin, and freqtrade all but turns off the collection of cycles."""
    twin = twin_of(strategy)
    with ExitStack() as stack:
        for name in _POPULATE:
            stack.enter_context(wrapped(twin, name, partial(checked_hook, name)))
        yield twin
