"""A strategy's parameters, which `freqtrade hyperopt` varies after the agents are trained."""

import copy
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from freqtrade.enums import HyperoptState, RunMode
from freqtrade.optimize.hyperopt_tools import HyperoptStateContainer, HyperoptTools
from freqtrade.strategy import IStrategy
from freqtrade.strategy.parameters import BaseParameter

logger = logging.getLogger(__name__)

_DEFAULTS = "_reinforge_defaults"
_SIMULATED_SPACES = ("roi", "stoploss", "trailing")


def note_defaults(strategy: IStrategy) -> None:
    """Call it as the model is made, before freqtrade overwrites them with loaded values."""
    members = {
        name: each for cls in type(strategy).__mro__[::-1] for name, each in vars(cls).items()
    }
    vars(strategy)[_DEFAULTS] = {
        name: copy.copy(member)
        for name, member in (members | vars(strategy)).items()
        if isinstance(member, BaseParameter) and member.optimize
    }


def at_defaults(strategy: IStrategy) -> IStrategy | None:
    """Return a copy with each parameter that hyperopt may vary at its default, unless all are.

    Training takes the strategy's conditions from it. It then gives the same agent in hyperopt
    as in the backtest of any epoch, and so the same trades.
    """
    defaults = vars(strategy).get(_DEFAULTS, {})
    with as_in_an_epoch():
        if all(each.value == getattr(strategy, name).value for name, each in defaults.items()):
            return None
    vars(twin := copy.copy(strategy)).update(defaults)
    return twin


def warn_of_simulated_spaces(config: dict[str, Any]) -> None:
    if config.get("runmode") != RunMode.HYPEROPT:
        return
    if spaces := [name for name in _SIMULATED_SPACES if HyperoptTools.has_space(config, name)]:
        logger.warning(
            "The agents train once, under the present exits. A backtest with an "
            "epoch's %s trains others, and so makes other trades than that epoch.",
            " or ".join(spaces),
        )


@contextmanager
def as_in_an_epoch() -> Iterator[None]:
    """We ask for signals while hyperopt makes indicators, and it would take them for those."""
    state = HyperoptStateContainer.state
    if state == HyperoptState.INDICATORS:
        HyperoptStateContainer.set_state(HyperoptState.OPTIMIZE)
    try:
        yield
    finally:
        HyperoptStateContainer.set_state(state)
