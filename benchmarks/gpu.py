"""The tensor simulator beside the compiled one: steps a second, or shares of the planted markets.

python -m benchmarks.gpu [--device cuda] [--learning | --book]
"""

import argparse
import time
from dataclasses import replace

import numpy as np
import torch

import reinforge
from benchmarks import planted
from benchmarks.experiments import PAIR, START, VARIANTS, earnings, planted_data, walk
from benchmarks.portfolio_agents import Comparison
from benchmarks.portfolio_markets import MARKETS
from reinforge.api.arguments import Experiment
from reinforge.api.training import latest_request
from reinforge.envs.batched import BatchedVecEnv
from reinforge.envs.tensor.vec_env import TensorVecEnv
from reinforge.errors import ReinforgeError
from reinforge.learners.direct.simulation import BookSimulation
from reinforge.models.training_data import prepare
from reinforge.parallel.threads import threads
from reinforge.portfolio.rebalancing import limits_of
from reinforge.training.callbacks import TrainingCallback
from reinforge.training.fit import fit

ROWS, FEATURES, WINDOW = 100_000, 64, 16
EPISODE = 256  # DirectRL's default
LEARNERS = {
    "PPO mlp": {"net_arch": [128, 128]},
    "PPO conv1d": {"net_arch": [128, 128], "network": "conv1d"},
    "PPO lstm": {"net_arch": [128, 128], "network": "lstm"},
    "ES": {"model_type": "ES"},
}


def market():
    candles = planted.MARKETS["slow"].candles(START, ROWS, seed=0)
    noise = np.random.default_rng(0).standard_normal((FEATURES, ROWS))
    frame = candles.assign(**{f"%-noise_{index}": column for index, column in enumerate(noise)})
    return reinforge.Dataset.from_frames(
        {PAIR: frame}, planted.FEE, stoploss=-0.05, minimal_roi={0: 0.1}, can_short=True
    )


def job_for(data, rl, parameters):
    config = {
        "conv_width": WINDOW if "network" in rl else 1,
        "data_split_parameters": {"test_size": 0},
        "rl_config": rl | {"train_cycles": 10**6, "reward": "pnl"},
        "model_training_parameters": parameters,
    }
    experiment = Experiment.of(data, config, None, None)
    request = latest_request(experiment, PAIR, experiment.pairs)
    given = experiment.settings, experiment.user_code
    return prepare(request, *given).job(*given)


class Stopwatch(TrainingCallback):
    """Counts steps a second after a first round, which may compile or load kernels."""

    def __init__(self, device, seconds):
        self.device, self.seconds, self.start, self.rate = device, seconds, None, None

    def goes_on(self, steps):
        if self.device.type == "cuda":
            torch.cuda.synchronize(self.device)
        # CPU time ignores other processes, but not even a GPU's own work.
        now = time.process_time() if self.device.type == "cpu" else time.perf_counter()
        if self.start is None:
            self.start = (steps, now) if steps else None
            return True
        self.rate = (steps - self.start[0]) / (now - self.start[1])
        return now - self.start[1] < self.seconds

    def before_update(self, training):
        return self.goes_on(training.learner.steps)


def stepping_rate(data, n_envs, device, seconds):
    """With observations, masks and rewards. Without a `device`, the compiled simulator's."""
    spec, watch = (
        job_for(data, {}, {}).train_spec(),
        Stopwatch(device or torch.device("cpu"), seconds),
    )
    env = TensorVecEnv(spec, n_envs, device) if device else BatchedVecEnv(spec, n_envs)
    actions, steps = np.random.default_rng(0).integers(5, size=(16, n_envs)), 0
    rounds = torch.tensor(actions, device=device) if device else actions
    env.seed(0)
    env.reset()
    with threads(1):
        while watch.goes_on(steps):
            for chosen in rounds:
                if device:
                    env.advance(chosen)
                    env.simulator.observe()
                else:
                    env.step(chosen)
                    env.action_masks()
            steps += actions.size
    return watch.rate


