"""Comparing the simulator's trades with those of freqtrade's backtester."""

from types import SimpleNamespace

import numpy as np
import pandas as pd

import reinforge
from reinforge.records.ledger import Ledger
from reinforge.records.run import RunInfo
from reinforge.trading.accounts import SimulatedAccount
from reinforge.trading.inference import INSIGHTS
from reinforge.walkforward.pair_walk import PairResult, PredictedWindow
from reinforge.walkforward.simulated_run import Simulation, _decisions, _trades
from tests.support.real_trades import exported, stored_run


def dataset_of(user, timerange, strategy, model="Reinforge"):
    """From the config that the user's last command ran with."""
    return reinforge.load_dataset(
        user.path / "config.json",
        timerange,
        strategy=strategy,
        freqaimodel=model,
        user_dir=user.path,
        datadir=user.datadir,
    )


def simulated(user, strategy):
    """What the simulator makes of the backtest's actions, under the strategy's rules."""
    run, ledgers = stored_run(user, strategy), {}
    for data in dataset_of(user, run._run.info.timerange, strategy)._pairs:
        lived = run.candles[run.candles["pair"] == data.pair]
        first = data.frame["date"].searchsorted(lived["date"].iloc[0]) - 1
        rows, account = slice(first, first + len(lived)), SimulatedAccount(data, first)
        np.copyto(account.orders[rows], lived["action"], where=lived["usable"].to_numpy())
        account.advance_to(len(data.frame) - 1)
        actions = pd.DataFrame({"&-action": lived["action"], "do_predict": lived["usable"]})
        actions = actions.assign(**dict.fromkeys(INSIGHTS, np.nan))
        window = PredictedWindow(rows, SimpleNamespace(train_end=1), None, actions)
        result, seconds = PairResult(data, [window], account), 60 * data.rules.candle_minutes
        ledgers[data.pair] = Ledger.of(data.pair, _decisions(result), [*_trades(result)], seconds)
    return Simulation({}, {}, ledgers, len(ledgers)).run("", RunInfo.starting())


def assert_equal_trades(ours, real, ratios=True):
    real = real.sort_values(["open_date", "pair"], ignore_index=True)
    for column in ("pair", "open_date", "close_date", "is_short", "exit_reason"):
        assert ours[column].tolist() == real[column].tolist(), column
    np.testing.assert_allclose(ours["close_rate"], real["close_rate"], rtol=1e-9)
    # freqtrade rounds an average price to the tick.
    np.testing.assert_allclose(ours["open_rate"], real["open_rate"], rtol=1e-4)
    if ratios:
        np.testing.assert_allclose(ours["profit_ratio"], real["profit_ratio"], rtol=0, atol=1e-6)


def assert_simulator_agrees(user, strategy, ratios=True):
    """Return freqtrade's trades, and the simulator's run."""
    (real, stats), ours = exported(user, strategy), simulated(user, strategy)
    stored = stored_run(user, strategy).candles[["gain", "funding"]].sum()
    gained = stats["final_balance"] - stats["starting_balance"]
    np.testing.assert_allclose(stored, [gained, real["funding_fees"].sum()], rtol=0, atol=0.005)
    assert abs(ours.by_pair("funding").sum(axis=None) - stored["funding"] / 10_000) < 1e-5
    assert_equal_trades(ours.trades, real, ratios)
    assert abs(ours.trades["profit_abs"].sum() - real["profit_abs"].sum() / 10_000) < 1e-5
    return real, ours
