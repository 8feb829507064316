"""Market impact: what each candle's volume lets a fill take, and what that costs."""

from dataclasses import replace

import numpy as np
import pandas as pd

from reinforge.data.halts import market_returns
from reinforge.data.pair import PairData
from reinforge.errors import DataError
from reinforge.settings.rl import RLSettings

IMPACT_CANDLES = 256  # over which the volatility and the mean volume are taken
_LEAST_VOLUME = 0.01  # of the mean. A candle without trades is dear, and not infinitely so


def traded_values(frame: pd.DataFrame) -> np.ndarray:
    """Return each candle's volume in the stake currency, or NaN if the frame has no volume."""
    if "volume" not in frame:
        return np.full(len(frame), np.nan)
    volume = pd.to_numeric(frame["volume"], errors="coerce").fillna(0.0)
    return volume.to_numpy(dtype=np.float64) * frame["open"].to_numpy(dtype=np.float64)


def with_impact(data: PairData, rl: RLSettings) -> PairData:
    """Return the data with the impact and the cap that `rl` asks for, which may be none."""
    if not (rl.reads_volume or data.rules.stake):
        return data
    candles = data.candles.copy()
    candles["volume"] = candles["impact"] = 0.0
    if rl.reads_volume:
        volumes = pd.Series(_checked_values(data) / (data.stake * rl.leverage))
        usual = volumes.rolling(IMPACT_CANDLES, min_periods=1).mean()
        depth = np.maximum(volumes, _LEAST_VOLUME * usual.where(usual > 0).ffill())
        returns = pd.Series(np.log1p(market_returns(candles)))
        volatility = returns.rolling(IMPACT_CANDLES, min_periods=2).std()
        candles["volume"] = volumes
        candles["impact"] = (rl.impact * volatility / np.sqrt(depth)).fillna(0.0)
    rules = data.rules._replace(
        stake=float(data.stake) * rl.reads_volume, max_volume_share=rl.max_volume_share or 0.0
    )
    return replace(data, candles=candles, rules=rules)


def fill_columns(data: PairData, stake: float) -> dict[str, np.ndarray]:
    """Return what a run records of the market, with money in units of which `stake` is a stake."""
    unit = data.stake / stake or np.nan
    return {
        "open": data.candles["open"],
        "volume": traded_values(data.frame) / unit,
        "impact": data.candles["impact"] / np.sqrt(stake * data.rules.leverage),
    }


def _checked_values(data: PairData) -> np.ndarray:
    needs = "rl_config.impact and max_volume_share compare an order with the candle's volume"
    if not data.stake:
        raise DataError(f"{needs}. Give Dataset.from_frames a stake_amount.")
    values = traded_values(data.frame)
    if not ((values > 0).any() and (values >= 0).all() and np.isfinite(values).all()):
        raise DataError(
            f"{needs}, and {data.pair}'s is missing, all 0, negative or infinite. Give its candles "
            "a volume column, in the base currency."
        )
    return values
