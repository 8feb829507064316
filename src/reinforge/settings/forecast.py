"""`rl_config.forecast`: how the Planner and the reward `forecast` forecast returns."""

from typing import Annotated

from pydantic import Field, field_validator

from reinforge.settings.fields import Count, NonNegative, Positive, Section, Whole

# They tuned the frozen forecast. A config that has them still loads.
RETIRED = ("shrinkage", "half_life", "num_leaves", "folds")


class ForecastSettings(Section):
    significance: Annotated[Positive, Field(lt=1)] = 0.03
    """About the chance, in a year of daily looks, of claiming an edge where there is none."""
    interactions: bool = True
    """Let one feature switch the effect of another."""
    horizons: tuple[Annotated[Count, Field(le=10**5)], ...] = (1, 4, 16, 64)
    """The candles ahead whose forecasts an agent is shown, ascending from 1."""
    shrinkage: NonNegative = 2.0
    """No effect: each weight is shrunk by its own evidence."""
    half_life: Annotated[Positive, Field(ge=16)] | None = None
    """No effect: each signal's memory is learned."""
    num_leaves: Annotated[Whole, Field(le=1024)] = 8
    """No effect: nonlinear signals are tried, and count as far as they forecast."""
    folds: Annotated[Count, Field(ge=2, le=100)] = 5
    """No effect: every forecast is made before its outcome."""

    @field_validator("horizons")
    @classmethod
    def _ascending(cls, horizons: tuple[int, ...]) -> tuple[int, ...]:
        if horizons[:1] != (1,) or list(horizons) != sorted(set(horizons)):
            raise ValueError("Give them in ascending order, starting with 1")
        return horizons
