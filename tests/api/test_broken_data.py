"""Broken candles and features neither train nor trade."""

import numpy as np
import pandas as pd
import pytest

import reinforge
from reinforge import Dataset, Model, Position, ReinforgeError
from reinforge.data.candles import PRICES, read_candles
from reinforge.data.halts import find_redenominations
from reinforge.data.scaling import winsorised
from reinforge.models.training_data import prepare
from reinforge.models.user_code import UserCode
from tests.support.core import Core
from tests.support.markets import frames

PAIR = "BTC/USDT"
FREQAI = {
    "train_period_days": 3,
    "backtest_period_days": 3,
    "rl_config": {"model_type": "Planner"},
}
JUMP = 4 * 288  # a row that is traded
LIMIT = pd.Timedelta(hours=8)  # 96 candles


def market(days=6):
    return frames(days=days)[PAIR]


def redenominated(frame, factor, row=JUMP, within=False):
    frame = frame.copy()
    frame.loc[row:, PRICES] *= factor
    if within:
        frame.loc[row, "open"] = frame.loc[row - 1, "close"]
        frame.loc[row, ["low", "high"]] = np.sort(frame.loc[row, PRICES].to_numpy(float))[[0, -1]]
    return frame.assign(**{"%-change": frame["close"].pct_change()})


def walk(frame, rl=None, others=None, freqai=FREQAI, **rules):
    data = Dataset.from_frames({PAIR: frame} | (others or {}), fee=0.0005, can_short=True, **rules)
    return reinforge.walk_forward(data, freqai | {"rl_config": FREQAI["rl_config"] | (rl or {})})


def holding(frame, rows):
    """The signal says that the price falls, so the agent stays short."""
    frame = frame.copy()
    frame.loc[rows, "%-volume"] = frame["%-volume"].min()
    return frame


@pytest.mark.parametrize(
    ("column", "other", "factor"),
    [
        ("high", "low", 0.99),
        ("close", "high", 1.01),
        ("close", "low", 0.99),
        ("open", "high", 1.01),
    ],
)
def test_an_impossible_candle_is_refused_and_a_bot_skips_it(column, other, factor):
    frame = market(1)
    frame.loc[12, column] = frame.loc[12, other] * factor

    with pytest.raises(
        ReinforgeError, match=f"{PAIR} has an impossible candle on 2024-01-01 01:00"
    ):
        Dataset.from_frames({PAIR: frame}, fee=0.001)
    live = read_candles(frame, 0.0, PAIR, is_live=True)
    assert np.flatnonzero(~live["usable"]).tolist() == [12] and (live["low"] <= live["high"]).all()


@pytest.mark.parametrize(
    ("factor", "within", "rl"),
    [(1000, False, {}), (0.001, True, {}), (10, False, {"action_space": "target"})],
)
def test_no_trade_crosses_a_redenomination(factor, within, rl):
    frame = holding(market(), slice(JUMP - 6, JUMP + 6))
    date = frame["date"][JUMP]

    run = walk(redenominated(frame, factor, within=within), rl, stoploss=-0.05)

    trades = run.trades
    assert not ((trades["open_date"] <= date) & (trades["close_date"] >= date)).any()
    assert trades[trades["open_date"] < date]["close_date"].max() == frame["date"][JUMP - 1]
    assert trades["profit_ratio"].abs().max() < 0.1 and (trades["open_date"] > date).sum() > 20
    assert f"{PAIR}'s price" in run.verdict and "2024-01-05 00:00" in run.verdict


@pytest.mark.parametrize("within", [False, True])
def test_training_sees_no_redenomination(tmp_path, within, caplog):
    frame = market()
    returns = frame["close"].pct_change()
    core = Core(tmp_path, {PAIR: redenominated(frame, 1000, row=300, within=within)})

    data = prepare(core.request(), core.settings, UserCode())

    (candles,) = (each.candles for each in data.pairs)
    for name in PRICES:
        assert np.abs(np.diff(np.log(candles[name]))).max() < 0.03
    assert candles["volatility"][0] == pytest.approx(returns.std(), rel=0.1)
    assert data.train_features["%-change"].abs().max() < 5
    assert f"{PAIR}'s price rises" in caplog.text


@pytest.mark.parametrize(
    "moves",
    [
        [0.1],
        [0.01],
        [12],
        [0.6, 0.06, 0.0003, 0.3, 4],  # days of a death spiral
    ],
)
def test_a_crash_or_a_squeeze_is_no_redenomination(moves):
    closes = 100 * np.cumprod([*[1.001] * 9, *moves, *[0.999] * 9])

    assert not find_redenominations(pd.DataFrame({"open": closes[:-1], "close": closes[1:]}))


def test_real_candles_are_sound(real_candles):
    files = [path for path in real_candles.rglob("*.feather") if "funding" not in path.name]

    assert files
    for path in files:
        assert read_candles(pd.read_feather(path), 0.0, path.name)["usable"].all()


