"""The Planner and the reward `forecast`, as a user of the API meets them."""

import zipfile
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import reinforge
from benchmarks.ladder_markets import LadderMarket, count_trades, share_of_optimum
from reinforge import Dataset, Model, Position, ReinforgeError
from reinforge.records.training import load_records

CLEAR = LadderMarket(strength=0.12, pairs=3, useless_features=3, can_short=True)
NOISE = replace(CLEAR, strength=0.0)
SPLIT, ROWS = 3000, 4500
PLANNER, PAID_THE_FORECAST = {"model_type": "Planner"}, {"reward": "forecast"}


def dataset(pairs, rows=slice(None), fee=None, **columns):
    frames = {f"P{n}/USDT": pair.candles[rows].assign(**columns) for n, pair in enumerate(pairs)}
    market = pairs[0].market
    return Dataset.from_frames(frames, fee or market.fee, can_short=market.can_short)


def train(data, rl, folder=None, **freqai):
    config = {"rl_config": {"pool_pairs": True, **rl}, "activate_tensorboard": False, **freqai}
    return reinforge.train(data, config, folder=folder)


def positions(model, data):
    actions = model.predict(data).groupby("pair")["action"]
    if actions.obj.dtype == float:
        return [own.to_numpy() for _, own in actions]
    return [own.map({1: 1, 2: 0, 3: -1, 4: 0}).ffill().fillna(0).to_numpy() for _, own in actions]


def trade(pairs, rl, freqai=None, **options):
    model = train(dataset(pairs, slice(SPLIT), **options), rl, **freqai or {})
    return positions(model, dataset(pairs, slice(SPLIT, None), **options))


def with_edge_on(pairs, rows):
    """The same pairs, with their drift taken out of all other rows."""
    changed = []
    for pair in pairs:
        candles, drift = pair.candles.copy(), pair.drift * rows
        growth = candles["close"] / candles["open"] + np.r_[0, (drift - pair.drift)[:-1]]
        candles["close"] = 100 * growth.cumprod()
        candles["open"] = candles["close"].shift(fill_value=100)
        ends = candles[["open", "close"]]
        candles["high"], candles["low"] = ends.max(axis=1), ends.min(axis=1)
        changed.append(replace(pair, candles=candles, drift=drift))
    return changed


def record_in(folder):
    (record,) = load_records(folder / "records" / "pooled")
    return record


@pytest.fixture(scope="module")
def pairs():
    return CLEAR.generate(ROWS, seed=0)


@pytest.mark.parametrize(
    ("rl", "freqai", "least"),
    [
        (PLANNER, {}, 0.95),
        (PLANNER | {"pool_pairs": False}, {}, 0.9),
        (PLANNER | {"frame_stacking": 2}, {"conv_width": 3}, 0.95),
        (PLANNER | {"action_space": "target"}, {}, 0.7),
        (PAID_THE_FORECAST, {}, 0.9),
        (PAID_THE_FORECAST | {"model_type": "ES", "ensemble": 2}, {}, 0.8),
    ],
)
@pytest.mark.slow
def test_it_earns_most_of_the_optimum_on_both_sides(pairs, rl, freqai, least):
    held = trade(pairs, rl, freqai)

    assert share_of_optimum(pairs, held, SPLIT) > least
    assert all(own.min() == pytest.approx(-1) and own.max() == pytest.approx(1) for own in held)


@pytest.mark.parametrize("rl", [PLANNER, PAID_THE_FORECAST, PLANNER | {"action_space": "target"}])
def test_without_an_edge_it_opens_nothing_and_leaves_an_open_trade(rl):
    pairs = NOISE.generate(ROWS, seed=0)
    model, later = train(dataset(pairs, slice(SPLIT)), rl), dataset(pairs, slice(SPLIT, None))

    assert count_trades(positions(model, later)) == 0
    exits = model.predict(later, Position(side=-1))["action"]
    assert (exits == (0 if "action_space" in rl else 4)).all()


def test_fees_slippage_and_the_cost_multiple_all_make_it_trade_less(pairs):
    usual = count_trades(trade(pairs, PLANNER))
    dearer = [
        trade(pairs, PLANNER, fee=0.005),
        trade(pairs, PLANNER | {"slippage": 0.0045}),
        trade(pairs, PLANNER, {"model_training_parameters": {"cost_multiple": 10}}),
    ]

    assert [count_trades(held) for held in dearer] == [count_trades(dearer[0])] * 3
    assert 0 < count_trades(dearer[0]) < 0.7 * usual


