"""Charts, and any other use of the strategy that neither backtests nor trades: what they read."""

import logging
from pathlib import Path

import numpy as np
import pandas as pd
from freqtrade.freqai.data_kitchen import FreqaiDataKitchen

from reinforge.freqai.backtest.follower import PairFollower
from reinforge.freqai.inputs.frames import add_features, label_of, with_predictions
from reinforge.freqai.subclass.adapter import Adapter
from reinforge.io.files import pair_slug
from reinforge.io.tables import load_table, save_table
from reinforge.records.candles import load_candles
from reinforge.records.live import load_live_candles
from reinforge.records.run import RunInfo
from reinforge.records.training import pair_folder
from reinforge.trading.accounts import actions_of
from reinforge.trading.inference import CONFIDENCE, INSIGHTS, STANDS_ASIDE
from reinforge.walkforward.runs import list_backtests, run_folder

logger = logging.getLogger(__name__)

_FORMAT_VERSION = 1


def save_chart_columns(run: Path, returned: pd.DataFrame, follower: PairFollower) -> None:
    """Store the columns that `freqai.start` `returned`, as the real trades have changed them."""
    plan = follower.plan
    real = {
        plan.source.columns.label: follower.actions,
        CONFIDENCE: follower.confidences,
        STANDS_ASIDE: returned[STANDS_ASIDE].mask(follower.aside, 1.0),
    }
    added = [name for name in returned if name == "date" or name not in plan.data.frame]
    table = returned[added].assign(**real)
    table = table.iloc[np.r_[tuple(window.rows for window in plan.windows)]]
    save_table(_columns_file(run, follower.pair), table.reset_index(drop=True), _FORMAT_VERSION, {})


def with_stored_actions(adapter: Adapter, candles: pd.DataFrame, pair: str) -> pd.DataFrame:
    """Return the strategy's dataframe with the columns of its latest backtest, or else of a bot."""
    config = adapter.strategy.config
    # A bot's kitchen needs no timerange, and makes no folder.
    frame = add_features(
        FreqaiDataKitchen(config, True, pair), adapter.strategy, prediction_dataframe=candles
    )
    label = label_of(frame)
    stored = _stored_columns(adapter, pair, label).drop_duplicates("date").set_index("date")
    shown = stored.reindex(frame["date"]).set_axis(frame.index)
    if shown[label].isna().all():
        logger.warning(
            "%s has no stored actions for %s on these candles. Backtest them first.",
            *(adapter.root.name, pair),
        )
    # As in a backtest, only our own columns are NaN where there is no prediction.
    shown = shown.fillna(dict.fromkeys(shown.columns.difference(INSIGHTS), 0)).infer_objects()
    return with_predictions(frame, label, 0.0, 0, config).assign(
        **shown.astype({"do_predict": int})
    )


def _columns_file(run: Path, pair: str) -> Path:
    return run / "columns" / f"{pair_slug(pair)}.feather"


def _stored_columns(adapter: Adapter, pair: str, label: str) -> pd.DataFrame:
    """Return `date`, `label`, `do_predict` and any others, the preferred source first."""
    root, name = adapter.root, adapter.strategy.get_strategy_name()
    backtests = [info for info in list_backtests(root) if info.complete]
    latest = max(backtests, key=lambda info: (info.strategy == name, info.started), default=None)
    tables = _of_backtest(adapter, latest, pair, label) if latest else []
    if recorded := load_live_candles(pair_folder(root, pair), stake=1.0):
        tables.append(_decisions(adapter, recorded[1], label).join(_of_bot(root, pair), on="date"))
    if not tables:
        return pd.DataFrame(columns=["date", label, "do_predict"])
    return pd.concat(tables).dropna(subset=label)


def _of_backtest(adapter: Adapter, info: RunInfo, pair: str, label: str) -> list[pd.DataFrame]:
    folder, slug = run_folder(adapter.root, info), pair_slug(pair)
    if stored := load_table(_columns_file(folder, pair), _FORMAT_VERSION):
        return [stored[0].rename(columns={next(x for x in stored[0] if "&" in x): label})]
    # A walk forward stores only its candles, as a backtest of release 0.2 did.
    recorded = load_candles(folder / "candles" / f"{slug}.feather")
    tables = [_decisions(adapter, recorded[1], label)] if recorded else []
    if info.source == "simulator":  # format 1 recorded no actions
        for path in adapter.root.glob(f"backtesting_predictions/cb_{slug.lower()}_[0-9]*.feather"):
            rows = pd.read_feather(path)
            tables.append(rows[["date", "do_predict"]].assign(**{label: actions_of(rows)}))
    return tables


def _of_bot(root: Path, pair: str) -> pd.DataFrame:
    """Return by date what FreqAI's historic predictions have beside the action."""
    path = root / "historic_predictions.pkl"
    history = pd.read_pickle(path).get(pair) if path.is_file() else None
    if history is None:
        return pd.DataFrame(index=pd.DatetimeIndex([], tz="UTC"))
    history = history.set_index(pd.to_datetime(history["date_pred"], utc=True))
    return history[~history.index.duplicated(keep="last")].filter(INSIGHTS).astype(np.float64)


def _decisions(adapter: Adapter, candles: pd.DataFrame, label: str) -> pd.DataFrame:
    """A row of a record has the decision from the candle before it."""
    dates = candles["date"] - pd.Timedelta(seconds=adapter.host.base_tf_seconds)
    usable = candles["usable"].astype(int)
    return pd.DataFrame({"date": dates, label: candles["action"], "do_predict": usable})
