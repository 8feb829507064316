"""FreqAI's own sections, as far as Reinforge reads them. freqtrade checks their other keys."""

import math
from typing import Annotated

from pydantic import AfterValidator, BaseModel, Field

from reinforge.settings.fields import NonNegative, Whole


def _share_or_rows(size: float) -> float:
    if not (size < 1 or (isinstance(size, int) and size > 1)):
        raise ValueError("Give a share of the rows from 0 to below 1, or a whole number of rows")
    return size


_Size = Annotated[int | float, Field(ge=0), AfterValidator(_share_or_rows)]


class SplitSettings(BaseModel, frozen=True):
    test_size: _Size | None = None
    train_size: Annotated[_Size, Field(gt=0)] | None = None

    @property
    def has_validation(self) -> bool:
        return self.test_size != 0

    def validation_rows(self, n_rows: int) -> int:
        """Return how many of `n_rows` are not trained on, as scikit-learn counts them."""
        if self.test_size is None and self.train_size is not None:
            size = self.train_size
            return max(n_rows - (math.floor(size * n_rows) if size < 1 else int(size)), 0)
        size = 0.25 if self.test_size is None else self.test_size
        return math.ceil(size * n_rows) if size < 1 else int(size)


class FeatureSettings(BaseModel, frozen=True):
    include_corr_pairlist: tuple[str, ...] = ()
    principal_component_analysis: bool = False
    noise_standard_deviation: NonNegative = 0.0
    buffer_train_data_candles: Whole = 0
