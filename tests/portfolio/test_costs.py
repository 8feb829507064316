import numpy as np
import pytest

from reinforge.portfolio.costs import Costs
from reinforge.sim.market import CANDLE, make_rules


def test_a_fill_costs_the_same_money_in_stakes_in_currency_and_in_shares_of_equity():
    rules = make_rules(fee=0.001, slippage=0.0005, leverage=2)._replace(stake=500.0)
    candles = np.zeros((3, 1), CANDLE)
    candles["impact"] = 0.002
    # 4,000 are four levered stakes, whose impact is twice that of one.
    expected = 4000 * (0.001 + 0.0005 + 0.004)
    book = Costs.of_book([rules], candles).at(1)
    assert book.total(-4000) == pytest.approx([expected])
    assert 20_000 * book.in_units_of(20_000).total(0.2) == pytest.approx([expected])
    assert 4000 * Costs.of_pair(rules, candles[:, 0]).ratio(4) == pytest.approx([expected] * 3)


def test_a_rebate_is_earned_but_not_planned_on():
    costs = Costs(fee=-0.0002)
    assert costs.total(100) == pytest.approx(-0.02)
    assert costs.ratio(100) == 0
