"""Trainings on the planted markets in this process, without freqtrade around them."""

import numpy as np

from benchmarks import planted
from reinforge.learners.job import Job
from reinforge.sim.market import Market, make_rules
from tests.support.markets import START, candles_of, settings_of

MONTH = 30 * 288


def planted_job(name, seed, rl=None, parameters=None, **fields):
    """A job on 30 days, the next 30 days as a market, and the optimal log return on those."""
    settings, law = settings_of(rl, parameters), planted.MARKETS[name]
    candles, split = law.candles(START, 2 * MONTH, seed), MONTH * 3 // 4
    features = planted.features(candles)
    features = (features - features[:split].mean()) / features[:split].std()
    rules = make_rules(fee=planted.FEE, sized=settings.rl.sized)
    whole = Market(candles_of(candles), np.ascontiguousarray(features, dtype=np.float32), rules)
    job = Job(settings, whole.between(0, split), whole.between(split, MONTH), seed, **fields)
    return job, whole.between(MONTH, 2 * MONTH), planted.optimal_log_return(law, candles[MONTH:])
