"""Log lines for settings that are met in another way, or that have no effect together."""

from collections.abc import Iterator, Mapping
from typing import Any

from reinforge.settings.capabilities import Capabilities
from reinforge.settings.forecast import RETIRED
from reinforge.settings.reward import PNL_PENALTIES, ShapedParameters
from reinforge.settings.rl import BOOK_ACTORS
from reinforge.settings.root import Settings
from reinforge.settings.spelling import written_at

_OWN_PARAMETERS = {
    "pnl": PNL_PENALTIES,
    "differential_sharpe": {"sharpe_window_candles"},
    "shaped": set(ShapedParameters.model_fields),
}


_FEATURES, _SPLIT = "feature_parameters", "data_split_parameters"
_EVERY_ROW = "an agent needs every candle in its place"
# Each one's harmless value, and why any other is not met.
_IGNORED: dict[tuple[str, ...], tuple[Any, str]] = {
    ("keras",): (False, "no Keras model is trained"),
    ("model_save_type",): (None, "models are stored in Reinforge's own format"),
    ("multitarget_parallel_training",): (False, "an agent has one label"),
    ("wait_for_training_iteration_on_reload",): (
        False,
        "a stop always interrupts training, which resumes from its checkpoint",
    ),
    (_FEATURES, "weight_factor"): (0, "every training row counts the same"),
    (_FEATURES, "plot_feature_importances"): (0, "`reinforge report` shows them"),
    (_FEATURES, "DI_threshold"): (0, _EVERY_ROW),
    (_FEATURES, "use_SVM_to_remove_outliers"): (False, _EVERY_ROW),
    (_FEATURES, "use_DBSCAN_to_remove_outliers"): (False, _EVERY_ROW),
    (_FEATURES, "svm_params"): (None, "no outlier is removed"),
    (_FEATURES, "indicator_max_period_candles"): (None, "startup_candle_count has replaced it"),
    (_FEATURES, "outlier_protection_percentage"): (None, "no outlier is removed"),
    (_SPLIT, "shuffle"): (False, "an agent walks through time"),
    (_SPLIT, "random_state"): (None, "the split is by date"),
    (_SPLIT, "stratify"): (None, "the split is by date"),
}


def notices(
    settings: Settings,
    capabilities: Capabilities,
    user_env: bool = False,
    user_reward: bool = False,
) -> list[str]:
    rl, lines = settings.rl, []
    if user_env or user_reward:
        source = "MyRLEnv" if user_env else "reward function"
        named = f', and not from "{rl.reward}"' if rl.is_set("reward") else ""
        lines.append(f"The reward comes from your {source}{named}.")
    else:
        lines += _about_the_reward(settings)
    if rl.multiprocessing and not user_env and rl.vec_env == "auto":
        lines.append(
            "multiprocessing: the batched simulator steps all environments in one call, which is "
            'faster than worker processes. To have those anyway, set vec_env to "subproc".'
        )
    if keys := [
        k for k in ("n_eval_envs", "n_eval_episodes", "eval_multiprocessing") if rl.is_set(k)
    ]:
        lines.append(
            f"{', '.join(keys)}: an evaluation is one pass over every validation row, and more "
            "environments or episodes would only repeat it."
        )
    if settings.continual_learning and not settings.continues_training:
        lines.append(
            "continual_learning: a search deploys its winner, which starts cold. To go on from the "
            "previous agent, set refit or retune_every in rl_config_optuna."
        )
    if rl.plot_new_best and not settings.activate_tensorboard:
        lines.append("plot_new_best: its pictures go to TensorBoard, which is off.")
    if rl.n_envs and capabilities.sets_n_envs:
        lines.append(f"n_envs: {rl.model_type} has one environment for each of its candidates.")
    split = settings.data_split_parameters
    if rl.has_forecast and not (rl.portfolio and rl.model_type in BOOK_ACTORS):
        keys = [*sorted(split.model_fields_set), *["edge_share"] * rl.is_set("edge_share")]
        if keys:
            lines.append(
                f"{', '.join(keys)}: a forecast learns from every row and is tested on each "
                "before it learns it, so there is no validation split."
            )
    elif split.test_size is not None and split.train_size not in (None, 1 - split.test_size):
        lines.append("train_size: test_size decides the split, and all other rows are trained on.")
    if rl.is_set("forecast") and not rl.has_forecast:
        lines.append('forecast: only for the Planner and the reward "forecast".')
    elif retired := [key for key in RETIRED if rl.forecast.is_set(key)]:
        lines.append(
            f"{', '.join(retired)}: the forecast learns its own memory, shrinkage and shapes."
        )
    if rl.is_set("cost_warmup") and rl.cost_warmup and (user_env or not rl.learns_from_returns):
        lines.append("cost_warmup: not for a MyRLEnv, a forecast, a portfolio or execution.")
    if rl.learns_from_returns and rl.action_space in capabilities.misses_slow_edges:
        lines.append(
            f"{rl.model_type} misses much of a slow edge in realised returns. "
            'Take the reward "forecast", or the model_type "PPO".'
        )
    if rl.portfolio and rl.actions in capabilities.misses_slow_edges:
        lines.append(
            f"{rl.model_type} learns a portfolio poorly, and misses much of what the Planner "
            'earns. Take the model_type "Planner", "DirectRL" or "PPO".'
        )
    return [*lines, *_about_execution(settings)]


