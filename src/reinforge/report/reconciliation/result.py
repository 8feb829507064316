"""The difference between a bot and its backtest, in figures and in words."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from reinforge.errors import ReinforgeError
from reinforge.records.run import Run
from reinforge.report.reconciliation.evidence import LABELS, Grid
from reinforge.report.reconciliation.slippage import FEWEST_CANDLES, LEVEL, Slippage
from reinforge.report.reconciliation.splitting import split

_ROUNDING = 1e-6  # of the largest position; freqtrade rounds amounts and profits to 8 places
_BASIS_POINTS = 1e4


class Share(NamedTuple):
    """One cause's part of the difference."""

    cause: str
    money: float  # the bot's gain less the backtest's, in the stake currency
    first: pd.Timestamp | None  # the first candle on which it made a difference


@dataclass(frozen=True, eq=False)
class Reconciliation:
    """Money is in the stake currency. Open trades count at the last close."""

    bot: Run
    backtest: Run
    gains: pd.DataFrame  # candles by "backtest" and "bot"
    causes: pd.DataFrame  # candles by cause; each row adds up to the difference of `gains`
    shares: list[Share]  # every cause, the largest first
    slippage: Slippage | None
    backtest_fee: float
    cautions: tuple[str, ...] = ()

    @classmethod
    def of(
        cls, bot: Run, backtest: Run, orders: pd.DataFrame, cautions: tuple[str, ...] = ()
    ) -> "Reconciliation":
        """`orders` are the bot's, from `records.orders`."""
        dates, seconds = _shared_candles(bot, backtest)
        pairs = sorted({*bot.candles, *backtest.candles})
        ours, theirs = (Grid(run, dates, pairs, seconds) for run in (bot, backtest))
        gains = pd.DataFrame({"backtest": theirs("gain").sum(1), "bot": ours("gain").sum(1)}, dates)
        causes = pd.DataFrame(split(ours, theirs, orders), dates, list(LABELS.values()))
        least = _ROUNDING * max(np.abs(each("held")).max() for each in (ours, theirs))
        shares = []
        for name, money in causes.items():
            # What is only booked on another candle, as funding may be, makes no difference.
            differs = money.cumsum().abs() > least
            first = differs.idxmax() if differs.iloc[-1] else None
            shares.append(Share(name, float(money.sum()), first))
        shares.sort(key=lambda share: -abs(share.money) * (share.first is not None))
        fee = theirs("fees").sum() / (theirs("traded").sum() or np.nan)
        return cls(bot, backtest, gains, causes, shares, Slippage.of(ours, orders), fee, cautions)

    @property
    def found(self) -> list[Share]:
        """The causes that made a difference."""
        return [share for share in self.shares if share.first is not None]

    @property
    def difference(self) -> float:
        return float(self.gains["bot"].sum() - self.gains["backtest"].sum())

    @property
    def headline(self) -> str:
        if not self.found:
            return "No difference"
        return f"The largest cause is {self.found[0].cause}"

    @property
    def summary(self) -> str:
        (first, last), made = self.gains.index[[0, -1]], self.gains.sum()
        text = (
            f"From {first:%F %R} to {last:%F %R} the bot made {self.money(made['bot'])}, and a "
            f"backtest of its models {self.money(made['backtest'])}."
        )
        if not self.found:
            return text
        share = self.difference / self.bot.info.wallet
        return (
            f"{text} The difference is {self.money(self.difference)}, {share:+.2%} of the wallet."
        )

    @property
    def notes(self) -> list[str]:
        """A paragraph on slippage, and one on limit orders if there were any."""
        return list(self._notes())

    def money(self, amount: float) -> str:
        """Cents are enough unless the wallet is counted in a dear coin."""
        decimals = max(2, 5 - int(np.log10(self.bot.info.wallet)))
        return f"{round(amount, decimals) + 0.0:+,.{decimals}f} {self.bot.info.currency}"

    def _notes(self) -> Iterator[str]:
        if (slippage := self.slippage) is None:
            yield "Slippage is unknown: the bot has filled no order at a candle's open."
            return
        text = f"Slippage was {_points(slippage.value)} basis points in {slippage.n_orders} orders"
        if np.isnan(slippage.low):
            yield f"{text}. A setting needs orders on {FEWEST_CANDLES} candles."
        else:
            stated, (low, high) = self.backtest.slippage_rate, map(_points, slippage[1:3])
            yield (
                f"{text} ({LEVEL:.0%} interval {low} to {high}). "
                f"Set freqai.rl_config.slippage to {_ratio(max(slippage.value, 0))}. It is now "
                f"{_ratio(stated)}."
            )
        if not (limits := slippage.limit_orders):
            return
        text = (
            f"Of {limits.n_orders} limit orders' value, {limits.filled:.0%} filled in its candle."
        )
        if 0 < limits.filled < 1:
            text += (
                f" By the close the price had moved {_points(limits.move_if_filled, '+')} basis "
                f"points in the favour of what filled, and {_points(limits.move_if_missed, '+')} "
                "of what did not. The slippage includes that adverse selection."
            )
        if np.isfinite(limits.fee + self.backtest_fee):
            text += (
                f" They paid a fee of {limits.fee:.3%}, and the backtest {self.backtest_fee:.3%}."
            )
        yield text


def _shared_candles(bot: Run, backtest: Run) -> tuple[pd.DatetimeIndex, float]:
    """Return their dates and their length in seconds."""
    dates = backtest.gains.index
    if len(dates) > 1:
        length = (dates[1:] - dates[:-1]).min()
        # A save may have come between two pairs' decisions on the bot's last candle.
        ends = pd.Series([rows["date"].iloc[-1] for rows in bot.candles.values()])
        last = ends[ends >= ends.max() - length].min()
        dates = dates[:-1]  # on which freqtrade closes what is left
        if len(shared := dates[(dates >= bot.gains.index[0]) & (dates <= last)]):
            return shared, length.total_seconds()
    periods = (
        f"{run.gains.index[0]:%F %R} to {run.gains.index[-1]:%F %R}" for run in (bot, backtest)
    )
    raise ReinforgeError(
        f"The bot and the backtest share no candles: they cover {' and '.join(periods)}. Get the "
        "bot's with `freqtrade download-data`."
    )


def _points(ratio: float, sign: str = "") -> str:
    return f"{round(_BASIS_POINTS * ratio, 2) + 0.0:{sign}.2f}"


def _ratio(value: float) -> str:
    return np.format_float_positional(round(value, 6) + 0.0, trim="-")
