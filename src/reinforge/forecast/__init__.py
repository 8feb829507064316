"""Forecast returns from features, and plan positions on the forecasts against trading costs.

Returns, forecasts, costs and funding are all in units of a pair's volatility per candle.
"""

from reinforge.forecast.evidence import Evidence, FeatureEvidence, HorizonEvidence
from reinforge.forecast.fitting import ForecastFit, fit_forecast
from reinforge.forecast.forecaster import Forecaster
from reinforge.forecast.online import Forecasts, OnlineForecast
from reinforge.forecast.path import SignalPath
from reinforge.forecast.plan import Band, Margins, Plan, fit_plan
from reinforge.forecast.pool import PairRows

__all__ = [
    "Band",
    "Evidence",
    "FeatureEvidence",
    "ForecastFit",
    "Forecaster",
    "Forecasts",
    "HorizonEvidence",
    "Margins",
    "OnlineForecast",
    "PairRows",
    "Plan",
    "SignalPath",
    "fit_forecast",
    "fit_plan",
]
