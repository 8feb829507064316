"""A digest of all that some methods of a strategy can reach, as it is in memory.

It follows their code to the globals, closures and defaults that it uses. Of the strategy and of
the user's modules it takes each member whose name any of that code mentions. Whatever it does not
know is an error, never a guess. The data provider is left to `questions.py`.
"""

import dis
import logging
import re
import sys
from abc import ABC
from collections.abc import Iterable, Iterator, Mapping
from datetime import date, time, timedelta, tzinfo
from decimal import Decimal
from enum import Enum
from functools import cache, cached_property, partial
from importlib import import_module
from types import CodeType, FunctionType, GenericAlias, MethodType, ModuleType, UnionType
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from freqtrade.strategy import IStrategy
from freqtrade.strategy.informative_decorator import InformativeData
from freqtrade.strategy.parameters import BaseParameter

from reinforge.data.frame_files import frame_digest
from reinforge.freqai.features import libraries
from reinforge.freqai.features.questions import WATCHED, NotKept
from reinforge.freqai.model_class import own_classes
from reinforge.models.fingerprint import code_digest, digest

_BY_REPR = (
    *(type(None), type(...), bool, int, float, complex, str, bytes, range, slice, Decimal),
    *(date, time, timedelta, tzinfo, np.generic, np.dtype, GenericAlias, UnionType),
)
# Methods of freqtrade's and our base classes that read nothing but their arguments and `dp`.
_PURE_METHODS = re.compile(
    r"(feature_engineering|populate|advise|ft_advise)_\w+|set_freqai_targets|funding_rates"
    r"|get_strategy_name"
)
# Keys of the config that count only if the code names them. Any other always counts.
_UNREAD_KEYS = {
    *("rl_config", "rl_config_optuna", "model_training_parameters", "data_split_parameters"),
    *("identifier", "conv_width", "continual_learning", "backtest_period_days", "freqaimodel"),
    *("original_config", "config_files", "reinforge_run", "ccxt_config", "ccxt_async_config"),
}


def methods_digest(strategy: IStrategy, methods: Iterable[str], *inputs: Any) -> str:
    """Raise NotKept if they can reach anything that has no fingerprint. It adds the `inputs`."""
    try:
        given = [frame_digest(x) if isinstance(x, pd.DataFrame) else x for x in inputs]
        return digest(_Reach(strategy, methods).digest(), given)
    except (RecursionError, TypeError, ValueError, AttributeError) as error:
        raise NotKept(f"use what has no fingerprint: {error}") from error


class _Uses(NamedTuple):
    """What a function's bytecode mentions, with that of the functions within it."""

    globals: list[str]
    attributes: set[str]
    imports: list[str]
    texts: set[str]
    looked_up: list[str]  # the globals whose members `getattr` takes by a computed name
    digest: str


