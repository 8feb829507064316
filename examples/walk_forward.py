"""From frames to a report, without freqtrade. Run it with `python examples/walk_forward.py`."""

import numpy as np
import pandas as pd

import reinforge


def synthetic_candles(seed: int, days: int = 40) -> pd.DataFrame:
    """Volume hints at the next return here. Put your own candles in their place."""
    rng = np.random.default_rng(seed)
    dates = pd.date_range("2024-01-01", periods=days * 96, freq="15min", tz="UTC")
    hint = rng.standard_normal(len(dates))
    returns = 0.002 * np.r_[0, hint[:-1]] + rng.normal(0, 0.003, len(dates))
    closes = 100 * np.cumprod(1 + returns)
    frame = pd.DataFrame({"date": dates, "open": np.r_[100, closes[:-1]], "close": closes})
    prices = frame[["open", "close"]]
    return frame.assign(high=prices.max(axis=1), low=prices.min(axis=1), volume=np.exp(hint))


def features(frame: pd.DataFrame) -> pd.DataFrame:
    """A feature is a column with "%" in its name. Reinforge checks that none looks ahead."""
    frame["%-volume"] = np.log(frame["volume"])
    frame["%-change"] = frame["close"].pct_change()
    return frame


frames = {"BTC/USDT": synthetic_candles(0), "ETH/USDT": synthetic_candles(1)}
data = reinforge.Dataset.from_frames(frames, fee=0.0005, features=features, stoploss=-0.05)
freqai = {"train_period_days": 20, "backtest_period_days": 10, "rl_config": {"pool_pairs": True}}

result = reinforge.walk_forward(data, freqai)
print(result.trades.tail())
print(result.verdict)
print("The report is", result.report("report.html"))

model = reinforge.train(data, freqai)  # on the newest 20 days
latest = features(frames["BTC/USDT"]).tail(3)
print(model.probabilities(latest, reinforge.Position(), pair="BTC/USDT"))
model.save("my-model")
