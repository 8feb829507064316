"""Writes docs/settings.md from the settings classes.

python -m tools.settings_reference
"""

import ast
import inspect
import json
from collections import defaultdict
from functools import cache
from itertools import pairwise
from pathlib import Path

from reinforge.learners.registry import algorithms
from reinforge.settings.algorithm import AlgorithmSettings
from reinforge.settings.fields import Section
from reinforge.settings.rl import PORTFOLIO, RLSettings
from reinforge.settings.spelling import dotted, sections

VARIANTS = {
    name if space == "discrete" else f"{name} {space}": {"model_type": name}
    | ({PORTFOLIO: {}} if space == PORTFOLIO else {"action_space": space})
    for name, capabilities in algorithms().items()
    for space in capabilities.parameters
    if name != "MaskablePPO"
}

PAGE = Path(__file__).parents[1] / "docs" / "settings.md"

HEAD = """# Settings

Generated from the settings classes by `python -m tools.settings_reference`.

`reinforge check --config FILE` validates a config and shows the value and source of each setting.
A run stops at start-up on a wrong type, a value out of range, an impossible combination, a key of
another algorithm, or a key that is nearly one of these. Any other unknown key only warns, so you
can keep your own. A training that cannot fit in memory is refused with its estimate.

The defaults here apply unless your own config sets the key: the defaults that freqtrade fills in
are ignored. Numbers may be written as `"8"` or `8.0`, and names in any case. freqtrade checks its
own keys first, so `train_cycles`, `conv_width` and `cpu_count` must be whole numbers, and
`rl_config.net_arch` a list.
"""

BOUNDS = (
    {"minimum": "≥", "ge": "≥", "exclusiveMinimum": ">", "gt": ">"},
    {"maximum": "≤", "le": "≤", "exclusiveMaximum": "<", "lt": "<"},
)


def allowed(schema):
    if "anyOf" in schema:
        return " or ".join(filter(None, map(allowed, schema["anyOf"])))
    if names := schema.get("enum", [schema["const"]] if "const" in schema else []):
        return ", ".join(f"`{json.dumps(name).strip(chr(34))}`" for name in names)
    lower, upper = (
        [(schema[key], sign) for key, sign in side.items() if key in schema] for side in BOUNDS
    )
    tightest = sorted(lower, key=lambda bound: (bound[0], bound[1] == ">"))[-1:] + sorted(upper)[:1]
    bounds = [f"{sign} {value:.10g}" for value, sign in tightest]
    kind = schema.get("type", "see meaning")
    return "" if kind == "null" else " ".join([kind, ", ".join(bounds)]).strip()


def capabilities():
    yield "## What combines with what\n"
    yield "| `model_type` | `action_space` | `network` | `policy_type` | `vec_env` | `MyRLEnv` |"
    yield "|---" * 6 + "|"
    for name, can in algorithms().items():
        lists = can.parameters, can.networks, can.policy_types, can.vec_envs
        cells = name, *map(", ".join, lists), "yes" if can.takes_user_env else "no"
        yield f"| {' | '.join(cells)} |"
    yield ""


@cache
def meanings(section):
    """Return each field's docstring, or None. pydantic could read them, but would in every run."""
    found = {}
    for cls in reversed(section.__mro__):
        if issubclass(cls, Section):
            (tree,) = ast.parse(inspect.getsource(cls)).body
            for node, following in pairwise([*tree.body, None]):
                if isinstance(node, ast.AnnAssign):
                    is_text = isinstance(following, ast.Expr)
                    found[node.target.id] = following.value.value if is_text else None
    return found


def table(path):
    """A key's row names the algorithms that have it, and those whose default differs."""
    rows = defaultdict(lambda: defaultdict(list))
    for variant, rl in VARIANTS.items():
        actions = rl.get("action_space", PORTFOLIO)
        section = sections(algorithms()[rl["model_type"]].parameters_for(actions))[path]
        given = rl if section is RLSettings else {}
        schemas = section.model_json_schema()["properties"]
        schemas |= {"model_type": {"enum": list(algorithms())}} if given else {}
        # An algorithm's defaults follow the `rl_config`.
        is_algorithm = issubclass(section, AlgorithmSettings)
        context = (
            RLSettings.model_validate(rl, context=algorithms()) if is_algorithm else algorithms()
        )
        defaults = section.model_validate(given, context=context).model_dump(mode="json")
        for key, field in section.model_fields.items():
            if meaning := meanings(section)[key]:
                value = field.default if key in given else defaults[key]
                value = value["pi"] if key == "net_arch" and value else value
                row = key, allowed(schemas[key]), " ".join(meaning.split())
                rows[row]["unset" if value is None else f"`{json.dumps(value)}`"].append(variant)
    yield f"## `{dotted(path)}`\n\n| key | default | values | meaning |\n|---|---|---|---|"
    for (key, values, meaning), defaults in rows.items():
        usual, *others = sorted(defaults, key=lambda default: -len(defaults[default]))
        default = "; ".join([usual, *(f"{', '.join(defaults[each])}: {each}" for each in others)])
        owners = [
            variant for variant in VARIANTS if any(variant in own for own in defaults.values())
        ]
        only = f" Only {', '.join(owners)}." if len(owners) < len(VARIANTS) else ""
        yield f"| `{key}` | {default} | {values} | {meaning}{only} |"
    yield ""


def render():
    tables = [line for path in sections(AlgorithmSettings) for line in table(path)]
    return "\n".join([HEAD, *capabilities(), *tables])


if __name__ == "__main__":
    PAGE.write_text(render(), encoding="utf-8")
