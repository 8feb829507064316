"""The basket example on real candles, beside buy-and-hold, a trend rule and PPO on each pair.

python -m benchmarks.basket DATADIR FOLDER [--until 20250101] [--ppo-source SRC]

The two backtests' trades are kept in FOLDER, and are not made again. All four are valued alike:
one stake for each pair, kept constant, by the hour, less the fee on each fill.
"""

import argparse
import json
import os
from contextlib import nullcontext
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
from freqtrade.data.history import load_pair_history

from benchmarks.user_dir import UserDir
from reinforge.cli.init import BASKET_CONFIG, template

FEE, FIRST, LATER = 0.001, "20210101", "20250101"
# With candles from 2018, freqtrade keeps January for the strategy's start-up, so none is given it.
VALUED_FROM = "20210201"
EXAMPLE = json.loads(template(BASKET_CONFIG))
PAIRS = EXAMPLE["exchange"]["pair_whitelist"]
# Each pair alone, with the defaults. A pair that was not listed yet is left out of a window.
PPO = {"backtest_period_days": 365, "rl_config": {"skip_failed_windows": True}}
TREND_CANDLES = 720


def backtest(folder, datadir, until, changes, source=None):
    """Return the trades of `freqtrade backtesting`, with Reinforge from `source` if it is given."""
    if not (stored := folder / "trades.feather").exists():
        user = UserDir(folder, PAIRS, "1h", datadir).configure(fee=FEE)
        user.config["freqai"] = EXAMPLE["freqai"] | changes
        with patch.dict(os.environ, PYTHONPATH=str(source)) if source else nullcontext():
            result = user.backtest(f"{FIRST}-{until}", strategy="BasketStrategy")
        (folder / "backtest.log").write_text(result.log)
        columns = ["pair", "open_date", "close_date", "close_rate"]
        result.succeeded().trades[columns].to_feather(stored)
    return pd.read_feather(stored)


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


def hourly_returns(trades, opens):
    """Return the hourly returns of the whole wallet, and the share of it that is invested."""
    returns, held = np.zeros((2, len(opens)))
    for trade in trades.itertuples():
        start, stop = opens.index.searchsorted([trade.open_date, trade.close_date])
        prices = np.r_[opens[trade.pair].iloc[start : stop + 1], trade.close_rate]
        returns[start : stop + 1] += prices[1:] / prices[:-1] - 1
        np.subtract.at(returns, [start, stop], FEE)
        held[start:stop] += 1
    return pd.DataFrame({"return": returns, "held": held}, opens.index) / len(PAIRS)


def describe(hours, n_trades):
    days = hours["return"].resample("D").sum()
    equity = (1 + hours["return"]).cumprod()
    sharpe = f"{days.mean() / days.std() * np.sqrt(365):.2f}" if days.any() else "none"
    drawdown = 1 - (equity / equity.cummax().clip(lower=1)).min()
    figures = f"{equity.iloc[-1] - 1:+.0%} | {drawdown:.0%} | {hours['held'].mean():.0%}"
    return f"{sharpe} | {figures} | {n_trades:,}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("datadir", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--until", default="20260515")
    parser.add_argument("--ppo-source", type=Path, help="the src folder of another version")
    options = parser.parse_args()
    datadir, folder, until = options.datadir.resolve(), options.folder.resolve(), options.until

    candles = {pair: load_pair_history(pair, "1h", datadir).set_index("date") for pair in PAIRS}
    opens, closes = (
        pd.DataFrame({pair: rows[price] for pair, rows in candles.items()})
        for price in ("open", "close")
    )
    # Looked at once a day, at midnight.
    is_above = closes > closes.rolling(TREND_CANDLES).mean()
    trend = is_above[is_above.index.hour == 23].reindex(closes.index, method="ffill") == 1
    first, later, last = (pd.Timestamp(day, tz="UTC") for day in (VALUED_FROM, LATER, until))
    opens = opens[pd.Timestamp(FIRST, tz="UTC") : last]
    everyone = {
        "the basket example": backtest(folder / "example", datadir, until, {}),
        "PPO, each pair alone": backtest(folder / "ppo", datadir, until, PPO, options.ppo_source),
        "the trend rule": trades_of(trend, opens),
        "buy and hold": trades_of(closes.notna(), opens),
    }
    for start, stop in [(first, min(later, last)), *[(later, last)] * (last > later)]:
        print(f"\n| {start:%F} to {stop:%F} | Sharpe | return | drawdown | invested | trades |")
        print("|---|---|---|---|---|---|")
        for name, trades in everyone.items():
            hours = hourly_returns(trades, opens)[start : stop - pd.Timedelta(hours=1)]
            opened = ((trades["open_date"] < stop) & (trades["close_date"] >= start)).sum()
            print(f"| {name} | {describe(hours, opened)} |")


if __name__ == "__main__":
    main()
