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
from reinforge.walkforward.inference import INSIGHTS

OHLCV = ["date", "open", "high", "low", "close", "volume"]


def checked_hook(
    name: str, hook: Callable[..., Any], frame: pd.DataFrame, *args: Any, **kwargs: Any
) -> pd.DataFrame:
    """Call one of a strategy's hooks, and name it if it returns anything but its candles."""
    result = hook(frame, *args, **kwargs)
    if not isinstance(result, pd.DataFrame):
        returned = "nothing" if result is None else f"the type {type(result).__name__}"
        raise SettingsError(
            f"The strategy's {name} returned {returned}. End it with `return dataframe`."
        )
    if missing := [column for column in OHLCV if column in frame and column not in result]:
        raise SettingsError(f"The strategy's {name} dropped the columns {missing}. Keep them.")
    return result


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
    return without_features(frame).assign(**columns, **dict.fromkeys(INSIGHTS, np.nan), **extras)
