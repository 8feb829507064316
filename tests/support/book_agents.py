"""Small generated portfolios with strong edges, for the agents of a whole book."""

from dataclasses import replace
from functools import cache

import reinforge
from benchmarks.agent_markets import FAILING, WALLET
from benchmarks.portfolio_markets import MARKETS
from reinforge.api.arguments import Experiment
from reinforge.api.training import latest_request
from reinforge.learners.book_plan import with_plan
from reinforge.models.training_data import prepare

LIMITS = {"target_volatility": 0.15, "max_gross": 3, "max_net": 3, "max_weight": 1}
SMALL = {"pairs": 6, "features": 4, "train_days": 60, "trade_days": 15}
LAWS = {
    "relative": {"strength": 0.06},
    "none": {},
    "crashes": {
        "strength": 0.1,
        "crash_chance": 0.1,
        "crash": 0.06,
        "warning": 0.5,
        "warning_persistence": 0.9,
    },
    "liquidity": {"strength": 0.06, "volume": 2e5, "persistence": 0.95},
    "leader": {"strength": 0.0, "lead": 0.8},
}


@cache
def drawn(name, seed=0):
    return replace((MARKETS | FAILING)[name], **SMALL | LAWS[name]).generate(seed)


def dataset(book, frames=None, can_short=True):
    sizes = {"wallet": WALLET, "stake_amount": WALLET / book.market.pairs}
    frames = frames or book.frames
    return reinforge.Dataset.from_frames(frames, book.market.fee, can_short=can_short, **sizes)


def config(book, model_type, parameters=(), **rl):
    impact = getattr(book.market, "impact", 0.0)
    return {
        "train_period_days": book.market.train_days,
        "backtest_period_days": book.market.trade_days,
        "activate_tensorboard": False,
        "model_training_parameters": dict(parameters),
        "rl_config": {"model_type": model_type, "portfolio": LIMITS, "impact": impact, **rl},
    }


def walk(book, model_type, parameters=(), frames=None, folder=None, **rl):
    own = config(book, model_type, parameters, **rl)
    return reinforge.walk_forward(dataset(book, frames), own, folder=folder)


def job_of(book, model_type, parameters=(), **rl):
    return with_plan(unplanned(book, model_type, parameters, **rl))


def unplanned(book, model_type, parameters=(), **rl):
    experiment = Experiment.of(
        dataset(book), config(book, model_type, parameters, **rl), None, None
    )
    request = latest_request(experiment, "pooled", experiment.pairs)
    given = experiment.settings, experiment.user_code
    return prepare(request, *given).job(*given)
