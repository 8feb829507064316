"""The trading rules that a user gives the API, checked as freqtrade checks a strategy's."""

from typing import Annotated, Any, Self

from pydantic import BaseModel, Field, NonNegativeInt, ValidationError, model_validator

from reinforge.errors import SettingsError
from reinforge.sim.market import Rules, make_rules

_Ratio = Annotated[float, Field(ge=0, le=1)]


class StrategyRules(BaseModel, allow_inf_nan=False):
    can_short: bool
    stoploss: float
    minimal_roi: dict[NonNegativeInt, float] | None
    trailing_stop: bool
    trailing_stop_positive: _Ratio | None
    trailing_stop_positive_offset: _Ratio
    trailing_only_offset_is_reached: bool
    cooldown_candles: NonNegativeInt

    @classmethod
    def checked(cls, **arguments: Any) -> Self:
        try:
            return cls(**arguments)
        except ValidationError as invalid:
            error = invalid.errors()[0]
            key = f"{error['loc'][0]} has {error['input']!r}. " if error["loc"] else ""
            raise SettingsError(key + error["msg"].removeprefix("Value error, ")) from invalid

    def for_pair(self, fee: float, candle_minutes: float) -> Rules:
        own = self.model_dump()
        return make_rules(fee=fee, candle_minutes=candle_minutes, least_order=0.0, **own)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.stoploss == 0:
            raise ValueError("stoploss is 0, which ends every trade at once. -0.05 stops at 5%.")
        if self.trailing_only_offset_is_reached and not self.trailing_stop_positive_offset:
            raise ValueError(
                "trailing_only_offset_is_reached needs a trailing_stop_positive_offset above 0."
            )
        return self
