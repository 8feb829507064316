"""Features' names, as the report shows them."""

import re

from reinforge.data.features import OWN_PAIR
from reinforge.records.training import TrainingRecord


def feature_label(name: str, record: TrainingRecord) -> str:
    """Return a feature's name without its own pair's, and with any other as users write it."""
    own = name.replace(OWN_PAIR, record.pair).replace(record.pair.replace(":", ""), "(own pair)")
    return with_colons(own)


def with_colons(name: str) -> str:
    """FreqAI drops the colon from a futures pair, which leaves "BTC/USDTUSDT" in a feature."""
    return re.sub(r"/([A-Z0-9]{3,})\1(?![A-Z0-9])", r"/\1:\1", name)