@pytest.mark.parametrize("rl", [PLANNER, PAID_THE_FORECAST])
def test_it_takes_the_side_that_funding_pays(pairs, rl):
    # As large as a typical forecast, so the best policy is long a sixth of the time.
    held = np.concatenate(trade(pairs, rl, funding_rate=CLEAR.strength * CLEAR.noise))

    assert (held > 0).mean() == pytest.approx(0.16, abs=0.1)


def test_a_sized_position_follows_the_forecast_over_the_variance():
    pairs = replace(CLEAR, noise_ratio=4, fee=1e-5).generate(ROWS, seed=0)
    freqai = {"model_training_parameters": {"position_scale": 0.15}}

    held = trade(pairs, PLANNER | {"action_space": "target", "dead_band": 0.001}, freqai)

    ideal = [pair.drift[SPLIT:] / pair.noise**2 for pair in pairs]
    assert np.corrcoef(np.concatenate(held), np.concatenate(ideal))[0, 1] > 0.97
    assert held[0].std() / held[2].std() == pytest.approx(4, rel=0.25)


def test_it_learns_from_the_newest_rows():
    noise, edge = NOISE.generate(ROWS, 1), replace(CLEAR, strength=0.3).generate(ROWS, 1)
    frames = {}
    for number, (before, after) in enumerate(zip(noise, edge, strict=True)):
        late, prices = after.candles[2400:SPLIT].copy(), ["open", "high", "low", "close"]
        late[prices] *= before.candles["open"][2400] / late["open"][2400]
        frames[f"P{number}/USDT"] = pd.concat([before.candles[:2400], late])

    # The edge lies wholly in the quarter that other algorithms keep for validation.
    model = train(Dataset.from_frames(frames, CLEAR.fee, can_short=True), PLANNER)

    held = positions(model, dataset(edge, slice(SPLIT, None)))
    assert share_of_optimum(edge, held, SPLIT) > 0.8


def test_a_saved_planner_holds_no_pickle_and_acts_the_same_on_a_new_pair(pairs, tmp_path):
    model = train(dataset(pairs[:2], slice(SPLIT)), PLANNER)
    model.save(tmp_path)

    (path,) = tmp_path.rglob("*.zip")
    with zipfile.ZipFile(path) as archive:
        arrays = [name for name in archive.namelist() if not name.endswith(".json")]
        assert all(np.load(archive.open(name), allow_pickle=False).size >= 0 for name in arrays)
    assert not list(tmp_path.rglob("*.pkl"))
    later = dataset(pairs, slice(SPLIT, None))
    pd.testing.assert_frame_equal(Model.load(tmp_path).predict(later), model.predict(later))
    assert share_of_optimum(pairs[2:], positions(model, later)[2:], SPLIT) > 0.9


def test_the_record_has_the_evidence_and_settings_of_the_frozen_forecast_still_load(
    pairs, tmp_path
):
    retired = {"shrinkage": 1e6, "half_life": 500, "num_leaves": 0, "folds": 3}

    train(dataset(pairs), PLANNER | {"require_edge": True, "forecast": retired}, tmp_path)

    record = record_in(tmp_path)
    assert not record.stands_aside and record.forecast.evidence.p_value < 1e-6
    assert record.forecast.features[record.forecast.evidence.features[0].feature] == "%-log_volume"
    assert record.rows["validation"] == record.rows["training"]


def test_a_search_ranks_forecasts_out_of_sample_and_deploys_the_winners(pairs, tmp_path):
    space = {"cost_multiple": 1, "significance": [1e-300, 0.03], "interactions": False}
    search = {"enabled": True, "n_trials": 4, "search_space": space}
    rl = PLANNER | {"forecast": {"significance": 1e-300}}  # which no evidence reaches

    model = train(dataset(pairs, slice(SPLIT)), rl, tmp_path, rl_config_optuna=search)

    record = record_in(tmp_path)
    assert record.search.trials[0].value == 0
    assert record.search.trials[record.search.winner].value == record.validation.net_return > 1
    held = positions(model, dataset(pairs, slice(SPLIT, None)))
    assert share_of_optimum(pairs, held, SPLIT) > 0.95


