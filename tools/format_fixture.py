"""Writes one file of every stored format, for later releases to open. Never rewrite a released one.

python -m tools.format_fixture tests/formats/NAME.zip
"""

import json
import shutil
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

from reinforge.freqai.live.bot import Unfinished
from reinforge.parallel.stopping import Stopped
from reinforge.training.fit import fit
from tests.support.formats import PAIR, checkpointed_job, observe
from tests.support.freqtrade_run import UserDir
from tests.support.markets import EASY, START
from tests.training.test_checkpoints import EndAt


def main(target):
    with tempfile.TemporaryDirectory() as folder:
        user = UserDir(Path(folder), [PAIR])
        user.store(PAIR, EASY.candles(START, 12 * 288, 0))
        rl = {"ensemble": 2, "require_edge": True, "net_arch": [8], "train_cycles": 100}
        space = {"net_arch": [8]}
        freqai = {"train_period_days": 4, "backtest_period_days": 1, "activate_tensorboard": False}
        freqai["feature_parameters"] = {"indicator_periods_candles": [6]}
        for storage in ("file", "sqlite"):
            search = {"enabled": True, "n_trials": 3, "storage": storage, "search_space": space}
            user.configure(freqai=freqai | {"rl_config": rl, "rl_config_optuna": search})
            shutil.rmtree(user.models / "backtesting_predictions", ignore_errors=True)
            for model in user.models.glob("sub-train*"):
                shutil.rmtree(model)
            user.backtest("20240106-20240107").succeeded()
        with suppress(Stopped):
            fit(checkpointed_job(user.models / "checkpoint"), [EndAt(3000)])
        Unfinished(window=1704499200).save(user.models / "unfinished.json")
        (user.models / "expected.json").write_text(json.dumps(observe(user.models)))
        for private in ("run_params.json", "config.json"):  # freqtrade's, with local paths
            (user.models / private).unlink(missing_ok=True)
        shutil.make_archive(target.removesuffix(".zip"), "zip", user.models)


if __name__ == "__main__":
    main(sys.argv[1])
