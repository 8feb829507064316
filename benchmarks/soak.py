"""Memory during long trainings, from a tenth of the way, when any buffer is full, to the end.

python -m benchmarks.soak
"""

import psutil

from benchmarks.jobs import planted_job
from reinforge.learners.sb3.callbacks import RolloutCallback
from reinforge.training.fit import fit
from tests.support.algorithms import VARIANTS

STEPS = dict.fromkeys(["PPO", "A2C", "REINFORCE", "ES", "DQN"], 3_000_000) | {"SAC target": 600_000}


class Gauge(RolloutCallback):
    def __init__(self):
        super().__init__()
        self.tenths = []

    def _on_rollout_end(self):
        if 10 * self.model.num_timesteps >= (len(self.tenths) + 1) * self.model._total_timesteps:
            self.tenths.append(psutil.Process().memory_info().rss / 1e6)


def main():
    print("| algorithm | steps | MB at a tenth | most after that |\n|---|---|---|---|")
    for name, steps in STEPS.items():
        job = planted_job("slow", 0, VARIANTS[name] | {"train_cycles": -(-steps // 6480)})[0]
        taken = fit(job, [gauge := Gauge()]).history.steps
        print(
            f"| {name} | {taken:,} | {gauge.tenths[0]:.0f} | {max(gauge.tenths):.0f} |", flush=True
        )


if __name__ == "__main__":
    main()