def training_rate(data, name, n_envs, device, seconds):
    """Without `n_envs`, at the learner's defaults. PPO's rollouts are in four batches."""
    rl = LEARNERS[name] | {"vec_env": "tensor" if device else "auto"}
    parameters = {"device": str(device or "cpu")}
    if n_envs and name == "ES":
        parameters["n_delta"] = n_envs // 2
    elif n_envs:
        n_steps = min(max(2**18 // n_envs, 2), 32)
        rl["n_envs"] = n_envs
        parameters |= {"n_steps": n_steps, "batch_size": n_envs * n_steps // 4}
    watch = Stopwatch(device or torch.device("cpu"), seconds)
    fit(job_for(data, rl, parameters), callbacks=[watch])
    return watch.rate


def speed(options):
    data, device, seconds = market(), options.device, options.seconds
    name = torch.cuda.get_device_name(device) if device.type == "cuda" else "one CPU core"
    print(f"Steps a second. Tensors are on {name}, and the compiled path on one CPU core.\n")
    print("| work | environments | compiled | tensors | ratio |\n|---|---|---|---|---|")
    for work in options.only:
        if work != "environment":  # nobody would train with thousands of environments on one core
            compiled = training_rate(data, work, None, None, seconds)
        for n_envs in options.envs:
            try:
                if work == "environment":
                    compiled = stepping_rate(data, n_envs, None, seconds)
                    rate = stepping_rate(data, n_envs, device, seconds)
                else:
                    rate = training_rate(data, work, n_envs, device, seconds)
                figures = f"{rate:,.0f} | {rate / compiled:.2f}x"
            except ReinforgeError as error:
                figures = f"{error} | "
            print(f"| {work} | {n_envs:,} | {compiled:,.0f} | {figures} |", flush=True)


def learning(options):
    print("| algorithm | simulator | fast | slow | trades without an edge |\n|---|---|---|---|---|")
    for name in "PPO", "PPO target", "ES", "ES target":
        for vec_env, device in ("auto", "cpu"), ("tensor", str(options.device)):
            freqai = {
                "rl_config": VARIANTS[name] | {"vec_env": vec_env},
                "model_training_parameters": {"device": device},
                "activate_tensorboard": False,
            }
            fast, slow, none = (
                np.mean([outcome(freqai, kind, seed) for seed in options.seeds], axis=0)
                for kind in ("fast", "slow", "none")
            )
            shares = f"{fast[0] / fast[1]:.0%} | {slow[0] / slow[1]:.0%}"
            simulator = "tensors" if vec_env == "tensor" else "compiled"
            print(f"| {name} | {simulator} | {shares} | {none[2]:.0f} |", flush=True)


def book(options):
    """One gradient through DirectRL's book of 16 pairs, by the number of episodes."""
    job = Comparison(replace(MARKETS["relative"], trade_days=1).generate(0)).job
    rows, panel = job.plan.book.rows, job.plan.book.panel
    simulation = BookSimulation(job.plan.book, limits_of(panel, job.settings.rl))

    def seconds(episodes, in_tensors):
        starts = np.linspace(len(rows) // 2, len(rows) - EPISODE, episodes).astype(int)
        chosen = (starts[:, None] + np.arange(EPISODE)).ravel()
        held = np.zeros((episodes, len(panel.pairs)))
        device = options.device if in_tensors else "cpu"
        changes = torch.zeros(len(chosen), held.shape[1], 5, dtype=torch.float64, device=device)
        started = time.perf_counter()
        simulation.play(chosen, held, changes.requires_grad_(), in_tensors).costs.sum().backward()
        changes.grad.sum().item()  # waits for the device
        return time.perf_counter() - started

    print(f"| episodes of {EPISODE} candles | compiled, seconds | tensors |\n|---|---|---|")
    with threads(1):
        seconds(1, False)
        for episodes in 4, 256:
            compiled, tensors = seconds(episodes, False), seconds(episodes, True)
            print(f"| {episodes} | {compiled:.3f} | {tensors:.3f} |")


def outcome(freqai, kind, seed):
    """The log return out of sample, the best policy's, and the number of trades."""
    run = walk(data := planted_data(kind, seed), freqai)
    return *earnings(run, kind, data), len(run.trades)


def main():
    parser, works = argparse.ArgumentParser(description=__doc__), ["environment", *LEARNERS]
    default = "cuda" if torch.cuda.is_available() else "cpu"
    parser.add_argument("--device", type=torch.device, default=default)
    parser.add_argument("--envs", type=int, nargs="+", default=[256, 1024, 4096, 16384, 65536])
    parser.add_argument("--only", nargs="+", choices=works, default=works)
    parser.add_argument("--seconds", type=float, default=2, help="to time each figure for")
    parser.add_argument("--learning", action="store_true", help="measure shares, and not speed")
    parser.add_argument("--book", action="store_true", help="time DirectRL's simulator")
    parser.add_argument("--seeds", type=int, nargs="+", default=range(3))
    options = parser.parse_args()
    (book if options.book else learning if options.learning else speed)(options)


if __name__ == "__main__":
    main()
