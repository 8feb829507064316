"""Splitting the difference between a bot's gains and its backtest's by cause.

Where the two hold other amounts, that gap belongs to the causes that opened it, and so does all
that it earns, pays in funding and costs to close. A trade that differs only because the positions
do already is a consequence, and has the same causes.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from reinforge.report.reconciliation.evidence import NO_CAUSE, Cause, Evidence, Grid

_ONLY = np.eye(len(Cause))  # the shares of a single cause
_SAME = 1e-9  # two amounts or prices that differ by a smaller ratio are equal
_SMALL = 0.02  # of a position: a smaller gap changes no later decision of one pair
_REMEMBERED_CANDLES = 16  # for which an ended trade bears on the pair's decisions


def split(bot: Grid, backtest: Grid, orders: pd.DataFrame) -> np.ndarray:
    """Return (dates, causes): the bot's gain less the backtest's, in the stake currency."""
    evidence = Evidence(bot, backtest, orders)
    opens, closes = (_either(backtest, bot, name) for name in ("open", "close"))
    ours = _Trading.of(bot, opens, bot.fills["prompt"] & ~evidence.forced_fills)
    theirs = _Trading.of(backtest, opens, backtest.fills["prompt"])
    charged = backtest if theirs.values.any() else bot
    fee = charged("fees").sum() / (charged("traded").sum() or 1.0)

    # What one unit that is held into a candle earns up to its open, and from there to its close.
    funding = -opens * backtest("funding_rate")
    to_open = opens - np.r_[opens[:1], closes[:-1]] + funding
    to_close = closes - opens
    # The rest of what trading otherwise costs: fees on other amounts, and fills in mid-candle.
    costs = fee * (ours.values - theirs.values) + ours.later - theirs.later

    gaps = _Gaps(ours, theirs, evidence, opens)
    money = np.zeros((len(opens), len(Cause)))
    for row in range(len(opens)):
        money[row] = to_open[row] @ gaps.amounts
        for pair, shares in gaps.advance(row).items():
            money[row] -= costs[row, pair] * shares
        money[row] += to_close[row] @ gaps.amounts

    gap_before, gap = ours.before - theirs.before, ours.after - theirs.after
    paid = {
        Cause.PRICES: theirs.prompt - ours.prompt,
        Cause.FEES: backtest("fees") - bot("fees") + fee * (ours.values - theirs.values),
        Cause.FUNDING: bot("funding") - backtest("funding") - gap_before * funding,
    }
    explained = gap_before * to_open + gap * to_close - costs + sum(paid.values())
    # The bot valued its positions at the closes that it saw. The rest is dust and rounding.
    rest = bot("gain") - backtest("gain") - explained
    is_revalued = evidence.other_candles.copy()
    is_revalued[1:] |= evidence.other_candles[:-1]
    paid |= {Cause.INPUTS: rest * is_revalued, Cause.ROUNDING: rest * ~is_revalued}
    for cause, cells in paid.items():
        money[:, cause] += cells.sum(axis=1)
    return money


def _either(first: Grid, second: Grid, price: str) -> np.ndarray:
    """Return a price as `first` has it, or else `second`, or else as it last was."""
    known = pd.DataFrame(first(price, np.nan)).fillna(pd.DataFrame(second(price, np.nan)))
    return known.ffill().bfill().fillna(0.0).to_numpy()


class _Trading(NamedTuple):
    """One run's amounts and fills, (dates, pairs)."""

    before: np.ndarray  # the amount held into the candle
    after: np.ndarray
    values: np.ndarray  # of the fills
    prompt: np.ndarray  # what the fills at the open paid over its price
    later: np.ndarray  # and the other fills

    @classmethod
    def of(cls, grid: Grid, opens: np.ndarray, is_prompt: pd.Series) -> "_Trading":
        fills, after = grid.fills, grid("amount")
        first = after[:1] - grid.total(fills, fills["amount"])[:1]
        paid = fills["amount"] * (fills["price"] - opens[fills["row"], fills["column"]])
        parts = grid.total(fills, paid * is_prompt), grid.total(fills, paid * ~is_prompt)
        return cls(np.r_[first, after[:-1]], after, grid("traded"), *parts)


