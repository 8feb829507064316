"""Comparing the simulator's trades with those of freqtrade's backtester."""

import numpy as np
import pandas as pd
from freqtrade.data.btanalysis import get_tick_size_over_time
from freqtrade.data.history import load_pair_history
from freqtrade.enums import CandleType

from reinforge.data.candles import read_candles
from reinforge.sim.account import EXIT_REASONS
from reinforge.sim.market import Market
from reinforge.sim.observations import ObservationSpec
from reinforge.sim.simulator import Simulator


def simulated_trades(user, pair, rules):
    """The closed trades that the simulator makes of the backtest's predictions."""
    kind = CandleType.FUTURES if ":" in pair else CandleType.SPOT
    stored = load_pair_history(pair, user.timeframe, user.datadir, candle_type=kind)
    predictions = user.predictions(pair)
    frame = stored[stored["date"] >= predictions["date"].iloc[0]].head(len(predictions) + 1)
    assert frame["date"].head(-1).tolist() == predictions["date"].tolist(), "a candle has no action"

    candles = read_candles(frame, get_tick_size_over_time(frame.copy()), pair)
    simulator = Simulator(Market(candles, np.empty((len(frame), 0)), rules), ObservationSpec(0))
    steps = simulator.follow(predictions["&-action"].to_numpy(dtype=int))
    assert steps["valid"].all(), "the agent asked for what its position rules out"

    dates = frame["date"].iloc[1:].reset_index(drop=True)
    entries, exits = np.flatnonzero(steps["entered"]), np.flatnonzero(steps["exit_reason"])
    entries = entries[: len(exits)]
    trades = pd.DataFrame(
        {
            "open_date": dates[entries].tolist(),
            "close_date": dates[exits].tolist(),
            "is_short": steps["entered"][entries] < 0,
            "exit_reason": [EXIT_REASONS[reason] for reason in steps["exit_reason"][exits]],
            "profit_ratio": steps["realized_profit"][exits],
        }
    )
    return trades[trades["open_date"] < dates.iloc[-1]]  # the backtester opens none on its last row


def assert_same_trades(result, user, pair, rules):
    real = result.trades.query("pair == @pair and exit_reason != 'force_exit'")
    simulated = simulated_trades(user, pair, rules)
    for column in ("open_date", "close_date", "is_short", "exit_reason"):
        assert simulated[column].tolist() == real[column].tolist(), column
    np.testing.assert_allclose(simulated["profit_ratio"], real["profit_ratio"], rtol=0, atol=1e-6)
    return real
