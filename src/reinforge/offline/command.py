"""Running the real freqtrade against the loopback exchange."""

import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from typing import IO, Any

from reinforge.offline.exchange import currencies, is_futures

FREQTRADE = [sys.executable, "-m", "freqtrade"]


def market_config(pairs: Sequence[str], timeframe: str) -> dict[str, Any]:
    """The top-level settings that follow from the pairs and the timeframe."""
    futures = {"trading_mode": "futures", "margin_mode": "isolated"}
    return {
        "timeframe": timeframe,
        "stake_currency": currencies(pairs[0])[1],
        "max_open_trades": len(pairs),
        **(futures if is_futures(pairs) else {"trading_mode": "spot"}),
    }


def clean_environment() -> dict[str, str]:
    """freqtrade's variables outrank any config, and could aim it at a real exchange and account."""
    return {key: value for key, value in os.environ.items() if not key.startswith("FREQTRADE__")}


def run_freqtrade(
    arguments: Sequence[object], environment: Mapping[str, str], log: IO[str] | None = None
) -> int:
    command = [*FREQTRADE, *map(str, arguments)]
    with subprocess.Popen(command, env=environment, stdout=log, stderr=log) as process:
        try:
            return process.wait()
        finally:
            process.terminate()  # does nothing once it has ended
