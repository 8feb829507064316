"""One model for all pairs, through the real commands."""

import pandas as pd
import pytest

import reinforge
from tests.support.live import DAY, TWO_LOOPS, promote_and_freeze
from tests.support.markets import EASY, START
from tests.support.real_trades import features_of
from tests.support.strategies import ordinary

PAIRS = ["BTC/USDT", "ETH/USDT", "XRP/USDT"]
SIGNAL = """
    def feature_engineering_expand_basic(self, dataframe, **kwargs):
        dataframe["%-signal"] = np.log(dataframe["volume"])
        return dataframe
"""
BASED = """
from Ordinary import Ordinary
from reinforge import ReinforgeStrategyBase


class Based(ReinforgeStrategyBase):
    stoploss = -0.5
    startup_candle_count = 20
    feature_engineering_standard = Ordinary.feature_engineering_standard
"""


def test_the_whitelists_order_changes_nothing_with_a_corr_pair_and_partial_pairs(user_dir):
    user = user_dir([*PAIRS, "OLD/USDT"])
    user.write("strategies/Ordinary.py", ordinary().replace('"%-volume"', '"unused"') + SIGNAL)
    user.store("XRP/USDT", EASY.candles(START + pd.Timedelta(days=1, hours=9), 9 * 288, 2))
    user.store("OLD/USDT", EASY.candles(START, 5 * 288 + 200, 3))
    features = {"include_corr_pairlist": ["BTC/USDT"]}
    user.configure(freqai={"feature_parameters": features, "rl_config": {"pool_pairs": True}})

    def trades(identifier):
        user.configure(freqai={"identifier": identifier})
        result = user.backtest("20240106-20240108", strategy="Ordinary").succeeded()
        assert result.trained == ["pooled"] * 2
        table = result.trades.sort_values(["pair", "open_date"], ignore_index=True)
        return table[["pair", "open_date", "close_date", "profit_ratio"]]

    forwards = trades("forwards")
    user.pairs.reverse()

    pd.testing.assert_frame_equal(trades("backwards"), forwards)
    assert (forwards.groupby("pair")["profit_ratio"].mean() > 0.001).tolist() == [True] * 4
    (model,) = reinforge.load_model("backwards", user.path)._models.values()
    own, corr = (f"%-signal_gen_{name}_5m" for name in ("{pair}", "BTC/USDT"))
    assert {name for name in model.features if "signal" in name} == {own, corr}


@pytest.mark.parametrize("model_type", ["PPO", "Planner"])
def test_the_only_slot_goes_to_the_strongest_entry_in_a_backtest_and_in_a_bot(user_dir, model_type):
    user = user_dir(PAIRS).configure(max_open_trades=1)
    user.configure(freqai={"rl_config": {"pool_pairs": True, "model_type": model_type}})
    user.write("strategies/Based.py", BASED)

    trades = user.backtest(DAY, strategy="Based").succeeded().trades

    frames = {
        pair: features_of(EASY.candles(START, 6 * 288, seed)) for seed, pair in enumerate(PAIRS)
    }
    data = reinforge.Dataset.from_frames(frames, 0.0005)
    run = reinforge.load_run(user.models.name, user.path)
    chances = run.model.probabilities(data, reinforge.Position()).set_index(["date", "pair"])
    odds = (chances.iloc[:, 1] / chances.iloc[:, 0] - 1).unstack()
    odds.index += pd.Timedelta(minutes=5)
    is_flat = run.candles.pivot(index="date", columns="pair", values="side") == 0
    contests = odds.loc[trades["open_date"]].where(is_flat)
    is_likeliest = contests.idxmax(axis=1).to_numpy() == trades["pair"]
    # The Planner ranks by the margin in money, which also depends on a pair's volatility.
    assert is_likeliest.mean() >= (1 if model_type == "PPO" else 0.95)
    assert ((contests > 0).sum(axis=1) > 1).sum() > 10

    if model_type == "Planner":
        promote_and_freeze(user)
        live = (
            user.replay("20240106T0005-20240106T0131", TWO_LOOPS, strategy="Based")
            .succeeded()
            .trades
        )
        expected = trades[trades["open_date"] <= "2024-01-06 01:30"]
        assert live["pair"].tolist() == expected["pair"].tolist() and len(live) > 3
        assert live["open_date"].dt.floor("5min").tolist() == expected["open_date"].tolist()


def test_a_pooled_bot_takes_the_backtests_actions_and_trades_a_pair_that_joins(user_dir):
    user = user_dir(PAIRS).configure(stoploss=-0.5)
    rl = {"pool_pairs": PAIRS[:2], "model_type": "Planner"}
    user.configure(freqai={"conv_width": 2, "rl_config": rl})
    joiner, joins = EASY.candles(START, 12 * 288, 2), pd.Timestamp("2024-01-06 00:15", tz="UTC")
    # Its turnover is a hundredth of the others', until one candle lifts it over the threshold.
    joiner[["open", "high", "low", "close"]] /= 100
    joiner.loc[joiner["date"] == joins, "volume"] = 1e9
    user.store("XRP/USDT", joiner)
    user.backtest("20240106T0000-20240106T0300", strategy="Ordinary").succeeded()
    backtest = reinforge.load_run(user.models.name, user.path).candles.set_index(["pair", "date"])
    promote_and_freeze(user)
    user.pairs = []
    by_volume = {"number_assets": 3, "min_value": 5e6, "refresh_period": 300}
    user.configure(pairlists=[{"method": "VolumePairList", **by_volume}])

    result = user.replay("20240106T0005-20240106T0146", "--loops=1").succeeded()

    bot = reinforge.load_run("live", user.path / "replay").candles.query("window > 0")
    bot = bot.set_index(["pair", "date"])
    for pair in PAIRS:
        own, expected = bot.loc[pair], backtest.loc[pair].loc[bot.loc[pair].index]
        since = (own["side"] == expected["side"]).idxmax()  # the joiner starts flat
        assert own["action"][since:].tolist() == expected["action"][since:].tolist()
        assert len(own[since:]) > (9 if pair == "XRP/USDT" else 18)
    entries = result.trades.query("pair == 'XRP/USDT'")["open_date"]
    assert len(entries) > 0 and joins < bot.loc["XRP/USDT"].index[0] <= joins + pd.Timedelta(
        "25min"
    )
    assert not result.trained and " - ERROR - " not in result.log
