import numpy as np

from reinforge.learners.job import Job
from tests.support.markets import in_own_volatility, settings_of


def paid(market, actions, rl=None, ppo=None, **fields):
    """The rewards and the step records of `actions`, from the market's first row."""
    markets = (in_own_volatility(market),)
    spec = Job(settings_of(rl, ppo), markets, markets, seed=0, **fields).validation_spec()
    steps = spec.simulator(1).follow(np.array(actions))
    return spec.reward(1)(steps[:, None].copy())[:, 0], steps
