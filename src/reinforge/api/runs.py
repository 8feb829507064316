"""The result of a walk forward, a backtest or a bot, and loading those of an identifier."""

import logging
from collections.abc import Callable
from datetime import datetime
from functools import cached_property, partial
from os import PathLike
from pathlib import Path

import pandas as pd

from reinforge.api.model import Model
from reinforge.errors import ReinforgeError
from reinforge.io.files import models_folder
from reinforge.records import run as stored
from reinforge.records.candles import COLUMNS
from reinforge.records.fills import join_fills
from reinforge.records.live import load_live
from reinforge.records.tries import count_tries
from reinforge.report.attribution import Attribution
from reinforge.report.execution import order_costs
from reinforge.report.explanation import Explanation
from reinforge.report.signal_table import weights_table
from reinforge.report.verdict import Verdict
from reinforge.walkforward import runs

logger = logging.getLogger(__name__)


class Run:
    """What was traded out of sample. It comes from `walk_forward` or `load_run`."""

    def __init__(self, run: stored.Run, model: Callable[[], Model], n_tried: int = 1) -> None:
        self._run, self._model, self._n_tried = run, model, n_tried

    @property
    def id(self) -> str:
        return self._run.info.id

    @property
    def trades(self) -> pd.DataFrame:
        """One row for each trade, with freqtrade's names for the columns."""
        return self._run.trades.copy()

    @property
    def candles(self) -> pd.DataFrame:
        """One row for each pair and candle: the forecast, action, position, gain and costs."""
        tables = [rows.assign(pair=pair) for pair, rows in self._run.candles.items()]
        table = pd.concat(tables, ignore_index=True)
        is_real = self._run.info.kind == "live"
        slippage = table["slipped"] if is_real else self._run.slippage_rate * table["traded"]
        columns = ["pair", *COLUMNS, "funding", "funding_rate", "forecast"]
        return table.reindex(columns=columns).assign(slippage=slippage)

    @property
    def fills(self) -> pd.DataFrame:
        """One row for each fill: its signed amount, price, fee, price when decided, and reason."""
        if "fills" in self.lacks:
            logger.warning("The run %s lacks the fills from an earlier release.", self.id)
        return join_fills([] if self._run.fills is None else [self._run.fills])

    @property
    def weights(self) -> pd.DataFrame:
        """By date and pair, the signed share of equity that was held during each candle."""
        return self._run.weights.rename_axis(index="date", columns="pair").copy()

    @property
    def signal_weights(self) -> pd.DataFrame:
        """For each update of the forecast: `model`, `date`, `signal`, `weight` and its `error`."""
        return weights_table(self._run.records)

    @property
    def attribution(self) -> pd.DataFrame:
        """By day, the gains from `market`, `selection`, `funding`, `fees` and `slippage`.

        They are shares of the starting wallet, and add up to `total_return`.
        """
        return Attribution.of(self._run).days

    @property
    def lacks(self) -> list[str]:
        """What the run lacks because an earlier release recorded it."""
        return list(self._run.lacks)

    @property
    def orders(self) -> pd.DataFrame:
        """One row for each order of the action space "execution", with its costs."""
        return order_costs(self._run)

    @property
    def total_return(self) -> float:
        """The profit, as a share of the starting wallet. A walk forward's is after slippage."""
        return float(self._run.gains.sum())

    @property
    def return_after_slippage(self) -> float:
        """As `total_return`, after slippage and modelled impact. The verdict judges this."""
        return float(self._run.net_gains.sum())

    @property
    def verdict(self) -> str:
        """Whether it shows an edge, in a few sentences."""
        return self._verdict.text

    @cached_property
    def model(self) -> Model:
        """The models of its last window."""
        return self._model()

    def explain(self, pair: str, moment: str | datetime | None = None) -> Explanation:
        """Say why `pair` was held as it was at `moment`, which is UTC unless it has a zone.

        It has the forecast by feature, the risk, the cost, and the limit or rule that bound. By
        default it is of the last candle.
        """
        return Explanation.of(self._run, pair, moment)

    def report(self, path: str | PathLike[str]) -> Path:
        """Write the report, one HTML page that needs no network, and return its path."""
        from reinforge.report.page import write_page  # Plotly takes a while to import

        write_page(self._run, self._verdict, Path(path))
        return Path(path)

    def __repr__(self) -> str:
        return f"Run({self.id}: {len(self._run.trades)} trades, {self.total_return:+.2%})"

    @cached_property
    def _verdict(self) -> Verdict:
        return Verdict.of(self._run, self._n_tried)


def list_runs(identifier: str, user_dir: str | PathLike[str] = "user_data") -> pd.DataFrame:
    """Return a row for each of an identifier's runs, the oldest first."""
    root = _folder(identifier, user_dir)
    infos = [*runs.list_backtests(root), *([live.info] if (live := load_live(root)) else [])]
    columns = ["id", "kind", "started", "strategy", "timerange", "pairs", "complete"]
    table = pd.DataFrame([info.model_dump() for info in infos], columns=columns)
    table["started"] = pd.to_datetime(table["started"], unit="s", utc=True)
    return table.sort_values("started", ignore_index=True)


def load_run(
    identifier: str, user_dir: str | PathLike[str] = "user_data", run: str | None = None
) -> Run:
    """Load one of an identifier's runs: by its id, "backtest" for the latest, or "live".

    By default it is the one that was recorded last.
    """
    root = _folder(identifier, user_dir)
    loaded = runs.load_run(root, run)
    return Run(
        loaded, partial(_last_model, root, loaded.info), count_tries(loaded.info, root.parent)
    )


def load_model(identifier: str, user_dir: str | PathLike[str] = "user_data") -> Model:
    """Load the models that an identifier's latest run ended with, or else its newest ones."""
    root = _folder(identifier, user_dir)
    has_runs = any(info.complete for info in runs.list_backtests(root))
    return load_run(identifier, user_dir).model if has_runs else Model.load(root)


def _last_model(root: Path, info: stored.RunInfo) -> Model:
    if info.kind == "live":
        return Model.load(root)
    models = {
        files.name: model for files, _ in runs.last_models(root, info) if (model := files.load())
    }
    if not models:
        raise ReinforgeError(f"The run {info.id} kept no model. Backtest it again.")
    return Model(models)


def _folder(identifier: str, user_dir: str | PathLike[str]) -> Path:
    root = models_folder({"freqai": {"identifier": identifier}}, Path(user_dir))
    if not root.is_dir():
        raise ReinforgeError(f"{root} does not exist. Check the identifier and user_dir.")
    return root
