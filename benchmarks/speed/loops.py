"""The inner loops of both sides, in this process: environment steps, and PPO at equal settings."""

import numpy as np
import torch
from freqtrade.freqai.prediction_models.ReinforcementLearner import ReinforcementLearner
from sb3_contrib import MaskablePPO
from stable_baselines3.common.vec_env import DummyVecEnv, VecMonitor

from benchmarks.speed.workload import FEE, features
from reinforge.envs.batched import BatchedVecEnv
from reinforge.learners.job import Job
from reinforge.learners.sb3.compiled_ppo import CompiledPPO
from reinforge.sim.market import Market, make_rules
from tests.support.markets import candles_of, settings_of

ROWS = 30 * 288
WIDTH = 128
ROLLOUT = 8192


def scaled_features(workload):
    frame = features(workload.candles.head(ROWS), workload.n_features)
    return ((frame - frame.mean()) / frame.std()).astype(np.float32)


def stock_envs(workload, n_envs):
    """Without position state, which would make freqtrade's environment several times slower."""
    frame = scaled_features(workload)
    config = {
        "stake_amount": 100,
        "fee": FEE,
        "freqai": {"rl_config": {"model_reward_parameters": {}}},
    }
    return [
        ReinforcementLearner.MyRLEnv(
            df=frame,
            df_raw=frame,
            prices=workload.candles.head(ROWS)[["open", "high", "low", "close"]],
            reward_kwargs={"rr": 1, "profit_aim": 0.025},
            window_size=1,
            config=config,
        )
        for _ in range(n_envs)
    ]


def our_job(workload, rl=None, **fields):
    rules = make_rules(fee=FEE, stoploss=-0.05, can_short=True)
    values = np.ascontiguousarray(scaled_features(workload))
    market = Market(candles_of(workload.candles.head(ROWS)), values, rules)
    return Job(settings_of(rl), market, None, seed=0, **fields)


def stepping(env, n_calls):
    """Work that steps a VecEnv with random actions, and counts the steps."""
    actions = np.random.default_rng(0).integers(5, size=(n_calls, env.num_envs))
    env.seed(0)
    env.reset()

    def work():
        for row in actions:
            env.step(row)
        return actions.size

    return work


def stock_stepping(workload):
    return stepping(DummyVecEnv([lambda e=env: e for env in stock_envs(workload, 256)]), 16)


def our_stepping(workload):
    return stepping(BatchedVecEnv(our_job(workload).train_spec(), 256), 8000)


def _learning(algorithm, env, batch_size, n_epochs, rollouts):
    model = algorithm(
        "MlpPolicy",
        VecMonitor(env),
        n_steps=ROLLOUT // env.num_envs,
        batch_size=batch_size,
        n_epochs=n_epochs,
        policy_kwargs={"net_arch": [WIDTH, WIDTH], "activation_fn": torch.nn.ReLU},
        seed=0,
        device="cpu",
    )
    return lambda: model.learn(rollouts * ROLLOUT).num_timesteps


def stock_learning(workload, batch_size, n_epochs):
    env = DummyVecEnv([lambda e=env: e for env in stock_envs(workload, 8)])
    return _learning(MaskablePPO, env, batch_size, n_epochs, rollouts=1)


def our_learning(workload, batch_size, n_epochs):
    env = BatchedVecEnv(our_job(workload).train_spec(), 8)
    return _learning(CompiledPPO, env, batch_size, n_epochs, rollouts=6)


def operations_per_step(n_inputs, n_epochs):
    """Of the matrix products: a forward pass to collect, then both passes in each epoch."""
    first = 2 * n_inputs * WIDTH
    rest = 2 * WIDTH * WIDTH + WIDTH * (5 + 1)
    return 2 * ((first + rest) + n_epochs * (2 * first + 3 * rest))


def multiplying():
    """Work that multiplies large float32 matrices, and counts the operations."""
    left, right, out = np.random.default_rng(0).random((3, 1024, 1024), dtype=np.float32)

    def work():
        for _ in range(20):
            np.dot(left, right, out)
        return 20 * 2 * 1024**3

    return work
