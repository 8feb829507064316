"""`rl_config.forecast`: how the Planner and the reward `forecast` forecast returns."""

from typing import Annotated

from pydantic import Field, field_validator

from reinforge.settings.fields import Count, NonNegative, Positive, Section, Whole


class ForecastSettings(Section):
    significance: Annotated[Positive, Field(lt=1)] = 0.03
    """About the chance of finding an edge where there is none."""
    shrinkage: NonNegative = 2.0
    """A term keeps `1 - shrinkage / t**2` of its least-squares coefficient."""
    half_life: Annotated[Positive, Field(ge=16)] | None = None
    """The age in candles at which a row counts half. By default all rows count alike."""
    interactions: bool = True
    """Let one feature switch the effect of another."""
    num_leaves: Annotated[Whole, Field(le=1024)] = 8
    """The leaves of each boosted tree. 0 is no trees."""
    horizons: tuple[Annotated[Count, Field(le=10**5)], ...] = (1, 4, 16, 64)
    """The candles ahead that are forecast, ascending from 1."""
    folds: Annotated[Count, Field(ge=2, le=100)] = 5
    """Blocks of time in the cross-validation."""

    @field_validator("num_leaves")
    @classmethod
    def _splits(cls, leaves: int) -> int:
        if leaves == 1:
            raise ValueError("Give 0 for no trees, or at least 2")
        return leaves

    @field_validator("horizons")
    @classmethod
    def _ascending(cls, horizons: tuple[int, ...]) -> tuple[int, ...]:
        if horizons[:1] != (1,) or list(horizons) != sorted(set(horizons)):
            raise ValueError("Give them in ascending order, starting with 1")
        return horizons
