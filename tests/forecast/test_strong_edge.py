"""An edge that is most of the variance, beside slow features that tell nothing."""

import numpy as np
import pandas as pd
import pytest

from benchmarks import planted
from reinforge.data.candles import read_candles
from reinforge.data.panel import Panel
from reinforge.forecast import OnlineForecast
from reinforge.settings.forecast import ForecastSettings
from reinforge.sim.market import Market, make_rules, volatility_of

START, DAY = pd.Timestamp("2024-01-01", tz="UTC"), 288


@pytest.mark.parametrize("seed", [11, 15, 18])
def test_no_product_with_a_slow_feature_takes_over_its_forecast(seed):
    law = planted.MARKETS["fast"]
    frame = law.candles(START, 40 * DAY, seed)
    features, candles = planted.features(frame), read_candles(frame, 0.0, "A/B")
    candles["volatility"] = volatility_of(candles["close"])
    scaled = ((features - features.mean()) / features.std()).to_numpy(np.float32)
    origin, names = int(START.timestamp()) // 300, tuple(features)
    panel = Panel.of([Market(candles, scaled, make_rules(fee=0), 0, {}, names, origin, "A/B")])

    forecast = OnlineForecast.fit(panel, ForecastSettings(), is_strict=True)

    expected = forecast.predict(panel, horizons=(1,)).expected[20 * DAY :, 0, 0]
    true = law.strength * 2 * np.log(frame["volume"].to_numpy() / 1000)[20 * DAY :]
    assert ((expected - true) ** 2).mean() < 0.01 * (true**2).mean()
