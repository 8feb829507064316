"""Memory during long trainings, from a tenth of the way, when any buffer is full, to the end.

python -m benchmarks.soak
"""

import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil

import reinforge
from benchmarks.experiments import DAYS, VARIANTS, planted_data, trained_steps

STEPS = dict.fromkeys(["PPO", "A2C", "REINFORCE", "ES", "DQN"], 3_000_000) | {"SAC target": 600_000}
TRAINING_ROWS = DAYS * 288 * 3 // 4


def main():
    data = planted_data("slow", 0, DAYS)
    print("| algorithm | steps | MB at a tenth | most after that |\n|---|---|---|---|")
    for name, steps in STEPS.items():
        rl = VARIANTS[name] | {"progress_bar": False, "reward": "pnl"}
        reinforge.train(data, {"rl_config": rl | {"train_cycles": 1}})  # loads what it needs
        freqai, sizes = {"rl_config": rl | {"train_cycles": -(-steps // TRAINING_ROWS)}}, []
        with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(1) as thread:
            training = thread.submit(reinforge.train, data, freqai, folder=folder)
            while not training.done():
                sizes.append(psutil.Process().memory_info().rss / 1e6)
                time.sleep(0.1)
            training.result()
            taken, later = trained_steps(Path(folder)), sizes[len(sizes) // 10 :]
        print(f"| {name} | {taken:,} | {later[0]:.0f} | {max(later):.0f} |", flush=True)


if __name__ == "__main__":
    main()
