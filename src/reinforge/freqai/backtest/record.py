"""The run of a freqtrade backtest: its description at the start, and its trades at the end."""

import logging
from collections.abc import Mapping

import pandas as pd
from freqtrade.persistence import Trade

from reinforge.data.impact import traded_values
from reinforge.freqai.backtest.follower import PairFollower
from reinforge.freqai.inputs.rules import full_stake, starting_wallet
from reinforge.freqai.strategy.trades import trade_record
from reinforge.freqai.subclass.adapter import Adapter
from reinforge.records.ledger import UNDECIDED, Ledger
from reinforge.records.run import Run, RunInfo
from reinforge.rewards.forecast import funding_rates
from reinforge.trading.alarm import alarm_periods
from reinforge.walkforward.reasons import forecasts_of, with_reasons
from reinforge.walkforward.runs import save_run
from reinforge.walkforward.simulated_run import last_models_of, records_of

logger = logging.getLogger(__name__)


def describe_backtest(adapter: Adapter) -> RunInfo:
    strategy, config = adapter.strategy, adapter.strategy.config
    return RunInfo.starting(
        strategy.get_strategy_name(),
        timerange=config["timerange"],
        settings=adapter.settings.model_dump(mode="json", exclude_unset=True),
        pairs=strategy.dp.current_whitelist(),
        wallet=starting_wallet(config, adapter.settings.rl),
        stake=full_stake(config),
        currency=config["stake_currency"],
    )


def save_backtest(
    adapter: Adapter,
    info: RunInfo,
    frames: Mapping[str, pd.DataFrame],
    first_rows: Mapping[str, int],
    followers: Mapping[str, PairFollower],
) -> None:
    """Store the trades that freqtrade has just made. It traded `frames` from their `first_rows`."""
    ledgers = {}
    for pair, frame in sorted(frames.items()):
        columns = UNDECIDED | {"volume": traded_values(frame)}
        if follower := followers.get(pair):
            rates = funding_rates(follower.plan.data.candles)
            forecasts = forecasts_of(follower.plan.windows, len(frame))
            columns |= {"funding_rate": rates, **forecasts} | follower.decisions()
        decisions = frame[["date", "open", "close"]].assign(**columns).iloc[first_rows[pair] :]
        if len(decisions) > 1:
            trades = [trade_record(trade) for trade in Trade.get_trades_proxy(pair=pair)]
            ledgers[pair] = Ledger.of(pair, decisions, trades, adapter.host.base_tf_seconds)

    if info.unfollowed_candles:
        logger.warning(
            "On %d candles a bot would have given other signals than this backtest, because the "
            "strategy reads the actions of earlier candles.",
            info.unfollowed_candles,
        )
    periods = alarm_periods({pair: each.plan.paper_days for pair, each in followers.items()})
    stood_aside = adapter.settings.rl.edge_alarm == "stand_aside"
    info = info.model_copy(update={"alarms": [each.describe(stood_aside) for each in periods]})
    for alarm in info.alarms:
        logger.warning(alarm)

    windows = {pair: each.plan.windows for pair, each in followers.items() if pair in ledgers}
    records = records_of([window for own in windows.values() for window in own])
    ledgers = with_reasons(ledgers, [each.plan.data for each in followers.values()], windows)
    run = Run.of(adapter.root.name, info, ledgers, records)
    save_run(adapter.root, run, last_models_of(windows, adapter.settings))
    logger.info("This backtest is the run %s. See it with `reinforge report`.", info.id)
