"""What a training would pay for SB3's TensorBoard writer and Matplotlib, in place of ours.

pip install matplotlib
python -m benchmarks.tensorboard_libraries
"""

import statistics
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image
from stable_baselines3.common.logger import TensorBoardOutputFormat

from benchmarks.costs import job_of, seconds, warm_up
from reinforge.training.fit import fit

REPEATS = 9


def sb3_writer(folder, settings):
    return TensorBoardOutputFormat(str(folder))


def matplotlib_picture(steps):
    canvas = FigureCanvasAgg(Figure(figsize=(9, 3.6), dpi=100))
    price, equity = canvas.figure.subplots(2, sharex=True)
    price.plot(steps["fill_price"])
    rows, is_long = np.arange(len(steps)), steps["next_position"] > 0
    price.fill_between(rows, 0, 1, where=is_long, transform=price.get_xaxis_transform())
    equity.plot(steps["wallet_gain"].cumsum())
    canvas.draw()
    return Image.fromarray(np.asarray(canvas.buffer_rgba()))


def main():
    warm_up()
    cases = {
        "SB3's writer": ({}, "tensorboard._EventFile", sb3_writer),
        "Matplotlib": ({"plot_new_best": True}, "evaluation.plot_trajectory", matplotlib_picture),
    }
    with tempfile.TemporaryDirectory() as folder:
        for name, (rl, ours, library) in cases.items():
            job, ratios = job_of(rl, tensorboard_folder=Path(folder)), []
            for _ in range(REPEATS):
                with mock.patch(f"reinforge.training.{ours}", library):
                    theirs = seconds(fit, job)
                ratios.append(theirs / seconds(fit, job))
            print(f"with {name}, a training takes {statistics.median(ratios):.2f} times as long")


if __name__ == "__main__":
    main()
