"""`reinforge check` refuses what a start would refuse, and names the cause."""

import json
import re
import socket

import pandas as pd
import pytest

from reinforge.cli.init import CONFIG, template, write_templates
from reinforge.cli.main import main
from reinforge.offline.datadir import store_candles
from tests.support import models
from tests.support.markets import EASY
from tests.support.strategies import ordinary

SMALL = {"freqai": {"train_period_days": 2}}
FUTURES = {
    "trading_mode": "futures",
    "margin_mode": "isolated",
    "exchange": {"pair_whitelist": ["BTC/USDT:USDT"]},
}
MODEL = "import reinforge\nclass Mine(reinforge.Reinforge):\n"


def freqai(**keys):
    return {"freqai": keys}


def rl(**keys):
    return freqai(rl_config=keys)


def features(**keys):
    return freqai(feature_parameters=keys)


def futures_on(exchange, stake):
    pairs = {"name": exchange, "pair_whitelist": [f"BTC/{stake}:{stake}"]}
    return FUTURES | {"exchange": pairs, "stake_currency": stake}


def overridden(days):
    return freqai(override_exchange_checks=True, train_period_days=days)


@pytest.fixture
def check(tmp_path, capsys, monkeypatch):
    """Checks the example config with overrides, and returns the status and all that is printed."""
    monkeypatch.chdir(tmp_path)
    resolve = socket.getaddrinfo

    def only_loopback(host, *rest, **options):
        if host != "127.0.0.1":
            pytest.fail(f"{host} would have been contacted")
        return resolve(host, *rest, **options)

    monkeypatch.setattr(socket, "getaddrinfo", only_loopback)

    def run(*overrides, strategy=None, model=None, extra=()):
        arguments = ["check", *extra]
        for number, text in enumerate([template(CONFIG), SMALL, *overrides]):
            text = json.dumps(text) if isinstance(text, dict) else text
            path = tmp_path / f"config {number} é.json"
            path.write_bytes(text.encode() if isinstance(text, str) else text)
            arguments += ["--config", str(path)]
        for folder, option, source in (
            ("strategies", "--strategy", strategy),
            ("freqaimodels", "--freqaimodel", model),
        ):
            if source:
                write_templates(tmp_path / "user_data")
                name = re.search(r"^class (\w+)", source, re.MULTILINE)[1]
                (tmp_path / "user_data" / folder / f"{name}.py").write_text(source)
                arguments += [option, name]
        return main(arguments), "".join(capsys.readouterr())

    return run


def test_each_setting_is_shown_with_its_source(check, monkeypatch, tmp_path):
    monkeypatch.setenv("FREQTRADE__FREQAI__RL_CONFIG__N_ENVS", "8")
    monkeypatch.setenv("FREQTRADE__EXCHANGE__NAME", "okx")
    typed = '{"freqai": {"rl_config": {"train_cycles": 7, /* mine */ "min_evals": 2.0,},},}'

    status, shown = check(typed)

    assert status == 0 and "The config is valid" in shown and "example stands in" in shown
    assert re.search(r"train_cycles +7 +.*config 2 é.json", shown)
    assert re.search(r"seed +42 +.*config 0 é.json", shown)
    assert re.search(r"n_envs +8 +environment", shown)
    assert re.search(r"add_state_info +true +default", shown)
    assert shown.count("Warning") - shown.count("is tested with freqtrade") == 2
    assert "Using" not in shown and not (tmp_path / "user_data").exists()


