"""The search within a walk forward, which names and stores the studies."""

import pytest

import reinforge
from tests.support.markets import frames
from tests.support.searches import QUICK, stored_trials

pytestmark = pytest.mark.slow


def walk(folder, pairs=("BTC/USDT",), **search):
    """Trade one window, and return the studies of each pair's folder."""
    search = {"enabled": True, "n_trials": 2, "search_space": QUICK, **search}
    config = {"train_period_days": 4, "backtest_period_days": 1, "save_backtest_models": True}
    data = reinforge.Dataset.from_frames(frames(pairs, days=5), fee=0.0005)
    reinforge.walk_forward(data, config | {"rl_config_optuna": search}, folder=folder)
    return {place.name: stored_trials(place, search) for place in folder.glob("search/*")}


def test_pairs_with_one_base_coin_overwrite_nothing(tmp_path):
    pairs = {"BTC_USDT": "BTC/USDT", "BTC_USDC": "BTC/USDC", "BTC_USDT_USDT": "BTC/USDT:USDT"}

    for pair in pairs.values():
        studies = walk(tmp_path, [pair])

    assert {slug: name.split()[0] for slug, (name,) in studies.items()} == pairs
    assert len(list(tmp_path.glob("search/*/best/*.json"))) == 3
    assert len(list(tmp_path.glob("sub-train-*"))) == 3


def test_an_edited_space_starts_a_new_study_and_keeps_the_old(tmp_path):
    def studies(activations):
        space = QUICK | {"activation_fn": activations}
        return [
            *walk(tmp_path, n_trials=3, warm_start=True, search_space=space)["BTC_USDT"].values()
        ]

    first = studies(["tanh", "elu"])
    *kept, new = studies(["leaky_relu"])

    assert kept == first and {trial.params["activation_fn"] for trial in new[1:]} == {"leaky_relu"}
