"""Walk an online forecast through generated candles, and trade its plan on them."""

import numpy as np

from reinforge.forecast import OnlineForecast, Plan
from reinforge.sim.market import Market
from tests.forecast.panels import UNIT, panel_of


def follow(margins, can_short=False):
    """The all-or-nothing positions that act on each positive margin."""
    wanted = np.select([margins.enter_long > 0, margins.exit_long > 0], [1.0, 0.0], np.nan)
    wanted[margins.enter_short > 0] = -1.0 * can_short
    last = np.maximum.accumulate(np.where(np.isnan(wanted), 0, np.arange(len(wanted))))
    return np.nan_to_num(wanted[last])


def market_of(panel, pair=0):
    own = panel.candles[:, pair], panel.features[:, pair], panel.rules[pair]
    return Market(*own, origin=panel.origin)


def train_and_trade(frames, split, fee, can_short=False, minutes=60):
    """Return the forecast, and each pair's positions from the row `split` on."""
    raw = np.stack([frame.filter(like="%").to_numpy() for frame in frames], axis=1)
    features = (raw - raw[:split].mean(axis=(0, 1))) / raw[:split].std(axis=(0, 1))
    returns = np.column_stack([frame["close"].pct_change().shift(-1) for frame in frames])
    panel = panel_of(features, np.nan_to_num(returns) / UNIT, minutes=minutes)
    panel.candles["volatility"] = returns[:split].std(axis=0)
    forecast = OnlineForecast.fit(panel)
    plan, later = Plan(forecast), panel.take(split, panel.n_rows)
    markets = [market_of(later, pair) for pair in range(len(frames))]
    verdicts = [plan.verdict(own, fee / own.candles["volatility"], 0.0) for own in markets]
    return forecast, [follow(verdict.margins(), can_short) for verdict in verdicts]
