"""The inner loops of both sides, in this process: environment steps, and PPO at equal settings."""

import tempfile
from pathlib import Path

import numpy as np
import torch
from freqtrade.freqai.prediction_models.ReinforcementLearner import ReinforcementLearner
from sb3_contrib import MaskablePPO
from stable_baselines3.common.vec_env import DummyVecEnv, VecMonitor

import reinforge
from benchmarks.experiments import trained_steps
from benchmarks.speed.workload import FEE, PAIR, features

ROWS = 30 * 288
WIDTH = 128
ROLLOUT = 8192
ALL_ROWS = {"data_split_parameters": {"test_size": 0}}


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


def our_data(workload):
    frame = workload.candles.head(ROWS).join(scaled_features(workload))
    return reinforge.Dataset.from_frames({PAIR: frame}, FEE, stoploss=-0.05, can_short=True)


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
    return stepping(reinforge.make_vec_env(our_data(workload), ALL_ROWS, n_envs=256), 8000)


def stock_learning(workload, batch_size, n_epochs):
    env = DummyVecEnv([lambda e=env: e for env in stock_envs(workload, 8)])
    model = MaskablePPO(
        "MlpPolicy",
        VecMonitor(env),
        n_steps=ROLLOUT // env.num_envs,
        batch_size=batch_size,
        n_epochs=n_epochs,
        policy_kwargs={"net_arch": [WIDTH, WIDTH], "activation_fn": torch.nn.ReLU},
        seed=0,
        device="cpu",
    )
    return lambda: model.learn(ROLLOUT).num_timesteps


def our_learning(workload, batch_size, n_epochs):
    """Unlike the stock side's, this work includes scaling the rows and building the model."""
    rl = {"n_envs": 8, "net_arch": [WIDTH, WIDTH], "train_cycles": 12, "progress_bar": False}
    ppo = {"n_steps": ROLLOUT // 8, "batch_size": batch_size, "n_epochs": n_epochs}
    config = ALL_ROWS | {
        "rl_config": rl | {"cpu_count": workload.threads, "reward": "pnl"},
        "model_training_parameters": ppo,
        "activate_tensorboard": False,
    }
    data = our_data(workload)

    def work():
        with tempfile.TemporaryDirectory() as folder:
            reinforge.train(data, config, folder=folder)
            return trained_steps(Path(folder))

    return work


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
