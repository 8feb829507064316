"""Models and strategies that use what freqtrade offers them, and not only what Reinforge shows."""

import re
import shutil

import numpy as np
import pandas as pd
import pytest

from reinforge import load_run
from reinforge.cli.main import main
from reinforge.errors import SettingsError
from reinforge.freqai.inputs.frames import checked_prediction
from reinforge.offline.datadir import resample, store_candles
from tests.support import own_predict
from tests.support.charts import chart_traces
from tests.support.live import promote_and_freeze
from tests.support.markets import EASY, START
from tests.support.strategies import BOTH_SIDES, informative, ordinary

HOURS, DAY = "20240106T0000-20240106T0300", "20240106-20240107"
TRADE = ["pair", "open_date", "close_date", "is_short", "profit_abs"]


def test_an_own_predict_trades_as_ours_in_a_backtest_and_with_a_stored_model_in_a_bot(user_dir):
    pairs = [f"{coin}/USDT:USDT" for coin in ("BTC", "ETH", "XRP", "SOL")]
    user = user_dir(pairs).configure(stoploss=-0.008)
    rl = {"frame_stacking": 2, "train_cycles": 1}
    user.configure(freqai={"conv_width": 3, "train_period_days": 1, "rl_config": rl})
    user.write("freqaimodels/Restless.py", BOTH_SIDES)
    user.write("freqaimodels/Styles.py", own_predict.STYLES.replace("PARENT", "Restless"))

    own = user.backtest(HOURS, strategy="Ordinary", model="Styles").succeeded().trades
    told = pd.concat(map(user.predictions, pairs))
    ours = user.backtest(HOURS, strategy="Ordinary", model="Restless").succeeded().trades

    assert len(ours) > 15 and set(ours["pair"]) == set(pairs)
    pd.testing.assert_frame_equal(own[TRADE], ours[TRADE])
    pd.testing.assert_frame_equal(told, pd.concat(map(user.predictions, pairs)), atol=1e-4)

    # Without the stop, the bot's positions are the simulator's.
    user.configure(stoploss=-0.5).backtest(HOURS, strategy="Ordinary", model="Restless").succeeded()
    expected = {pair: user.predictions(pair).set_index("date").head(8) for pair in pairs}
    promote_and_freeze(user)
    bot = user.replay("20240106T0005-20240106T0041", "--loops=1", model="Styles").succeeded()
    assert len(bot.trades) >= 3
    for pair, rows in expected.items():
        live = user.live_predictions(pair).loc[rows.index]
        assert live["&-action"].tolist() == rows["&-action"].tolist()
        np.testing.assert_allclose(live["rl_confidence"], rows["rl_confidence"], atol=0.05)

    # A chart of the bot's identifier has what the bot saw.
    shutil.copytree(user.live_models, user.models, dirs_exist_ok=True)
    options = ["--timerange", HOURS, "--pairs", pairs[0], "--indicators2", "rl_confidence"]
    assert user.run("plot-dataframe", *options, strategy="Ordinary").status == 0
    plotted = chart_traces(user)["rl_confidence"]
    shown = pd.Series(plotted["y"], pd.to_datetime(plotted["x"], utc=True))
    seen = user.live_predictions(pairs[0]).loc[expected[pairs[0]].index[:-1], "rl_confidence"]
    assert seen.notna().all() and shown[seen.index].tolist() == seen.tolist()


def test_a_model_with_a_forecast_answers_for_the_features_that_it_is_shown(user_dir):
    user = user_dir(["BTC/USDT", "ETH/USDT"])
    del user.config["freqai"]["rl_config"]["reward"]
    user.write("freqaimodels/Contrary.py", own_predict.CONTRARY)
    period = "20240106T0000-20240106T0800"

    own = user.backtest(period, strategy="Ordinary", model="Contrary").succeeded().trades
    assert user.predictions("BTC/USDT")["rl_expected_return"].notna().all()
    ours = user.backtest(period, strategy="Ordinary").succeeded().trades

    same, theirs = (each.query("pair == 'BTC/USDT'")[TRADE].to_numpy() for each in (own, ours))
    assert len(same) > 10 and same.tolist() == theirs.tolist()
    contrary, right = (each.query("pair == 'ETH/USDT'")["profit_abs"].sum() for each in (own, ours))
    assert contrary < -right / 2 < 0


