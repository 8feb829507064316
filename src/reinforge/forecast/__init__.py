"""Forecast returns from features, keep learning them, and plan positions against trading costs.

`online` is the entry. `outcomes` and `signals` make the two sides of the regression, `regressor`
keeps its statistics, and `posterior` and `dynamics` turn those into weights and a belief.
"""

from reinforge.forecast.evidence import Evidence, FeatureEvidence, HorizonEvidence
from reinforge.forecast.online import Forecasts, OnlineForecast
from reinforge.forecast.path import SignalPath
from reinforge.forecast.plan import Band, Margins, Plan, Verdict

__all__ = [
    "Band",
    "Evidence",
    "FeatureEvidence",
    "Forecasts",
    "HorizonEvidence",
    "Margins",
    "OnlineForecast",
    "Plan",
    "SignalPath",
    "Verdict",
]
