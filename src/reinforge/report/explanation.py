"""Why a pair was held as it was at one moment of a run."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from difflib import get_close_matches
from typing import Any

import numpy as np
import pandas as pd

from reinforge.data.features import OWN_PAIR
from reinforge.errors import ReinforgeError
from reinforge.models.model import POOLED
from reinforge.records.candles import EFFECT_COLUMNS, FEATURE_COLUMNS
from reinforge.records.fills import join_fills
from reinforge.records.run import Run
from reinforge.report.names import describe_bound, with_colons

OTHERS = "other features"
_ROUNDING = 1e-5  # of the parts, which are stored in single precision


@dataclass(frozen=True, eq=False, repr=False)
class Explanation:
    """The decision that a candle's position follows from. Returns and costs are ratios."""

    pair: str
    date: pd.Timestamp  # of the candle; the decision was made at the close before it
    weight: float  # the signed share of equity that was held during it
    forecast: float  # the expected return a candle; NaN without one
    by_feature: pd.Series  # its largest parts, and the rest; they add up to `forecast`
    # In a portfolio, what one more unit of weight cost in risk, a candle. Otherwise the pair's
    # volatility a candle.
    risk: float
    cost: float  # of a fill
    bound: str  # the limit or rule that bound, or ""
    fills: pd.DataFrame  # of the latest candle with any, up to this one
    is_portfolio: bool
    lacks: tuple[str, ...] = ()

    @classmethod
    def of(cls, run: Run, pair: str, moment: str | datetime | None = None) -> "Explanation":
        """Explain the candle that `moment` falls in, in UTC by default, or else the last one."""
        candles = _candles(run, pair)
        index = _index(candles["date"], moment, pair)
        row = candles.iloc[index]
        traded = candles["date"].iloc[: index + 1][candles["traded"].iloc[: index + 1] > 0]
        fills = join_fills([] if run.fills is None else [run.fills[run.fills["pair"] == pair]])
        owners = candles["date"].searchsorted(fills["date"], side="right") - 1
        last = candles["date"].searchsorted(traded.iloc[-1]) if len(traded) else -2
        forecast, risk, cost = (
            float(row.get(name, np.nan)) for name in ("forecast", "risk", "cost")
        )
        return cls(
            pair,
            row["date"],
            float(run.weights.at[row["date"], pair]),
            forecast,
            _parts(row, forecast, pair),
            risk,
            cost,
            _bound(run, pair, row),
            fills[owners == last].reset_index(drop=True),
            run.is_portfolio,
            tuple(run.lacks) if np.isnan(row.get("slipped", 0.0)) else (),
        )

    def __repr__(self) -> str:
        return "\n".join(self._lines())

    def _lines(self) -> Iterator[str]:
        side = "long" if self.weight > 0 else "short"
        held = f"{side}, at {abs(self.weight):.2%} of equity" if self.weight else "not held"
        yield f"{self.pair} was {held}, during the candle of {self.date:%F %R}."
        if np.isnan(self.forecast):
            yield "Forecast: none."
        else:
            yield f"Forecast: {_points(self.forecast)} basis points a candle."
            width = max(map(len, self.by_feature.index), default=0)
            for name, effect in self.by_feature.items():
                yield f"  {name:<{width}}  {_points(effect):>9}"
        if np.isfinite(self.risk) and self.is_portfolio:
            yield f"Risk: {_points(self.risk)} basis points a candle for holding more."
        elif np.isfinite(self.risk):
            yield f"Risk: a volatility of {1e4 * self.risk:.1f} basis points a candle."
        if np.isfinite(self.cost):
            yield f"Cost: {1e4 * self.cost:.1f} basis points for a fill."
        yield f"Bound by {describe_bound(self.bound)}."
        for fill in self.fills.itertuples():
            verb = "bought" if fill.amount > 0 else "sold"
            yield (
                f"Last traded at {fill.date:%F %R}: {verb} {abs(fill.amount):.6g} at "
                f"{fill.price:.6g} ({fill.reason})."
            )
        if self.lacks:
            yield f"An earlier release recorded this candle, so it lacks {'; '.join(self.lacks)}."


def _candles(run: Run, pair: str) -> pd.DataFrame:
    if pair not in run.candles:
        nearest = get_close_matches(str(pair), run.candles, n=1)
        cure = f"Did you mean {nearest[0]}?" if nearest else f"It has {', '.join(run.candles)}."
        raise ReinforgeError(f"The run {run.info.id} has no pair {pair}. {cure}")
    return run.candles[pair]


def _index(dates: pd.Series, moment: Any, pair: str) -> int:
    if moment is None:
        return len(dates) - 1
    try:
        date = pd.to_datetime(moment, utc=True)
    except (TypeError, ValueError) as error:
        raise ReinforgeError(f"{moment!r} is no moment. Write it like 2024-03-01T14:00.") from error
    index = (
        int(dates.searchsorted(date.floor("ms"), side="right")) - 1 if date is not pd.NaT else -1
    )
    length = dates.diff().min() if len(dates) > 1 else pd.Timedelta(seconds=1)
    if index < 0 or date >= dates.iloc[index] + length:
        raise ReinforgeError(
            f"The run has no candle of {pair} at {moment}. Its candles run from "
            f"{dates.iloc[0]:%F %R} to {dates.iloc[-1]:%F %R}."
        )
    return index


def _parts(row: pd.Series, forecast: float, pair: str) -> pd.Series:
    parts = {
        with_colons(row[feature].replace(OWN_PAIR, pair)): float(row[effect])
        for feature, effect in zip(FEATURE_COLUMNS, EFFECT_COLUMNS, strict=True)
        if isinstance(row.get(feature), str) and np.isfinite(forecast)
    }
    rest = forecast - sum(parts.values())
    if abs(rest) > _ROUNDING * sum(map(abs, parts.values())):
        parts[OTHERS if parts else "all features"] = rest
    return pd.Series(parts, dtype=np.float64)


def _bound(run: Run, pair: str, row: pd.Series) -> str:
    """A portfolio's decision names its own. A lone pair's follows from what was recorded."""
    if np.isnan(row["action"]) and run.info.kind == "live" and not run.lacks:
        return "offline"
    if not row["window"]:
        return "no_model"
    if row["refused"]:
        return f"a refusal, by {row['refused'].replace('unknown', 'an unknown cause')}"
    if run.is_portfolio:
        return row["bound"] if isinstance(row.get("bound"), str) else ""
    if not row["usable"]:
        return "restricted"
    records = [
        each for each in run.records if each.window == row["window"] and each.pair in (pair, POOLED)
    ]
    if not row["held"] and (row["forecast"] == 0 or any(each.stands_aside for each in records)):
        return "no_edge"
    if np.isnan(row["forecast"]):
        return "agent"
    is_sized = run.info.settings.get("rl_config", {}).get("action_space") == "target"
    if row["held"] * row["forecast"] > 0 and (not is_sized or abs(row["action"]) >= 1):
        return "stake"
    return "" if row["traded"] else "cost"


def _points(ratio: float) -> str:
    return f"{1e4 * ratio:+.3f}"
