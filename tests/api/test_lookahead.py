"""No leak gets the verdict of an edge, and no honest feature is taken for one."""

import numpy as np
import pandas as pd
import pytest

import reinforge
from benchmarks.feature_kinds import honest, leaking
from reinforge import Dataset, ReinforgeError
from reinforge.data.foresight import DOUBTFUL, LEAKING, foresight
from reinforge.data.generated import PlantedMarket
from tests.support.markets import EASY, START

PAIRS = ["BTC/USDT", "ETH/USDT"]
NO_EDGE = PlantedMarket(strength=0)
FREQAI = {
    "train_period_days": 4,
    "backtest_period_days": 16,
    "rl_config": {"model_type": "Planner"},
}
GIVEN = "The features were given as finished columns"


def candles(law=NO_EDGE, days=10, pairs=PAIRS):
    return {pair: law.candles(START, days * 288, seed) for seed, pair in enumerate(pairs)}


def computed(function, frames=None):
    return Dataset.from_frames(frames or candles(), fee=0.0005, features=function)


def given(frame, columns):
    return Dataset.from_frames({PAIRS[0]: frame.assign(**columns)}, fee=0.0005)


def peek(frame):
    return frame["close"].shift(-1) / frame["close"] - 1


def within(frame, first, last):
    """It is the next candle's return from one day to another, and else the last one's."""
    day = (frame["date"] - START) / pd.Timedelta(days=1)
    return peek(frame).where(day.between(first, last), frame["close"].pct_change())


def test_a_function_gives_the_dataset_of_its_columns():
    frames = candles(EASY)

    def features(frame, pair, frames):
        (other,) = (each for name, each in frames.items() if name != pair)
        return frame.assign(**honest(frame), **{"%-other": other["close"].pct_change()})

    data = computed(features, frames)

    by_hand = {pair: features(frame, pair, frames) for pair, frame in frames.items()}
    for pair, frame in Dataset.from_frames(by_hand, fee=0.0005).frames.items():
        pd.testing.assert_frame_equal(data.frames[pair], frame, check_like=True)
    assert data._findings == ([], [], "", False, [])


def test_a_functions_leaks_are_named_and_no_honest_feature():
    def features(frame, pair, frames):
        close, days = frame["close"], frame["date"].dt.date
        return frame.assign(
            **honest(frame),
            **leaking(frame),
            **{
                "%-second_pair": peek(frame) if pair == PAIRS[1] else close,
                "%-other_pair": peek(frames[PAIRS[1]]),
                "%-late": within(frame, 9.5, 10),
                "%-for_a_day": within(frame, 4.4, 5.6),
                "%-standardised": close - close.mean(),
                "%-days_close": close.groupby(days).transform("last"),
                "%-rare_peak": close == close.rolling(201, center=True).max(),
            },
        )

    frames = candles()
    every = set(features(frames[PAIRS[0]], PAIRS[0], frames).filter(like="%"))

    found = computed(features, frames)._findings

    assert set(found.leaks) == every - set(honest(frames[PAIRS[0]])) and not found.unchecked


def test_a_leak_in_data_from_elsewhere_is_named():
    frames = candles(pairs=PAIRS[:1])
    elsewhere = peek(frames[PAIRS[0]])

    found = computed(lambda frame: frame.assign(**{"%-news": elsewhere}), frames)._findings

    assert "%-news" in found.unchecked


def test_a_leak_is_not_hidden_by_dropping_its_empty_rows():
    data = computed(lambda frame: frame.assign(**{"%-peek": peek(frame)}).dropna())

    assert data._findings.leaks == ["%-peek"]


@pytest.mark.parametrize(
    ("condition", "leaks"),
    [
        (lambda change: True, []),
        (lambda change: change.shift(-1) > 0, ["the signal enter_long"]),
        (lambda change: ~(change.shift(-1) < -0.001), ["the signal enter_long"]),
    ],
    ids=["honest", "if it rises", "unless it falls"],
)
def test_a_rare_signal_is_checked(condition, leaks):
    def features(frame):
        change = frame["close"].pct_change()
        return frame.assign(**{"%-x": change}, enter_long=(change < -0.005) & condition(change))

    assert computed(features)._findings.leaks == leaks