class _Reach:
    def __init__(self, strategy: IStrategy, methods: Iterable[str]) -> None:
        self._strategy = strategy
        self._names, self._texts = {*methods, "__getattr__", "__getattribute__"}, set[str]()
        self._spaces: list[Any] = [strategy, *own_classes(type(strategy))]  # read by name
        self._seen: dict[int, tuple[int, Any]] = {}  # it holds each object, so that ids stay apart

    def digest(self) -> str:
        members: dict[tuple[int, str], Any] = {}
        while new := [
            (place, name)
            for place, space in enumerate(self._spaces)
            for name in sorted(self._names & vars(space).keys())
            if (place, name) not in members
        ]:
            for place, name in new:
                members[place, name] = self._member(self._spaces[place], name)
        inherited = [self._inherited(name) for name in sorted(self._names)]
        reads_config = self._names & {"config", "freqai_info"}
        config = self._read_part(self._strategy.config) if reads_config else None
        return digest(sorted(members.items()), inherited, config)

    def _member(self, space: Any, name: str) -> Any:
        is_strategy = not isinstance(space, ModuleType)
        if is_strategy and name in (*WATCHED, "config", "freqai_info", "__init__"):
            return None
        return self._describe(vars(space)[name])

    def _inherited(self, name: str) -> Any:
        """Describe what the strategy has of that name from freqtrade's classes and ours."""
        own = set(own_classes(type(self._strategy)))
        for cls in type(self._strategy).__mro__[:-1]:
            if cls in own or name not in vars(cls) or name.startswith("__"):
                continue
            if not hasattr(value := vars(cls)[name], "__get__"):
                return self._describe(value)
            if not _PURE_METHODS.fullmatch(name):
                raise NotKept(f"use the strategy's {name}")
        return None

    def _read_part(self, value: Any) -> Any:
        if not isinstance(value, Mapping):
            return repr(value)
        unread = _UNREAD_KEYS - self._texts
        return [(str(key), self._read_part(value[key])) for key in value if key not in unread]

    def _describe(self, value: Any) -> Any:
        """Return something that `digest` takes, and that differs if the value does."""
        kind = type(value)
        if isinstance(value, Enum):
            return self._describe(kind), value.name, self._describe(value.value)
        if (isinstance(value, _BY_REPR) and not _is_users(kind)) or kind.__module__ == "typing":
            self._note_texts([value] if isinstance(value, str) else [])
            return kind.__name__, repr(value)
        if id(value) in self._seen:
            return "again", self._seen[id(value)][0]
        self._seen[id(value)] = len(self._seen), value
        return kind.__name__, self._contents(value)

    def _contents(self, value: Any) -> Any:
        kind, each = type(value), partial(map, self._describe)
        if kind in (list, tuple):
            return [*each(value)]
        if kind in (set, frozenset):
            return [*each(sorted(value, key=repr))]
        if kind is dict:
            return [*each(value), *each(value.values())]
        if kind is np.ndarray:
            is_plain = not value.dtype.hasobject
            return str(value.dtype), value if is_plain else self._describe(value.tolist())
        if kind in (pd.DataFrame, pd.Series) or isinstance(value, pd.Index):
            return frame_digest(pd.DataFrame(value))
        if kind is np.ufunc and not value.__name__.endswith("(vectorized)"):  # by `frompyfunc`
            return value.__name__
        if kind is re.Pattern:
            return value.pattern, value.flags
        if kind is partial:
            return [*each([value.func, value.args, value.keywords])]
        if kind is MethodType:
            return [*each([value.__func__, value.__self__])]
        if kind is property:
            return [*each([value.fget, value.fset])]
        if kind in (staticmethod, classmethod, cached_property):
            return self._describe(value.func if kind is cached_property else value.__func__)
        if isinstance(value, logging.Logger) or value is self._strategy:
            return None
        if isinstance(value, BaseParameter | InformativeData):
            return self._describe(vars(value))
        return self._code_or_object(value)

    def _code_or_object(self, value: Any) -> Any:
        kind = type(value)
        if isinstance(value, ModuleType):
            return self._module(value)
        if isinstance(value, type) and issubclass(value, IStrategy):
            self._spaces += [cls for cls in own_classes(value) if cls not in self._spaces]
            return value.__name__
        if kind is FunctionType and libraries.is_users(value.__globals__.get("__file__")):
            return self._function(value)
        if isinstance(value, type) and _is_users(value):
            return self._class(value)
        if _is_users(kind):
            is_plain = all(_is_users(cls) or cls in (object, ABC) for cls in kind.__mro__)
            if is_plain and not any(vars(cls).get("__slots__") for cls in kind.__mro__):
                return self._describe(kind), self._describe(vars(value))
        elif name := _library_name(value):
            return self._checked(name)
        elif kind.__module__.startswith("numba.") and hasattr(value, "py_func"):
            return self._describe(value.py_func), repr(value.targetoptions)
        name = getattr(value, "__qualname__", None) or f"an object of the type {kind.__name__}"
        raise NotKept(f"use {name}, which has no fingerprint")

    def _module(self, module: ModuleType) -> str:
        if libraries.is_within(module.__name__):
            return self._checked(module.__name__)
        folders = [f"{folder}/__init__.py" for folder in vars(module).get("__path__", ())]
        if not any(map(libraries.is_users, [vars(module).get("__file__"), *folders])):
            raise NotKept(f"use the module {module.__name__}")
        self._spaces.append(module)
        return module.__name__

    def _class(self, cls: type) -> Any:
        members = {
            name: member
            for name, member in vars(cls).items()
            if not name.startswith(("__", "_abc_")) or (callable(member) and name != "__repr__")
        }
        if issubclass(cls, Enum):  # less its bookkeeping
            members = {name: each for name, each in members.items() if not name.endswith("_")}
        return cls.__name__, self._describe(cls.__bases__), self._describe(members)

    def _function(self, function: FunctionType) -> Any:
        uses, known = _uses(function.__code__), function.__globals__
        self._note_texts(uses.texts)
        self._names.update(map(self._checked, uses.attributes))
        for name in uses.globals:
            if name in libraries.IMPURE_BUILTINS and name not in known:
                raise NotKept(f"call {name}")
        for name in uses.looked_up:
            module = known.get(name)
            if not libraries.is_within(getattr(module, "__name__", ""), libraries.INDICATORS):
                raise NotKept("call getattr with a computed name")
        reached = [
            {name: known[name] for name in uses.globals if name in known},
            [_imported(name) for name in uses.imports],
            [*_closure(function)],
            *(function.__defaults__, function.__kwdefaults__, vars(function)),
        ]
        return uses.digest, self._describe(reached)

    def _note_texts(self, texts: Iterable[str]) -> None:
        self._texts.update(texts)
        if found := self._texts & libraries.IMPURE_TEXTS:
            raise NotKept(f'use "{min(found)}"')

    @staticmethod
    def _checked(dotted_name: str) -> str:
        for name in dotted_name.split("."):
            if what := libraries.impurity(name):
                raise NotKept(f"use {name}, and so perhaps {what}")
        return dotted_name


