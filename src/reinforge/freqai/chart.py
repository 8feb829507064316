"""Charts, and any other use of the strategy that neither backtests nor trades. They only read."""

import logging

import pandas as pd
from freqtrade.freqai.data_kitchen import FreqaiDataKitchen

from reinforge.freqai.adapter import Adapter
from reinforge.freqai.frames import add_features, label_of, with_predictions
from reinforge.io.files import pair_slug
from reinforge.records.candles import load_candles
from reinforge.records.live import load_live_candles
from reinforge.records.training import pair_folder
from reinforge.walkforward.positions import actions_of
from reinforge.walkforward.runs import list_backtests, run_folder

logger = logging.getLogger(__name__)


def with_stored_actions(adapter: Adapter, candles: pd.DataFrame, pair: str) -> pd.DataFrame:
    """Return the strategy's dataframe with the actions of its latest backtest, or else of a bot."""
    config = adapter.strategy.config
    # A bot's kitchen needs no timerange, and makes no folder.
    frame = add_features(
        FreqaiDataKitchen(config, True, pair), adapter.strategy, prediction_dataframe=candles
    )
    stored = _stored_actions(adapter, pair).drop_duplicates("date").set_index("date")
    shown = stored.reindex(frame["date"])
    if shown["action"].isna().all():
        logger.warning(
            "%s has no stored actions for %s on these candles. Backtest them first.",
            *(adapter.root.name, pair),
        )
    actions, usable = (
        shown[name].astype(float).fillna(0).to_numpy() for name in ("action", "usable")
    )
    return with_predictions(frame, label_of(frame), actions, usable.astype(int), config)


def _stored_actions(adapter: Adapter, pair: str) -> pd.DataFrame:
    """Return `date`, `action` and `usable`, the preferred source first."""
    root, name = adapter.root, adapter.strategy.get_strategy_name()
    backtests = [info for info in list_backtests(root) if info.complete]
    latest = max(backtests, key=lambda info: (info.strategy == name, info.started), default=None)
    recorded = [load_live_candles(pair_folder(root, pair), stake=1.0)]
    if latest:
        path = run_folder(root, latest) / "candles" / f"{pair_slug(pair)}.feather"
        recorded.insert(0, load_candles(path))
    length = pd.Timedelta(seconds=adapter.host.base_tf_seconds)
    # A row of a record has the decision from the candle before it.
    tables = [rows.assign(date=rows["date"] - length) for _, rows in filter(None, recorded)]
    if latest and latest.source == "simulator":  # format 1 recorded no actions
        for path in root.glob(
            f"backtesting_predictions/cb_{pair_slug(pair).lower()}_[0-9]*.feather"
        ):
            rows = pd.read_feather(path)
            tables.append(rows.assign(action=actions_of(rows), usable=rows["do_predict"] == 1))
    columns = ["date", "action", "usable"]
    return (
        pd.concat([table[columns] for table in tables]).dropna()
        if tables
        else pd.DataFrame(columns=columns)
    )
