"""What Reinforge relies on in freqtrade beyond its documented interface, checked at start-up."""

import inspect
import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeVar

import freqtrade
from freqtrade.data.dataprovider import DataProvider
from freqtrade.exchange import Exchange
from freqtrade.freqai.data_drawer import FreqaiDataDrawer
from freqtrade.freqai.freqai_interface import IFreqaiModel
from freqtrade.optimize.backtesting import HEADERS, Backtesting
from freqtrade.persistence import Trade
from freqtrade.rpc import RPC
from freqtrade.strategy import IStrategy

from reinforge.data.signals import SIGNALS
from reinforge.errors import SettingsError

logger = logging.getLogger(__name__)

TESTED_VERSIONS = ("2026.9",)
TAGS = ["enter_tag", "exit_tag"]

# Methods, and attributes that the class's own code sets.
_NAMES: dict[type, tuple[str, ...]] = {
    Backtesting: (
        "backtest",
        "backtest_loop",
        "get_pair_precision",
        "handle_left_open",
        "_check_adjust_trade_for_candle",
        "_position_stacking",
        "_run_funding_fees",
        "validate_row",
        "_set_strategy",
        "_time_pair_generator_det",
        "starting_balance",
    ),
    DataProvider: ("_exchange", "_set_dataframe_max_date", "get_required_startup"),
    Exchange: (
        "_api",
        "_api_async",
        "_last_markets_refresh",
        "_markets",
        "_pairs_last_poll_time",
        "_pairs_last_refresh_time",
        "_set_startup_candle_count",
        "calculate_funding_fees",
        "create_order",
        "funding_fee_cutoff",
        "markets_refresh_interval",
    ),
    FreqaiDataDrawer: (
        "append_model_predictions",
        "attach_return_values_to_return_dataframe",
        "current_candle",
        "historic_predictions",
        "historic_predictions_bkp_path",
        "historic_predictions_path",
        "model_dictionary",
        "model_return_values",
        "set_initial_return_values",
    ),
    IFreqaiModel: ("_stop_event", "set_full_path", "shutdown"),
    IStrategy: (
        "_adjust_trade_position_internal",
        "_ft_informative",
        "advise_indicators",
        "analyze",
        "ft_advise_signals",
        "ft_check_timed_out",
        "gather_informative_pairs",
        "get_entry_signal",
        "get_exit_signal",
        "should_exit",
    ),
}
_BOT_NAMES = (  # of `FreqtradeBot`, which a backtest does not import
    "check_and_call_adjust_trade_position",
    "create_stoploss_order",
    "process_open_trade_positions",
)

_Caller = TypeVar("_Caller")


def check_freqtrade() -> None:
    """Refuse a freqtrade that lacks a name that we use, and warn of any untested version."""
    bot = sys.modules.get("freqtrade.freqtradebot")
    used = _NAMES | ({bot.FreqtradeBot: _BOT_NAMES} if bot else {})
    missing = [
        f"{cls.__name__}.{name}"
        for cls, names in used.items()
        for name in names
        if not _has(cls, name)
    ]
    if HEADERS[5:] != [*SIGNALS, *TAGS]:
        missing.append("the backtester's order of signals")
    tested = " and ".join(TESTED_VERSIONS)
    if missing:
        raise SettingsError(
            f"freqtrade {freqtrade.__version__} lacks {', '.join(missing)}, which Reinforge needs. "
            f"Upgrade Reinforge, or install freqtrade {tested}."
        )
    if not is_tested_version():
        logger.warning(
            "Reinforge is tested with freqtrade %s, and this is %s. Compare a backtest with a "
            "replay before you trade.",
            *(tested, freqtrade.__version__),
        )


def is_tested_version() -> bool:
    return ".".join(freqtrade.__version__.split(".")[:2]) in TESTED_VERSIONS


def is_stock(strategy: IStrategy, method: str) -> bool:
    """Whether it is freqtrade's or ours. By name, since hyperopt's workers get copies."""
    owner = getattr(getattr(strategy, method), "__qualname__", "").removesuffix(f".{method}")
    return owner in ("IStrategy", "ReinforgeStrategyBase")


def find_caller(cls: type[_Caller]) -> _Caller | None:
    """Return the nearest `cls` object whose method is on the call stack.

    freqtrade gives a model only the config, though the strategy and the backtester construct it.
    """
    frame: Any = inspect.currentframe()
    while frame := frame.f_back:
        if frame.f_code.co_varnames[:1] == ("self",) and isinstance(
            frame.f_locals.get("self"), cls
        ):
            return frame.f_locals["self"]
    return None


def is_forced() -> bool:
    """Whether the order being placed is the user's own. The user may give it any tag."""
    return Trade.use_db and find_caller(RPC) is not None


@contextmanager
def wrapped(owner: object, name: str, wrapper: Callable[..., Any]) -> Iterator[None]:
    """Within the block, one object's method is `wrapper`, which is first given the original."""
    with replaced(owner, name, partial(wrapper, getattr(owner, name))):
        yield


@contextmanager
def replaced(owner: object, name: str, value: Any) -> Iterator[None]:
    """Within the block, one object's attribute has this value."""
    before = {name: vars(owner)[name]} if name in vars(owner) else {}
    vars(owner)[name] = value
    try:
        yield
    finally:
        del vars(owner)[name]
        vars(owner).update(before)


def _has(cls: type, name: str) -> bool:
    functions = filter(inspect.isfunction, vars(cls).values())
    return hasattr(cls, name) or any(name in each.__code__.co_names for each in functions)
