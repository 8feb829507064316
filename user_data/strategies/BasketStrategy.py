import numpy as np
from pandas import DataFrame

from reinforge import ReinforgeStrategyBase

VOLATILITY_CANDLES = 720  # 30 days


class BasketStrategy(ReinforgeStrategyBase):
    """Example features for one model over many pairs. Add your own.

    Each is relative to the pair's own recent volatility, range or volume, so that it means the
    same for every pair. The config's corr pair adds the same features for the market's leader.
    """

    timeframe = "1h"
    # Only for a collapse. A tighter stop would close positions that the forecast still wants.
    stoploss = -0.25
    minimal_roi: dict = {}
    # More than VOLATILITY_CANDLES and than the longest of `indicator_periods_candles`.
    startup_candle_count = 750

    def feature_engineering_expand_all(
        self, dataframe: DataFrame, period: int, metadata: dict, **kwargs: object
    ) -> DataFrame:
        log_close = np.log(dataframe["close"])
        low = np.log(dataframe["low"].rolling(period).min())
        high = np.log(dataframe["high"].rolling(period).max())
        deviation = _volatility(dataframe, VOLATILITY_CANDLES) * np.sqrt(period)
        dataframe["%-momentum"] = log_close.diff(period) / deviation
        dataframe["%-place_in_range"] = (log_close - (low + high) / 2) / (high - low + 1e-6)
        return dataframe

    def feature_engineering_expand_basic(
        self, dataframe: DataFrame, metadata: dict, **kwargs: object
    ) -> DataFrame:
        volatility = _volatility(dataframe, VOLATILITY_CANDLES)
        log_volume = np.log1p(dataframe["volume"])
        dataframe["%-return"] = np.log(dataframe["close"]).diff() / volatility
        dataframe["%-relative_volatility"] = np.log(_volatility(dataframe, 24) / volatility)
        dataframe["%-relative_volume"] = (
            log_volume.rolling(24).mean() - log_volume.rolling(VOLATILITY_CANDLES).mean()
        )
        return dataframe


def _volatility(dataframe: DataFrame, candles: int) -> np.ndarray:
    """The floor keeps the features finite where the price stood still."""
    return np.log(dataframe["close"]).diff().rolling(candles).std().clip(lower=1e-4).to_numpy()