def test_the_model_of_an_own_environment_answers_as_sb3s(user_dir):
    user = user_dir().configure(freqai={"rl_config": {"add_state_info": False}})
    user.write("freqaimodels/OwnInput.py", own_predict.OWN_INPUT)

    assert len(user.backtest(HOURS, strategy="Ordinary", model="OwnInput").succeeded().trades) > 1


@pytest.mark.parametrize(
    ("result", "cause"),
    [
        (pd.DataFrame({"&-a": [0, 0]}), "must return two things"),
        ((np.zeros(2), np.ones(2)), "a DataFrame with the column &-a"),
        ((pd.DataFrame({"&-a": [0]}), np.ones(2)), "got 2 rows, and returned 1 actions"),
        ((pd.DataFrame({"&-a": [np.nan, 5]}), np.ones(2)), "the action 5. The agent's .* 0 to 4"),
    ],
)
def test_a_wrong_result_of_an_own_predict_is_named(result, cause):
    with pytest.raises(SettingsError, match=cause):
        checked_prediction(result, "&-a", n_rows=2, n_actions=5)


def test_hyperopts_best_epoch_is_its_backtest(user_dir):
    user = user_dir()
    condition = '== 1) & (df["date"].dt.minute < self.buy_minute.value), "enter_long'
    strategy = ordinary().replace('== 1), "enter_long', condition)
    strategy = strategy.replace("import IStrategy", "import IntParameter, IStrategy")
    user.write(
        "strategies/Ordinary.py", f"{strategy}\n    buy_minute = IntParameter(5, 60, default=5)"
    )
    options = ["-j", "1", "-e", "3", "--spaces", "buy", "--random-state", "1"]
    options += ["--hyperopt-loss", "OnlyProfitHyperOptLoss", "--timerange", DAY]

    result = user.run("hyperopt", *options, strategy="Ordinary")

    assert result.status == 0 and "buy_minute'" not in "".join(re.findall("WARNING.*", result.log))
    (file,) = (user.path / "hyperopt_results").glob("*.fthypt")
    best = pd.read_json(file, lines=True).nsmallest(1, "loss").iloc[0]
    trades = user.backtest(DAY, strategy="Ordinary").succeeded().trades  # with the exported value
    assert 10 < trades["open_date"].dt.minute.max() <= best["params_dict"]["buy_minute"] + 4
    assert len(trades) == best["results_metrics"]["total_trades"]
    assert trades["profit_abs"].sum() == pytest.approx(best["results_metrics"]["profit_total_abs"])


def test_the_commands_take_an_informative_strategy_with_its_own_timeframe(user_dir, capsys):
    user = user_dir().configure(freqai={"train_period_days": 2, "rl_config": {"train_cycles": 2}})
    del user.config["timeframe"], user.config["freqai"]["rl_config"]["reward"]
    store_candles(user.datadir, "BTC/USDT", "1h", resample(EASY.candles(START, 3456, 0), "1h"))
    user.write("strategies/Ordinary.py", informative())
    names = ["--strategy", "Ordinary"]

    assert main(user.reinforge("check", *names)) == 0
    assert re.search(r'reward +"forecast" +default', capsys.readouterr().out)

    assert main(user.reinforge("rewards", *names, "--datadir", user.datadir)) == 0
    shown = capsys.readouterr().out
    paid = {name: float(x) for name, x in re.findall(r"(flat|churning|hindsight) +(\S+)", shown)}
    assert paid["churning"] < paid["flat"] == 0 < paid["hindsight"] and "no edge" not in shown

    assert user.replay("20240106T0000-20240106T0016").status == 0
    assert load_run(user.models.name, user.path / "replay").candles["usable"].any()


def test_a_bot_that_could_never_get_a_training_period_does_not_start(user_dir):
    user = user_dir().configure(freqai={"override_exchange_checks": True})
    user.write("short.json", '{"exchange": {"_ft_has_params": {"ohlcv_has_history": false}}}')
    options = ["--config", user.path / "short.json", "--db-url", "sqlite://"]

    result = user.run("trade", *options, strategy="Ordinary")

    assert result.status == 2 and re.search(r"last 1000 candles.* needs 4.1 days", result.log)
