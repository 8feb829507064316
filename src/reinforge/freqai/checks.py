"""Whether a strategy can carry out what the agent says, and what it does beyond that."""

import logging
from datetime import UTC, datetime

from freqtrade.enums import TRADE_MODES, MarginMode, RunMode, TradingMode
from freqtrade.strategy import IStrategy
from freqtrade.strategy.strategy_wrapper import strategy_safe_wrapper

from reinforge.errors import SettingsError
from reinforge.freqai.inputs.rules import active_protections
from reinforge.freqai.inputs.signals import has_own_signals
from reinforge.freqai.strategy.base import ReinforgeStrategyBase
from reinforge.settings.rl import RLSettings
from reinforge.sim.actions import N_ACTIONS

logger = logging.getLogger(__name__)

_LEAST_BOOK_STOP = -0.5  # the book itself closes a leg that has lost about this much of its margin
_BASE3_ACTIONS = 3  # Base3ActionRLEnv has no exit
_TRADE_CHANGING_CALLBACKS = (
    "confirm_trade_entry",
    "confirm_trade_exit",
    "custom_entry_price",
    "custom_exit",
    "custom_exit_price",
)
_TRADE_CHANGING_FLAGS = (
    "use_custom_stoploss",
    "use_custom_roi",
)


def check_strategy(strategy: IStrategy, rl: RLSettings, n_actions: int, has_user_env: bool) -> None:
    """Refuse a strategy that cannot carry out the agent's actions, and warn of what is unknown."""
    if strategy.config.get("runmode") in TRADE_MODES:
        check_tradable(strategy)
    if _keeps(strategy, "populate_entry_trend") and n_actions != N_ACTIONS:
        raise SettingsError(
            f"MyRLEnv has {n_actions} actions, and {type(strategy).__name__} reads the five of "
            "Base5ActionRLEnv. Give it its own populate_entry_trend and populate_exit_trend."
        )
    stands_aside = rl.require_edge or rl.edge_alarm == "stand_aside"
    if stands_aside and n_actions == _BASE3_ACTIONS and strategy.can_short:
        raise SettingsError(
            "A MyRLEnv with three actions leaves a trade only by opening another, so it cannot "
            "stand aside. In freqai.rl_config, turn require_edge off and set edge_alarm to "
            '"warn".'
        )
    if rl.portfolio:
        _check_portfolio(strategy, rl)
    if rl.leverage != 1 and strategy.config.get("trading_mode") != TradingMode.FUTURES:
        raise SettingsError(
            "freqai.rl_config.leverage needs futures. Remove it, or set trading_mode."
        )
    if rl.sized and not rl.portfolio and (obstacles := _obstacles_to_sizing(strategy, rl)):
        raise SettingsError(
            f'freqai.rl_config.action_space is "{rl.action_space}", which '
            f"{type(strategy).__name__} cannot carry out. It needs {'; '.join(obstacles)}."
        )
    # An order's episode has no trade in it, so no rule of the strategy's bears on it.
    if not (rl.executes or rl.portfolio) and (
        unknown := unknown_to_training(strategy, rl, has_user_env)
    ):
        logger.warning(
            "Training does not know about: %s. Backtests and bots do, and show the agent its real "
            "position.",
            ", ".join(unknown),
        )
    if _results_are_cached(strategy):
        logger.warning(
            "freqtrade will repeat this backtest's result without asking the model, even after "
            "you edit the model's file or download candles. Pass --cache none."
        )


def check_tradable(strategy: IStrategy) -> None:
    """Refuse a strategy that a backtest could run, and a bot could not."""
    if not strategy.process_only_new_candles:
        raise SettingsError("FreqAI needs process_only_new_candles. Set it to True.")


def check_leverage(strategy: IStrategy, rl: RLSettings, pair: str, price: float) -> None:
    if strategy.config.get("trading_mode") != TradingMode.FUTURES:
        return
    most = strategy.dp._exchange.get_max_leverage(pair, 0) if strategy.dp._exchange else rl.leverage
    for side in ("long", "short") if strategy.can_short else ("long",):
        # As freqtrade asks, which takes 1 if the callback raises.
        real = strategy_safe_wrapper(strategy.leverage, default_retval=1.0)(
            pair=pair,
            current_time=datetime.now(UTC),
            current_rate=price,
            proposed_leverage=1.0,
            max_leverage=most,
            entry_tag=None,
            side=side,
        )
        if min(real, most) != min(rl.leverage, most):  # freqtrade caps it
            logger.warning(
                "%s: the strategy trades %s at leverage %g, and the agent trains at %g. "
                "Set freqai.rl_config.leverage to the strategy's.",
                *(pair, side, real, rl.leverage),
            )
            return


