"""A dataframe's feature columns: finding them, reading them, and naming them in a pool."""

import re
from collections.abc import Collection, Mapping, Sequence
from functools import partial

import numpy as np
import pandas as pd

from reinforge.data.candles import RAW_PRICES
from reinforge.errors import DataError, SettingsError

# In a pooled model's features and in `reward_columns`, it stands for the pair's own name.
OWN_PAIR = "{pair}"
_MOST_LISTED = 8


def feature_columns(frame: pd.DataFrame) -> list[str]:
    return [name for name in frame.columns.tolist() if "%" in name]


def observed_columns(frame: pd.DataFrame, drop_prices: bool) -> list[str]:
    """Return the features that an agent is shown."""
    columns = [name for name in feature_columns(frame) if not (drop_prices and name in RAW_PRICES)]
    if not columns:
        raise DataError(
            "There are no features besides the raw prices. Add some, or set "
            "freqai.rl_config.drop_ohlc_from_features to false."
        )
    return columns


def columns_for(pair: str, features: Sequence[str]) -> list[str]:
    """Return the names that `features` have in the pair's own frame. FreqAI drops colons."""
    return [name.replace(OWN_PAIR, pair).replace(":", "") for name in features]


def pooled_features(columns: Mapping[str, Sequence[str]], corr_pairs: Collection[str]) -> list[str]:
    """Return the features of one model for all pairs, given each pair's columns.

    A pair's own name becomes `OWN_PAIR`. A corr pair's column also keeps its name: BTC/USDT's
    own "%-x_BTC/USDT" serves as both "%-x_{pair}" and "%-x_BTC/USDT".
    """
    shared = set.intersection(*map(set, columns.values()))
    features: dict[str, None] = {}
    for pair, names in sorted(columns.items()):
        features |= dict.fromkeys(without_own_name(name, pair) for name in names)
        if len(columns) > 1:
            features |= dict.fromkeys(name for name in names if name in shared)
        elif pair in corr_pairs:
            features |= dict.fromkeys(
                name for name in names if f"_{pair}_".replace(":", "") in name
            )
    for pair, names in columns.items():
        if missing := sorted(set(columns_for(pair, list(features))) - set(names)):
            raise DataError(
                f"With pool_pairs every pair needs the same features, and {pair} lacks "
                f"{missing[:3]}. Give them to all pairs, and put no coin's name in a feature's."
            )
    return list(features)


def join_pool(frames: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """Return the pairs' rows as one frame, with a `pair` column and `OWN_PAIR` in the names."""
    shared = set.intersection(*(set(frame.columns) for frame in frames.values()))
    parts = []
    for pair, frame in frames.items():
        own = frame.rename(columns=partial(without_own_name, pair=pair))
        as_corr_pair = [name for name in frame if name in shared and name not in own]
        parts.append(
            pd.concat([own, frame[as_corr_pair], pd.Series(pair, frame.index, name="pair")], axis=1)
        )
    return pd.concat(parts, ignore_index=True)


def pair_in_pool(pool: pd.DataFrame, pair: str, columns: Sequence[str]) -> pd.DataFrame:
    """Undo `join_pool` for a pair, whose own `columns` come first. Any new ones are kept."""
    rows = pool[pool["pair"] == pair].drop(columns="pair")
    rows.columns = pd.Index(columns_for(pair, list(rows.columns)))
    rows = rows.loc[:, ~rows.columns.duplicated()]
    known = [name for name in columns if name in rows]
    return rows[
        [*known, *(name for name in rows if name not in columns and rows[name].notna().any())]
    ]


def without_own_name(name: str, pair: str) -> str:
    return re.sub(
        rf"(?<![A-Za-z0-9]){re.escape(pair.replace(':', ''))}(?![A-Z0-9])", OWN_PAIR, name
    )


def feature_values(frame: pd.DataFrame, columns: Sequence[str]) -> np.ndarray:
    """Return (rows, columns) of float64, which may be a read-only view."""
    names = frame.columns.tolist()
    places = {name: place for place, name in enumerate(names)}  # pandas takes far longer
    if len(places) < len(names) and (twice := [x for x in columns if names.count(x) > 1]):
        raise DataError(f"The features {twice} each have two columns. Give each its own name.")
    try:
        chosen = frame.take([places[name] for name in columns], axis=1)
        if set(chosen.dtypes.array) == {np.dtype(np.float64)}:  # `na_value` would copy them
            return chosen.to_numpy()
        return chosen.to_numpy(dtype=np.float64, na_value=np.nan)
    except (TypeError, ValueError) as error:
        text = [name for name in columns if not pd.api.types.is_numeric_dtype(frame[name])]
        raise DataError(f"Features must be numbers, and {text} are not: {error}") from error


def usable_rows(values: np.ndarray) -> np.ndarray:
    """Return which rows have every feature.

    The others are never dropped, since that would show the agent a jump in price that it could
    trade. They stay, with blank features, as candles on which no order can be placed.
    """
    return np.isfinite(values).all(axis=1)


def describe_gaps(frame: pd.DataFrame, columns: Sequence[str]) -> str:
    """Return a sentence on the feature that is missing most often, if any is."""
    values = feature_values(frame, columns)
    if not (missing := ~np.isfinite(values)).any():
        return ""
    worst = int(missing.sum(axis=0).argmax())
    row = int(np.flatnonzero(missing[:, worst])[-1])
    return (
        f"The feature {columns[worst]} is NaN or infinite in {missing[:, worst].sum()} rows, "
        f"last on {frame['date'].iloc[row]} ({values[row, worst]})."
    )


def listed(names: Sequence[str]) -> str:
    """Return the first few of `names`, for a message."""
    others = f" and {len(names) - _MOST_LISTED} more" if len(names) > _MOST_LISTED else ""
    return ", ".join(names[:_MOST_LISTED]) + others


def reward_columns(
    wanted: Mapping[str, str], rows: pd.DataFrame, pair: str
) -> dict[str, np.ndarray]:
    """Return the values of the columns that a user's reward reads, by their fields' names."""
    columns = {}
    for field, name in zip(wanted, columns_for(pair, list(wanted.values())), strict=True):
        if name not in rows:
            raise SettingsError(
                f"reward_columns wants {name}, which the strategy does not give {pair}. "
                "Set it in one of the feature_engineering functions."
            )
        columns[field] = _without_gaps(rows[name]).to_numpy(dtype=np.float64)
    return columns


def raw_columns(rows: pd.DataFrame) -> dict[str, np.ndarray]:
    """Return a `MyRLEnv`'s `raw_features`: the strategy's unscaled features."""
    return {name: _without_gaps(rows[name]).to_numpy() for name in feature_columns(rows)}


def _without_gaps(column: pd.Series) -> pd.Series:
    """Rows with missing values are still played, so a reward reads the last known value there."""
    return column.replace([np.inf, -np.inf], np.nan).ffill()
