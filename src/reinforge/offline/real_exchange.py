"""What the config's own exchange would refuse, as far as that is known without contacting it."""

import logging
import re
from collections.abc import Iterator
from contextlib import closing, contextmanager
from difflib import get_close_matches
from typing import Any

import ccxt
from freqtrade.enums import RunMode, TradingMode
from freqtrade.exceptions import FreqtradeException
from freqtrade.exchange import Exchange, available_exchanges
from freqtrade.exchange.check_exchange import check_exchange
from freqtrade.resolvers import ExchangeResolver

from reinforge.errors import SettingsError
from reinforge.freqai.inputs.config_files import is_pattern
from reinforge.offline.exchange import CLOSE_AT_ONCE

logger = logging.getLogger(__name__)

_PAIR = re.compile(r"[\w-]+/(?P<quote>\w+)(?P<settled>:\w+)?")


def check_account(config: dict[str, Any]) -> None:
    """Check the exchange's name, the pairs' spelling and the API key's place."""
    exchange = config["exchange"]
    name = exchange["name"].lower()
    if name not in ccxt.exchanges:  # freqtrade's own list takes half a second to make
        nearest = get_close_matches(name, available_exchanges(), n=1)
        cure = f"Did you mean {nearest[0]}?" if nearest else "See `freqtrade list-exchanges`."
        raise SettingsError(f"exchange.name is {name!r}, which is unknown. {cure}")
    if config.get("trading_mode") == TradingMode.FUTURES and not config.get("margin_mode"):
        raise SettingsError('Futures need a margin_mode. Set it to "isolated".')
    if mistakes := list(_misspelt_pairs(config)):
        raise SettingsError(" ".join(mistakes))
    if exchange.get("key") and exchange.get("api_key", exchange["key"]) != exchange["key"]:
        message = (
            "exchange.key, or FREQTRADE__EXCHANGE__KEY, is ignored because the config has "
            "exchange.api_key. Give the key in FREQTRADE__EXCHANGE__API_KEY."
        )
        if not (config.get("dry_run", True) or exchange["api_key"]):
            raise SettingsError(message)
        logger.warning(message)


@contextmanager
def unconnected_exchange(config: dict[str, Any]) -> Iterator[Exchange]:
    """Yield freqtrade's class for the config's exchange. In a dry run it asks nothing by itself."""
    keys = ("trading_mode", "margin_mode", "stake_currency")
    plain = {key: config[key] for key in keys if key in config}
    plain |= {"exchange": {"name": config["exchange"]["name"], "ccxt_config": CLOSE_AT_ONCE}}
    plain |= {"dry_run": True, "runmode": RunMode.BACKTEST}
    try:
        check_exchange(plain, config.get("experimental", {}).get("block_bad_exchanges", True))
        with closing(ExchangeResolver.load_exchange(plain, validate=False)) as exchange:
            exchange.validate_trading_mode_and_margin_mode(
                exchange.trading_mode, exchange.margin_mode
            )
            exchange.validate_freqai(config)
            yield exchange
    except FreqtradeException as error:
        raise SettingsError(str(error)) from error


def check_abilities(exchange: Exchange, config: dict[str, Any]) -> None:
    """`config` is a loaded strategy's, which has its timeframe and order types."""
    for timeframe in config["freqai"]["feature_parameters"]["include_timeframes"]:
        exchange.validate_timeframes(timeframe)
    exchange.validate_order_time_in_force(config.get("order_time_in_force", {}))
    for side in ("entry_pricing", "exit_pricing"):
        exchange.validate_pricing(config[side])


def candles_sent(exchange: Exchange, config: dict[str, Any], n_candles: int) -> int:
    """Return how many a bot gets that asks for `n_candles`: whole pages, less the open candle."""
    pages = exchange.validate_required_startup_candles(n_candles, config["timeframe"])
    return pages * exchange.ohlcv_candle_limit(config["timeframe"], config["candle_type_def"]) - 1


def _misspelt_pairs(config: dict[str, Any]) -> Iterator[str]:
    freqai, stake = config["freqai"], config["stake_currency"]
    pool = freqai.get("rl_config", {}).get("pool_pairs")
    whitelist = config["exchange"].get("pair_whitelist", [])
    lists = {
        "exchange.pair_whitelist": [entry for entry in whitelist if not is_pattern(entry)],
        "include_corr_pairlist": freqai["feature_parameters"]["include_corr_pairlist"],
        "pool_pairs": pool if isinstance(pool, list) else [],
    }
    is_futures = config.get("trading_mode") == TradingMode.FUTURES
    example = f"BTC/{stake}:{stake}" if is_futures else f"BTC/{stake}"
    for key, pairs in lists.items():
        for pair in pairs:
            parts = _PAIR.fullmatch(str(pair))
            if not parts or bool(parts["settled"]) != is_futures:
                mode = "futures" if is_futures else "spot"
                yield f"{key} has {pair!r}, which is no {mode} pair. Write it like {example}."
    for pattern in filter(is_pattern, whitelist):
        try:
            re.compile(pattern)
        except re.error as error:
            yield f"exchange.pair_whitelist has {pattern!r}: {error}. Write it like .*/{stake}."
