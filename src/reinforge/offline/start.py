"""Everything that a backtest or a bot checks as it starts, with no training and no exchange."""

import shutil
import tempfile
from contextlib import ExitStack, closing
from copy import deepcopy
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import numpy as np
from freqtrade.config_schema import CONF_SCHEMA
from freqtrade.configuration import TimeRange, validate_config_consistency
from freqtrade.constants import UNLIMITED_STAKE_AMOUNT
from freqtrade.data.history import get_datahandler
from freqtrade.enums import CandleType, RunMode, TradingMode
from freqtrade.exchange import timeframe_to_seconds
from freqtrade.strategy import IStrategy

from reinforge.data.candles import date_of
from reinforge.envs.factory import make_env
from reinforge.errors import DataError, ReinforgeError, SettingsError
from reinforge.freqai.checks import check_leverage, check_tradable
from reinforge.freqai.inputs.config_files import is_pattern
from reinforge.freqai.inputs.exchanges import check_history_kept
from reinforge.freqai.inputs.feature_check import check_features
from reinforge.freqai.inputs.rules import rules_for
from reinforge.freqai.live.startup import check_history, prepare_to_trade
from reinforge.freqai.model import warn_of_ignored_attributes
from reinforge.freqai.subclass.adapter import Adapter
from reinforge.io.files import models_folder
from reinforge.learners.job import Job
from reinforge.models.store import stored_models, stored_names
from reinforge.offline.backtest import first_job, last_stored_day, offline_backtest
from reinforge.offline.config import data_directory
from reinforge.offline.dataset import read_pair
from reinforge.offline.real_exchange import (
    candles_sent,
    check_abilities,
    check_account,
    unconnected_exchange,
)
from reinforge.offline.sources import generated_candles
from reinforge.settings.root import Settings
from reinforge.training.planning import plan_training

_SYNTHETIC_START = datetime(2024, 6, 1, tzinfo=UTC)
_EARLIEST = datetime(2000, 1, 1, tzinfo=UTC)
_CANDLES = 4200  # enough to compare a bot's history with a longer one
_TRIAL_STEPS = 64


def rehearse_start(
    given: dict[str, Any], config: dict[str, Any], home: Path, datadir: Path | None
) -> Settings:
    """Raise what a start would, and return the settings in effect.

    `config` is `given` made offline, and `home` is the user's directory, which is only read.
    The strategy runs on one pair: on the candles in `datadir`, or else on synthetic ones.
    """
    for key in ("stake_currency", "stake_amount", "pairlists", "entry_pricing", "exit_pricing"):
        if key not in given:
            raise SettingsError(f"The config has no {key}, which freqtrade needs. Add it.")
    check_account(given)
    with ExitStack() as stack:
        # Whether FreqAI can work there is checked below, where the cure is known.
        exchange = stack.enter_context(unconnected_exchange(given | {"freqai": {}}))
        config = _with_named_pairs(config)
        start = last_stored_day(config, datadir) if datadir else _SYNTHETIC_START
        first = start - timedelta(seconds=_CANDLES * timeframe_to_seconds(config["timeframe"]))
        timerange = f"{max(first, _EARLIEST):%Y%m%d}-{start + timedelta(days=1):%Y%m%d}"
        folder = datadir or Path(stack.enter_context(tempfile.TemporaryDirectory()))
        adapter = stack.enter_context(offline_backtest(config, folder, timerange))
        strategy, settings = adapter.strategy, adapter.settings

        _check_as_a_bots_config(given, strategy)
        models, stored = models_folder(given, home), datadir or data_directory(given, home)
        check_history_kept(exchange, strategy.config, settings, stored, models)
        check_abilities(exchange, strategy.config)
        exchange.validate_ordertypes(given.get("order_types", strategy.order_types))
        check_tradable(strategy)
        warn_of_ignored_attributes(adapter)
        _copy_newest_models(models, adapter.root)
        n_candles = prepare_to_trade(adapter)
        n_sent = candles_sent(exchange, strategy.config, n_candles)

        if not (pairs := _pairs_with_known_rules(adapter, given)):
            return settings
        if not datadir:
            _store_synthetic_candles(strategy, pairs[0])
        try:
            data = read_pair(adapter, pairs[0])
            check_leverage(strategy, settings.rl, data.pair, data.candles["close"][-1])
            check_history(data.take(slice(0, n_sent)), settings, strategy, n_candles)
            check_features(strategy, data, n_sent)
            _try_job(adapter, first_job(adapter, data, start))
        except DataError as error:
            where = f"the candles in {datadir}" if datadir else "synthetic candles (see --datadir)"
            raise DataError(f"On {where}: {error}") from error
        return settings