class _Gaps:
    """The bot's amounts less the backtest's, by pair and cause, from candle to candle."""

    def __init__(
        self, ours: _Trading, theirs: _Trading, evidence: Evidence, prices: np.ndarray
    ) -> None:
        self._ours, self._theirs, self._evidence, self._prices = ours, theirs, evidence, prices
        self._gaps = ours.after - theirs.after
        self._is_busy = (ours.values > 0) | (theirs.values > 0)
        self._is_busy |= self._gaps != ours.before - theirs.before
        self.amounts = np.outer(ours.before[0] - theirs.before[0], _ONLY[Cause.START])
        # By pair, the causes of how its present or latest trades differ, and the row when they did.
        self._blamed = dict.fromkeys(np.flatnonzero(self.amounts.any(1)), _ONLY[Cause.START])
        self._last_traded = np.zeros(len(self.amounts))
        self._has_slipped = np.zeros(len(self.amounts), np.bool_)  # in its present trade
        self._latest: np.ndarray | None = None  # the causes of the last difference in any pair

    def advance(self, row: int) -> dict[int, np.ndarray]:
        """Go through the row's fills. Return each pair's shares of what they cost, by cause."""
        if not (pairs := np.flatnonzero(self._is_busy[row]).tolist()):
            return {}
        values = self._prices[row] @ np.abs(self.amounts)
        of_book = values / values.sum() if values.any() else None
        return {pair: self._trade(row, pair, of_book) for pair in pairs}

    def _trade(self, row: int, pair: int, of_book: np.ndarray | None) -> np.ndarray:
        ours, theirs, own = self._ours, self._theirs, self.amounts[pair]
        cell, before, after = (row, pair), own.sum(), self._gaps[row, pair]
        held = [side[cell] for each in (ours, theirs) for side in (each.before, each.after)]
        traded = max(ours.values[cell], theirs.values[cell]) / self._prices[cell]
        size = max(*np.abs(held), traded / 2)
        if not (ours.before[cell] or theirs.before[cell]):
            self._has_slipped[pair] = False
            is_alike = ours.values[cell] and theirs.values[cell] and abs(after) < _SMALL * size
            if is_alike or row - self._last_traded[pair] > _REMEMBERED_CANDLES:
                self._blamed.pop(pair, None)
        self._last_traded[pair] = row
        self._has_slipped[pair] |= abs(ours.prompt[cell]) > _SAME * ours.values[cell]

        kept = min(after / before, 1.0) if before * after > 0 else 0.0
        closed, opened = abs(before) * (1 - kept), after - before * kept
        old = own / before if before else np.zeros_like(own)
        new = self._shares(row, pair, of_book, is_small=abs(opened) < _SMALL * size)
        self.amounts[pair] = own * kept + opened * new
        is_off_time = abs(ours.later[cell] - theirs.later[cell]) > _SAME * ours.values[cell]
        if abs(opened) >= _SMALL * size or is_off_time:
            self._blamed[pair] = self._latest = new if closed < size / 2 else old
        inherited = min(closed / max(traded, closed + abs(opened)), 1.0) if closed else 0.0
        return inherited * old + (1 - inherited) * new

    def _shares(
        self, row: int, pair: int, of_book: np.ndarray | None, is_small: bool
    ) -> np.ndarray:
        """Return the causes of whatever is newly different about the pair's fills on this row."""
        evidence, cell, blamed = self._evidence, (row, pair), self._blamed.get(pair)
        is_book = evidence.is_portfolio
        if (event := evidence.events[cell]) != NO_CAUSE:
            return _ONLY[event]
        # Another entry has other stops, and a pair's agent sees its own trade.
        if blamed is not None and not is_book:
            return blamed
        if (event := evidence.within_the_candle[cell]) != NO_CAUSE:
            return _ONLY[event]
        is_same = evidence.same_decision[cell]
        if evidence.other_inputs[cell] and not is_same:
            return _ONLY[Cause.INPUTS]
        if is_book and of_book is not None:
            return of_book
        if evidence.by_other_trades[cell] and self._latest is not None:
            return self._latest
        if is_same and not is_small and not self._ours.values[cell]:
            return _ONLY[Cause.UNFILLED]  # by the wallet, a callback or the least order
        if evidence.slightly_other_inputs[cell]:
            return _ONLY[Cause.INPUTS]
        if self._has_slipped.any() if is_book else self._has_slipped[pair]:
            return _ONLY[Cause.PRICES]
        return _ONLY[Cause.ROUNDING if is_same or is_book else Cause.INPUTS]
