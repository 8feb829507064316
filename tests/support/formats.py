import json

import numpy as np
import pandas as pd

from reinforge.data.features import transform
from reinforge.freqai.live.bot import Unfinished
from reinforge.io.tables import load_table
from reinforge.policy.runners import rollout
from reinforge.search.history import BestParamsStore
from reinforge.settings.search import SearchSettings
from reinforge.sim.market import Market
from reinforge.training.checkpoints import load_checkpoint
from reinforge.training.result import load_result
from reinforge.walkforward.predictions import load_predictions
from reinforge.walkforward.runs import load_run
from reinforge.walkforward.store import stored_models
from tests.support.markets import job_of, planted
from tests.support.searches import stored_trials

PAIR = "BTC/USDT"


def checkpointed_job(folder):
    rl = {"net_arch": [8], "train_cycles": 6, "checkpoint_steps": 2000, "checkpoints_kept": 1}
    return job_of(rl | {"n_eval_steps": 1000}, checkpoint_folder=folder)


def observe(root):
    """Something of the content of every stored file, as JSON would give it back."""
    (files,) = stored_models(root, PAIR)
    model, search, run = files.load(), root / "search" / "BTC_USDT", load_run(root)
    waves = np.sin(np.arange(60 * len(model.features))).reshape(60, -1) / 2
    features = transform(
        model.pipeline, pd.DataFrame(waves, columns=model.features), model.features
    )
    market = Market(planted(60).candles, np.float32(features), planted().rules)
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
    return json.loads(json.dumps(seen))
