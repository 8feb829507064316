"""Features of many kinds, honest and leaking, as columns by name."""

import numpy as np
import talib.abstract as ta


def honest(frame):
    close, high, low, volume = (frame[name] for name in ("close", "high", "low", "volume"))
    change, log_volume = close.pct_change(), np.log1p(volume)
    columns = {
        "price": close,
        "volume": volume,
        "log_volume": log_volume,
        "change": change,
        "size": change.abs(),
        "hour": frame["date"].dt.hour,
        "weekday": frame["date"].dt.day_of_week,
        "row": close.expanding().count(),
        "balance": (np.sign(change) * volume).cumsum(),
        "range": high / low,
        "place": (close - low) / (high - low),
        "crash": change < -3 * change.rolling(100).std(),
        "busy": volume > 1.5 * volume.rolling(50).mean(),
        "odd_volume": (log_volume - log_volume.rolling(200).mean()) ** 2,
    }
    for period in (5, 20, 200):
        columns |= {
            f"mean_{period}": close.rolling(period).mean(),
            f"above_{period}": close / close.ewm(span=period).mean(),
            f"momentum_{period}": close.pct_change(period),
            f"volatility_{period}": change.rolling(period).std(),
            f"rsi_{period}": ta.RSI(frame, period),
            f"record_{period}": high > high.shift().rolling(period).max(),
            f"relative_volume_{period}": volume / volume.rolling(period).mean(),
        }
    return {f"%-{name}": column for name, column in columns.items()}


def leaking(frame):
    close, change = frame["close"], frame["close"].pct_change()
    columns = {
        **{f"ahead_{count}": close.shift(-count) / close for count in (1, 3, 10, 50, 288)},
        **{f"centred_{n}": close / close.rolling(n, center=True).mean() for n in (3, 5, 21, 101)},
        "next_price": close.shift(-1),
        "smooth_price": close.rolling(21, center=True).mean(),
        "next_size": change.shift(-1).abs(),
        "squared": close.pct_change(5).shift(-5) ** 2,
        "wave": np.sin(3 * change.shift(-1) / change.iloc[:200].std()),
        "rises": close.shift(-3) > close,
        "seventh": change.shift(-7),
        "next_high": frame["high"].rolling(10).max().shift(-10) / close,
        "shifted_rsi": ta.RSI(frame, 14).shift(-2),
    }
    return {f"%-{name}": column for name, column in columns.items()}
