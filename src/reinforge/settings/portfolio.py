"""`rl_config.portfolio`: one decision for all pairs, as shares of present equity."""

from typing import Annotated

from pydantic import Field

from reinforge.settings.fields import NonNegative, Positive, Section


class PortfolioSettings(Section):
    target_volatility: Annotated[Positive, Field(le=5)] = 0.2
    """The book's standard deviation a year, as a ratio, when the evidence is strong."""
    max_gross: Annotated[Positive, Field(le=20)] = 1.0
    """The most that all positions add up to, long or short. Above 1 it needs futures, and sets
    `leverage` to the next whole number."""
    max_net: Annotated[NonNegative, Field(le=20)] = 1.0
    """The most by which longs and shorts may differ. 0 is a dollar-neutral book."""
    max_weight: Annotated[Positive, Field(le=20)] = 0.25
    """The largest position in one pair."""
