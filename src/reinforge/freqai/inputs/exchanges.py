"""Whether an exchange keeps the candles that a bot has to train on."""

import logging
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from freqtrade.data.history import get_datahandler
from freqtrade.exchange import Exchange, timeframe_to_seconds

from reinforge.errors import SettingsError
from reinforge.freqai.inputs.config_files import is_pattern
from reinforge.models.store import stored_names
from reinforge.settings.root import Settings
from reinforge.walkforward.windows import train_seconds

logger = logging.getLogger(__name__)

# Gate answers "Candlestick too long ago" beyond these, which freqtrade does not know.
_CANDLES_KEPT = {"gate": 10_000, "gateeu": 10_000, "gateio": 10_000}


def check_history_kept(
    exchange: Exchange, config: Mapping[str, Any], settings: Settings, datadir: Path, models: Path
) -> None:
    """Refuse a bot that could never train. `config` is a loaded strategy's.

    One that has `models` may have open trades, so it only gets a warning.
    """
    has_history = exchange.get_option("ohlcv_has_history", True)
    if not (has_history or config["freqai"].get("override_exchange_checks")):
        raise SettingsError(
            f"Historic OHLCV data not available: {exchange.name} serves only its latest candles, "
            "so freqtrade refuses FreqAI there. Choose another exchange. If those candles cover "
            "the training period, or the model is frozen, set freqai.override_exchange_checks."
        )
    if settings.rl.freeze_model:
        return
    timeframes = config["freqai"]["feature_parameters"]["include_timeframes"]
    warm_up = 2 * config.get("startup_candle_count", 0) * max(map(timeframe_to_seconds, timeframes))
    needed = train_seconds(settings) + warm_up
    for timeframe in timeframes:
        limit = exchange.ohlcv_candle_limit(timeframe, config["candle_type_def"])
        if not (kept := _CANDLES_KEPT.get(exchange.id) if has_history else limit):
            continue
        served = kept * timeframe_to_seconds(timeframe)
        if needed <= served or _is_stored(config, datadir, timeframe, needed, served):
            continue
        message = (
            f"{exchange.name} serves only its last {kept} candles, which are "
            f"{served / 86400:.1f} days at {timeframe}. A training needs {needed / 86400:.1f} days "
            f"with the indicators' warm-up, and {datadir} does not have the rest. Lower "
            "freqai.train_period_days, take longer timeframes, store the older candles, or trade "
            "a promoted model with freeze_model."
        )
        if not stored_names(models):
            raise SettingsError(message)
        logger.warning("The bot cannot retrain. %s", message)


def _is_stored(
    config: Mapping[str, Any], datadir: Path, timeframe: str, needed: float, served: float
) -> bool:
    """Whether the named pairs have the candles from `needed` to `served` seconds ago."""
    handler, now = get_datahandler(datadir, config.get("dataformat_ohlcv")), time.time()
    pairs = [pair for pair in config["exchange"].get("pair_whitelist", []) if not is_pattern(pair)]
    pairs += config["freqai"]["feature_parameters"].get("include_corr_pairlist", [])
    spans = (handler.ohlcv_data_min_max(x, timeframe, config["candle_type_def"]) for x in pairs)
    return bool(pairs) and all(
        first.timestamp() <= now - needed and now - served <= last.timestamp()
        for first, last, _ in spans
    )
