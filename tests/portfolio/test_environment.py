"""The whole book as an environment, and the agents that train on it."""

from dataclasses import replace

import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import reinforge
from reinforge.envs.book_envs import PairwiseVecEnv
from reinforge.training.books import book_episode, book_returns
from reinforge.training.fit import fit
from tests.support.book_agents import LIMITS, config, dataset, drawn, job_of, walk

pytestmark = pytest.mark.slow

BOOK = drawn("relative")
WEIGHTS = np.array([0.3, -0.2, 0.1, 0.0, -0.25, 0.15])


def env_of(reward=None, columns=None, can_short=True, **rl):
    data, own = dataset(BOOK, can_short=can_short), config(BOOK, "Planner", **rl)
    return reinforge.make_env(data, own, reward=reward, reward_columns=columns)


def test_it_is_a_gymnasium_environment_that_pays_a_wallets_log_return():
    env = env_of(slippage=0.001)
    check_env(env, skip_render_check=True)
    observation, _ = env.reset(seed=1)
    assert observation.shape == (6, 4 + 11) and env.action_space.shape == (6,)

    cash, coins, paid, rate = 1.0, np.zeros(6), 0.0, BOOK.market.fee + 0.001
    closes = np.array([frame["close"][-60 * 24 :] for frame in BOOK.frames.values()]).T
    for sign in (1, -1, 0.5, -1, 0):
        _, reward, _, _, info = env.step(sign * WEIGHTS)
        prices = closes[info["row"]]
        orders = sign * WEIGHTS * (cash + coins @ prices) / prices - coins
        cash, coins = cash - orders @ prices - rate * np.abs(orders) @ prices, coins + orders
        paid += reward
        assert info["equity"] == pytest.approx(cash + coins @ closes[info["row"] + 1], abs=1e-9)
    assert paid == pytest.approx(np.log(cash) / (0.15 / np.sqrt(8760)), rel=1e-5)


def test_an_action_is_held_to_the_limits_and_to_spot():
    limits = {"max_gross": 0.6, "max_net": 0.1, "max_weight": 0.2}
    futures, spot = env_of(portfolio=limits), env_of(portfolio=True, can_short=False)
    for env in futures, spot:
        env.reset(seed=0)

    weights, longs = (env.step(5 * WEIGHTS)[4]["weights"] for env in (futures, spot))

    assert 0.59 < np.abs(weights).sum() <= 0.6 and abs(weights.sum()) <= 0.1
    assert np.abs(weights).max() <= 0.2
    np.testing.assert_allclose(longs, 0.25 * (WEIGHTS > 0), atol=1e-3)
    with pytest.raises(reinforge.ReinforgeError, match="finite weight"):
        spot.step(np.nan * WEIGHTS)


def test_a_batch_plays_the_episodes_of_single_environments_with_its_seeds():
    own = config(BOOK, "Planner", episode_candles=7)
    batch, single = reinforge.make_vec_env(dataset(BOOK), own, 3, seed=5), env_of(episode_candles=7)
    first, observation = batch.reset(), single.reset(seed=7)[0]
    np.testing.assert_array_equal(first[2], observation)
    assert not np.array_equal(first[0], first[1])

    for candle in range(1, 17):
        observations, rewards, dones, _ = batch.step(np.outer([1, 0, -1], WEIGHTS))
        observation, reward, _, is_cut, _ = single.step(-WEIGHTS)
        assert (rewards[2], rewards[1], dones[2], is_cut) == (reward, 0, *[candle % 7 == 0] * 2)
        np.testing.assert_array_equal(observations[2], single.reset()[0] if is_cut else observation)


def test_a_users_reward_sees_the_books_step():
    seen = []

    def reward(step):
        seen.append(step)
        return step.net_return - step.fear * step.drawdown

    env = env_of(reward, {"signal": "%-feature_0"}, model_reward_parameters={"fear": 2})
    env.reset(seed=3)
    del seen[:]
    rewards = [env.step(WEIGHTS)[1] for _ in range(30)]

    equity = np.cumprod([1 + step.net_return for step in seen])
    drawdowns = 1 - equity / np.maximum.accumulate(np.maximum(equity, 1))
    np.testing.assert_allclose([step.drawdown for step in seen], drawdowns, atol=1e-12)
    assert rewards[-1] == pytest.approx(seen[-1].net_return - 2 * drawdowns[-1]) and drawdowns.any()
    for step in seen:
        row = 15 * 24 + step.row
        np.testing.assert_allclose(step.returns, BOOK.returns[row], atol=1e-12)
        np.testing.assert_allclose(step.signal, BOOK.features[row, :, 0], rtol=1e-6)
        assert step.net_return == pytest.approx(step.weights @ step.returns - step.costs.sum())


