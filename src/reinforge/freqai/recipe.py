"""What a model was made with, apart from its candles, in a form that shows what has changed."""

import hashlib
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from reinforge.freqai.fingerprint import digest

# Settings that cannot change a result.
_COSMETIC = {
    "checkpoint_minutes",
    "checkpoint_steps",
    "checkpoints_kept",
    "cpu_count",
    "dask_scheduler",
    "freeze_model",
    "n_jobs",
    "plot_new_best",
    "plot_window",
    "progress_bar",
    "skip_failed_windows",
    "storage",
    "storage_url_variable",
    "tensorboard_throttle",
    "verbose",
}
# A study goes on where it was after a change to these.
_AROUND_A_STUDY = {
    f"rl_config_optuna.{key}" for key in ("n_trials", "timeout_hours", "refit", "retune_every")
}
_KEYS = (
    "continual_learning",
    "conv_width",
    "train_period_days",
    "rl_config",
    "rl_config_optuna",
    "model_training_parameters",
    "data_split_parameters",
    "feature_parameters.principal_component_analysis",
    "feature_parameters.noise_standard_deviation",
)


class Recipe(dict[str, str]):
    """From the name of each ingredient to its digest."""

    @classmethod
    def of(
        cls, written: Mapping[str, Any], own_keys: Mapping[str, Any], source_files: Sequence[Path]
    ) -> "Recipe":
        """`written` is the `freqai` section. Of `own_keys`, those count that the code names."""
        recipe = cls(
            (key, digest(value))
            for key, value in _flat(written)
            if key.startswith(_KEYS) and key.rpartition(".")[2] not in _COSMETIC
        )
        sources = [file.read_bytes() for file in source_files]
        quoted = set(
            re.findall(r"""["']([\w-]+)(?=["'])""", b"".join(sources).decode(errors="replace"))
        )
        named = {
            key: value
            for key, value in own_keys.items()
            if (word := key.rpartition(".")[2]) in quoted and word not in _KEYS
        }
        codes = [hashlib.sha256(source).hexdigest() for source in sources]
        return recipe.adding(named | {"your model's code": codes})

    def adding(self, ingredients: Mapping[str, Any]) -> "Recipe":
        return Recipe(self | {name: digest(value) for name, value in ingredients.items()})

    def changes_since(self, earlier: Mapping[str, str]) -> list[str]:
        return sorted({name for name, _ in self.items() ^ earlier.items()})

    def study_digest(self) -> str:
        return digest({name: self[name] for name in self.keys() - _AROUND_A_STUDY})


def _flat(section: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in section.items():
        if isinstance(value, Mapping):
            yield from _flat(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value
