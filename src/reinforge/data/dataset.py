"""The candles, features and trading rules of one or more pairs."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from numbers import Real

import pandas as pd

from reinforge.data.candles import infer_ticks, read_candles, timestamps
from reinforge.data.computed import (
    FeatureFunction,
    compute_features,
    has_finished_columns,
    screened,
)
from reinforge.data.expected_funding import expected_funding
from reinforge.data.frames import candle_length, clean_frame, with_gaps_filled
from reinforge.data.impact import with_impact
from reinforge.data.lookahead import Findings, LookaheadCheck
from reinforge.data.pair import PairData
from reinforge.data.rules import StrategyRules
from reinforge.data.signals import SIGNALS, signal_bits
from reinforge.errors import DataError, SettingsError
from reinforge.settings.root import Settings
from reinforge.sim.market import Rules

_HIGHEST_FEE = 0.02


class Dataset:
    """What `train`, `walk_forward` and the environments run on.

    Make one with `Dataset.from_frames`, or with `reinforge.load_dataset` from a freqtrade config.
    """

    def __init__(
        self,
        pairs: Sequence[PairData],
        timerange: str | None = None,
        check: Callable[[], Findings] = Findings,
        wallet: float | None = None,
        slots: int | None = None,
    ) -> None:
        """`check` returns what is known of look-ahead. It is called once, before a training."""
        self._pairs = sorted(pairs, key=lambda data: data.pair)
        self._timerange, self._check = timerange, check
        # A portfolio's starting money, and how many pairs it may hold.
        self._wallet, self._slots = wallet or len(pairs) * self._pairs[0].stake or 1.0, slots

    @classmethod
    def from_frames(
        cls,
        frames: Mapping[str, pd.DataFrame],
        fee: float | Mapping[str, float],
        *,
        features: FeatureFunction | None = None,
        can_short: bool = False,
        stoploss: float = -1.0,
        minimal_roi: Mapping[int, float] | None = None,
        trailing_stop: bool = False,
        trailing_stop_positive: float | None = None,
        trailing_stop_positive_offset: float = 0.0,
        trailing_only_offset_is_reached: bool = False,
        cooldown_candles: int = 0,
        stake_amount: float | None = None,
        wallet: float | None = None,
    ) -> "Dataset":
        """Build a dataset from one DataFrame for each pair.

        A frame has the columns `date`, `open`, `high`, `low` and `close`, and features, whose names
        contain "%". An optional `funding_rate` is what a long pays at that candle's open.

        `features` computes them: it takes a pair's frame, and returns it with those columns. It is
        also given `pair` and all the `frames`, if it has such parameters. It is checked for
        look-ahead, which finished columns cannot be.

        `fee` is the ratio charged on each fill, for all pairs or by pair. `cooldown_candles` is a
        CooldownPeriod's `stop_duration_candles`. The other arguments are a freqtrade strategy's.
        Market impact needs `stake_amount`, and a `volume` column in the base currency. The
        action space "execution" works the signals in `enter_long`, `exit_long` and their like.
        A portfolio starts with `wallet`: by default a `stake_amount` for each pair, or else 1.
        """
        if not isinstance(frames, Mapping) or not frames:
            raise DataError('Give the frames by pair, as in {"BTC/USDT": frame}.')
        cleaned = {
            pair: clean_frame(frame, pair, has_features=features is None)
            for pair, frame in frames.items()
        }
        lengths = {pair: candle_length(frame, pair) for pair, frame in cleaned.items()}
        if len(set(lengths.values())) > 1:
            shown = ", ".join(f"{pair} {length}" for pair, length in lengths.items())
            raise DataError(f"The date columns differ in timeframe: {shown}. Resample them to one.")

        for name, money in {"stake_amount": stake_amount, "wallet": wallet}.items():
            if money is not None and not (isinstance(money, Real) and 0 < money < math.inf):
                raise SettingsError(f"{name} is {money!r}. Give a positive number.")
        given = StrategyRules.checked(
            can_short=can_short,
            stoploss=stoploss,
            minimal_roi=minimal_roi,
            trailing_stop=trailing_stop,
            trailing_stop_positive=trailing_stop_positive,
            trailing_stop_positive_offset=trailing_stop_positive_offset,
            trailing_only_offset_is_reached=trailing_only_offset_is_reached,
            cooldown_candles=cooldown_candles,
        )
        check, is_given = LookaheadCheck(), any(map(has_finished_columns, cleaned.values()))
        if features is not None:
            cleaned = compute_features(features, cleaned, check)
        pairs, stake = [], stake_amount or (wallet or 0.0) / len(lengths)
        for pair, length in lengths.items():
            rules = given.for_pair(_fee_of(fee, pair), length.total_seconds() / 60)
            pairs.append(_with_candles(pair, cleaned[pair], rules, stake))
        return cls(pairs, check=partial(screened, check, pairs, is_given), wallet=wallet)

    @property
    def pairs(self) -> list[str]:
        """The pairs' names, in alphabetical order."""
        return [data.pair for data in self._pairs]

    @property
    def frames(self) -> dict[str, pd.DataFrame]:
        """A copy of each pair's frame."""
        return {data.pair: data.frame.copy() for data in self._pairs}

    def __repr__(self) -> str:
        sizes = ", ".join(f"{data.pair}: {len(data.frame)} rows" for data in self._pairs)
        return f"Dataset({sizes})"

    @cached_property
    def _findings(self) -> Findings:
        return self._check()

    def _pairs_under(self, settings: Settings) -> list[PairData]:
        """Return the pairs with the rules that `rl_config` sets."""
        rl, pairs = settings.rl, []
        for data in self._pairs:
            if data.rules.short_liquidation and data.rules.leverage != rl.leverage:
                raise SettingsError(
                    f"The dataset's liquidation prices are for leverage {data.rules.leverage:g}, "
                    f"and rl_config.leverage is {rl.leverage:g}. Load it again with that leverage."
                )
            rules = data.rules._replace(
                sized=rl.sized,
                leverage=float(rl.leverage),
                slippage=float(rl.slippage),
                execution_candles=rl.order_candles,
                least_order=max(data.rules.least_order, rl.dead_band),
            )
            pairs.append(with_impact(replace(data, rules=rules), rl))
        return pairs


