"""Stores a portfolio's Planner, and its weights on later candles, for later releases to repeat.

python -m tools.portfolio_fixture tests/formats/portfolios/NAME.zip
"""

import shutil
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import pandas as pd

import reinforge
from benchmarks.portfolio_markets import MARKETS

MARKET = replace(
    MARKETS["relative"],
    strength=0.2,
    funding=0.0003,
    pairs=3,
    features=2,
    train_days=30,
    trade_days=2,
)
TRAINED, EARLIER = 30 * 24, 12 * 24  # rows


def weights_of(model, candles):
    """Return the model's weights on a table of all pairs' `candles`."""
    frames = {pair: rows.drop(columns="pair") for pair, rows in candles.groupby("pair")}
    return model.predict(reinforge.Dataset.from_frames(frames, MARKET.fee, can_short=True))[
        "action"
    ]


def main(target):
    frames = MARKET.generate(0).frames
    earlier = {pair: frame[:TRAINED] for pair, frame in frames.items()}
    data = reinforge.Dataset.from_frames(earlier, MARKET.fee, can_short=True)
    later = [frames[pair][TRAINED - EARLIER :].assign(pair=pair) for pair in sorted(frames)]
    candles = pd.concat(later, ignore_index=True)
    with tempfile.TemporaryDirectory() as folder:
        model = reinforge.train(data, {"rl_config": {"portfolio": True}})
        model.save(Path(folder, "planner"))
        candles.assign(weight=weights_of(model, candles)).to_feather(
            Path(folder, "weights.feather")
        )
        shutil.make_archive(target.removesuffix(".zip"), "zip", folder)


if __name__ == "__main__":
    main(sys.argv[1])
