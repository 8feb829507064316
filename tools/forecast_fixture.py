"""Stores two models with a forecast, and their actions, for later releases to repeat.

python -m tools.forecast_fixture tests/formats/forecasts/NAME.zip
"""

import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np

import reinforge
from benchmarks.ladder_markets import LadderMarket

MARKET = LadderMarket(strength=0.2, pairs=1, useless_features=1)
AGENTS = {
    "planner": {"model_type": "Planner", "action_space": "target"},
    "ppo": {"reward": "forecast", "net_arch": [8], "train_cycles": 30},
}


def main(target):
    (pair,) = MARKET.generate(2400, seed=0)
    frame = pair.candles.assign(funding_rate=np.where(pair.candles.index < 2000, 1e-3, -2e-3))
    earlier, later = frame[:2000], frame[2000:].reset_index(drop=True)
    data = reinforge.Dataset.from_frames({"BTC/USDT:USDT": earlier}, MARKET.fee, can_short=True)
    with tempfile.TemporaryDirectory() as folder:
        for name, rl in AGENTS.items():
            model = reinforge.train(data, {"rl_config": rl})
            model.save(Path(folder, name))
            later[name] = model.predict(later)["action"]
        later.to_feather(Path(folder, "actions.feather"))
        shutil.make_archive(target.removesuffix(".zip"), "zip", folder)


if __name__ == "__main__":
    main(sys.argv[1])