def pair_data(pair: str, frame: pd.DataFrame, rules: Rules) -> PairData:
    """Check a user's frame, and return it as the data of a pair with known rules."""
    frame, minutes = clean_frame(frame, pair), rules.candle_minutes
    if len(frame) > 1 and (length := candle_length(frame, pair)) != pd.Timedelta(minutes=minutes):
        raise DataError(f"{pair}'s date column has steps of {length}, not of {minutes:g} minutes.")
    return _with_candles(pair, frame, rules, rules.stake)


def _with_candles(pair: str, frame: pd.DataFrame, rules: Rules, stake: float) -> PairData:
    frame = with_gaps_filled(frame, pd.Timedelta(minutes=rules.candle_minutes), pair)
    candles = read_candles(frame, infer_ticks(frame), pair)
    candles["cooldown"] = rules.cooldown_candles
    if "funding_rate" in frame:
        opens, rates = timestamps(frame["date"]), frame["funding_rate"].fillna(0.0).to_numpy(float)
        candles["funding"] = rates * candles["open"]
        candles["expected_funding"] = expected_funding(
            opens, rates, opens, 60 * rules.candle_minutes
        )
        candles["settles_funding"] = True
    signals = signal_bits(frame, rules) if any(name in frame for name in SIGNALS) else None
    return PairData(pair, frame, candles, rules, stake=stake, signals=signals)


def _fee_of(fee: float | Mapping[str, float], pair: str) -> float:
    own = fee.get(pair) if isinstance(fee, Mapping) else fee
    if not (isinstance(own, Real) and abs(float(own)) <= _HIGHEST_FEE):
        raise DataError(f"{pair}'s fee is {own!r}. Give a ratio for each fill: 0.001 is 0.1%.")
    return float(own)
