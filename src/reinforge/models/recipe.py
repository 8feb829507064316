"""What a model was made with, apart from its candles, in a form that shows what has changed."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from reinforge.data.features import feature_columns, pooled_features
from reinforge.data.pair import PairData
from reinforge.models.fingerprint import digest, training_code_digest
from reinforge.settings.root import Settings
from reinforge.sim.market import PAIR_RULES

# Settings that cannot change a result.
_COSMETIC = {
    "cap_leverage",
    "checkpoint_minutes",
    "checkpoint_steps",
    "checkpoints_kept",
    "cpu_count",
    "dask_scheduler",
    "edge_alarm",
    "freeze_model",
    "manual_hold_candles",
    "model_wait_minutes",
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
_IGNORED_BY_STUDIES = {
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
    "feature_parameters.buffer_train_data_candles",
    "feature_parameters.principal_component_analysis",
    "feature_parameters.noise_standard_deviation",
)


VERSION, FEATURES, FEATURE_CODE = "Reinforge's version", "the features", "the features' code"
MODEL_CODE, RULES = "your model's code", "the fee or the strategy's exits"


class Recipe(dict[str, str]):
    """A digest of each thing that made a model, by its name in messages."""

    @classmethod
    def of(cls, written: Mapping[str, Any]) -> "Recipe":
        """Start one from the `freqai` section as the user wrote it."""
        recipe = cls(
            (key, digest(value))
            for key, value in _flat(written)
            if key.startswith(_KEYS) and key.rpartition(".")[2] not in _COSMETIC
        )
        return recipe.adding({VERSION: training_code_digest()})

    def adding(self, ingredients: Mapping[str, Any]) -> "Recipe":
        return Recipe(self | {name: digest(value) for name, value in ingredients.items()})

    def with_data(self, pairs: Sequence[PairData], settings: Settings) -> "Recipe":
        """Add the features' names and the rules. A pool's do not depend on which pairs it has."""
        rules, features = pairs[0].rules, feature_columns(pairs[0].frame)
        if not settings.rl.pooled:
            return self.adding({FEATURES: sorted(features), RULES: rules})
        corr_pairs = settings.feature_parameters.include_corr_pairlist
        features = pooled_features({pairs[0].pair: features}, corr_pairs)
        return self.adding({FEATURES: sorted(features), RULES: rules[len(PAIR_RULES) :]})

    def changes_since(self, earlier: Mapping[str, str]) -> list[str]:
        changed = {name for name, _ in self.items() ^ earlier.items()}
        if VERSION in changed:  # the two releases may digest equal code and rules differently
            changed = {
                name
                for name in changed
                if name.startswith(_KEYS) or name in (VERSION, FEATURES, MODEL_CODE)
            }
        return sorted(changed)

    def study_digest(self) -> str:
        return digest({name: self[name] for name in self.keys() - _IGNORED_BY_STUDIES})


def _flat(section: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in section.items():
        if isinstance(value, Mapping):
            yield from _flat(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value
