"""The portfolio example on real 1h candles, beside holding, a trend rule and a momentum rule.

python -m benchmarks.portfolio_real DATADIR FOLDER TIMERANGE [--futures] [--train-days N]
    [--model-type DirectRL]

It trades every pair in DATADIR. Without --futures, spot candles stand in for perpetuals that pay no
funding. The walk forward's models are kept in FOLDER. All four books are valued alike from their
weights: they compound, and pay the fee, the example's slippage and any funding.
"""

import argparse
import json
from pathlib import Path

import numpy as np
import pandas as pd
from freqtrade.data.history import get_datahandler, load_pair_history
from freqtrade.enums import CandleType, TradingMode

import reinforge
from reinforge.cli.init import template, write_templates

FEE = 0.0005
EXAMPLE = json.loads(template("config.portfolio.json"))
COST = FEE + EXAMPLE["freqai"]["rl_config"]["slippage"]
LOOKBACK_CANDLES = 720  # of both rules
LATER = pd.Timestamp("2025-01-01", tz="UTC")  # nothing was chosen on candles from here on


def walk_example(datadir, folder, timerange, pairs, is_futures, train_days, model_type):
    config = EXAMPLE | {"fee": FEE, "max_open_trades": len(pairs)}
    config["exchange"] = EXAMPLE["exchange"] | {"pair_whitelist": pairs}
    rl = EXAMPLE["freqai"]["rl_config"] | {"model_type": model_type}
    freqai = EXAMPLE["freqai"] | {"train_period_days": train_days, "rl_config": rl}
    config["freqai"] = freqai
    if not is_futures:
        config |= {"trading_mode": "spot", "margin_mode": ""}
    write_templates(folder)
    (path := folder / "config.json").write_text(json.dumps(config))
    places = {"user_dir": folder, "datadir": datadir}
    data = reinforge.load_dataset(path, timerange, strategy="PortfolioStrategy", **places)
    if not is_futures:
        frames = {
            pair: f.filter(regex="^(date|open|high|low|close|volume)$|%")
            for pair, f in data.frames.items()
        }
        data = reinforge.Dataset.from_frames(
            frames, FEE, can_short=True, wallet=config["dry_run_wallet"]
        )
    stored = folder / "models" / freqai["identifier"]
    return reinforge.walk_forward(data, freqai, timerange=timerange, folder=stored)


def rules(closes):
    """Return each rule's weights on the closes at which it trades: each day's or month's last."""
    is_midnight = closes.index.hour == 23
    trend = (closes > closes.rolling(LOOKBACK_CANDLES).mean())[is_midnight]
    listed = closes[is_midnight].notna()
    equal = listed.div(listed.sum(axis=1), axis=0)
    ranks = (closes / closes.shift(LOOKBACK_CANDLES))[is_midnight].rank(axis=1)
    ranks = ranks.sub(ranks.mean(axis=1), axis=0)
    return {
        "holding": equal[equal.index.is_month_end],
        "the trend rule": equal * trend,
        "rank by momentum": ranks.div(ranks.abs().sum(axis=1), axis=0).fillna(0.0),
    }


def value(targets, opens, funding):
    """Return each hour's net return and gross for `targets`, which hold from their own open."""
    returns = (opens.shift(-1) / opens - 1).fillna(0.0).to_numpy()
    wanted = targets.reindex(index=opens.index, columns=opens.columns).to_numpy()
    if len(earlier := targets[: opens.index[0]]):
        wanted = np.r_[earlier[opens.columns].iloc[-1:], wanted[1:]]
    held, rows = np.zeros(opens.shape[1]), []
    for target, moves, rates, is_listed in zip(
        wanted, returns, funding.to_numpy(), opens.notna().to_numpy(), strict=True
    ):
        weights = np.where(np.isnan(target), held, target) * is_listed
        gain = weights @ moves - held @ rates - COST * np.abs(weights - held).sum()
        rows.append((gain, np.abs(weights).sum()))
        held = weights * (1 + moves) / (1 + gain)
    return pd.DataFrame(rows, opens.index, ["gain", "gross"])


def describe(hours):
    equity = (1 + hours["gain"]).cumprod()
    days = (1 + hours["gain"]).resample("D").prod() - 1
    sharpe = f"{days.mean() / days.std() * np.sqrt(365):.2f}" if days.any() else "none"
    drawdown = 1 - (equity / equity.cummax().clip(lower=1)).min()
    shares = days.std() * np.sqrt(365), drawdown, hours["gross"].mean()
    return " | ".join([sharpe, f"{equity.iloc[-1] - 1:+.0%}", *(f"{s:.0%}" for s in shares)])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("datadir", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("timerange")
    parser.add_argument("--futures", action="store_true")
    parser.add_argument("--train-days", type=int, default=EXAMPLE["freqai"]["train_period_days"])
    parser.add_argument("--model-type", default="Planner")
    options = parser.parse_args()
    datadir, kind = (
        options.datadir.resolve(),
        CandleType.FUTURES if options.futures else CandleType.SPOT,
    )
    mode = TradingMode.FUTURES if options.futures else TradingMode.SPOT
    stored = get_datahandler(datadir).ohlcv_get_available_data(datadir, mode)
    pairs = sorted(pair for pair, *own in stored if own == ["1h", kind])
    run = walk_example(
        datadir,
        options.folder.resolve(),
        options.timerange,
        pairs,
        options.futures,
        options.train_days,
        options.model_type,
    )
    print(f"{run.verdict}\nIts own return is {run.total_return:+.1%}, from:")
    print(run.attribution.sum().map("{:+.1%}".format).to_string())

    def table(kind, column):
        own = {"candle_type": kind, "fill_up_missing": kind != CandleType.FUNDING_RATE}
        frames = {pair: load_pair_history(pair, "1h", datadir, **own) for pair in pairs}
        return pd.DataFrame({pair: rows.set_index("date")[column] for pair, rows in frames.items()})

    opens = table(kind, "open").reindex(run.weights.index)
    funding = table(CandleType.FUNDING_RATE, "funding_rate") if options.futures else 0 * opens
    funding = funding.reindex(opens.index).fillna(0.0)
    books = {"the portfolio example": run.weights.fillna(0.0)}
    books |= {name: own.shift(freq="1h") for name, own in rules(table(kind, "close")).items()}
    hours = {name: value(targets, opens, funding) for name, targets in books.items()}

    dates = opens.index[:-1]
    periods = [*dates.groupby(dates >= LATER).values(), *dates.groupby(dates.year).values()]
    for start, stop in dict.fromkeys((period[0], period[-1]) for period in periods):
        print(f"\n| {start:%F} to {stop:%F} | Sharpe | return | volatility | drawdown | gross |")
        print("|---|---|---|---|---|---|")
        for name, own in hours.items():
            print(f"| {name} | {describe(own[start:stop])} |")


if __name__ == "__main__":
    main()