@pytest.mark.parametrize(
    ("override", "cause"),
    [
        (b'\xef\xbb\xbf{"bot_name": "a"}', "config 2 é.json begins with a byte-order mark"),
        ('{"bot_name": "é"}'.encode("latin-1"), "Save it as UTF-8"),
        ('{"bot_name": "a"}'.encode("utf-16"), "Save it as UTF-8"),
        ('{\n"fee": 0\n"bot_name": "a"}', "config 2 é.json is not valid JSON in line 3"),
        ("", "is not valid JSON in line 1"),
        ("[{}]", "must be one JSON object"),
        (freqai(rl_config=None), "freqai.rl_config: None is not of type 'object'"),
        (rl(n_env=2), "Did you mean n_envs?"),
        ({"timeframe": "5min"}, "'5min' is not a timeframe"),
        ({"timeframe": "1h"}, "Offending include-timeframes: 5m"),
        (features(include_timeframes=["5m", "7m"]), "Invalid timeframe '7m'"),
        (features(indicator_periods_candles=[]), "indicator_periods_candles is empty"),
        (freqai(backtest_period_days=0), "freqai.backtest_period_days is 0"),
        (freqai(backtest_period_days=-7), "freqai.backtest_period_days is -7"),
        (freqai(backtest_period_days=1e-9), "freqai.backtest_period_days is 1e-09"),
        (freqai(train_period_days=0), "freqai.train_period_days is 0"),
        (freqai(train_period_days=10**12), "less than or equal to 10000"),
        (freqai(identifier=""), "cannot name a folder"),
        (freqai(identifier="../up"), "cannot name a folder"),
        (freqai(conv_width=1000), "Raise freqai.train_period_days"),
        ({"exchange": {"name": "binanse"}}, "Did you mean binance?"),
        ({"exchange": {"name": "kraken"}}, "Historic OHLCV data not available"),
        (futures_on("hyperliquid", "USDC"), "set freqai.override_exchange_checks"),
        ({"exchange": {"name": "kraken"}} | overridden(2), "720 candles, which are 2.5 days at 5m"),
        (
            futures_on("hyperliquid", "USDC") | overridden(30),
            "5000 candles, which are 17.4 days at 5m",
        ),
        ({"exchange": {"name": "gate"}} | freqai(train_period_days=40), "34.7 days at 5m"),
        (futures_on("htx", "USDT"), "does not support 'isolated' 'futures'"),
        ({"exchange": {"pair_whitelist": ["BTCUSDT"]}}, "'BTCUSDT', which is no spot pair"),
        ({"exchange": {"pair_whitelist": ["BTC/USDT "]}}, "Write it like BTC/USDT."),
        ({"exchange": {"pair_whitelist": ["*/USDT"]}}, "Write it like .*/USDT"),
        ({"exchange": {"pair_whitelist": []}}, "requires pair_whitelist"),
        ({"stake_currency": "EUR"}, "EUR is not available as stake"),
        (features(include_corr_pairlist=["ETH-USDT"]), "include_corr_pairlist has 'ETH-USDT'"),
        (FUTURES | {"exchange": {}}, "no futures pair. Write it like BTC/USDT:USDT"),
        (FUTURES | {"margin_mode": ""}, "margin_mode"),
        (FUTURES | rl(leverage=200), "the exchange allows"),
        (rl(leverage=2), "leverage needs futures"),
        (rl(freeze_model=True), "has no model"),
        ({"process_only_new_candles": False}, "FreqAI needs process_only_new_candles"),
        ({"stake_amount": 5000}, "is smaller than stake_amount"),
        ({"entry_pricing": {"price_side": "same"}}, "Market entry orders require"),
        (rl(model_reward_parameters={"drawdown_penalty": -1}), "drawdown_penalty is subtracted"),
        (rl(ensemble=64, net_arch=[8192, 8192]), "largest part is the ensemble"),
        (rl(train_cycles=10**12), "less than or equal to 1000000"),
        (rl(train_cycles=1e30), "freqai.rl_config.train_cycles"),
        (freqai(rl_config_optuna={"n_trials": 1e9}), "less than or equal to 1000000"),
        (
            {"dry_run": False, "exchange": {"api_key": "", "key": "mine"}},
            "FREQTRADE__EXCHANGE__API_KEY",
        ),
        (
            {"exchange": {"name": "okx"}, "startup_candle_count": 1450} | freqai(conv_width=64),
            "the amount of candles OKX provides",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_mistake_is_named(check, override, cause):
    status, shown = check(override)

    assert status == 2 and cause in shown and "is valid" not in shown


def test_stored_candles_make_up_for_those_that_the_exchange_has_dropped(check, tmp_path):
    kraken = {"exchange": {"name": "kraken", "pair_whitelist": ["BTC/USDT"]}} | overridden(4)
    folder, today = tmp_path / "user_data" / "data" / "kraken", pd.Timestamp.now("UTC").floor("D")

    for first_day, status in (9, 2), (6, 0):  # the first leaves a gap before the exchange's
        candles = EASY.candles(today - pd.Timedelta(days=first_day), 5 * 288, 0)
        store_candles(folder, "BTC/USDT", "5m", candles)
        assert check(kraken)[0] == status


def test_two_mistakes_are_each_shown_with_their_own_value(check):
    status, shown = check({"max_open_trades": "two"}, rl(train_cycles="8"))

    assert status == 2 and "max_open_trades: 'two' is not of type" in shown
    assert "freqai.rl_config.train_cycles: '8' is not of type" in shown


def test_a_byte_order_mark_is_found_in_an_added_file(check, tmp_path):
    (tmp_path / "keys.json").write_text("{}", encoding="utf-8-sig")

    assert (
        "keys.json begins with a byte-order mark" in check({"add_config_files": ["keys.json"]})[1]
    )


@pytest.mark.parametrize(
    "override",
    [
        FUTURES | rl(leverage=3, action_space="target"),
        FUTURES | {"exchange": {"name": "bybit", "pair_whitelist": ["UNHEARD/USDT:USDT"]}},
        {"exchange": {"pair_whitelist": [".*/USDT"]}, "dry_run": False, "stake_amount": 5000},
        {
            "exchange": {"pair_whitelist": []},
            "pairlists": [{"method": "VolumePairList", "number_assets": 5}],
        },
        features(include_timeframes=["5m", "4h"], include_corr_pairlist=["ETH/USDT", "ETH/BTC"]),
        features(DI_threshold=0.9, use_SVM_to_remove_outliers=True),
        futures_on("hyperliquid", "USDC") | overridden(10),
        futures_on("krakenfutures", "USD"),
    ],
)
def test_what_starts_passes(check, override):
    status, shown = check(override)

    assert status == 0, shown


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (
            "[name]\n        return dataframe",
            "[name]",
            "feature_engineering_standard returned nothing",
        ),
        (
            "= 0\n        return dataframe",
            "= 0\n        return 0",
            "set_freqai_targets returned the type int",
        ),
        ("return self.freqai.start", "self.freqai.start", "populate_indicators returned nothing"),
        ('short"] = 1\n        return df\n\n', 'short"] = 1\n\n', "populate_entry_trend returned"),
        ('exit_short"] = 1\n        return df', 'exit_short"] = 1', "populate_exit_trend returned"),
        ("%-raw_{name}", "raw_{name}", "no %-raw_open"),
        ('"&-action"] = 0', '"&-a"] = dataframe["&-b"] = 0', "an agent has exactly one"),
        ('["close"].pct', '["Close"].pct', r"raised KeyError: 'Close'\n.*Ordinary.py, line 14"),
        (".pct_change()", ".pct_change(1100)", "Set startup_candle_count to more than"),
        ("metadata, self)", "metadata, self).dropna()", "indicators returned 0 of its .* dropna"),
        (
            'short"] = 1\n        return df',
            'short"] = 1\n        return df[9:]',
            "changes the rows",
        ),
        ("can_short = False", "can_short = True", "cannot run in spot markets"),
        ("stoploss = -0.5", "stoploss = ", "Impossible to load Strategy"),
    ],
)
def test_a_mistake_in_the_strategy_is_named(check, old, new, cause):
    assert old in ordinary()

    status, shown = check(freqai(train_period_days=6), strategy=ordinary().replace(old, new))

    assert status == 2 and re.search(cause, shown), shown


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (models.FAULTY_ENV, "calculate_reward raised KeyError: 'BTC/USDT'"),
        (models.THREE_ACTION_ENV, "MyRLEnv has 3 actions"),
        (models.COMPILED_REWARD, "minute_BTC/USDT"),
        (MODEL + "    def define_data_pipeline(self, threads): pass", "pipeline returned nothing"),
        (MODEL + "    def training_callbacks(self, pair): return 1", "a list of SB3 callbacks"),
        (models.FAULTY_ENV + "    def pack_env_dict(self, pair): pass", "dict returned nothing"),
        (MODEL + "    def reward(self, step): return 0", "@staticmethod"),
        (MODEL + "    def train(self, df, pair, dk): return self.fit({}, dk)", "super().train"),
        (MODEL + "    def __init__(self, **kwargs): raise SystemExit(3)", "Mine.py, line 3"),
        (
            "from freqtrade.freqai.prediction_models import ReinforcementLearner as stock\n"
            "class Mine(stock.ReinforcementLearner): pass",
            "does not derive from reinforge.Reinforge",
        ),
    ],
    ids=lambda value: value[-30:],
)
def test_a_mistake_in_the_model_class_is_named(check, source, cause):
    status, shown = check(rl(model_reward_parameters={}), model=source)

    assert status == 2 and cause in shown, shown


def test_a_callback_counts_towards_the_memory_that_a_rollout_needs(check):
    """Without one, a rollout keeps row numbers in place of its observations."""
    rollout = freqai(
        conv_width=400, rl_config={"n_envs": 1024}, model_training_parameters={"n_steps": 8192}
    )
    source = MODEL + "    def training_callbacks(self, pair): return [Mine.callback()]\n"
    source += "    from stable_baselines3.common.callbacks import ProgressBarCallback as callback"
    longer = freqai(train_period_days=4)

    assert check(rollout, longer)[0] == 0
    status, shown = check(rollout, longer, model=source)
    assert status == 2 and "largest part is a rollout" in shown
