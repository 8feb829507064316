"""A bot against its backtest: each planted cause is found, and all add up to the difference."""

from dataclasses import replace
from functools import cache
from itertools import accumulate
from operator import or_

import numpy as np
import pandas as pd
import pytest

from reinforge.report.reconciliation.evidence import LABELS, Cause, Grid
from reinforge.report.reconciliation.result import Reconciliation
from reinforge.report.reconciliation.slippage import Slippage
from tests.support.toy_bot import HOUR, START, Conditions, traded

PLANTED = {
    Cause.PRICES: Conditions(slippage=0.001),
    Cause.OFFLINE: Conditions(offline=range(30, 45)),
    Cause.INPUTS: Conditions(revised=range(30, 90, 9)),
    Cause.LATE: Conditions(late=range(30, 45)),
    Cause.UNFILLED: Conditions(rejected=range(30, 40)),
    Cause.STOPS: Conditions(stopped=range(30, 90, 9)),
    Cause.USER: Conditions(forced=range(30, 90, 9)),
    Cause.FEES: Conditions(fee=0.001),
    Cause.FUNDING: Conditions(funding_factor=3),
}
KINDS = pytest.mark.parametrize("is_book", [False, True], ids=["pairs", "portfolio"])


@cache
def backtest(seed, is_book):
    return traded(seed, is_book=is_book)[0]


def reconciled(conditions, is_book, seed=0):
    bot, orders = traded(seed, conditions, is_book)
    result = Reconciliation.of(bot, backtest(seed, is_book), orders)
    differences = result.gains["bot"] - result.gains["backtest"]
    np.testing.assert_allclose(result.causes.sum(axis=1), differences, atol=1e-8)
    return result


@KINDS
def test_without_a_cause_there_is_no_difference(is_book):
    result = reconciled(Conditions(), is_book)

    assert result.headline == "No difference" and len(result.bot.fills) > 50
    assert result.slippage.value == pytest.approx(0, abs=1e-12)


@KINDS
@pytest.mark.parametrize("cause", PLANTED, ids=lambda cause: cause.name)
def test_a_planted_cause_gets_the_difference(cause, is_book):
    result = reconciled(PLANTED[cause], is_book)

    (name, money, first), *others = result.found
    assert name == LABELS[cause] and abs(result.difference) > 0.1
    assert sum(abs(each.money) for each in others) < 0.05 * abs(money)
    if cause not in (Cause.PRICES, Cause.FEES, Cause.FUNDING):
        assert 29 <= (first - START).total_seconds() / HOUR < 40


@KINDS
def test_causes_that_come_together_are_told_apart(is_book):
    parts = [{"slippage": 0.0005}, {"offline": range(20, 32)}, {"forced": range(80, 110, 9)}]

    results = [reconciled(Conditions(**each), is_book) for each in accumulate(parts, or_)]

    added = np.diff([result.difference for result in results], prepend=0)
    found = results[-1].causes.sum()[
        [LABELS[each] for each in (Cause.PRICES, Cause.OFFLINE, Cause.USER)]
    ]
    assert found.tolist() == pytest.approx(added, abs=0.05 * np.abs(added).sum())


@KINDS
def test_limit_orders_miss_the_good_moves_and_pay_the_makers_fee(is_book):
    result = reconciled(Conditions(resting=range(200), fee=0.0002), is_book)

    limits = result.slippage.limit_orders
    assert {share.cause for share in result.found[:2]} == {LABELS[Cause.UNFILLED], "fees"}
    assert 0.35 < limits.filled < 0.65 and limits.move_if_filled < 0 < limits.move_if_missed
    assert result.slippage.value == pytest.approx((1 - limits.filled) * limits.move_if_missed)
    assert "a fee of 0.020%, and the backtest 0.050%" in result.notes[1]


def test_a_planted_slippage_lies_in_its_interval_though_the_market_moves_all_fills_alike():
    def estimate(seed):
        bot, orders = traded(seed, Conditions(slippage=3e-4, price_noise=1e-3), is_book=True)
        return Slippage.of(Grid(bot, bot.gains.index, list(bot.candles), HOUR), orders)

    found = pd.DataFrame(map(estimate, range(20)))

    assert ((found["low"] <= 3e-4) & (found["high"] >= 3e-4)).sum() >= 17
    assert (found["high"] - found["low"]).max() < 6e-4


def test_a_books_orders_that_wait_for_others_count_in_its_slippage():
    bot, orders = traded(0, Conditions(late=range(200)), is_book=True)
    on_time = {pair: rows.assign(delay=1.0) for pair, rows in bot.candles.items()}
    late, waiting = (
        Slippage.of(Grid(run, bot.gains.index, list(bot.candles), HOUR), orders)
        for run in (bot, replace(bot, candles=on_time))
    )

    fills, table = bot.fills, bot.by_pair("open").stack()
    opens = table[list(zip(fills["date"].dt.floor("h"), fills["pair"], strict=True))].to_numpy()
    paid = fills["amount"] @ (fills["price"] - opens) / (fills["amount"].abs() @ opens)
    assert late is None and waiting.value == pytest.approx(paid)


def test_the_setting_to_use_is_named():
    (note,) = reconciled(Conditions(slippage=0.0004), is_book=False).notes

    assert "(95% interval 4.00 to 4.00). Set freqai.rl_config.slippage to 0.0004." in note