def unknown_to_training(
    strategy: IStrategy, rl: RLSettings, has_user_env: bool = False
) -> list[str]:
    """List what this strategy and config do to trades, and training does not simulate."""
    config = strategy.config
    found = [flag for flag in _TRADE_CHANGING_FLAGS if getattr(strategy, flag, None)]
    found += [
        name
        for name in _TRADE_CHANGING_CALLBACKS
        if getattr(type(strategy), name) is not getattr(IStrategy, name)
    ]
    methods = [protection["method"] for protection in active_protections(strategy)]
    found += [name for name in methods if name != "CooldownPeriod" or has_user_env]
    if has_user_env:  # it trains in freqtrade's environment
        found += [
            "stoploss",
            *["impact"] * bool(rl.impact),
            *(key for key in ("minimal_roi", "trailing_stop") if getattr(strategy, key)),
        ]
        found += ["the strategy's conditions"] * has_own_signals(strategy)
    elif (
        config.get("runmode") in TRADE_MODES
        and has_own_signals(strategy)
        and _has_informative(strategy)
    ):
        found.append("conditions on informative pairs, before the candles that the bot holds")
    found += [key for key in ("timeframe_detail", "position_stacking") if config.get(key)]
    if strategy.position_adjustment_enable and not rl.sized:
        found.append("position_adjustment_enable")
    if config.get("margin_mode") == MarginMode.CROSS:
        found.append("liquidation under cross margin")
    if 0 <= strategy.max_open_trades < len(strategy.dp.current_whitelist()):
        found.append("max_open_trades below the number of pairs")
    return found


def _results_are_cached(strategy: IStrategy) -> bool:
    return (
        strategy.config.get("runmode") == RunMode.BACKTEST
        and strategy.config.get("backtest_cache") != "none"
        and not isinstance(strategy, ReinforgeStrategyBase)
    )


def _check_portfolio(strategy: IStrategy, rl: RLSettings) -> None:
    assert rl.portfolio is not None
    config, name, limits = strategy.config, type(strategy).__name__, rl.portfolio
    if not isinstance(strategy, ReinforgeStrategyBase):
        raise SettingsError(
            f"freqai.rl_config.portfolio gives each pair an amount to hold, which {name} cannot "
            "carry out. Derive it from reinforge.ReinforgeStrategyBase."
        )
    is_futures = config.get("trading_mode") == TradingMode.FUTURES
    if limits.max_gross > 1 and not is_futures:
        raise SettingsError(
            f"freqai.rl_config.portfolio.max_gross is {limits.max_gross:g}, and spot has no "
            'leverage. Set it to 1 or less, or set trading_mode to "futures".'
        )
    if not (limits.max_net or (is_futures and strategy.can_short)):
        raise SettingsError(
            "freqai.rl_config.portfolio.max_net is 0, so a book without shorts holds nothing. "
            'Raise it, or set trading_mode to "futures" and leave can_short on.'
        )
    if 0 <= strategy.max_open_trades < 2:
        raise SettingsError(
            f"max_open_trades is {strategy.max_open_trades}, and a portfolio needs a trade for "
            "each pair that it holds. Set it to the number of pairs."
        )
    if config.get("freqai_backtest_live_models"):
        raise SettingsError(
            "A portfolio decides from its wallet, so a bot's stored predictions cannot be "
            "backtested. Leave out --freqai-backtest-live-models."
        )
    if obstacles := _obstacles_to_sizing(strategy, rl):
        raise SettingsError(
            f"{name} cannot carry out freqai.rl_config.portfolio. It needs {'; '.join(obstacles)}."
        )
    n_pairs = len(strategy.dp.current_whitelist())
    if 0 <= strategy.max_open_trades < n_pairs:
        logger.warning(
            "max_open_trades is %d, so the portfolio holds at most that many of its %d pairs.",
            *(strategy.max_open_trades, n_pairs),
        )
    exits = [key for key in ("minimal_roi", "trailing_stop") if getattr(strategy, key)]
    if exits := exits + ["a stoploss"] * (strategy.stoploss > _LEAST_BOOK_STOP):
        logger.warning(
            "The strategy has %s. Such an exit closes one leg of the portfolio, which is unhedged "
            "until the next decision, and may then buy it back. Remove it unless you want that.",
            " and ".join(exits),
        )


def _obstacles_to_sizing(strategy: IStrategy, rl: RLSettings) -> list[str]:
    inherited = ["adjust_trade_position"]
    inherited += ["leverage"] * bool(rl.portfolio)  # its cash is planned with ours
    inherited += [] if rl.executes or rl.portfolio else ["populate_entry_trend"]
    needs = {f"ReinforgeStrategyBase's {name}": _keeps(strategy, name) for name in inherited} | {
        "position_adjustment_enable": strategy.position_adjustment_enable,
        "no max_entry_position_adjustment": strategy.max_entry_position_adjustment < 0,
        "use_exit_signal": strategy.use_exit_signal or rl.executes,
        "exit_profit_only off": not strategy.exit_profit_only,
        "ignore_roi_if_entry_signal off": not strategy.ignore_roi_if_entry_signal,
    }
    if rl.executes:
        needs["a populate_entry_trend of its own"] = not _keeps(strategy, "populate_entry_trend")
    if rl.executes or rl.portfolio:
        needs["position_stacking off"] = not strategy.config.get("position_stacking")
    return [need for need, is_met in needs.items() if not is_met]


def _keeps(strategy: IStrategy, method: str) -> bool:
    return getattr(type(strategy), method) is getattr(ReinforgeStrategyBase, method)


def _has_informative(strategy: IStrategy) -> bool:
    return bool(strategy.informative_pairs() or getattr(strategy, "_ft_informative", ()))
