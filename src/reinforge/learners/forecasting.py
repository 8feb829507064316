"""Fitting a job's forecast, so that its learner trains on forecasts in place of features."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import reduce

import numpy as np

from reinforge.data.panel import LOOKBACK, Panel, stretch_candles, update_period
from reinforge.errors import SettingsError
from reinforge.forecast import OnlineForecast
from reinforge.learners.algorithms.planner import PlannerSettings
from reinforge.learners.job import Job, JobForecast
from reinforge.parallel.threads import threads
from reinforge.policy.forecasts import ForecastModel, Planning
from reinforge.sim.market import Market


def with_forecast(job: Job) -> Job:
    """Return the job on markets of forecasts, if its settings ask for a forecast.

    Every row serves to train and to validate, the latter with the forecast known at its close.
    A forecast that the job has already is kept, unless its settings have changed.
    """
    settings = job.settings
    if not settings.rl.has_forecast:
        return job
    if settings.rl.portfolio:  # its policy forecasts for itself, each row from the earlier ones
        return replace(job, validation=job.train)
    if job.user_reward:
        raise SettingsError(
            'Your reward function cannot be used with the Planner or the reward "forecast", which '
            "earn the forecast less costs. Remove the function, or change freqai.rl_config."
        )
    forecast = job.forecast
    if forecast is None or forecast.settings != settings.rl.forecast:
        with threads(1):
            forecast = _fit(job.without_forecast().on_all_rows())

    model, algo = forecast.model, settings.algo
    if isinstance(algo, PlannerSettings):
        model = replace(model, planning=Planning(algo.cost_multiple, algo.position_scale))
    elif model.is_empty:  # there is nothing to learn; a plan trades any edge that comes later
        model = replace(model, planning=Planning())
    if not forecast.validation or model.planning != forecast.model.planning:
        validation = tuple(map(model.observed, forecast.markets))
        # An agent is paid the forecast and not the returns, so it may learn from the latest one.
        latest = model.latest()
        train = validation if model.planning else tuple(map(latest.observed, forecast.markets))
        forecast = replace(forecast, model=model, train=train, validation=validation)
    return replace(job, train=forecast.train, validation=forecast.validation, forecast=forecast)


def _fit(job: Job) -> JobForecast:
    rl, markets = job.settings.rl, job.train
    panels = _in_stretches(markets)
    online = OnlineForecast.fit(next(panels), rl.forecast, is_strict=not rl.may_trade_a_loss)
    online = reduce(OnlineForecast.partial_fit, panels, online)
    evidence, (estimate,) = online.evidence(), online.steps[-1].estimates
    sizes = np.array([own.size for own in evidence.horizons]) * estimate.size
    model = ForecastModel(
        online,
        sizes=np.divide(sizes, estimate.strength, out=np.ones(len(sizes)), where=sizes > 0),
        volatility=float(np.median([market.candles["volatility"][-1] for market in markets])),
    )
    return JobForecast(rl.forecast, model, markets)


def _in_stretches(markets: Sequence[Market]) -> Iterator[Panel]:
    """Yield panels that an online forecast learns as it would one of all rows."""
    first = min(market.origin for market in markets)
    last = max(market.origin + len(market.candles) for market in markets)
    length = stretch_candles(len(markets), markets[0].features.shape[1])
    period = update_period(markets[0].rules.candle_minutes)
    for start in range(first, last, length):
        earlier = start - start % period - LOOKBACK
        yield Panel.of(markets, max(earlier, first), min(start + length, last))