def _is_users(cls: type) -> bool:
    # freqtrade does not register the module of a strategy's file.
    module = sys.modules.get(cls.__module__)
    if module is None:
        return not libraries.is_within(cls.__module__)
    return libraries.is_users(vars(module).get("__file__"))


def _library_name(value: Any) -> str | None:
    """Return the full name of a function or class that a known library has under that name."""
    module, name = getattr(value, "__module__", None), getattr(value, "__name__", None)
    if not (isinstance(module, str) and isinstance(name, str) and libraries.is_within(module)):
        return None
    if module in ("builtins", "io") and name in libraries.IMPURE_BUILTINS:
        return None
    homes = (sys.modules.get(each) for each in (module, module.partition(".")[0]))
    return f"{module}.{name}" if any(getattr(x, name, None) is value for x in homes) else None


def _imported(name: str) -> ModuleType:
    """Return the module of an `import` statement within a function."""
    try:
        return import_module(name) if libraries.is_within(name) else sys.modules[name]
    except (ImportError, KeyError):
        raise NotKept(f"import {name} as they run") from None


def _closure(function: FunctionType) -> Iterator[Any]:
    for cell in function.__closure__ or ():
        try:
            yield cell.cell_contents
        except ValueError:  # it has no value yet
            yield ...


@cache
def _uses(code: CodeType) -> _Uses:
    shape = code.co_varnames, code.co_freevars, code.co_argcount, code.co_exceptiontable.hex()
    inner = [_uses(each) for each in code.co_consts if isinstance(each, CodeType)]
    own = digest(code_digest(code), shape, code.co_flags, [each.digest for each in inner])
    uses = _Uses([], set(), [], set(_texts(code.co_consts)), [], own)
    steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    for index, step in enumerate(steps):
        if step.opcode not in dis.hasname:
            continue
        if step.opname == "IMPORT_NAME":
            is_relative = steps[index - 2].argval
            uses.imports.append(f".{step.argval}" if is_relative else step.argval)
            uses.imports.append(step.argval.partition(".")[0])
        elif not step.opname.endswith(("_GLOBAL", "_NAME")):
            uses.attributes.add(step.argval)
        elif not (step.argval in ("getattr", "hasattr") and _is_plain(steps[index + 1 :], uses)):
            uses.globals.append(step.argval)
    for each in inner:
        uses.globals.extend(each.globals)
        uses.attributes.update(each.attributes)
        uses.imports.extend(each.imports)
        uses.texts.update(each.texts)
        uses.looked_up.extend(each.looked_up)
    return uses


def _is_plain(arguments: list[dis.Instruction], uses: _Uses) -> bool:
    """Note a `getattr` of a literal name, or of a global's member. Return whether it is one."""
    if len(arguments) < 3:
        return False
    owner, name, following = arguments[:3]
    is_literal = name.opname == "LOAD_CONST" and following.opname in ("CALL", "PRECALL")
    if is_literal and isinstance(name.argval, str):
        uses.attributes.add(name.argval)
    elif owner.opname == "LOAD_GLOBAL":
        uses.looked_up.append(owner.argval)
    else:
        return False
    return True


def _texts(constants: Iterable[Any]) -> Iterator[str]:
    for each in constants:
        if isinstance(each, str):
            yield each
        elif isinstance(each, tuple | frozenset):
            yield from _texts(each)
