"""Time and memory of one pooled training, on a year of 5m candles with 64 features a pair.

python -m benchmarks.scale [--pairs 5 50]
"""

import argparse
import threading
import time

import psutil

import reinforge
from benchmarks.experiments import START
from benchmarks.speed.workload import FEE, features
from reinforge.data.generated import PlantedMarket

ROWS, FEATURES = 365 * 288, 64
MODELS = {
    "Planner": {"model_type": "Planner"},
    "PPO, one cycle": {"train_cycles": 1, "reward": "pnl"},
}


def dataset(n_pairs, rows):
    made = (PlantedMarket().candles(START, rows, seed) for seed in range(n_pairs))
    frames = {f"C{n}/USDT": each.join(features(each, FEATURES)) for n, each in enumerate(made)}
    return reinforge.Dataset.from_frames(frames, FEE)


def measure(data, rl):
    """CPU seconds, and the most bytes that the training adds to the process."""
    process, done = psutil.Process(), threading.Event()
    sizes = [process.memory_info().rss]

    def watch():
        while not done.wait(0.02):
            sizes.append(process.memory_info().rss)

    threading.Thread(target=watch, daemon=True).start()
    started = time.process_time()
    reinforge.train(data, {"rl_config": rl | {"pool_pairs": True, "progress_bar": False}})
    done.set()
    return time.process_time() - started, max(sizes) - sizes[0]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", type=int, nargs="+", default=[5, 50])
    options = parser.parse_args()
    for rl in MODELS.values():  # loads the compiled code
        measure(dataset(2, 2000), rl)
    print("| model | pairs | seconds | features, MB | added, MB |\n|---|---|---|---|---|")
    for n_pairs in options.pairs:
        data, size = dataset(n_pairs, ROWS), 8 * n_pairs * ROWS * FEATURES
        for name, rl in MODELS.items():
            seconds, added = measure(data, rl)
            figures = f"{seconds:.1f} | {size / 1e6:,.0f} | {added / 1e6:,.0f}"
            print(f"| {name} | {n_pairs} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
