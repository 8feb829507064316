"""Settings that are each valid, and impossible together."""

from collections.abc import Iterator, Mapping
from typing import Any

from reinforge.settings.capabilities import Capabilities
from reinforge.settings.reward import PNL_PENALTIES
from reinforge.settings.rl import BOOK_ACTORS, DIRECT_RL, PLANNER, PORTFOLIO, RLSettings
from reinforge.settings.root import Settings

_RL = "freqai.rl_config"
_EXECUTION = 'An agent with the action_space "execution"'


def freqai_conflicts(freqai: Mapping[str, Any]) -> list[str]:
    """FreqAI's own options that make no sense for an agent that walks through time."""
    errors = []
    features = freqai.get("feature_parameters", {})
    for key, reason in {
        "shuffle_after_split": "shuffled candles are not a market that could be traded",
        "reverse_train_test_order": "the agent would be scored on the past of what it learned",
    }.items():
        if features.get(key):
            errors.append(f"freqai.feature_parameters.{key} is on, but {reason}. Set it to false.")
    return errors


def conflicts(settings: Settings, capabilities: Capabilities) -> Iterator[str]:
    rl = settings.rl
    yield from _beyond_the_algorithm(settings, capabilities)
    yield from settings.algo.conflicts(rl.n_envs)
    yield from _beyond_the_planner(rl) if rl.model_type == PLANNER else ()
    yield from _beyond_the_portfolio(rl) if rl.portfolio else ()
    yield from _beyond_a_books_agent(settings) if rl.portfolio else ()
    yield from _beyond_execution(settings) if rl.executes else ()
    if not (settings.data_split_parameters.has_validation or rl.has_forecast):
        for key, is_on in {
            f"{_RL}.max_no_improvement_evals": rl.max_no_improvement_evals,
            f"{_RL}.require_edge": rl.require_edge,
            "freqai.rl_config_optuna.enabled": settings.search.enabled,
        }.items():
            if is_on:
                yield (
                    f"{key} needs evaluations, and test_size is 0. "
                    "Turn it off, or raise freqai.data_split_parameters.test_size."
                )
    if rl.network != "mlp" and settings.conv_width == 1:
        yield f'{_RL}.network "{rl.network}" reads a window. Set freqai.conv_width above 1.'
    if rl.sized and settings.reward == "shaped":
        yield f'The reward "shaped" knows no partial positions. Set {_RL}.reward to "pnl".'


def negative_penalties(settings: Settings) -> Iterator[str]:
    for key in sorted(PNL_PENALTIES):
        if getattr(settings.rl.model_reward_parameters, key) < 0:
            yield f"{_RL}.model_reward_parameters.{key} is subtracted. Make it positive."


def user_env_conflicts(settings: Settings, capabilities: Capabilities) -> Iterator[str]:
    rl = settings.rl
    if rl.portfolio:
        yield f"A MyRLEnv trades one pair. Remove it, or {_RL}.portfolio."
    elif rl.has_forecast:
        yield (
            'A MyRLEnv has its own observations and rewards. Use neither the reward "forecast" '
            "nor the Planner with it."
        )
    if rl.max_volume_share:
        yield f"A MyRLEnv decides which actions are possible. Remove {_RL}.max_volume_share."
    if not capabilities.takes_user_env:
        yield f"{rl.model_type} cannot train on a MyRLEnv. Use PPO, or write a reward function."
    for key, needed in {"network": "mlp", "action_space": "discrete"}.items():
        if getattr(rl, key) != needed:
            yield f'A MyRLEnv has its own observations and actions. Set {_RL}.{key} to "{needed}".'


def user_reward_conflicts(settings: Settings, user_learner: bool) -> Iterator[str]:
    if settings.rl.executes:
        yield f"{_EXECUTION} is paid its advantage over TWAP. Remove your reward function."
    if settings.rl.portfolio and not (user_learner or settings.rl.model_type in BOOK_ACTORS):
        yield (
            f"{settings.rl.model_type} seeks the net risk-adjusted return. Remove your reward "
            f"function, or set {_RL}.model_type to PPO, SAC or TD3."
        )


