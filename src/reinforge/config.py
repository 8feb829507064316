"""From the `freqai` section of a config to settings that can start on this machine."""

from collections.abc import Mapping
from typing import Any

from reinforge.learners.registry import algorithms, learner_for
from reinforge.search.checks import check_searchable
from reinforge.settings.load import parse_settings
from reinforge.settings.notices import notices
from reinforge.settings.root import Settings
from reinforge.sim.observations import ObservationSpec
from reinforge.training.memory import check_memory
from reinforge.training.planning import choose_simulation


def load_settings(
    freqai: Mapping[str, Any],
    user_env: bool = False,
    user_reward: bool = False,
    user_learner: bool = False,
) -> Settings:
    """Validate the section as the user wrote it, reporting every mistake at once.

    A `user_learner` expects to be shown the features, so its default reward is `pnl`.
    """
    return parse_settings(freqai, algorithms(), user_env, user_reward, user_learner)


def check_startable(settings: Settings, user_env: bool = False, callbacks: bool = False) -> None:
    """Run the checks that need PyTorch, Optuna or this machine. `callbacks` are the user's."""
    learner, rl = learner_for(settings), settings.rl
    learner.check(settings)
    check_searchable(settings, user_env)
    # The features are not known yet, so this is the least that training could need.
    least = ObservationSpec(1, settings.conv_width, rl.frames, state_size=0)
    settings, device, _ = choose_simulation(settings, least.size, user_env)
    batched = rl.vec_env in ("auto", "tensor") and not user_env
    budget = learner.budget(settings, 1, batched)
    check_memory(settings, least.size, budget, batched, batched and not callbacks, device)


def setting_notices(
    settings: Settings, user_env: bool = False, user_reward: bool = False
) -> list[str]:
    """Return a log line for each setting that is met in another way, or has no effect."""
    return notices(settings, learner_for(settings).capabilities, user_env, user_reward)
