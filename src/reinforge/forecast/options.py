"""The settings of a forecast."""

from dataclasses import dataclass

from reinforge.errors import SettingsError


@dataclass(frozen=True)
class ForecastOptions:
    """How to fit. The comments give ranges worth searching."""

    # About the chance of finding an edge where there is none. 0.002 to 0.2, on a log scale.
    significance: float = 0.03
    # A term keeps 1 - shrinkage / t**2 of its least-squares coefficient. 0 to 6.
    shrinkage: float = 2.0
    # The age in candles at which a row counts half; None for no decay. From a quarter of the rows.
    half_life: float | None = None
    # Whether one feature may switch another's effect.
    interactions: bool = True
    # The leaves of each boosted tree; 0 for no trees. 4 to 32.
    num_leaves: int = 8
    # In candles, ascending from 1.
    horizons: tuple[int, ...] = (1, 4, 16, 64)
    folds: int = 5

    def __post_init__(self) -> None:
        horizons = list(self.horizons)
        rules = {
            "significance": (0 < self.significance < 1, "between 0 and 1"),
            "shrinkage": (self.shrinkage >= 0, "0 or more"),
            "half_life": (self.half_life is None or self.half_life > 0, "positive"),
            "num_leaves": (self.num_leaves == 0 or self.num_leaves >= 2, "0, or 2 or more"),
            "horizons": (
                horizons[:1] == [1] and horizons == sorted(set(horizons)),
                "ascending from 1",
            ),
            "folds": (self.folds >= 2, "2 or more"),
        }
        for name, (holds, wanted) in rules.items():
            if not holds:
                raise SettingsError(
                    f"The forecast's {name} must be {wanted}, and is {getattr(self, name)}."
                )
