"""A small bot and its backtest, on candles that each visit the open, a middle and the close.

It is independent of the code that it tests, but for the ledger that books its fills.
"""

from dataclasses import dataclass, field, replace
from datetime import UTC, datetime

import numpy as np
import pandas as pd

from reinforge.records.fills import Fill, dates_of
from reinforge.records.ledger import UNDECIDED, Ledger
from reinforge.records.orders import SentOrder
from reinforge.records.run import Run, RunInfo
from reinforge.records.trades import TradeRecord

HOUR, START, WALLET, COUNT = 3600, datetime(2024, 1, 1, tzinfo=UTC), 10_000.0, 120


@dataclass(frozen=True)
class Conditions:
    """Those of a backtest by default. Rows are of the candle on which an order would fill."""

    fee: float = 0.0005
    slippage: float = 0.0
    price_noise: float = 0.0  # the market's move before an order arrives, for all pairs alike
    funding_factor: float = 1.0
    offline: range = range(0)
    late: range = range(0)
    rejected: range = range(0)
    resting: range = range(0)  # a limit order at the open fills only if the price then goes back
    revised: range = range(0)  # the first pair's last close looked 5% higher
    stopped: range = range(0)  # the first pair's trade is stopped in mid-candle
    forced: range = range(0)  # or the user closes it


@dataclass
class _Pair:
    amount: float = 0.0
    age: int = 0
    cash: float = 0.0  # of the open trade, like its funding
    funding: float = 0.0
    fills: list = field(default_factory=list)
    trades: list = field(default_factory=list)

    def trade_to(self, amount, time, price, fee, **facts):
        """Return the change of cash."""
        spent = 0.0
        for target in (0.0, amount) if self.amount * amount < 0 else (amount,):
            side, change = np.sign(self.amount or target), target - self.amount
            cost = change * price + fee * abs(change) * price
            self.fills.append(Fill(time, price, side * change, **facts.get("fill", {})))
            self.amount, self.cash, spent = target, self.cash - cost, spent + cost
            if not target:
                end = time, self.cash + self.funding, 0.0, "", facts.get("stopped", False)
                self.trades.append(TradeRecord(side, 1.0, fee, self.fills, *end, self.funding))
                self.fills, self.cash, self.funding, self.age = [], 0.0, 0.0, 0
        return -spent


def market(seed, n_pairs=3):
    rng = np.random.default_rng(seed)
    halves = 100 * np.cumprod(1 + rng.normal(0, 0.007, (COUNT * 2 + 1, n_pairs)), axis=0)
    rates = rng.normal(2e-4, 1e-4, (COUNT, n_pairs)) * (np.arange(COUNT) % 8 == 0)[:, None]
    return halves[:-1:2], halves[1::2], halves[2::2], rates


def _decide(forecasts, pairs, prices, equity, is_book):
    """A book trades to a band. A lone pair holds one stake, and a trade at least five candles."""
    held = np.array([pair.amount for pair in pairs])
    if is_book:
        wanted = 20 * (forecasts - forecasts.mean()) - 0.3 * (held @ prices) / equity
        weights = np.where(abs(wanted - held * prices / equity) > 0.1, wanted, np.nan)
        return np.where(np.isnan(weights), held * prices / equity, weights), weights * equity
    ages = np.array([pair.age for pair in pairs])
    sides = np.where(held, np.sign(held) * ((held * forecasts > 0) | (ages < 5)), 0)
    sides = np.where((held == 0) & (abs(forecasts) > 0.004), np.sign(forecasts), sides)
    return sides, np.where(sides == np.sign(held), np.nan, 1000 * sides)


def traded(seed, given=None, is_book=False):
    """Return the run and its orders: a bot's under the `given` Conditions, or else a backtest's."""
    (opens, middles, closes, rates), on = market(seed), given or Conditions()
    pairs, cash, orders = [_Pair() for _ in opens[0]], WALLET, []
    noted = {name: np.full(opens.shape, np.nan) for name in ("action", "forecast", "open_funding")}
    seen, delays, rng = closes.copy(), np.ones(COUNT), np.random.default_rng([seed, 1])
    seen[[row - 1 for row in on.revised], 0] *= 1.05
    for row in range(5, COUNT):
        time, moved = START.timestamp() + HOUR * row, rng.normal(0, on.price_noise)
        equity = cash + np.array([pair.amount for pair in pairs]) @ closes[row - 1]
        forecasts = (seen[row - 1] / seen[row - 5] - 1) / 2
        actions, values = _decide(forecasts, pairs, closes[row - 1], equity, is_book)
        if row in on.offline:
            actions = forecasts = values = np.full(len(pairs), np.nan)
        noted["action"][row - 1], noted["forecast"][row - 1] = actions, forecasts
        delays[row - 1] = HOUR / 2 if row in on.late else 1
        for index, pair in enumerate(pairs):
            received = -pair.amount * opens[row, index] * rates[row, index] * on.funding_factor
            pair.funding, cash = pair.funding + received, cash + received
            if not np.isnan(values[index]):
                amount = values[index] / closes[row - 1, index]
                change, name = amount - pair.amount, f"{row}-{index}"
                price = (middles if row in on.late else opens)[row, index]
                price *= 1 + moved + np.sign(change) * on.slippage
                placed = filled = time + delays[row - 1] * (given is not None)
                is_limit = row in on.resting
                sent = SentOrder(placed, f"P{index}", change, price, is_limit, False, name)
                orders.append(sent._replace(order_id="") if row in on.rejected else sent)
                is_missed = is_limit and change * (middles[row, index] - price) > 0
                if not (is_missed or row in on.rejected):
                    fill = {"order_id": name, "order_time": placed, "is_limit": is_limit}
                    filled += is_limit * HOUR / 2
                    cash += pair.trade_to(amount, filled, price, on.fee, fill=fill)
            if index == 0 and pair.amount and (row in on.stopped or row in on.forced):
                moment, price, name = time + HOUR * 0.6, middles[row, 0], f"{row}-end"
                if row in on.forced:
                    orders.append(SentOrder(moment, "P0", -pair.amount, price, False, True, name))
                facts = {"fill": {"order_id": name}, "stopped": row in on.stopped}
                cash += pair.trade_to(0.0, moment, price, on.fee, **facts)
            pair.age += bool(pair.amount)
            noted["open_funding"][row, index] = pair.funding

    ledgers, dates = {}, pd.date_range(START, periods=COUNT, freq="h")
    for index, pair in enumerate(pairs):
        columns = {name: own[:, index] for name, own in noted.items()}
        if given is None:
            del columns["open_funding"]
        prices = {"open": opens[:, index], "close": seen[:, index], "funding_rate": rates[:, index]}
        decided = {"window": 1, "usable": ~np.isnan(columns["action"]), "delay": delays}
        table = pd.DataFrame({"date": dates, **prices, **UNDECIDED, **columns, **decided})
        still_open = [TradeRecord(np.sign(pair.amount), 1.0, on.fee, pair.fills)] * bool(pair.fills)
        ledgers[f"P{index}"] = Ledger.of(f"P{index}", table[4:], pair.trades + still_open, HOUR)
    settings = {"rl_config": {"portfolio": {} if is_book else None}}
    info = RunInfo.starting(settings=settings, wallet=WALLET, currency="USDT")
    run = Run.of("toy", info, ledgers, [])
    if given is not None:
        run = replace(run, info=info.model_copy(update={"kind": "live"}))
    sent = pd.DataFrame(orders, columns=SentOrder._fields)
    return run, sent.assign(date=dates_of(sent["time"].to_numpy()))
