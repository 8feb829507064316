import json
from dataclasses import replace

import numpy as np

from benchmarks.execution_markets import OrderMarket
from reinforge import Model
from reinforge.bot.keeper import Unfinished
from reinforge.bot.paper import PaperState
from reinforge.data.scaling import scale_rows
from reinforge.execution.open_orders import StoredOrders
from reinforge.io.tables import load_table
from reinforge.models.store import stored_models
from reinforge.policy.runners import rollout
from reinforge.search.history import BestParamsStore
from reinforge.settings.search import SearchSettings
from reinforge.sim.market import Market
from reinforge.training.checkpoints import load_checkpoint
from reinforge.training.result import load_result
from reinforge.walkforward.predictions import load_predictions
from reinforge.walkforward.runs import load_run
from tests.support.markets import EASY, START, job_of, planted
from tests.support.searches import stored_trials

PAIR, DAY = "BTC/USDT", "20240106-20240107"
ORDERS = OrderMarket(strength=0.002)
LAW = replace(EASY, drift=EASY.noise**2 / 2)  # of the candles that the samples were made from


def checkpointed_job(folder):
    rl = {"net_arch": [8], "train_cycles": 6, "checkpoint_steps": 2000, "checkpoints_kept": 1}
    return job_of(rl | {"n_eval_steps": 1000}, market=planted(law=LAW), checkpoint_folder=folder)


def sample_user(user):
    """Give a user directory the candles and the config that every sample is made with."""
    user.store(PAIR, LAW.candles(START, 12 * 288, 0))
    rl = {"ensemble": 2, "require_edge": True, "net_arch": [8], "train_cycles": 100}
    freqai = {"train_period_days": 4, "backtest_period_days": 1, "activate_tensorboard": False}
    freqai["feature_parameters"] = {"indicator_periods_candles": [6]}
    return user.configure(freqai=freqai | {"rl_config": rl})


def observe(root):
    """Something of the content of every stored file, as JSON would give it back."""
    (files,) = stored_models(root, PAIR)
    model, search, run = files.load(), root / "search" / "BTC_USDT", load_run(root)
    waves = np.sin(np.arange(60 * len(model.features))).reshape(60, -1) / 2
    features, candles = scale_rows(model.scaler, waves, np.ones(60, bool)), planted(60, LAW).candles
    candles["volatility"] = model.volatilities[PAIR]
    market = Market(candles, features, planted().rules)
    fingerprint = load_table(files.predictions, 99)[1]["fingerprint"]
    seen = {
        "actions": rollout(model.agent, market).actions.tolist(),
        "predictions": load_predictions(files.predictions, fingerprint)["&-action"].tolist(),
        "trials": [
            [[trial.value, trial.params] for trial in trials]
            for storage in ("file", "sqlite")
            for trials in stored_trials(search, SearchSettings(storage=storage)).values()
        ],
        "best": BestParamsStore(search, 2**40).previous("").best,
        "winner": load_result(next(search.glob("winner*"))).history.best.value,
        "record": [run.records[0].held_back.net_return, run.records[0].importances],
        "gains": run.candles[PAIR]["gain"].tolist(),
        "checkpoint": load_checkpoint(next((root / "checkpoint").iterdir()))["model"]["counters"],
        "unfinished": Unfinished.load(root / "unfinished.json").window,
    }
    if (root / "bot").exists():  # from format 2 on
        live, paper = load_run(root / "bot"), PaperState.load(root / "bot/records/alarm.json")
        seen["trades"] = [each.trades["profit_abs"].tolist() for each in (run, live)]
        seen["live"] = [live.info.strategy, live.candles[PAIR]["action"].tolist()]
        seen["paper"] = [paper.pairs[PAIR].close, paper.pairs[PAIR].accounts["side"]]
        paced = Model.load(root / "execution").predict(ORDERS.dataset(ORDERS.frame(1, seed=1)))
        seen["slices"] = paced["action"].round(4).tolist()
        stored = StoredOrders.load(root / "execution/records/orders.json")
        seen["order"] = stored.pairs[PAIR]._asdict()
    return json.loads(json.dumps(seen))
