"""What makes a stored model stale."""

import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import reinforge
from reinforge.config import load_settings
from reinforge.freqai.inputs.recipe import recipe_of
from reinforge.freqai.model_class import ModelSource
from reinforge.models.recipe import Recipe
from reinforge.models.training_data import TrainingRequest, prepare
from reinforge.models.user_code import UserCode
from tests.support.markets import frames

READS = (
    """bonus = self.config["my_bonus"] + self.config["freqai"]['my_fine'] + self.config["fee"]"""
)
NO_SOURCE = ModelSource([], set())


def strategy_of(formula):
    names = {}
    exec(f"class Mine:\n def feature_engineering_standard(self, df): return {formula}", names)
    names["Mine"].__module__ = "Mine"
    return names["Mine"]()


@pytest.mark.parametrize(
    ("outer", "inner", "changes"),
    [
        ({"my_bonus": 2}, {}, ["my_bonus"]),
        ({}, {"my_fine": 2}, ["freqai.my_fine"]),
        ({"for_the_strategy": 2}, {"identifier": "other"}, []),
    ],
)
def test_a_key_of_the_users_own_counts_if_the_models_code_names_it(tmp_path, outer, inner, changes):
    (file := tmp_path / "Mine.py").write_text(READS)
    source = ModelSource.of(type("Mine", (), {"__file__": str(file), "__module__": "Mine"}))

    def recipe(outer, inner):
        config = {"my_bonus": 1, **outer, "freqai": {"my_fine": 1, **inner}}
        return recipe_of(config, config["freqai"], source, strategy_of("df"), False)

    assert recipe(outer, inner).changes_since(recipe({}, {})) == changes


def test_a_release_with_another_default_makes_another_recipe(tmp_path):
    package = tmp_path / "reinforge"
    shutil.copytree(
        Path(reinforge.__file__).parent, package, ignore=shutil.ignore_patterns("*.nb?")
    )
    defaults = package / "settings" / "rl.py"
    defaults.write_text(defaults.read_text().replace("] = 512", "] = 513"))
    script = "from reinforge.models.recipe import *; print(Recipe.of({})[VERSION])"

    upgraded = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)

    (version,) = Recipe.of({})
    assert len(upgraded.strip()) == 64
    assert Recipe({version: upgraded.strip()}).changes_since(Recipe.of({})) == [version]


def next_training(before, after, written):
    """Prepare one period, and again as the training that continues it."""
    settings = load_settings({"continual_learning": True, **written})
    pairs = list(reinforge.Dataset.from_frames(frames(days=2), 0.001)._pairs)
    first = prepare(TrainingRequest("BTC/USDT", pairs, 1, before), settings, UserCode())
    previous = first.model(SimpleNamespace())
    request = TrainingRequest("BTC/USDT", pairs, 2, after, previous=previous)
    return first, prepare(request, settings, UserCode())


@pytest.mark.parametrize(
    ("formula", "source", "cause"),
    [
        ("df.diff(2)", NO_SOURCE, "the features' code"),
        ("df.diff(1)", ModelSource(["another pipeline"], set()), "your model's code"),
    ],
)
def test_continual_learning_starts_cold_after_a_changed_formula_or_pipeline(
    formula, source, cause, caplog
):
    before = recipe_of({"freqai": {}}, {}, NO_SOURCE, strategy_of("df.diff(1)"), False)
    after = recipe_of({"freqai": {}}, {}, source, strategy_of(formula), False)

    first, second = next_training(before, after, {})

    assert second.start_from is None and second.scaler is not first.scaler
    assert f"starts cold, because there are changes to {cause}" in caplog.text


def test_a_continued_training_has_noise_too():
    written = {"feature_parameters": {"noise_standard_deviation": 0.1}}

    first, second = next_training(Recipe(), Recipe(), written)

    clean = second.scaler.transform(second.pairs[0].frame[second.features].to_numpy())
    noises = [each.train_features.to_numpy() - clean[: each.n_train[0]] for each in (first, second)]
    assert second.scaler is first.scaler and noises[0].std() > 0.1
    np.testing.assert_allclose(noises[1].std(axis=0), noises[0].std(axis=0), rtol=0.15)
