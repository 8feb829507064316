import numpy as np
from pandas import DataFrame

from reinforge import ReinforgeStrategyBase

VOLATILITY_CANDLES = 720  # 30 days


class PortfolioStrategy(ReinforgeStrategyBase):
    """Example features for a portfolio of perpetuals. Add your own.

    Each means the same for every pair. The portfolio also compares each with the other pairs', so
    they need no corr pair. It has no stop of its own, which would close one leg of a hedge.
    """

    timeframe = "1h"
    # More than VOLATILITY_CANDLES and than the longest of `indicator_periods_candles`.
    startup_candle_count = 750

    def feature_engineering_expand_all(
        self, dataframe: DataFrame, period: int, metadata: dict, **kwargs: object
    ) -> DataFrame:
        deviation = _volatility(dataframe, VOLATILITY_CANDLES) * np.sqrt(period)
        dataframe["%-momentum"] = np.log(dataframe["close"]).diff(period) / deviation
        return dataframe

    def feature_engineering_expand_basic(
        self, dataframe: DataFrame, metadata: dict, **kwargs: object
    ) -> DataFrame:
        volatility = _volatility(dataframe, VOLATILITY_CANDLES)
        log_volume = np.log1p(dataframe["volume"])
        dataframe["%-volatility"] = np.log(volatility)
        dataframe["%-relative_volatility"] = np.log(_volatility(dataframe, 72) / volatility)
        dataframe["%-relative_volume"] = (
            log_volume.rolling(24).mean() - log_volume.rolling(VOLATILITY_CANDLES).mean()
        )
        return dataframe

    def feature_engineering_standard(
        self, dataframe: DataFrame, metadata: dict, **kwargs: object
    ) -> DataFrame:
        # A high rate shows crowded longs. The payment itself counts without any feature.
        rates = self.funding_rates(dataframe, metadata["pair"])
        dataframe["%-funding_rate"] = rates.rolling(72).mean()
        return super().feature_engineering_standard(dataframe, metadata, **kwargs)


def _volatility(dataframe: DataFrame, candles: int) -> np.ndarray:
    """The floor keeps the features finite where the price stood still."""
    return np.log(dataframe["close"]).diff().rolling(candles).std().clip(lower=1e-4).to_numpy()
