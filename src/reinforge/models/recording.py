"""Making the record of a training."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from optuna.distributions import distribution_to_json
from optuna.trial import FrozenTrial

from reinforge.execution.advantage import Advantages
from reinforge.learners.job import Job
from reinforge.learners.metrics import Metrics, Returns
from reinforge.models.training_data import TrainingRequest
from reinforge.policy.agent import Agent
from reinforge.policy.portfolio import PortfolioPlanner
from reinforge.policy.runners import Trajectory
from reinforge.records.training import (
    ForecastRecord,
    Rows,
    SearchRecord,
    TrainingRecord,
    TrialRecord,
)
from reinforge.search.run import SearchResult
from reinforge.sim.actions import ACTION_NAMES, N_ACTIONS
from reinforge.sim.market import Market, Rules
from reinforge.training.evaluation import evaluate
from reinforge.training.importance import importance_for_orders, permutation_importance
from reinforge.training.result import TrainingHistory


def describe_training(
    agent: Agent,
    request: TrainingRequest,
    chosen: SearchResult,
    held_back: Sequence[Market],
    held_back_metrics: Metrics | None,
    histories: list[TrainingHistory],
    started: float,
) -> TrainingRecord:
    job = chosen.job
    markets = job.validation or job.train
    parts = {"training": job.train, "validation": job.validation, "held_back": held_back}
    longest = max(range(len(markets)), key=lambda index: markets[index].n_rows)
    counts: dict[str, int] = {}
    importances: dict[str, float] = {}
    if agent.holds_a_book:
        validation = histories[0].best.score if histories and histories[0].best else None
    elif agent.executes:
        validation = Advantages.measure(agent, job, markets).metrics()
        importances = importance_for_orders(agent, markets[longest], job.seed)
    else:
        taken = np.zeros(N_ACTIONS, np.int64)

        def played(market: Market, trajectory: Trajectory) -> np.ndarray:
            taken[:] += np.bincount(trajectory.steps["action"], minlength=N_ACTIONS)
            if market is markets[longest]:
                importances.update(permutation_importance(agent, market, trajectory, job.seed))
            return trajectory.steps

        trajectories = evaluate(replace(agent, stands_aside=False), job, markets)
        validation = Returns.of(map(played, markets, trajectories), markets).metrics()
        counts = dict(zip(ACTION_NAMES, taken.tolist(), strict=True))
    return TrainingRecord(
        pair=request.name,
        window=request.train_end,
        pairs=[market.pair for market in job.train],
        fingerprint=request.fingerprint,
        settings=job.settings.model_dump(mode="json", exclude_unset=True),
        seed=job.seed,
        rows={name: _rows(part) for name, part in parts.items() if part},
        courses=histories,
        search=_search(chosen.trials, chosen.winner, job.settings.search.objective),
        validation=validation if job.validation else None,
        action_counts=counts,
        held_back=held_back_metrics,
        stands_aside=agent.stands_aside,
        importances=importances,
        forecast=forecast_of(agent, job),
        seconds=time.perf_counter() - started,
    )


def describe_forecast(
    agent: Agent, volatilities: Mapping[str, float], rules: Mapping[str, Rules]
) -> ForecastRecord | None:
    """The last two are by pair."""
    online = agent.forecast and agent.forecast.online
    if isinstance(agent.policy, PortfolioPlanner):
        online = agent.policy.forecast
    if not online:
        return None
    evidence = online.evidence()
    return ForecastRecord(
        evidence=evidence,
        features={each.feature: online.feature_names[each.feature] for each in evidence.features},
        volatility=np.median(list(volatilities.values())),
        round_trip=2 * np.median([own.fee + own.slippage for own in rules.values()]),
        is_empty=online.is_empty,
    )


def forecast_of(agent: Agent, job: Job) -> ForecastRecord | None:
    volatilities = {market.pair: market.candles["volatility"][-1] for market in job.train}
    agent = replace(agent, forecast=job.forecast.model) if job.forecast else agent
    return describe_forecast(agent, volatilities, {own.pair: own.rules for own in job.train})


def _rows(markets: Sequence[Market]) -> Rows:
    seconds = int(60 * markets[0].rules.candle_minutes)
    return Rows(
        first=seconds * min(market.origin + market.first_row for market in markets),
        last=seconds * max(market.origin + market.last_row for market in markets),
        count=sum(market.n_rows for market in markets),
    )


def _search(
    trials: Sequence[FrozenTrial], winner: int | None, objective: str
) -> SearchRecord | None:
    if not trials:
        return None
    distributions = {name: d for trial in trials for name, d in trial.distributions.items()}
    return SearchRecord(
        objective=objective,
        winner=winner,
        distributions={name: distribution_to_json(d) for name, d in distributions.items()},
        trials=[
            TrialRecord(
                number=trial.number,
                state=trial.state.name.lower(),
                value=trial.value,
                validation=trial.user_attrs.get("validation"),
                params=trial.params,
            )
            for trial in trials
        ],
    )
