"""A market: read-only arrays that every environment shares, and the rules of trading on them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

CANDLE = np.dtype(
    [
        ("open", "f8"),
        ("high", "f8"),
        ("low", "f8"),
        ("close", "f8"),
        ("tick", "f8"),  # the price step that orders are rounded to; 0 for no rounding
        ("funding", "f8"),  # what a long pays for each unit, at this very open
        ("earlier_funding", "f8"),  # the same, strictly between the last open and this one
        ("expected_funding", "f8"),  # what a long has lately paid a candle, as a ratio
        ("volatility", "f8"),  # the unit of observed profits and of rewards
        # The next two are 0 unless the settings ask for them: see `data.impact`.
        ("volume", "f8"),  # the value that the market traded, in levered stakes
        ("impact", "f8"),  # what filling a whole stake in this candle costs, as a ratio
        ("cooldown", "i4"),  # for how many closes an exit in this candle locks the pair
        ("settles_funding", "?"),  # the backtester updates a trade's funding at this open
        ("usable", "?"),  # False where the agent may not act, as when a feature is missing
        # One bit for each of the five actions, as the strategy treats it at this candle's close.
        ("blocked", "u1"),  # it gives no signal for it. NEUTRAL's bit forbids adding to a position
        ("forced", "u1"),  # it signals even if the agent waits. NEUTRAL's bit halts: `data.halts`
    ],
    align=True,
)

LEAST_VOLATILITY = 1e-5


class Rules(NamedTuple):
    """What the exchange and the strategy do to a trade. Build it with `make_rules`."""

    # These may differ between the pairs of a pool, so they come first: see `PAIR_RULES`.
    fee: float  # per fill, as a ratio
    long_liquidation: float  # the price, as a multiple of the entry price; 0 for none
    short_liquidation: float
    least_order: float  # as a share of the stake
    least_amount: float  # the same, for each unit of price

    stoploss: float  # distance from the entry price, as a positive ratio
    trailing_stop: bool
    trailing_stop_positive: float  # 0 for none
    trailing_stop_positive_offset: float
    trailing_only_offset_is_reached: bool
    can_short: bool
    candle_minutes: float
    roi: np.ndarray  # (steps, 2): minutes since the entry, ascending, and the profit to take
    use_exit_signal: bool
    least_exit_profit: float  # exit signals at or below this profit are ignored
    roi_skips_entry_candle: bool
    leverage: float
    slippage: float  # a cost for each fill that only lowers returns, as a ratio
    sized: bool  # an action is a wanted exposure, and not one of the five
    exit_timeout_minutes: float = np.inf  # after which an unfilled exit order is cancelled
    cooldown_candles: int = 0  # the longest. The simulator reads each candle's own `cooldown`
    stake: float = 0.0  # in its currency, if the candles' `volume` and `impact` are made from it
    max_volume_share: float = 0.0  # of the last closed candle, that an order may be; 0 for any
    execution_candles: int = 0  # if set, an episode is one order of this length: see `execution`


PAIR_RULES = Rules._fields[:5]


def make_rules(
    *,
    fee: float,
    stoploss: float = -1.0,
    trailing_stop: bool = False,
    trailing_stop_positive: float | None = None,
    trailing_stop_positive_offset: float = 0.0,
    trailing_only_offset_is_reached: bool = False,
    can_short: bool = False,
    candle_minutes: float = 5,
    minimal_roi: Mapping[int, float] | None = None,
    use_exit_signal: bool = True,
    exit_profit_only: bool = False,
    exit_profit_offset: float = 0.0,
    ignore_roi_if_entry_signal: bool = False,
    leverage: float = 1.0,
    liquidation: Sequence[float] = (0.0, 0.0),
    slippage: float = 0.0,
    sized: bool = False,
    least_order: float = 0.1,
    least_amount: float = 0.0,
    exit_timeout_minutes: float = np.inf,
    cooldown_candles: int = 0,
    execution_candles: int = 0,
) -> Rules:
    """Rules from the settings of the same names in a freqtrade strategy."""
    steps = sorted((int(minutes), ratio) for minutes, ratio in (minimal_roi or {}).items())
    return Rules(
        fee=float(fee),
        stoploss=abs(float(stoploss)),
        trailing_stop=bool(trailing_stop),
        trailing_stop_positive=abs(float(trailing_stop_positive or 0)),
        trailing_stop_positive_offset=float(trailing_stop_positive_offset or 0),
        trailing_only_offset_is_reached=bool(trailing_only_offset_is_reached),
        can_short=bool(can_short),
        candle_minutes=float(candle_minutes),
        roi=np.array(steps, dtype=np.float64).reshape(-1, 2),
        use_exit_signal=bool(use_exit_signal),
        least_exit_profit=float(exit_profit_offset) if exit_profit_only else -np.inf,
        roi_skips_entry_candle=bool(ignore_roi_if_entry_signal),
        leverage=float(leverage),
        long_liquidation=float(liquidation[0]),
        short_liquidation=float(liquidation[1]),
        slippage=float(slippage),
        sized=bool(sized),
        least_order=float(least_order),
        least_amount=float(least_amount),
        exit_timeout_minutes=float(exit_timeout_minutes),
        cooldown_candles=int(cooldown_candles),
        execution_candles=int(execution_candles),
    )


@dataclass(frozen=True, eq=False)
class Market:
    """One pair's rows, ready for the simulator."""

    candles: np.ndarray  # (rows,) of CANDLE
    features: np.ndarray  # (rows, features) of float32
    rules: Rules
    first_row: int = 0  # rows before it only fill the first observations
    columns: Mapping[str, np.ndarray] = field(default_factory=dict)  # (rows,) each; for rewards
    feature_names: tuple[str, ...] = ()
    origin: int = 0  # row 0, in candles since 1970; it aligns pairs and times a recurrent memory
    pair: str = ""

    def __post_init__(self) -> None:
        # Kernels do not check their bounds.
        if len(self.features) != len(self.candles):
            raise ValueError(f"{len(self.features)} feature rows, {len(self.candles)} candles")
        if not 0 <= self.first_row < len(self.candles):
            raise ValueError(f"first row {self.first_row} of {len(self.candles)} candles")

    @property
    def last_row(self) -> int:
        return len(self.candles) - 1

    @property
    def n_rows(self) -> int:
        return len(self.candles) - self.first_row

    def between(self, first_row: int, stop_row: int) -> "Market":
        """The same arrays, to be played from `first_row` up to `stop_row`, which is left out."""
        return replace(
            self,
            candles=self.candles[:stop_row],
            features=self.features[:stop_row],
            columns={name: values[:stop_row] for name, values in self.columns.items()},
            first_row=first_row,
        )


def volatility_of(closes: np.ndarray) -> float:
    """Return the standard deviation of one candle's log return."""
    return max(float(np.diff(np.log(closes)).std()), LEAST_VOLATILITY)


def read_only(array: np.ndarray, dtype: np.dtype | type) -> np.ndarray:
    """A contiguous view that no kernel can write to."""
    view = np.ascontiguousarray(array, dtype=dtype).view()
    view.flags.writeable = False
    return view
