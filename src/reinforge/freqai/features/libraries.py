"""The libraries that features may be made with and still be kept, and what in them is impure."""

import re
import sys
import sysconfig
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import freqtrade
import numpy as np
import pandas as pd

from reinforge.models.fingerprint import digest

INDICATORS = ("talib", "technical", "pandas_ta", "freqtrade.vendor", "ta", "finta")
_NUMERIC = ("numpy", "pandas", "scipy", "numba", "bottleneck", "numexpr")
_STANDARD = (
    *("abc", "bisect", "builtins", "collections", "copy", "dataclasses", "datetime", "decimal"),
    *("enum", "functools", "itertools", "logging", "math", "operator", "re", "statistics"),
    *("typing", "warnings"),
)
_FREQTRADE = ("enums", "exchange.exchange_utils_timeframe", "strategy.strategy_helper")
_KNOWN = (*INDICATORS, *_NUMERIC, *_STANDARD, *(f"freqtrade.{name}" for name in _FREQTRADE))

# Names of functions, attributes and submodules, by what they reach that a fingerprint cannot.
_IMPURE = {
    "files or the network": r"read(_\w+)?|write(_\w+)?|load(txt|mat|_ticker)?|save(txt|z)?|io"
    r"|(gen)?from(txt|file|regex)|(open_)?memmap|HDFStore|ExcelFile|DataSource|datasets|ticker"
    r"|historical_data|to_?(csv|feather|parquet|pickle|hdf|sql|excel|file)",
    "the clock": r"(utc)?now|today|timeframe_to_(prev|next)_date",
    "random numbers": r"random|default_rng|sample|rvs|shuffle|permutation",
    "what is named only as it runs": r"eval|query|attrgetter|methodcaller"
    r"|__(dict|globals|getattribute|builtins|subclasses)__",
}
IMPURE_BUILTINS = {
    *("open", "input", "eval", "exec", "compile", "__import__", "id", "hash"),
    *("getattr", "hasattr", "setattr", "delattr", "vars", "globals", "dir"),
}
IMPURE_TEXTS = {"now", "today", "user_data_dir", "datadir"}  # of a Timestamp, and of the config


def is_within(module: str, packages: tuple[str, ...] = _KNOWN) -> bool:
    return f"{module.lstrip('_')}.".startswith(tuple(f"{name}." for name in packages))


@cache
def impurity(name: str) -> str | None:
    return next((what for what, names in _IMPURE.items() if re.fullmatch(names, name)), None)


@cache
def is_users(file: str | None) -> bool:
    """Whether a module's file belongs neither to Python nor to an installed package."""
    if not file or not file.endswith(".py"):
        return False
    path = Path(file).resolve()
    homes = sysconfig.get_path("stdlib"), Path(freqtrade.__file__).parent, Path(__file__).parents[2]
    is_installed = {"site-packages", "dist-packages"} & set(path.parts)
    return not (is_installed or any(path.is_relative_to(Path(home).resolve()) for home in homes))


@cache
def installation_digest() -> str:
    """Return a digest that changes when Python, Reinforge or a known library does."""
    tops = sorted({name.partition(".")[0] for name in _KNOWN})
    files = [
        Path(spec.origin)
        for spec in map(find_spec, tops)
        if spec and spec.has_location and spec.origin
    ]
    package = Path(__file__).parents[2]
    files += sorted([*package.glob("freqai/**/*.py"), *package.glob("data/*.py")])
    stamps = [(file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in files]
    return digest(sys.version, np.__version__, pd.__version__, freqtrade.__version__, stamps)