def _with_named_pairs(config: dict[str, Any]) -> dict[str, Any]:
    """Only the real exchange knows a dynamic pairlist's pairs, and only it the real wallet."""
    config, stake = deepcopy(config), config["stake_currency"]
    is_futures = config.get("trading_mode") == TradingMode.FUTURES
    named = [pair for pair in config["exchange"].get("pair_whitelist", []) if not is_pattern(pair)]
    stand_in = f"BTC/{stake}:{stake}" if is_futures else f"BTC/{stake}"
    config["exchange"]["pair_whitelist"] = named or [stand_in]
    if config.get("dry_run") is False and config["stake_amount"] != UNLIMITED_STAKE_AMOUNT:
        config["dry_run_wallet"] = 1000 * config["stake_amount"]
    return config


def _check_as_a_bots_config(given: dict[str, Any], strategy: IStrategy) -> None:
    """freqtrade checks more for a bot, which also has the user's own pairlists.

    It does so before the model is made, which may put anything into the `freqai` section.
    """
    as_written = {key: given[key] for key in ("exchange", "pairlists", "freqai")}
    schema: Any = CONF_SCHEMA
    # The rest has passed as a backtest's, and the user's code may have added to it since.
    known = {key: strategy.config[key] for key in schema["properties"] & strategy.config.keys()}
    config = deepcopy(known | as_written) | {"runmode": RunMode.DRY_RUN}
    validate_config_consistency(config | {"dry_run": given.get("dry_run", True)})


def _copy_newest_models(source: Path, target: Path) -> None:
    """A bot's start may set a damaged model aside, so it is given copies."""
    for name in stored_names(source):
        newest = stored_models(source, name)[0]
        copy = replace(newest, root=target)
        shutil.copytree(newest.folder, copy.folder)
        try:
            copy.load()
        except ReinforgeError as error:
            raise ReinforgeError(str(error).replace(str(target), str(source))) from error


def _pairs_with_known_rules(adapter: Adapter, given: dict[str, Any]) -> list[str]:
    """Check each pair's rules. The leverage tiers at hand are Binance's, and lack some pairs."""
    strategy = adapter.strategy
    pairs, exchange = strategy.dp.current_whitelist(), strategy.dp._exchange
    if exchange and given.get("trading_mode") == TradingMode.FUTURES:
        pairs = [pair for pair in pairs if exchange.get_max_leverage(pair, 0) > 1]
    for pair in pairs:
        rules_for(strategy, pair, adapter.settings.rl)
    return pairs


def _store_synthetic_candles(strategy: IStrategy, pair: str) -> None:
    """Store all that the strategy reads for `pair`, as far back as a backtest loads it."""
    config, others = strategy.config, set(strategy.dp.current_whitelist()) - {pair}
    others -= set(config["freqai"]["feature_parameters"]["include_corr_pairlist"])
    others -= {named[0] for named in strategy.informative_pairs()}
    wanted = {(pair, strategy.timeframe, config["candle_type_def"])}
    wanted |= {each for each in strategy.gather_informative_pairs() if each[0] not in others}
    if config["trading_mode"] == TradingMode.FUTURES:
        wanted |= {(pair, "1h", CandleType.MARK), (pair, "1h", CandleType.FUNDING_RATE)}
    handler = get_datahandler(config["datadir"], config["dataformat_ohlcv"])
    period = TimeRange.parse_timerange(config["timerange"])
    for name, timeframe, kind in wanted:
        lead = timeframe_to_seconds(timeframe) * strategy.dp.get_required_startup(timeframe)
        first = date_of(period.startts - lead).floor("D")
        source = generated_candles(first, date_of(period.stopts), timeframe)
        handler.ohlcv_store(name, timeframe, source(name, timeframe, kind), kind)


def _try_job(adapter: Adapter, job: Job) -> None:
    settings = job.settings
    if settings.rl.require_edge:
        job.holding_back()
    callbacks = make(job.train[0].pair) if (make := adapter.trainer.user_code.callbacks) else ()
    plan_training(job, callbacks)
    if job.user_env or job.user_reward:
        _try_steps(job)


def _try_steps(job: Job) -> None:
    random = np.random.default_rng(0)
    with closing(make_env(job.train_spec())) as env:
        env.reset(seed=0)
        for _ in range(_TRIAL_STEPS):
            if job.settings.rl.sized:
                action = random.uniform(-1, 1, 1).astype(np.float32)
            else:
                action = random.choice(np.flatnonzero(env.get_wrapper_attr("action_masks")()))
            if any(env.step(action)[2:4]):
                env.reset()
