"""A portfolio's run made from given weights, with no model: for measuring the report alone."""

import numpy as np

from reinforge.records.fills import Fill
from reinforge.records.ledger import UNDECIDED, Ledger
from reinforge.records.run import Run, RunInfo
from reinforge.records.trades import TradeRecord

WALLET = 10_000.0


def run_of(frames, weights, fee=0.0005, slippage=0.0):
    """Trade to `weights` (rows, pairs) of the equity at each open. NaN keeps the position."""
    opens, rates = (np.column_stack([f[name] for f in frames]) for name in ("open", "funding_rate"))
    amounts, held, cash = np.zeros(opens.shape), np.zeros(len(frames)), WALLET
    for row in range(1, len(opens)):
        cash -= held @ (opens[row] * rates[row])
        wanted = weights[row] * (cash + held @ opens[row]) / opens[row]
        amounts[row] = np.where(np.isnan(wanted), held, wanted)
        values = (amounts[row] - held) * opens[row]
        cash, held = cash - values.sum() - (fee + slippage) * np.abs(values).sum(), amounts[row]

    times = frames[0]["date"].dt.as_unit("s").astype("int64").to_numpy()
    ledgers = {}
    for index, frame in enumerate(frames):
        columns = (each[:, index] for each in (amounts, opens, rates))
        trades = list(_trades(times, *columns, fee, slippage))
        sides = np.sign(amounts[:, index])
        decisions = frame.assign(**UNDECIDED | {"side": sides, "wanted": sides, "window": 1})
        pair = f"P{index}/USDT:USDT"
        ledgers[pair] = Ledger.of(pair, decisions, trades, times[1] - times[0])
    settings = {"rl_config": {"portfolio": {}, "slippage": slippage}}
    info = RunInfo.starting(
        settings=settings, wallet=WALLET, source="simulator", charges_slippage=True, currency="USDT"
    )
    return Run.of("given weights", info, ledgers, [])


def _trades(times, amounts, opens, rates, fee, slippage):
    before = np.r_[0.0, amounts[:-1]]
    funding, fills, first = (-before * opens * rates).cumsum(), [], 0
    for row in np.flatnonzero(amounts != before):
        held, side = before[row], int(np.sign(before[row]))
        if held and held * amounts[row] <= 0:
            fills.append(Fill(times[row], opens[row], -abs(held)))
            values = np.array([fill.amount * fill.price for fill in fills])
            received = funding[row] - funding[first]
            profit = received - side * values.sum() - (fee + slippage) * np.abs(values).sum()
            ratio = profit / values[values > 0].sum()
            closing = times[row], profit, ratio, "exit_signal", False, received, slippage
            yield TradeRecord(side, 1.0, fee, fills, *closing)
            fills, held = [], 0.0
        if amounts[row]:
            first = first if fills else row
            fills.append(Fill(times[row], opens[row], abs(amounts[row]) - abs(held)))
    if fills:
        yield TradeRecord(int(np.sign(amounts[-1])), 1.0, fee, fills, slippage=slippage)