def _about_execution(settings: Settings) -> Iterator[str]:
    rl = settings.rl
    if not rl.executes:
        if rl.is_set("execution_candles"):
            yield 'execution_candles: only for the action_space "execution".'
        return
    keys = rl.model_fields_set & {"episode_candles", "max_training_drawdown_pct"}
    keys |= rl.model_reward_parameters.model_fields_set & (PNL_PENALTIES - {"size_penalty"})
    if keys:
        yield f'{", ".join(sorted(keys))}: not for the action_space "execution".'
    if not rl.impact:
        yield (
            "impact is 0, so the agent pays nothing for a large slice. Set freqai.rl_config.impact."
        )


def _about_the_reward(settings: Settings) -> Iterator[str]:
    rl, given = settings.rl, settings.rl.model_reward_parameters
    name = settings.reward
    if name == "shaped" and not rl.is_set("reward"):
        yield 'The reward is "shaped", because the config sets its parameters and names no reward.'
    for other, keys in _OWN_PARAMETERS.items():
        applies = other == name or (other, name) == ("pnl", "forecast")
        if not applies and (
            unused := sorted(keys & {*given.model_fields_set, *settings.search.search_space})
        ):
            yield f'{", ".join(unused)}: only for the reward "{other}", and it is "{name}".'
    if name != "shaped":
        return
    if given.potential_gamma not in (None, settings.algo.gamma):
        yield f"potential_gamma: the potential uses the learner's gamma, {settings.algo.gamma}."
    additives = given.entry_additive_enabled or given.exit_additive_enabled
    if additives and given.exit_potential_mode == "canonical":
        yield 'The additives are off, because exit_potential_mode is "canonical".'
    largest = (
        given.base_factor
        * (1.5 if given.exit_attenuation_mode == "legacy" else 1)
        * (1 + given.win_reward_factor * max(given.rr, 1))
        * (1 + given.efficiency_weight * max(given.efficiency_center, 1 - given.efficiency_center))
    )
    if given.check_invariants and largest > given.exit_factor_threshold:
        yield (
            f"An exit's profit can be multiplied by {largest:.0f}, which is past "
            f"exit_factor_threshold ({given.exit_factor_threshold:g})."
        )


def ignored_freqai_keys(freqai: Mapping[str, Any]) -> list[str]:
    """Return a line for each of FreqAI's documented keys that is set and has no effect here."""
    return [
        f"{'.'.join(path)} has no effect: {reason}."
        for path, (default, reason) in _IGNORED.items()
        if written_at(freqai, path[:-1]).get(path[-1], default) != default
    ]
