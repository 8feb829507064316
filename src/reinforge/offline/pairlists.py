"""The pairs that a replay's exchange lists, and the pairlists that choose among them."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from freqtrade.data.history import get_datahandler
from freqtrade.enums import CandleType, TradingMode
from freqtrade.plugins.pairlist.pairlist_helpers import expand_pairlist

from reinforge.errors import SettingsError

STATIC = [{"method": "StaticPairList"}]
# They need only candles and tickers. Others ask another service, or for what is not stored.
_OFFLINE = {
    "AgeFilter",
    "FullTradesFilter",
    "OffsetFilter",
    "PercentChangePairList",
    "PerformanceFilter",
    "PrecisionFilter",
    "PriceFilter",
    "RangeStabilityFilter",
    "ShuffleFilter",
    "SpreadFilter",
    "StaticPairList",
    "VolatilityFilter",
    "VolumePairList",
}


def offline_pairlists(pairlists: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    """Return the handlers that work offline. The whitelist stands in for a first that does not."""
    kept = [handler for handler in pairlists if handler.get("method") in _OFFLINE]
    if left_out := [str(each.get("method")) for each in pairlists if each not in kept]:
        print(f"The replay runs without {', '.join(left_out)}, which needs the network.")
    return kept if pairlists and pairlists[0] in kept else [*STATIC, *kept]


def listed_pairs(config: dict[str, Any], datadir: Path | None) -> list[str]:
    """Return the whitelist's pairs. Patterns and dynamic pairlists draw on those in `datadir`."""
    whitelist = config["exchange"].get("pair_whitelist", [])
    stored = _stored_pairs(config, datadir) if datadir else []
    try:
        pairs = expand_pairlist(whitelist, stored, keep_invalid=True)
    except ValueError as error:
        raise SettingsError(f"exchange.pair_whitelist: {error}.") from error
    if config["pairlists"][0]["method"] != "StaticPairList":
        pairs += stored
    if not pairs:
        raise SettingsError(
            "The replay has no pair to trade. Name pairs in exchange.pair_whitelist, or give a "
            f"--datadir with {config['timeframe']} candles for your pairlist to choose from."
        )
    return list(dict.fromkeys(pairs))


def _stored_pairs(config: dict[str, Any], datadir: Path) -> list[str]:
    mode = TradingMode(config.get("trading_mode", "spot"))
    handler = get_datahandler(datadir, config.get("dataformat_ohlcv", "feather"))
    wanted = config["timeframe"], CandleType.get_default(mode)
    return sorted(
        pair
        for pair, *kind in handler.ohlcv_get_available_data(datadir, mode)
        if tuple(kind) == wanted and re.split("[/:]", pair)[1] == config["stake_currency"]
    )
