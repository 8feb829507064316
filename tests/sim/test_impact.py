"""Market impact and the cap, against arithmetic by hand."""

import numpy as np
import pytest

import reinforge
from reinforge import Dataset, ReinforgeError
from reinforge.config import load_settings
from reinforge.sim.actions import ENTER_LONG, EXIT_LONG, NEUTRAL
from reinforge.sim.market import Market
from reinforge.sim.observations import ObservationSpec
from reinforge.sim.simulator import Simulator
from tests.support.markets import frames

PAIR, FIRST, STAKE = "BTC/USDT", 300, 10_000


def candles(stakes=None):
    """From the row FIRST on, the market trades the value of so many `stakes`."""
    frame = frames(days=2)[PAIR]
    for row, count in enumerate(stakes or (), FIRST):
        frame.loc[row, "volume"] = count * STAKE / frame.loc[row, "open"]
    return frame


def simulator(frame, stoploss=-1.0, **rl):
    given = {"fee": 0.001, "stake_amount": STAKE, "can_short": True, "stoploss": stoploss}
    (data,) = Dataset.from_frames({PAIR: frame}, **given)._pairs_under(
        load_settings({"rl_config": rl})
    )
    market = Market(data.candles, np.empty((len(frame), 0)), data.rules, FIRST)
    return Simulator(market, ObservationSpec(0))


@pytest.mark.parametrize(
    ("rl", "orders", "fills"),
    [
        ({}, [ENTER_LONG, NEUTRAL, EXIT_LONG], [1, 0, 1]),
        ({"action_space": "target", "leverage": 3}, [-0.25, -1, 0], [0.25, 0.75, 1]),
        ({"stoploss": -1e-6}, [ENTER_LONG], [2]),
    ],
    ids=["five actions", "a levered short", "a stop"],
)
def test_a_fill_costs_the_root_of_its_share_of_the_volume(rl, orders, fills):
    frame, leverage = candles(), rl.get("leverage", 1)

    free = simulator(frame, **rl).follow(np.array(orders))
    paid = simulator(frame, impact=0.7, **rl).follow(np.array(orders))

    for step, share in enumerate(fills):
        row = FIRST + 1 + step
        sigma = np.diff(np.log(frame["close"][row - 256 : row + 1])).std(ddof=1)
        amount = share * leverage * STAKE / frame["open"][row]
        ratio = 0.7 * sigma * np.sqrt(amount / frame["volume"][row])
        cost = free["log_return"][step] - paid["log_return"][step]
        assert cost == pytest.approx(ratio * share * leverage, abs=1e-12)
    assert (free["realized_profit"] == paid["realized_profit"]).all()


def test_a_candle_without_volume_is_dear_and_finite():
    usual, empty = (
        simulator(candles([10, count]), impact=1).follow(np.array([ENTER_LONG]))["log_return"][0]
        for count in (10, 0)
    )

    assert -0.05 < empty < usual - 0.005


def test_the_cap_masks_an_entry_and_no_exit():
    capped = simulator(candles([9, 11, 1]), max_volume_share=0.1)

    assert not capped.masks()[0, ENTER_LONG] and capped.signal(ENTER_LONG) == NEUTRAL
    steps = capped.follow(np.array([ENTER_LONG, ENTER_LONG, EXIT_LONG]))
    assert steps["next_position"].tolist() == [0, 1, 0]


def test_the_cap_cuts_a_sized_order_and_never_traps_a_position():
    stakes = [3, 0.5, 4, 9, 4.5, 0, 0, 3, 0]
    capped = simulator(candles(stakes), action_space="target", max_volume_share=0.1)

    exposures = [
        capped.follow(np.array([capped.signal(wanted)]))["exposure"][0]
        for wanted in [-1] * 4 + [0] * 5
    ]

    expected = [0.3, 0.3, 0.7, 1, 0.55, 0.45, 0.35, 0.1, 0]
    np.testing.assert_allclose(exposures, -np.array(expected), atol=1e-6)


def test_impact_names_what_the_dataset_lacks():
    freqai = {"rl_config": {"impact": 1}}
    with pytest.raises(ReinforgeError, match="a stake_amount"):
        reinforge.train(Dataset.from_frames({PAIR: candles()}, fee=0), freqai)
    bare = {PAIR: candles().drop(columns="volume")}
    with pytest.raises(ReinforgeError, match="a volume column"):
        reinforge.train(Dataset.from_frames(bare, fee=0, stake_amount=1), freqai)


@pytest.mark.parametrize(("stake", "impact"), [(100, 0), (20_000, 0), (20_000, 0.01)])
def test_the_report_gives_the_share_of_volume(stake, impact, tmp_path):
    frame = frames(days=5)[PAIR]
    data = Dataset.from_frames({PAIR: frame}, fee=0.0005, stake_amount=stake)
    rl = {"train_cycles": 10, "impact": impact}

    run = reinforge.walk_forward(data, {"train_period_days": 3, "rl_config": rl})

    market = frame.set_index("date")
    dates = [*run.trades["open_date"], *run.trades["close_date"]]
    values = stake * np.r_[np.ones(len(run.trades)), run.trades.eval("close_rate / open_rate")]
    shares = values / (market["volume"] * market["open"])[dates]
    median = np.quantile(shares, 0.5, method="higher")
    assert len(dates) > 50 and f"The fills took {median:.2%} of their candle's" in run.verdict
    assert ("leaves out" in run.verdict) == (stake > 100)
    if impact:
        sigma = np.log(market["close"]).diff().rolling(256).std()[dates]
        cost = (impact * sigma * np.sqrt(shares) * values).sum() / stake
        assert f"impact is {cost:.2%} of" in run.verdict
        assert run.return_after_slippage == pytest.approx(run.total_return - cost)
        assert "After the modelled impact" in run.report(tmp_path / "report.html").read_text()
