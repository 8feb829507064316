"""Fitting the Planner whose forecasts and risk model an agent of the whole book builds on."""

from dataclasses import replace

import numpy as np

from reinforge.data.panel import Panel
from reinforge.envs.spec import BookRows
from reinforge.learners.job import Job, JobPlan
from reinforge.parallel.threads import threads
from reinforge.policy.portfolio import PortfolioPlanner, PortfolioPlannerSettings
from reinforge.policy.registry import book_policies
from reinforge.portfolio.terms import RowTerms, outcomes, periods_of


def with_plan(job: Job, always: bool = False) -> Job:
    """Return a portfolio's job with its `plan`, if its learner needs one, or `always`.

    One that it has already is kept, unless its settings have changed.
    """
    rl = job.settings.rl
    if not rl.portfolio or (rl.model_type in book_policies() and not always):
        return job
    parameters = PortfolioPlannerSettings(
        cost_multiple=getattr(job.settings.algo, "cost_multiple", 1.0)
    )
    made_from = rl.portfolio, rl.forecast, parameters
    if job.plan and job.plan.made_from == made_from:
        return job
    panel = Panel.of(job.train)
    settings = job.settings.model_copy(update={"model_training_parameters": parameters})
    with threads(1):
        planner = PortfolioPlanner.fit(panel, settings)
        periods = list(periods_of(panel, planner.period_terms(panel)))
    terms = RowTerms.of(periods, panel, rl.portfolio.target_volatility)
    columns = {name: np.zeros(panel.listed.shape) for name in job.train[0].columns}
    for name, column in columns.items():
        for pair, market in enumerate(job.train):
            column[panel.listed[:, pair], pair] = market.columns[name][: len(market.candles)]
    book = BookRows(panel, terms, *outcomes(panel), columns, range(panel.n_rows - 1))
    return replace(job, plan=JobPlan(made_from, planner, book))
