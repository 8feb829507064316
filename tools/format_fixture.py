"""Writes one file of every stored format, for later releases to open. Never rewrite a released one.

python -m tools.format_fixture tests/formats/NAME.zip
"""

import json
import shutil
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import reinforge
from reinforge.bot.bot import Unfinished
from reinforge.execution.open_orders import StoredOrders
from reinforge.execution.orders import Order
from reinforge.parallel.stopping import Stopped
from reinforge.training.fit import fit
from tests.support.formats import DAY, ORDERS, PAIR, checkpointed_job, observe, sample_user
from tests.support.freqtrade_run import UserDir
from tests.training.test_checkpoints import EndAt


def main(target):
    with tempfile.TemporaryDirectory() as folder:
        user, space = sample_user(UserDir(Path(folder), [PAIR])), {"net_arch": [8]}
        for storage in ("file", "sqlite"):
            search = {"enabled": True, "n_trials": 3, "storage": storage, "search_space": space}
            user.configure(freqai={"rl_config_optuna": search})
            for name in ("backtesting_predictions", "runs", "sub-train*"):
                for made in user.models.glob(name):
                    shutil.rmtree(made)
            user.backtest(DAY).succeeded()
        _add_a_bots_files(user)
        _add_an_execution_agent(user.models / "execution")
        with suppress(Stopped):
            fit(checkpointed_job(user.models / "checkpoint"), [EndAt(3000)])
        Unfinished(window=1704499200).save(user.models / "unfinished.json")
        (user.models / "expected.json").write_text(json.dumps(observe(user.models)))
        for private in ("run_params.json", "config.json"):  # freqtrade's, with local paths
            (user.models / private).unlink(missing_ok=True)
        shutil.make_archive(target.removesuffix(".zip"), "zip", user.models)


def _add_a_bots_files(user):
    """They go into the folder `bot`, as an identifier of their own."""
    user.configure(freqai={"rl_config": {"freeze_model": True}})
    user.replay("20240106T0005-20240106T0601", strategy="ReinforgeStrategy").succeeded()
    shutil.copytree(user.live_models / "records", user.models / "bot" / "records")


def _add_an_execution_agent(folder):
    rl = {"net_arch": [8], "train_cycles": 20}
    reinforge.train(ORDERS.dataset(ORDERS.frame(10, seed=0)), ORDERS.freqai(**rl)).save(folder)
    order = Order(1704499800, side=1, exposure=0.25, opened=1704499200, target=1, start=1704499200)
    StoredOrders(pairs={PAIR: order}).save(folder / "records" / "orders.json")


if __name__ == "__main__":
    main(sys.argv[1])
