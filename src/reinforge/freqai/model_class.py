"""What a user's subclass of Reinforge brings: its environment, its source, what it overrides."""

import hashlib
import re
import sys
from collections.abc import Iterator
from enum import Enum
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import cloudpickle
from freqtrade.freqai.RL import Base3ActionRLEnv, Base4ActionRLEnv, Base5ActionRLEnv
from freqtrade.freqai.RL.BaseReinforcementLearningModel import BaseReinforcementLearningModel

from reinforge.errors import SettingsError

_BASES = {
    Base5ActionRLEnv.Base5ActionRLEnv: Base5ActionRLEnv.Actions,
    Base4ActionRLEnv.Base4ActionRLEnv: Base4ActionRLEnv.Actions,
    Base3ActionRLEnv.Base3ActionRLEnv: Base3ActionRLEnv.Actions,
}
_LIBRARIES = ("reinforge", "freqtrade", "abc", "builtins")


class ModelSource(NamedTuple):
    """The user's model files, as they were when the class was loaded."""

    digests: list[str]
    quoted: set[str]  # every word that stands in quotes, such as a config key

    @classmethod
    def of(cls, model_class: type) -> "ModelSource":
        """Read the files of the user's classes, and of the modules beside them."""
        files = _class_files(model_class)
        files += [Path(str(module.__file__)) for module in _modules_beside(files)]
        sources = [file.read_bytes() for file in files]
        text = b"".join(sources).decode(errors="replace")
        quoted = set(re.findall(r"""["']([\w-]+)(?=["'])""", text))
        return cls([hashlib.sha256(source).hexdigest() for source in sources], quoted)


def user_actions(model_class: Any) -> type[Enum] | None:
    """Return the actions of the class's own `MyRLEnv`, or None if it has none."""
    if model_class.MyRLEnv is BaseReinforcementLearningModel.MyRLEnv:
        return None
    for base, actions in _BASES.items():
        if issubclass(model_class.MyRLEnv, base):
            return actions
    raise SettingsError(
        "MyRLEnv must derive from Base5ActionRLEnv, Base4ActionRLEnv or Base3ActionRLEnv, "
        "so that Reinforge knows what its actions mean."
    )


def overrides(model_class: type, name: str) -> bool:
    """Whether one of the user's classes defines `name`."""
    return any(name in vars(ancestor) for ancestor in own_classes(model_class))


def has_own_predict(model_class: type) -> bool:
    return overrides(model_class, "predict") or overrides(model_class, "rl_model_predict")


def own_classes(cls: type) -> Iterator[type]:
    """Yield the class and its ancestors, without freqtrade's, Reinforge's and Python's."""
    for ancestor in cls.__mro__:
        if ancestor.__module__.partition(".")[0] not in _LIBRARIES:
            yield ancestor


def send_helpers_by_value(model_class: type) -> None:
    """Worker processes cannot import from freqtrade's user directory."""
    for module in _modules_beside(_class_files(model_class)):
        cloudpickle.register_pickle_by_value(module)


def _class_files(model_class: type) -> list[Path]:
    files = []
    for ancestor in own_classes(model_class):
        # freqtrade's resolver notes the file on the class, and does not register the module.
        module = sys.modules.get(ancestor.__module__)
        if file := vars(ancestor).get("__file__") or getattr(module, "__file__", None):
            files.append(Path(file).resolve())
    return files


def _modules_beside(files: list[Path]) -> list[ModuleType]:
    if not files:
        return []
    found, folder = [], str(files[0].parent)
    for name, module in sorted(sys.modules.copy().items()):
        file = getattr(module, "__dict__", {}).get("__file__")
        # As text first: making paths of thousands of modules takes a quarter of a second.
        if isinstance(file, str) and file.startswith(folder):
            package = Path(folder, name.partition(".")[0])
            if Path(file) == package.with_suffix(".py") or Path(file).is_relative_to(package):
                found.append(module)
    return found
