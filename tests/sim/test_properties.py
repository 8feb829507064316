"""Any actions on any prices."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from reinforge.sim.episodes import EpisodeSpec
from reinforge.sim.observations import ObservationSpec
from reinforge.sim.simulator import Simulator
from tests.support.markets import priced

LAYOUT = ObservationSpec(1, conv_width=2, frames=2)
seeded = settings(derandomize=True, deadline=None, max_examples=150)

candle = st.lists(st.floats(1e-6, 1e6), min_size=4, max_size=4).map(
    lambda prices: (prices[0], max(prices), min(prices), prices[3])
)
candles = st.lists(candle, min_size=5, max_size=30)
actions = st.lists(st.integers(0, 4), min_size=30, max_size=30).map(np.array)
rules = st.fixed_dictionaries(
    {
        "fee": st.floats(0, 0.01),
        "stoploss": st.floats(-1, -0.001),
        "can_short": st.booleans(),
        "minimal_roi": st.dictionaries(st.integers(0, 40), st.floats(-1, 1), max_size=3),
        "leverage": st.sampled_from([1, 3, 50]),
        "liquidation": st.sampled_from([(0, 0), (0.9, 1.1)]),
    }
)


@seeded
@given(candles, rules, actions)
def test_accounts_stay_consistent(rows, rules, actions):
    simulator = Simulator(priced(rows, first_row=2, volatility=0.01, **rules), LAYOUT)
    steps = simulator.follow(actions[: len(rows) - 3])

    closed = steps[steps["exit_reason"] > 0]
    profits = np.r_[closed["realized_profit"], steps["unrealized_profit"][-1]]
    assert steps["log_return"].sum() == pytest.approx(np.log1p(profits.clip(-0.999)).sum())
    assert np.count_nonzero(steps["entered"]) - len(closed) == abs(steps["next_position"][-1])
    assert (steps["position"][1:] == steps["next_position"][:-1]).all()
    assert rules["can_short"] or (steps["next_position"] >= 0).all()
    filled = simulator.market.candles[closed["row"] + 1]
    assert (
        (filled["low"] <= closed["exit_price"]) & (closed["exit_price"] <= filled["high"])
    ).all()
    assert np.isfinite(simulator.observe()).all()


@seeded
@given(candles, rules, st.lists(st.floats(-2, 2), min_size=30, max_size=30))
def test_a_sized_account_equals_a_plain_cash_book(rows, rules, wanted):
    market = priced(rows, first_row=2, volatility=0.01, sized=True, **rules)
    steps = Simulator(market, LAYOUT).follow(np.array(wanted[: len(rows) - 3]))

    cash = coins = exposure = turned_over = 0.0
    for step in steps:
        price, order = step["fill_price"], step["order_size"]
        bought = (
            order * rules["leverage"] / price if order * exposure >= 0 else coins * order / exposure
        )
        fills = [(bought, price)] + [(-coins - bought, step["exit_price"])] * bool(
            step["exit_reason"]
        )
        for amount, at in fills:
            cash -= amount * at + abs(amount * at) * rules["fee"]
            coins, turned_over = coins + amount, turned_over + abs(amount * at) + abs(coins * at)
        if step["exit_reason"]:
            side = step["position"] or step["entered"]
            profit = step["realized_profit"] * (1 + side * rules["fee"])
            assert profit == pytest.approx(cash, abs=1e-9 * turned_over)
            cash = coins = 0.0
        exposure = step["exposure"]
        assert -rules["can_short"] <= exposure <= 1 and np.isfinite(step["log_return"])


@seeded
@given(candles, rules, actions, st.integers(0, 40))
def test_a_batch_steps_like_its_members_and_inside_the_arrays(rows, rules, actions, length):
    market, plan = priced(rows, first_row=2, volatility=0.01, **rules), EpisodeSpec(length, -0.1)
    together = Simulator(market, LAYOUT, 3, plan)
    alone = [Simulator(market, LAYOUT, 1, plan) for _ in range(3)]
    for simulator, seeds in zip([together, *alone], [[5, 6, 7], [5], [6], [7]], strict=True):
        simulator.seed(seeds)
        simulator.reset()

    for chosen in actions.reshape(-1, 3):
        assert ((together.batch.rows >= 2) & (together.batch.rows < len(rows) - 1)).all()
        steps, _ = together.step(chosen)
        together.restart_ended(steps)
        for env, simulator in enumerate(alone):
            own, _ = simulator.step(chosen[env])
            simulator.restart_ended(own)
            assert own[0] == steps[env]
            assert (simulator.observe()[0] == together.observe()[env]).all()


@seeded
@given(candles, candles, rules, actions)
def test_no_observation_depends_on_a_later_candle(known, future, rules, actions):
    seen = []
    for rows in known, known + future:
        simulator = Simulator(priced(rows, first_row=2, volatility=0.01, **rules), LAYOUT)
        simulator.follow(actions[: len(known) - 3])
        seen.append((simulator.observe().tolist(), simulator.masks().tolist()))

    assert seen[0] == seen[1]
