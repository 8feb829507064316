"""Halts in freqtrade's backtest, under a strategy that would never close a losing trade."""

import reinforge
from reinforge.data.candles import PRICES
from tests.support.agreement import assert_equal_trades, dataset_of
from tests.support.markets import EASY, START

JUMPING, BLIND = PAIRS = ["BTC/USDT:USDT", "ETH/USDT:USDT"]
DAYS, ROW = "20240106-20240109", 6 * 288
STUBBORN = """
from Ordinary import Ordinary


class Stubborn(Ordinary):
    exit_profit_only = True
    exit_profit_offset = 1.0
"""


def test_a_backtest_and_the_api_close_a_trade_at_a_redenomination_and_an_empty_feature(user_dir):
    user = user_dir(PAIRS).configure(freqai={"backtest_period_days": 3})
    user.write("strategies/Stubborn.py", STUBBORN)
    jumping, blind = (EASY.candles(START, 9 * 288, seed) for seed in (0, 1))
    jumping.loc[ROW:, PRICES] = (jumping.loc[ROW:, PRICES] * 1000).round(1)
    blind.loc[ROW : ROW + 200, "volume"] = 0
    user.store(JUMPING, jumping)
    user.store(BLIND, blind)

    real = user.backtest(DAYS, strategy="Stubborn").succeeded().trades

    dates, by_pair = jumping["date"], real.sort_values("open_date").groupby("pair")
    closes = {JUMPING: dates[ROW - 1], BLIND: dates[ROW + 97]}
    assert by_pair["close_date"].first().to_dict() == closes
    assert by_pair.size().tolist() == [2, 2] and real["profit_ratio"].abs().max() < 0.5
    assert (by_pair["open_date"].last() > dates[[ROW + 100, ROW + 201]].array).all()
    run = reinforge.load_run(user.models.name, user.path)
    assert f"{JUMPING}'s price rises 1,000-fold on 2024-01-07 00:00" in run.verdict
    assert f"{BLIND} has no values of %-volume" in run.verdict
    assert run._run.by_pair("market_return").abs().max(axis=None) < 0.05
    ours = reinforge.walk_forward(dataset_of(user, DAYS, "Stubborn"), user.config["freqai"])
    assert_equal_trades(ours.trades, real)
