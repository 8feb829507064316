"""`reinforge demo`: a real walk-forward backtest that needs no network and no keys."""

import json
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from datetime import UTC, datetime
from pathlib import Path

from freqtrade.data.history import get_datahandler
from freqtrade.enums import CandleType, TradingMode
from freqtrade.exchange import timeframe_to_seconds

from reinforge.cli.init import CONFIG, PORTFOLIO_CONFIG, template, write_templates
from reinforge.cli.report import report
from reinforge.data.generated import PlantedMarket
from reinforge.data.generated_portfolio import CorrelatedMarket
from reinforge.errors import ReinforgeError
from reinforge.offline.command import clean_environment, market_config, run_freqtrade
from reinforge.offline.datadir import store_candles
from reinforge.offline.exchange import is_futures, loopback_exchange

_IDENTIFIER, _PAGE = "demo", Path("reinforge-demo.html")
_SYNTHETIC_PAIRS = ("SYNTHETIC1/USDT", "SYNTHETIC2/USDT")
_SYNTHETIC_START, _SYNTHETIC_DAYS = datetime(2024, 1, 1, tzinfo=UTC), 60
_SYNTHETIC_TIMERANGE = "20240201-20240229"
# Futures need the leverage tiers in freqtrade's file, and so the names of real pairs.
_PORTFOLIO_PAIRS, _PORTFOLIO_DAYS, _PORTFOLIO_TIMERANGE = 8, 500, "20250210-20250511"
_SYNTHETIC_NOTICE = (
    "These candles are SYNTHETIC, with an edge planted in their volume. "
    "The result says nothing about real markets."
)


def demo(
    datadir: Path | None,
    pairs: Sequence[str] | None,
    timerange: str | None,
    timeframe: str | None,
    keep: Path | None,
    portfolio: bool = False,
) -> int:
    real = (datadir, pairs, timerange)
    if any((*real, timeframe)) and not all(real):
        raise ReinforgeError("For your own candles, give --datadir, --pairs and --timerange.")
    if keep and keep.exists() and any(keep.iterdir()):
        raise ReinforgeError(f"{keep} is not empty. Give --keep a new folder.")
    with ExitStack() as stack:
        user_dir = keep or Path(stack.enter_context(tempfile.TemporaryDirectory()))
        write_templates(user_dir)
        if datadir and pairs and timerange:
            timeframe = timeframe or ("1h" if portfolio else _stored_timeframe(datadir, pairs))
            status = _backtest(user_dir, datadir, pairs, timerange, timeframe, portfolio)
        else:
            status = _synthetic_backtest(user_dir, portfolio)
        page = keep / "report.html" if keep else _PAGE.resolve()
        return status or report(None, user_dir, [_IDENTIFIER], output=page)


def _synthetic_backtest(user_dir: Path, portfolio: bool) -> int:
    print(_SYNTHETIC_NOTICE, flush=True)
    datadir, start = user_dir / "data" / "synthetic", _SYNTHETIC_START
    if portfolio:
        pairs = json.loads(template(PORTFOLIO_CONFIG))["exchange"]["pair_whitelist"]
        pairs, timerange, timeframe = pairs[:_PORTFOLIO_PAIRS], _PORTFOLIO_TIMERANGE, "1h"
        frames = CorrelatedMarket(len(pairs)).planted(start, _PORTFOLIO_DAYS * 24, seed=0)
    else:
        pairs, timerange, timeframe = _SYNTHETIC_PAIRS, _SYNTHETIC_TIMERANGE, "5m"
        count = _SYNTHETIC_DAYS * 288
        frames = [PlantedMarket().candles(start, count, seed) for seed in range(len(pairs))]
    for pair, candles in zip(pairs, frames, strict=True):
        store_candles(datadir, pair, timeframe, candles)
    status = _backtest(user_dir, datadir, pairs, timerange, timeframe, portfolio)
    print(_SYNTHETIC_NOTICE)
    return status


def _stored_timeframe(datadir: Path, pairs: Sequence[str]) -> str:
    """5m if every pair has it, otherwise the shortest that they all have."""
    if not datadir.is_dir():
        raise ReinforgeError(f"{datadir} is not a folder. Give --datadir your candles' folder.")
    futures = is_futures(pairs)
    stored = get_datahandler(datadir, "feather").ohlcv_get_available_data(
        datadir, TradingMode.FUTURES if futures else TradingMode.SPOT
    )
    kind = CandleType.FUTURES if futures else CandleType.SPOT
    shared = set.intersection(
        *({tf for name, tf, held in stored if (name, held) == (pair, kind)} for pair in pairs)
    )
    if not shared:
        raise ReinforgeError(
            f"{datadir} has no feather candles of one timeframe for {' and '.join(pairs)}. "
            "Get them with `freqtrade download-data`."
        )
    return "5m" if "5m" in shared else min(shared, key=timeframe_to_seconds)


def _backtest(
    user_dir: Path,
    datadir: Path,
    pairs: Sequence[str],
    timerange: str,
    timeframe: str,
    portfolio: bool,
) -> int:
    name, strategy = (
        (PORTFOLIO_CONFIG, "PortfolioStrategy") if portfolio else (CONFIG, "ReinforgeStrategy")
    )
    config = json.loads(template(name)) | market_config(pairs, timeframe)
    if not is_futures(pairs):
        config.pop("margin_mode", None)
    config["dry_run_wallet"] = max(config["dry_run_wallet"], 500 * len(pairs))
    config["freqai"]["feature_parameters"]["include_timeframes"] = [timeframe]
    config["freqai"]["identifier"] = _IDENTIFIER
    path = user_dir / "config.demo.json"
    with loopback_exchange(pairs) as exchange:
        path.write_text(json.dumps(config | {"exchange": exchange}, indent=4))
        arguments = ["backtesting", "--config", path, "--userdir", user_dir, "--datadir", datadir]
        arguments += ["--strategy", strategy, "--freqaimodel", "Reinforge"]
        return run_freqtrade([*arguments, "--timerange", timerange], clean_environment())
