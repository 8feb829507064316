"""Digests of whatever made a model or a prediction, so that a stale one is never reused."""

import hashlib
import json
from functools import cache
from pathlib import Path
from types import CodeType
from typing import Any

import numpy as np

from reinforge.data.scaling import ScaledRows
from reinforge.learners.job import Job

# They only call the others or read their results. Any other package counts, also a new one.
_CALLERS = ("api", "bot", "cli", "freqai", "offline", "records", "report", "templates")


def digest(*parts: Any) -> str:
    """Return a digest of arrays and of anything that JSON can hold, however they are nested."""
    return hashlib.sha256(json.dumps(parts, default=_plain, sort_keys=True).encode()).hexdigest()


def job_digest(job: Job) -> str:
    """Return a digest of a job's data and seed."""
    markets = [
        (market.first_row, market.candles, market.features, market.columns, market.rules)
        for market in job.on_all_rows().train
    ]
    return digest(job.seed, [market.last_row for market in job.train], markets)


@cache
def training_code_digest() -> str:
    """Return a digest of Reinforge's own source, as far as it bears on a model or an action."""
    package = Path(__file__).parents[1]
    every = sorted(package.glob("*/**/*.py"))
    files = [file for file in every if file.relative_to(package).parts[0] not in _CALLERS]
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()


def code_digest(code: CodeType) -> str:
    """Return a digest of a function as it was loaded, whatever has become of its file since."""
    constants = [
        code_digest(each)
        if isinstance(each, CodeType)
        else sorted(map(repr, each))
        if isinstance(each, frozenset)
        else repr(each)
        for each in code.co_consts
    ]
    return digest(code.co_code.hex(), code.co_names, constants)


def _plain(value: Any) -> Any:
    if not isinstance(value, np.ndarray | ScaledRows):
        return str(value)
    value = np.asarray(value)
    if value.dtype.names:  # the padding between fields holds whatever was in memory
        return [value[name] for name in value.dtype.names]
    return [value.shape, hashlib.sha256(np.ascontiguousarray(value).data).hexdigest()]