@pytest.mark.parametrize(("deviations", "rows"), [(1e3, 1), (-1e12, 10)])
def test_an_edge_survives_a_spike_in_its_feature(deviations, rows):
    frame = market()
    spiked = frame.copy()
    spiked.loc[200 : 199 + rows, "%-volume"] += deviations * frame["%-volume"].std()

    clean = walk(frame).total_return

    assert clean > 0.5 and walk(spiked).total_return > 0.75 * clean


def test_flags_and_normal_features_keep_their_values():
    rng = np.random.default_rng(0)
    rare = rng.random(5000) < 0.002
    values = np.column_stack([rng.normal(size=5000), rare, rare * rng.normal(size=5000)])

    np.testing.assert_array_equal(winsorised(values), values)


@pytest.mark.parametrize("space", ["discrete", "target"])
def test_a_trade_is_closed_when_a_feature_stays_empty(space, caplog):
    frame = holding(market(), slice(JUMP - 6, JUMP))
    frame.loc[JUMP : JUMP + 400, "%-minute"] = np.nan
    start, end = frame["date"][[JUMP, JUMP + 400]]

    run = walk(frame, {"action_space": space})

    trades = run.trades[run.trades["open_date"] <= end]
    assert trades["open_date"].max() <= start
    assert trades["close_date"].max() == start + LIMIT + pd.Timedelta(minutes=5)
    assert len(trades) < len(run.trades)
    assert all("no values of %-minute for up to 401" in text for text in (run.verdict, caplog.text))
    actions = run.model.predict(frame, Position(side=-1))["action"][JUMP + 95 : JUMP + 97]
    assert actions.tolist() == ([0, 4] if space == "discrete" else [-1, 0])


@pytest.mark.parametrize("trains_each", [True, False], ids=["no model", "renewed"])
def test_a_trade_is_closed_when_its_pair_has_too_few_rows_to_train_on(trains_each):
    both = frames([PAIR, "ETH/USDT"], days=5)
    frame = both.pop(PAIR)
    frame.loc[3 * 288 - 12 : 3 * 288 - 10, "%-volume"] = frame["%-volume"].min()
    frame.loc[2 * 288 + 12 : 3 * 288 - 13, "%-minute"] = np.nan  # too few rows to train on
    frame.loc[3 * 288 - 9 : 3 * 288, "%-minute"] = np.nan
    freqai = FREQAI | {"train_period_days": 1, "backtest_period_days": 1}
    freqai["continual_learning"] = trains_each

    run = walk(frame, others=both, freqai=freqai)

    own = run.trades[run.trades["pair"] == PAIR]
    (left_open,) = own[own["open_date"].dt.day.le(3) & own["close_date"].dt.day.gt(3)]["close_date"]
    assert ("skipped" in run.verdict) == trains_each
    latest = frame["date"][3 * 288 + 1] + LIMIT
    assert left_open == latest if trains_each else left_open < latest  # by the model's own exit


@pytest.fixture(scope="module")
def models():
    data = Dataset.from_frames(frames([PAIR, "ETH/USDT"], days=3), fee=0.0005)
    return [
        reinforge.train(data, {"rl_config": FREQAI["rl_config"] | {"pool_pairs": pooled}})
        for pooled in (False, True)
    ]


def test_a_model_refuses_another_timeframe(models):
    hourly = market()[::12]

    for model in models:
        for data in (hourly, Dataset.from_frames({PAIR: hourly}, fee=0.0005)):
            for call in (model.predict, model.probabilities):
                with pytest.raises(ReinforgeError, match="of 5 minutes"):
                    call(data, pair=PAIR)


@pytest.mark.parametrize("order", [1, -1])
def test_a_model_is_not_saved_among_those_of_the_other_kind(models, tmp_path, order):
    first, second = models[::order]
    first.save(tmp_path / "first")

    with pytest.raises(ReinforgeError, match="Save it to a new folder"):
        second.save(tmp_path / "first")

    assert repr(Model.load(tmp_path / "first")) == repr(first)
    second.save(tmp_path / "second")
    for folder in (tmp_path / "second").iterdir():  # as a backtest with other settings leaves it
        folder.rename(tmp_path / "first" / folder.name)
    assert repr(Model.load(tmp_path / "first")) == repr(second) != repr(first)


def test_worked_orders_end_before_a_redenomination_and_outlast_an_empty_feature():
    frame = redenominated(market(), 1000)
    frame.loc[JUMP + 200 :, "%-minute"] = np.nan
    rows = frame.index
    frame["enter_long"] = rows.isin([JUMP - 50, JUMP + 10, JUMP + 150])
    frame["exit_long"] = rows == JUMP + 400
    rl = {"action_space": "execution", "execution_candles": 4, "train_cycles": 2}
    data = Dataset.from_frames({PAIR: frame}, fee=0.0005, stake_amount=100)

    run = reinforge.walk_forward(data, FREQAI | {"rl_config": rl})

    assert run.trades["open_date"].tolist() == frame["date"][[JUMP - 49, JUMP + 151]].tolist()
    assert run.trades["close_date"].tolist() == frame["date"][[JUMP - 1, JUMP + 404]].tolist()
    assert "TWAP works the orders there" in run.verdict
