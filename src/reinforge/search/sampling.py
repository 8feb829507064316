"""Drawing a trial's parameters.

It is done in memory, so that the trial can be stored whole, in one transaction. Optuna would commit
each parameter alone, while a worker waits and the others cannot write.
"""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from functools import cache
from typing import Any

import optuna
from optuna.distributions import BaseDistribution
from optuna.pruners import NopPruner
from optuna.samplers import BaseSampler
from optuna.storages import InMemoryStorage
from optuna.study import StudyDirection
from optuna.trial import FrozenTrial, TrialState

_NAME = "draft"
_INFORMATIVE = (TrialState.COMPLETE, TrialState.PRUNED, TrialState.RUNNING)


def draw(
    sampler: BaseSampler,
    earlier: Sequence[FrozenTrial],
    distributions: dict[str, BaseDistribution],
    given: Mapping[str, Any],
    origin: str,
) -> FrozenTrial:
    """Return a running trial with the `given` values, and samples for the rest."""
    storage = deepcopy(_with_an_empty_study())
    study_id = storage.get_study_id_from_name(_NAME)
    for trial in earlier:
        if trial.state in _INFORMATIVE:
            storage.create_new_trial(study_id, trial)
    # Under Hyperband, the sampler would learn from one bracket only.
    study = optuna.load_study(
        study_name=_NAME, storage=storage, sampler=sampler, pruner=NopPruner()
    )
    if given:
        study.enqueue_trial(dict(given))
    study.ask(distributions).set_user_attr("origin", origin)
    return study.get_trials(deepcopy=False)[-1]


def memory_study() -> optuna.Study:
    """Return an empty study in memory, without Optuna's log line for a new one."""
    return optuna.load_study(study_name=_NAME, storage=deepcopy(_with_an_empty_study()))


@cache
def _with_an_empty_study() -> InMemoryStorage:
    storage, verbosity = InMemoryStorage(), optuna.logging.get_verbosity()
    # Optuna's "A new study created in memory" would read as if the user's were not stored.
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    storage.create_new_study([StudyDirection.MAXIMIZE], _NAME)
    optuna.logging.set_verbosity(verbosity)
    return storage