@pytest.mark.slow
@pytest.mark.parametrize("rl", [PLANNER, PAID_THE_FORECAST, PAID_THE_FORECAST | {"ensemble": 2}])
def test_it_leaves_an_edge_that_ends_and_takes_it_up_again(rl):
    strong = replace(CLEAR, strength=0.2)
    pairs, rows = strong.generate(9000, seed=2), np.arange(9000)
    data = dataset(with_edge_on(pairs, (rows < 2400) | (rows >= 7200)))
    model = train(dataset(pairs, slice(2000)), rl | {"train_cycles": 3} if "reward" in rl else rl)

    held = np.abs(positions(model, data))

    assert held[:, 2000:2400].mean() > 0.9 and held[:, 8200:].mean() > 0.9
    assert not held[:, 6200:7200].any()


def test_a_model_that_found_nothing_comes_in_later():
    pairs = with_edge_on(CLEAR.generate(7000, seed=0), np.arange(7000) >= SPLIT)
    model = train(dataset(pairs, slice(SPLIT)), PAID_THE_FORECAST)

    held = np.array(positions(model, dataset(pairs)))

    assert not held[:, :SPLIT].any()
    assert share_of_optimum(pairs, held[:, 5500:], 5500) > 0.9


def test_the_reward_is_the_forecast_less_real_costs_whatever_the_price_does(pairs):
    rl = PAID_THE_FORECAST | {
        "randomize_starting_position": False,
        "max_training_drawdown_pct": None,
    }
    env = reinforge.make_env(dataset(pairs[:1], funding_rate=1e-4), {"rl_config": rl})

    def play(actions):
        observations, rewards = [env.reset(seed=0)[0]], []
        for action in actions:
            observation, reward, *_ = env.step(action)
            observations.append(observation)
            rewards.append(reward)
        return np.array(observations)[:-1, 0, 0], np.array(rewards)

    (shown, long), (_, short) = (play([entry, *[0] * 1999]) for entry in (1, 3))

    np.testing.assert_allclose(long[1:], -short[1:], atol=1e-6)
    assert np.corrcoef(long[1:], pairs[0].drift[1:2000])[0, 1] > 0.95
    slope, funding = np.polyfit(shown[1:], long[1:], 1)
    np.testing.assert_allclose(long[1:], slope * shown[1:] + funding, atol=1e-4)
    assert (long[0] + short[0]) / 2 / funding == pytest.approx(CLEAR.fee / 1e-4, rel=1e-3)


@pytest.mark.parametrize(
    ("rl", "freqai", "message"),
    [
        (PLANNER | {"ensemble": 2}, {}, "Remove freqai.rl_config.ensemble"),
        (PLANNER | {"inference_masking": False}, {}, "inference_masking on"),
        (PLANNER | {"action_space": "target", "add_state_info": False}, {}, "add_state_info on"),
        (PLANNER | {"forecast": {"horizons": [4, 16]}}, {}, "horizons .* starting with 1"),
        (PLANNER | {"forecast": {"num_leave": 4}}, {}, "Did you mean num_leaves"),
        (
            {},
            {"rl_config_optuna": {"enabled": True, "search_space": {"reward": ["forecast"]}}},
            "do not compare",
        ),
    ],
)
def test_impossible_settings_are_refused(pairs, rl, freqai, message):
    with pytest.raises(ReinforgeError, match=message):
        train(dataset(pairs), rl, **freqai)


def test_a_reward_function_is_refused_and_not_ignored(pairs):
    with pytest.raises(ReinforgeError, match="reward function cannot be used"):
        reinforge.train(dataset(pairs), {"rl_config": PLANNER}, reward=lambda step: 0.0)


@pytest.mark.slow
def test_more_rows_do_not_stop_ppo_from_trading_on_realised_returns():
    market = LadderMarket(strength=0.045)
    pairs = market.generate(12_000, seed=0)
    model = train(dataset(pairs, slice(8760)), {"train_cycles": 15, "reward": "pnl"})

    assert share_of_optimum(pairs, positions(model, dataset(pairs, slice(8760, None))), 8760) > 0.4
