"""Fitting a job's forecast, so that its learner trains on out-of-fold forecasts."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from reinforge.errors import SettingsError
from reinforge.forecast import PairRows, fit_forecast, fit_plan
from reinforge.learners.algorithms.planner import PlannerSettings
from reinforge.learners.job import Job, JobForecast
from reinforge.parallel.threads import threads
from reinforge.policy.forecasts import ForecastModel, Planning
from reinforge.sim.market import Market


def with_forecast(job: Job) -> Job:
    """Return the job on markets of out-of-fold forecasts, if its settings ask for a forecast.

    No row's forecast has seen that row's return, so every row serves to train and to validate.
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
    elif model.is_empty:  # there is nothing to learn, and the plan is to be flat
        model = replace(model, planning=Planning())
    markets = tuple(
        model.with_forecasts(market, forecasts)
        for market, forecasts in zip(forecast.markets, forecast.out_of_fold, strict=True)
    )
    return replace(job, train=markets, validation=markets, forecast=replace(forecast, model=model))


def _fit(job: Job) -> JobForecast:
    settings, markets = job.settings.rl.forecast, job.train
    # The config's seed and not the job's, so that all trials and members share one forecast.
    fit = fit_forecast([_rows(market) for market in markets], settings, job.settings.algo.seed)
    # Where all rows together show no edge, what a fold found was luck.
    out_of_fold = [fit.forecaster.predicts * forecasts for forecasts in fit.out_of_fold]
    model = ForecastModel(
        fit.forecaster,
        fit_plan(out_of_fold, settings.horizons),
        sizes=_sizes(out_of_fold),
        volatility=float(np.median([market.candles["volatility"][-1] for market in markets])),
    )
    return JobForecast(settings, model, fit.evidence, markets, out_of_fold)


def _rows(market: Market) -> PairRows:
    """An order fills at the next open, so a row's return runs from there to the open after.

    It is the simple return. The mean log return is lower by half the variance, which is a false
    reason to go short.
    """
    candles = market.candles
    returns = np.r_[candles["open"][2:] / candles["open"][1:-1] - 1, np.nan, np.nan]
    return PairRows(
        market.features, returns / candles["volatility"], candles["usable"], market.origin
    )


def _sizes(out_of_fold: Sequence[np.ndarray]) -> np.ndarray:
    forecasts = np.concatenate(out_of_fold)
    sizes = np.sqrt((forecasts**2).sum(axis=0) / max(forecasts.any(axis=1).sum(), 1))
    return np.where(sizes > 0, sizes, 1.0)
