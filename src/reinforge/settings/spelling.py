"""Keys that no section knows: a near miss is refused, and the user's own keys pass."""

from collections.abc import Iterable, Iterator, Mapping
from difflib import SequenceMatcher, get_close_matches
from inspect import isclass
from typing import Any, get_args

from reinforge.settings.algorithm import AlgorithmSettings
from reinforge.settings.capabilities import Algorithms
from reinforge.settings.fields import Section, plain
from reinforge.settings.network import Layers
from reinforge.settings.rl import PORTFOLIO, asks_for_portfolio
from reinforge.settings.root import Settings

Sections = dict[tuple[str, ...], type[Section]]
_TRAINING = "model_training_parameters"


def sections(algorithm: type[AlgorithmSettings]) -> Sections:
    """Every section by its path below `freqai`, parents first."""

    def walk(path: tuple[str, ...], section: type[Section]) -> Iterator[Any]:
        yield path, section
        for key, field in section.model_fields.items():
            for kind in get_args(field.annotation) or [type(field.default)]:
                # Layers are written as one value.
                if isclass(kind) and issubclass(kind, Section) and kind is not Layers:
                    yield from walk((*path, key), algorithm if key == _TRAINING else kind)

    return dict(walk((), Settings))


def dotted(path: Iterable[object]) -> str:
    return ".".join(["freqai", *map(str, path)])


def check_keys(freqai: Mapping[str, Any], algorithms: Algorithms) -> tuple[list[str], list[str]]:
    """The errors and the warnings that unknown keys deserve."""
    rl = written_at(freqai, ("rl_config",))
    names = {plain(name): name for name in algorithms}
    algorithm = names.get(plain(str(rl.get("model_type", "PPO"))), "PPO")
    actions = PORTFOLIO if asks_for_portfolio(rl) else plain(str(rl.get("action_space")))
    known = sections(algorithms[algorithm].parameters_for(actions))
    errors, warnings = [], []
    for path, section in known.items():
        for key in written_at(freqai, path):
            if key in section.model_fields:
                continue
            name = dotted((*path, key))
            nearest = get_close_matches(key.lower(), section.model_fields, n=1, cutoff=0)[0]
            if owners := _owners(path, key, algorithms):
                errors.append(
                    f"{name} belongs to {' and '.join(owners)}, not to this {algorithm}. "
                    f"Remove it. The nearest key of {algorithm}'s is {nearest}."
                )
            elif _is_typo(key, nearest):
                errors.append(
                    f"{name} is not a setting. Did you mean {nearest}? "
                    "If the key is your own, give it a more distinct name."
                )
            elif path:  # the rest of `freqai` itself is freqtrade's
                warnings.append(f"Reinforge itself does not read {name}.{_other_home(known, key)}")
    return errors, warnings


def _owners(path: tuple[str, ...], key: str, algorithms: Algorithms) -> list[str]:
    return [
        name
        for name, capability in algorithms.items()
        if any(key in sections(own)[path].model_fields for own in capability.parameters.values())
    ]


def written_at(freqai: Mapping[str, Any], path: tuple[str, ...]) -> Mapping[str, Any]:
    written: Any = freqai
    for key in path:
        written = written.get(key)
        if not isinstance(written, Mapping):
            return {}
    return written


def _is_typo(key: str, known: str) -> bool:
    """One letter wrong, missing or swapped; a little more in a long name."""
    key, known = plain(key), plain(known)
    shared = sum(block.size for block in SequenceMatcher(None, key, known).get_matching_blocks())
    allowed = 0 if len(known) < 4 else 2 if len(known) < 10 else 3
    return len(key) + len(known) - 2 * shared <= allowed


def _other_home(known: Sections, key: str) -> str:
    homes = [dotted(path) for path, section in known.items() if key in section.model_fields]
    return f" The setting of that name belongs in {homes[0]}." if homes else ""
