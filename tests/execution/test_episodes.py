"""An order as an episode: its slices, and its reward against prices and volumes by hand."""

import numpy as np
import pytest

import reinforge
from reinforge import Dataset, ReinforgeError
from reinforge.config import load_settings
from tests.support.markets import frames

STAKE, N = 50_000, 6


def episodes(actions, pairs=("BTC/USDT",), **rl):
    """Return the frames, the steps and the rewards, (candles, envs), and the first observations."""
    given = frames(pairs, days=3)
    rl = {"action_space": "execution", "execution_candles": N, "impact": 0.5, **rl}
    data = Dataset.from_frames(given, fee=0.001, stake_amount=STAKE)
    env = reinforge.make_vec_env(data, {"rl_config": rl}, n_envs=actions.shape[1], seed=0)
    seen, steps, rewards = [env.reset()], [], []
    for candle, row in enumerate(actions, 1):
        observations, paid, dones, _ = env.step(row[:, None])
        assert (dones == (candle % N == 0)).all()
        seen.append(observations)
        steps.append(env.unwrapped._steps[0].copy())
        rewards.append(paid)
    return given, np.array(steps), np.array(rewards), np.array(seen)[:, :, 0, -3:]


def test_an_orders_reward_is_its_advantage_over_twap():
    actions = np.random.default_rng(0).uniform(-1.2, 1.2, (N, 40))
    penalty = {"model_reward_parameters": {"size_penalty": 0.001}, "reward_scale": 3}

    given, steps, rewards, seen = episodes(actions, **penalty)

    frame = given["BTC/USDT"].set_index("open")
    sigmas = np.log(frame["close"]).diff().rolling(256, min_periods=2).std()
    assert set(steps["position"][0]) == {-1, 1} and len(set(steps["row"][0])) > 30
    for order, paid, states in zip(steps.T, rewards.T, seen.swapaxes(0, 1), strict=True):
        side, prices, fills = order["position"][0], order["fill_price"], order["turnover"]
        first = order["row"][0] + 2  # the market lacks the first row, whose feature is missing
        assert frame.index[first : first + N].tolist() == prices.tolist()
        sigma, volume = (each.to_numpy()[first : first + N] for each in (sigmas, frame["volume"]))

        def cost(shares, side=side, prices=prices, sigma=sigma, volume=volume):
            impact = 0.5 * sigma * np.sqrt(shares * STAKE / prices / volume)
            return shares @ (side * np.log(prices) + impact)

        expected = cost(np.full(N, 1 / N)) - cost(fills) - 0.001 * fills @ fills
        assert paid.sum() * order["volatility"][0] == pytest.approx(3 * expected, abs=1e-8)
        left = 1 - fills.cumsum() + fills
        np.testing.assert_allclose(
            states[:N], np.c_[np.arange(N, 0, -1) / N, [side] * N, left], atol=1e-6
        )


@pytest.mark.parametrize(
    ("action", "rl", "fills"),
    [
        (0, {}, [1 / N] * N),
        (1, {}, [1, 0, 0, 0, 0, 0]),
        (-1, {}, [0, 0, 0, 0, 0, 1]),
        (0, {"dead_band": 0.3 / 1.1}, [0.3, 0, 0.3, 0, 0.4, 0]),
    ],
    ids=["evenly", "at once", "at the deadline", "saved up"],
)
def test_an_action_sets_the_pace(action, rl, fills):
    steps = episodes(np.full((N, 2), action), **rl)[1]

    np.testing.assert_allclose(steps["turnover"].T, [fills] * 2, atol=1e-12)


def test_every_order_of_a_pool_is_filled_exactly_and_within_its_limits():
    actions = np.random.default_rng(1).uniform(-1, 1, (3 * N, 200))

    given, steps, *_ = episodes(
        actions, ("BTC/USDT", "ETH/USDT"), dead_band=0.1, max_volume_share=0.15
    )

    values = np.concatenate([(f["volume"] * f["open"]).to_numpy()[1:648] for f in given.values()])
    fills = steps["turnover"].reshape(3, N, -1)
    caps = (0.15 * values[steps["row"]] / STAKE).reshape(fills.shape)
    np.testing.assert_allclose(fills.sum(axis=1), 1, atol=1e-12)
    assert fills[fills > 0].min() >= 0.1 and 0.3 < (steps["row"] > 647).mean() < 0.7
    assert (fills <= caps + 1e-12)[:, :-1].all() and np.isclose(fills, caps).mean() > 0.1


@pytest.mark.parametrize(
    ("freqai", "cure"),
    [
        ({"rl_config": {"model_type": "DQN"}}, "choose another model_type"),
        ({"rl_config": {"reward": "shaped"}}, 'reward to "pnl"'),
        ({"rl_config": {"add_state_info": False}}, "add_state_info on"),
        ({"rl_config": {"edge_alarm": "stand_aside"}}, "Remove freqai.rl_config.edge_alarm"),
        ({"data_split_parameters": {"test_size": 0}}, "Raise freqai.data_split_parameters"),
        ({"rl_config_optuna": {"enabled": True, "refit": True}}, "refit off"),
    ],
)
def test_what_cannot_work_is_refused(freqai, cure):
    rl = {"action_space": "execution", **freqai.get("rl_config", {})}

    with pytest.raises(ReinforgeError, match=cure):
        load_settings(freqai | {"rl_config": rl})
