"""The dataframes that pass between a strategy and FreqAI."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, cast

import numpy as np
import pandas as pd
from freqtrade.freqai.data_kitchen import FreqaiDataKitchen
from freqtrade.strategy import IStrategy

from reinforge.data.candles import RAW_PRICES
from reinforge.errors import SettingsError
from reinforge.trading.inference import INSIGHTS

OHLCV = ["date", "open", "high", "low", "close", "volume"]


def checked_hook(
    name: str, hook: Callable[..., Any], frame: pd.DataFrame, *args: Any, **kwargs: Any
) -> pd.DataFrame:
    """Call one of a strategy's hooks, and name it if it returns anything but its candles."""
    n_rows, result = len(frame), hook(frame, *args, **kwargs)
    if not isinstance(result, pd.DataFrame):
        returned = "nothing" if result is None else f"the type {type(result).__name__}"
        raise SettingsError(
            f"The strategy's {name} returned {returned}. End it with `return dataframe`."
        )
    if missing := [column for column in OHLCV if column in frame and column not in result]:
        raise SettingsError(f"The strategy's {name} dropped the columns {missing}. Keep them.")
    if name.endswith("_trend"):
        check_rows(name, n_rows, result)
    return result


def check_rows(hook: str, n_rows: int, result: pd.DataFrame) -> None:
    if len(result) != n_rows:
        raise SettingsError(
            f"The strategy's {hook} returned {len(result)} of its {n_rows} candles, and "
            "freqtrade needs each in its place. Remove dropna, or whatever else changes the rows. "
            "The rl_* columns are NaN wherever they are unknown."
        )


def checked_prediction(
    result: Any, label: str, n_rows: int, n_actions: int | None
) -> tuple[pd.DataFrame, np.ndarray]:
    """Return what a user's `predict` returned, with 0 for no action. Sizes have no `n_actions`."""
    if not (isinstance(result, tuple | list) and len(result) == 2):
        raise SettingsError("Your predict must return two things: a DataFrame, and dk.do_predict.")
    frame, do_predict = result[0], np.ravel(result[1])
    if not isinstance(frame, pd.DataFrame) or label not in frame:
        raise SettingsError(f"Your predict must return a DataFrame with the column {label}.")
    if {len(frame), len(do_predict)} != {n_rows}:
        raise SettingsError(
            f"Your predict got {n_rows} rows, and returned {len(frame)} actions and "
            f"{len(do_predict)} values of do_predict. Return one of each for every row."
        )
    actions = frame[label].astype(np.float64).fillna(0)
    is_valid = actions.abs() <= 1 if n_actions is None else actions.isin(range(n_actions))
    if not is_valid.all():
        valid = "exposures from -1 to 1" if n_actions is None else f"0 to {n_actions - 1}"
        raise SettingsError(
            f"Your predict returned the action {actions[~is_valid].iloc[0]:g}. The agent's "
            f"actions are {valid}."
        )
    return frame.assign(**{label: actions}), do_predict


class _CheckedStrategy:
    """The strategy, with the result of each of its FreqAI hooks checked."""

    def __init__(self, strategy: IStrategy) -> None:
        self._strategy = strategy

    def __getattr__(self, name: str) -> Any:
        member = getattr(self._strategy, name)
        is_hook = name.startswith("feature_engineering_") or name == "set_freqai_targets"
        return partial(checked_hook, name, member) if is_hook else member


def add_features(dk: FreqaiDataKitchen, strategy: IStrategy, **candles: Any) -> pd.DataFrame:
    """Return the frame that the strategy's `feature_engineering_*` hooks make of `candles`.

    The keyword arguments are those of the kitchen's `use_strategy_to_populate_indicators`.
    """
    checked = cast(IStrategy, _CheckedStrategy(strategy))
    frame = dk.use_strategy_to_populate_indicators(checked, pair=dk.pair, **candles)
    if missing := [name for name in RAW_PRICES if name not in frame]:
        raise SettingsError(
            f"The strategy gives {dk.pair} no {', '.join(missing)}. An RL strategy sets them in "
            f'feature_engineering_standard, as in dataframe["{missing[0]}"] = '
            f'dataframe["{missing[0].removeprefix("%-raw_")}"].'
        )
    return dk.remove_special_chars_from_feature_names(frame)


def add_targets(strategy: IStrategy, frame: pd.DataFrame, pair: str) -> pd.DataFrame:
    copy = frame.copy(deep=False)
    return checked_hook(
        "set_freqai_targets", strategy.set_freqai_targets, copy, metadata={"pair": pair}
    )


def label_of(frame: pd.DataFrame) -> str:
    """Return the name of the action's column, in a frame that has its targets."""
    labels = [name for name in frame if "&" in name]
    if len(labels) != 1:
        raise SettingsError(
            f"The strategy's labels are {labels}, and an agent has exactly one. "
            'In set_freqai_targets, set dataframe["&-action"] = 0 and nothing else with a "&".'
        )
    return labels[0]


def without_features(frame: pd.DataFrame) -> pd.DataFrame:
    """FreqAI returns no feature to the strategy, unless its name begins with "%%"."""
    return frame[
        [name for name in frame if not name.startswith("%") or name.startswith("%%")]
    ].copy()


def with_predictions(
    frame: pd.DataFrame, label: str, actions: Any, do_predict: Any, config: Mapping[str, Any]
) -> pd.DataFrame:
    """Return what `freqai.start` would, for these actions."""
    extras = config["freqai"].get("extra_returns_per_train", {})
    columns = {label: actions, f"{label}_mean": 0.0, f"{label}_std": 0.0, "do_predict": do_predict}
    columns |= dict.fromkeys(INSIGHTS, np.nan) | extras
    kept = without_features(frame)
    own = {name: columns.pop(name) for name in kept.columns.tolist() if name in columns}
    # In one go, since pandas takes long over each column that it adds.
    return pd.concat([kept.assign(**own), pd.DataFrame(columns, frame.index)], axis=1)
