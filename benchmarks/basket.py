"""The basket example on real candles, beside buy-and-hold and a trend rule.

python -m benchmarks.basket DATADIR FOLDER [--until 20250101]

The backtest is kept in FOLDER, and is not made again. All three are valued alike: a wallet of one
stake for each pair, where every trade opens with a stake and every fill pays the fee and slippage.
"""

import argparse
import json
from pathlib import Path

import numpy as np
import pandas as pd
from freqtrade.data.btanalysis import load_backtest_data, load_backtest_stats
from freqtrade.data.history import load_pair_history

from benchmarks.user_dir import UserDir
from reinforge.cli.init import BASKET_CONFIG, template

FEE, FIRST, LATER = 0.001, "20210101", "20250101"
# With candles from 2018, freqtrade keeps January for the strategy's start-up, so none is given it.
VALUED_FROM = "20210201"
EXAMPLE = json.loads(template(BASKET_CONFIG))
PAIRS = EXAMPLE["exchange"]["pair_whitelist"]
COST = FEE + EXAMPLE["freqai"]["rl_config"]["slippage"]
TREND_CANDLES = 720


def backtest(folder, datadir, until):
    """Return the example's trades in `freqtrade backtesting`, and print both balances."""
    user, results = UserDir(folder, PAIRS, "1h", datadir), folder / "backtest_results"
    user.config |= {key: value for key, value in EXAMPLE.items() if key != "exchange"}
    if not any(results.glob("*.zip")):
        result = user.configure(fee=FEE).backtest(f"{FIRST}-{until}", strategy="BasketStrategy")
        (folder / "backtest.log").write_text(result.log)
        result.succeeded()
    stats, run = load_backtest_stats(results)["strategy"]["BasketStrategy"], user.load_run()
    balance = stats["starting_balance"] * (1 + run.total_return)
    print(f"freqtrade's balance is {stats['final_balance']:.2f}, and the report's {balance:.2f}.")
    print(run.verdict)
    return load_backtest_data(results)


def trades_of(wanted, opens):
    """Turn the wish to be long at each candle's close, (dates, pairs), into trades."""
    rows = []
    for pair in wanted:
        prices = opens[pair].dropna()
        held = wanted[pair].shift(fill_value=False)[prices.index].to_numpy()[:-1]
        changes = np.flatnonzero(np.diff(held.astype(int), prepend=0, append=0))
        for start, stop in changes.reshape(-1, 2):
            rows.append((pair, prices.index[start], prices.index[stop], prices.iloc[stop]))
    return pd.DataFrame(rows, columns=["pair", "open_date", "close_date", "close_rate"])


def hourly_gains(trades, opens):
    """Return each hour's gain and the value invested, as shares of the starting wallet."""
    gains, held = np.zeros((2, len(opens)))
    for trade in trades.itertuples():
        start, stop = opens.index.searchsorted([trade.open_date, trade.close_date])
        prices = np.r_[opens[trade.pair].iloc[start : stop + 1], trade.close_rate]
        values = prices / prices[0]
        gains[start : stop + 1] += np.diff(values)
        np.subtract.at(gains, [start, stop], COST * values[[0, -1]])
        held[start:stop] += values[:-2]
    return pd.DataFrame({"gain": gains, "held": held}, opens.index) / len(PAIRS)


def describe(hours, n_trades):
    days = hours["gain"].resample("D").sum()
    equity = 1 + hours["gain"].cumsum()
    sharpe = f"{days.mean() / days.std() * np.sqrt(365):.2f}" if days.any() else "none"
    drawdown = 1 - (equity / equity.cummax().clip(lower=1)).min()
    figures = f"{equity.iloc[-1] - 1:+.0%} | {drawdown:.0%} | {hours['held'].mean():.0%}"
    return f"{sharpe} | {figures} | {n_trades:,}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("datadir", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--until", default="20260515")
    options = parser.parse_args()
    datadir, until = options.datadir.resolve(), options.until
    example = backtest(options.folder.resolve(), datadir, until)

    candles = {pair: load_pair_history(pair, "1h", datadir).set_index("date") for pair in PAIRS}
    opens, closes = (
        pd.DataFrame({pair: rows[price] for pair, rows in candles.items()})
        for price in ("open", "close")
    )
    # Looked at once a day, at midnight.
    is_above = closes > closes.rolling(TREND_CANDLES).mean()
    trend = is_above[is_above.index.hour == 23].reindex(closes.index, method="ffill") == 1
    first, later, last = (pd.Timestamp(day, tz="UTC") for day in (VALUED_FROM, LATER, until))
    for start, stop in [(first, min(later, last)), *[(later, last)] * (last > later)]:
        print(f"\n| {start:%F} to {stop:%F} | Sharpe | return | drawdown | invested | trades |")
        print("|---|---|---|---|---|---|")
        everyone = {
            "the basket example": example,
            "the trend rule": trades_of(trend, opens[start:stop]),
            "buy and hold": trades_of(closes.notna(), opens[start:stop]),
        }
        for name, trades in everyone.items():
            hours = hourly_gains(trades, opens)[start:stop]
            opened = ((trades["open_date"] < stop) & (trades["close_date"] >= start)).sum()
            print(f"| {name} | {describe(hours, opened)} |")


if __name__ == "__main__":
    main()