@pytest.mark.parametrize(
    ("features", "message"),
    [
        ("%-rsi", "Give a function"),
        (lambda frame: None, "returned nothing"),
        (lambda frame: frame, "no features"),
        (lambda frame: pd.concat([frame, frame]), "other rows"),
    ],
)
def test_an_unsound_function_is_explained(features, message):
    with pytest.raises(ReinforgeError, match=message):
        computed(features)


def _signal(frame):
    return frame.assign(**{"%-x": np.log(frame["volume"])})


def _needs_all_candles(frame):
    return frame.assign(**{"%-x": peek(frame) + 0 * frame["close"].iloc[20 * 288 - 1]})


def _noisy_peek(frame):
    return frame.assign(
        **{"%-x": peek(frame) + np.random.default_rng().normal(0, 1e-5, len(frame))}
    )


@pytest.mark.parametrize(
    ("make", "start", "part"),
    [
        (lambda frames: computed(_signal, frames), "An edge. It made", ""),
        (lambda frames: given(_signal(frames[PAIRS[0]]), {}), f"An edge. {GIVEN}", ""),
        (
            lambda frames: given(frame := frames[PAIRS[0]], {"%-x": peek(frame)}),
            "No verdict",
            "than a real one could: %-x",
        ),
        (
            lambda frames: computed(lambda frame: frame.assign(**{"%-x": peek(frame)}), frames),
            "No verdict",
            "%-x changed",
        ),
        (lambda frames: computed(_needs_all_candles, frames), "No verdict", "raises IndexError"),
        (lambda frames: computed(_noisy_peek, frames), "No verdict", "are random"),
    ],
    ids=["computed", "given", "given leak", "computed leak", "raising", "random"],
)
def test_the_verdict(make, start, part):
    run = reinforge.walk_forward(make(candles(EASY, 20, PAIRS[:1])), FREQAI)

    assert run.total_return > 1
    assert run.verdict.startswith(start) and part in run.verdict


def named(frame, columns):
    """Return the columns that bar a verdict, and those that are only pointed out."""
    grades = foresight(frame, pd.DataFrame(columns).to_numpy(float))
    return [
        {name for name, own in zip(columns, grades, strict=True) if own == grade}
        for grade in (LEAKING, DOUBTFUL)
    ]


@pytest.mark.parametrize(
    "law", [NO_EDGE, EASY, PlantedMarket(), PlantedMarket(strength=0.002)], ids=str
)
def test_finished_columns_that_leak_are_named_and_no_honest_one(law):
    frame = law.candles(START, 14 * 288, seed=7)
    leaks = leaking(frame) | {"%-late": within(frame, 12, 14), "%-for_days": within(frame, 4, 7)}

    barred, pointed_out = named(frame, honest(frame) | leaks)

    assert barred | pointed_out == set(leaks) and pointed_out <= {"%-next_high"}


def test_a_blurred_leak_is_pointed_out_and_a_known_volatility_is_not():
    rng = np.random.default_rng(0)
    frame = NO_EDGE.candles(START, 4000, seed=0)
    blurred = given(frame, {"%-blurred": peek(frame) + rng.normal(0, 0.004, 4000)})._findings
    volatility = np.exp(rng.normal(0, 0.7, 4000))
    closes = 100 * np.cumprod(1 + 0.002 * np.roll(volatility, 1) * rng.normal(size=4000))
    stormy = pd.DataFrame({"open": np.r_[100, closes[:-1]], "close": closes})

    assert "%-blurred" in blurred.cautions[0]
    assert named(stormy, {"%-volatility": volatility}) == [set(), set()]


def test_on_real_candles_only_the_leaks_are_named(real_candles):
    frame = pd.read_feather(real_candles / "XRP_USDT-1h.feather")

    assert named(frame, honest(frame) | leaking(frame)) == [set(leaking(frame)), set()]


def test_earlier_walk_forwards_count_as_tries(tmp_path):
    data = computed(_signal, candles(EASY, 20, PAIRS[:1]))

    def verdict(days, name="mine"):
        freqai = FREQAI | {"train_period_days": days}
        folder = tmp_path / "models" / name
        return reinforge.walk_forward(data, freqai, timerange="20240105-", folder=folder).verdict

    first, second, again, beside = verdict(4), verdict(3), verdict(3), verdict(2, "other")

    assert "backtests" not in first and "the 2 backtests" in second and again == second
    assert "the 3 backtests" in beside == reinforge.load_run("other", tmp_path).verdict