def _beyond_execution(settings: Settings) -> Iterator[str]:
    rl, search = settings.rl, settings.search
    no_validation = "must be compared with TWAP on rows that it did not train on"
    for is_wrong, cause, cure in (
        (settings.reward != "pnl", "is paid its advantage over TWAP", f'Set {_RL}.reward to "pnl"'),
        (not rl.add_state_info, "must see its order", f"Turn {_RL}.add_state_info on"),
        (rl.edge_alarm != "off", "has no edge to watch", f"Remove {_RL}.edge_alarm"),
        (rl.vec_env == "tensor", "has no tensor simulator", f'Set {_RL}.vec_env to "auto"'),
        (
            not settings.data_split_parameters.has_validation,
            no_validation,
            "Raise freqai.data_split_parameters.test_size",
        ),
        (search.enabled and search.refit, no_validation, "Turn freqai.rl_config_optuna.refit off"),
    ):
        if is_wrong:
            yield f"{_EXECUTION} {cause}. {cure}."


def _beyond_the_portfolio(rl: RLSettings) -> Iterator[str]:
    assert rl.portfolio is not None
    if rl.action_space != "target":
        yield f"A portfolio gives each pair a weight. Remove {_RL}.action_space."
    if rl.leverage < rl.portfolio.max_gross:
        yield (
            f"{_RL}.portfolio.max_gross is {rl.portfolio.max_gross:g}, which a leverage of "
            f"{rl.leverage:g} cannot hold. Remove {_RL}.leverage, and max_gross sets it."
        )
    if rl.dead_band > rl.portfolio.max_weight / 2:
        yield (
            f"{_RL}.dead_band is a portfolio's least order, and {rl.dead_band:g} is more than half "
            "of max_weight. Lower it, or remove it."
        )


def _beyond_a_books_agent(settings: Settings) -> Iterator[str]:
    rl = settings.rl
    if rl.model_type not in (*BOOK_ACTORS, DIRECT_RL):
        return
    for is_wrong, cause, cure in (
        (settings.lookback, "sees one candle", "Remove freqai.conv_width and frame_stacking"),
        (not rl.add_state_info, "must see its weights", f"Turn {_RL}.add_state_info on"),
        (
            settings.reward == "differential_sharpe",
            'has no reward "differential_sharpe"',
            f'Set {_RL}.reward to "forecast" or "pnl", or write a reward function',
        ),
        (
            rl.model_type in BOOK_ACTORS and rl.vec_env in ("subproc", "tensor"),
            "is simulated in this process",
            f'Set {_RL}.vec_env to "auto"',
        ),
        (
            rl.model_type in BOOK_ACTORS and rl.network != "mlp",
            "reads no window",
            f'Set {_RL}.network to "mlp"',
        ),
    ):
        if is_wrong:
            yield f"A portfolio's agent {cause}. {cure}."


def _beyond_the_planner(rl: RLSettings) -> Iterator[str]:
    if rl.ensemble > 1:
        yield f"The Planner's members would all be the same. Remove {_RL}.ensemble."
    if not rl.inference_masking:
        yield f"The Planner chooses among the possible actions. Turn {_RL}.inference_masking on."
    if rl.sized and not rl.add_state_info:
        yield f"The Planner must know the position to resize it. Turn {_RL}.add_state_info on."


def _beyond_the_algorithm(settings: Settings, capabilities: Capabilities) -> Iterator[str]:
    rl = settings.rl
    if capabilities.needs_random_starts and not rl.randomize_starting_position:
        yield f"{rl.model_type} needs short episodes. Turn {_RL}.randomize_starting_position on."
    spaces = tuple(space for space in capabilities.parameters if space != PORTFOLIO)
    if rl.portfolio and PORTFOLIO not in capabilities.parameters:
        yield (
            f'{rl.model_type} decides each pair alone. Set {_RL}.model_type to "{PLANNER}", '
            f"{DIRECT_RL}, PPO, SAC or TD3, or remove {_RL}.portfolio."
        )
    elif not (rl.portfolio or spaces):
        yield f"{rl.model_type} decides for all pairs at once. Set {_RL}.portfolio to true."
    for key, possible in {
        "action_space": (rl.action_space,) if rl.portfolio or not spaces else spaces,
        "network": capabilities.networks,
        "policy_type": capabilities.policy_types,
        "vec_env": capabilities.vec_envs,
    }.items():
        if (value := getattr(rl, key)) not in possible:
            yield (
                f'{_RL}.{key} is "{value}", which {rl.model_type} does not take. '
                f"Set it to {' or '.join(possible)}, or choose another model_type."
            )
