"""The names of features and limits, as the report shows them."""

import re

from reinforge.data.features import OWN_PAIR
from reinforge.records.training import TrainingRecord

# The first are those of `portfolio.limits.BOUNDS`.
_BOUNDS = {
    "": "nothing: it traded as far as that paid",
    "restricted": "a halt, a lock, a missing feature or the ban on shorts",
    "max_weight": "max_weight, the limit for one pair",
    "max_gross": "max_gross, the limit for all positions together",
    "max_net": "max_net, the limit for longs less shorts",
    "slots": "max_open_trades",
    "least_order": "the least order: the exchange's, or dead_band",
    "cost": "the cost: a trade would not pay for itself",
    "no_edge": "the evidence: there is no edge to trade",
    "no_history": "the pair's history, which is too short",
    # The rules that close a portfolio's position.
    "halt": "a halt of the pair",
    "strategy": "the strategy's own exit",
    "liquidation distance": "the distance to liquidation, so it was closed and opened anew",
    "pairlist": "the pairlist, which the pair has left",
    # These follow from a run's record.
    "offline": "the bot's absence: it made no decision",
    "no_model": "the lack of a model",
    "agent": "nothing that is known: this agent has no forecast",
    "stake": "the stake, which is all in the position",
}


def describe_bound(name: str) -> str:
    return _BOUNDS.get(name, name)


def feature_label(name: str, record: TrainingRecord) -> str:
    """Return a feature's name without its own pair's, and with any other as users write it."""
    own = name.replace(OWN_PAIR, record.pair).replace(record.pair.replace(":", ""), "(own pair)")
    return with_colons(own)


def with_colons(name: str) -> str:
    """FreqAI drops the colon from a futures pair, which leaves "BTC/USDTUSDT" in a feature."""
    return re.sub(r"/([A-Z0-9]{3,})\1(?![A-Z0-9])", r"/\1:\1", name)
