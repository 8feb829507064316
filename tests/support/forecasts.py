"""Turn generated candles into a forecast's input, and trade a plan on them."""

import numpy as np

from reinforge.forecast import PairRows, fit_forecast, fit_plan


def follow(band):
    positions, position = [], 0.0
    for lower, upper in zip(band.lower.tolist(), band.upper.tolist(), strict=True):
        position = min(max(position, lower), upper)
        positions.append(position)
    return np.array(positions)


def train_and_trade(frames, split, fee, can_short=False, options=None):
    """Fit on the rows before `split`. Return the fit, and each pair's positions from there on."""
    raw = [frame.filter(like="%").to_numpy() for frame in frames]
    pooled = np.concatenate([values[:split] for values in raw])
    mean, deviation = pooled.mean(axis=0), pooled.std(axis=0)
    features = [np.clip((values - mean) / deviation, -10, 10).astype("f4") for values in raw]
    returns = [frame["close"].pct_change().to_numpy()[1:split] for frame in frames]
    fit = fit_forecast(
        [
            PairRows(x[:split], np.r_[y / y.std(), np.nan], np.ones(split, bool))
            for x, y in zip(features, returns, strict=True)
        ],
        options,
    )
    plan = fit_plan(fit.out_of_fold, fit.forecaster.horizons)
    return fit, [
        follow(plan.band(fit.forecaster.predict(x[split:]), fee / y.std(), can_short=can_short))
        for x, y in zip(features, returns, strict=True)
    ]