def test_the_validation_rows_follow_those_that_a_noisy_reward_trains_on():
    job = job_of(BOOK, "PPO", reward="pnl")

    train, validation = job.train_spec().book.rows, job.validation_spec().book.rows

    assert train.stop == validation.start and len(validation) == 360


@pytest.fixture(scope="module")
def trained():
    job = job_of(BOOK, "PPO", train_cycles=6, n_eval_steps=10**6)
    return job, fit(job).agent


def test_ppo_earns_most_of_what_the_planner_does(trained):
    job, agent = trained

    own, planned = (
        book_returns(replace(agent, policy=policy), job).metrics().sharpe
        for policy in (agent.policy, job.plan.planner)
    )

    assert own > 0.7 * planned > 0.1


def test_an_agent_trades_as_it_played_in_its_environment(trained):
    job, agent = trained
    spec = job.validation_spec()
    spec = replace(spec, book=replace(spec.book, rows=job.plan.book.rows))

    played, _ = book_episode(agent.policy, PairwiseVecEnv(spec, 1))

    traded = book_returns(agent, job)
    np.testing.assert_allclose(played.gains, traded.gains, atol=1e-7)
    assert played.n_trades == traded.n_trades > 6


@pytest.mark.parametrize(
    ("model_type", "rl"),
    [("SAC", {}), ("TD3", {}), ("PPO", {"ensemble": 2, "reward": "pnl"})],
)
def test_each_algorithm_trades_pairs_that_come_and_go_and_is_stored(model_type, rl, tmp_path):
    frames, (late, gone, *_) = dict(BOOK.frames), BOOK.pairs
    frames[late], frames[gone] = frames[late].iloc[62 * 24 :], frames[gone].iloc[: 65 * 24]
    tmp_path = tmp_path / "models" / "book"
    rl |= {"train_cycles": 1, "n_eval_steps": 10**6, "frames": frames, "folder": tmp_path}

    weights = walk(BOOK, model_type, {"learning_rate": 0.03}, **rl).weights

    assert not weights[gone].iloc[5 * 24 :].any() and not weights[late].iloc[:72].any()
    assert weights.abs().sum(axis=1).max() <= LIMITS["max_gross"]
    assert weights[late].any() or model_type != "PPO"  # so few steps may leave the others idle
    stored = reinforge.load_run(tmp_path.name, tmp_path.parents[1]).model
    assert stored.pairs == BOOK.pairs[1:]


def test_an_agent_that_is_paid_the_forecast_holds_nothing_without_an_edge(trained):
    job, agent = trained
    book = job.plan.book
    never = replace(book.terms, risk_aversion=np.full(len(book.terms.rows), np.inf))

    idle = fit(replace(job, plan=replace(job.plan, book=replace(book, terms=never)))).agent

    first = book.terms.has_edge.argmax()
    assert first > 24 and not book_returns(agent, job).gains[:first].any() and not idle.weights


@pytest.mark.parametrize(
    ("model_type", "options", "cure"),
    [
        ("A2C", {}, "DirectRL, PPO, SAC or TD3"),
        ("PPO", {"vec_env": "subproc"}, 'vec_env to "auto"'),
        ("SAC", {"frame_stacking": 3}, "sees one candle"),
        ("TD3", {"reward": "differential_sharpe"}, '"forecast" or "pnl"'),
        ("DirectRL", {"portfolio": False}, "Set freqai.rl_config.portfolio"),
    ],
)
def test_an_agent_that_cannot_work_is_refused(model_type, options, cure):
    with pytest.raises(reinforge.ReinforgeError, match=cure):
        walk(BOOK, model_type, **options)


def test_only_an_agent_of_the_environment_takes_a_users_reward():
    def shorts(step):
        return -100 * (step.weights - step.previous_weights).sum()

    with pytest.raises(reinforge.ReinforgeError, match="PPO, SAC or TD3"):
        reinforge.train(dataset(BOOK), config(BOOK, "DirectRL"), reward=shorts)
    own = config(BOOK, "PPO", train_cycles=2, n_eval_steps=10**6)
    weights = reinforge.walk_forward(dataset(BOOK), own, reward=shorts).weights
    assert weights.sum(axis=1).iloc[-2] < -2
