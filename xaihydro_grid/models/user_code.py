"""The user's own functions and classes, and what they refer to. Installed libraries are taken by name."""

import dis
import importlib
import importlib.util
import re
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, cached_property, lru_cache, reduce
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

METHODS = (FunctionType, staticmethod, classmethod, property, cached_property)


def is_instance(value: Any, library: str, *class_names: str) -> bool:
    """``isinstance``, for libraries that may not be installed."""
    return any(c.__name__ in class_names and library_of(c) == library for c in type(value).__mro__)


def library_of(kind: type) -> str:
    return kind.__module__.partition(".")[0]


def is_own(item: type | FunctionType | ModuleType) -> bool:
    """Whether it is the user's code, which can change while its name stays."""
    name = item.__name__ if isinstance(item, ModuleType) else item.__module__
    if isinstance(item, FunctionType):  # a library's decorator takes the name of the function that it wraps
        name = item.__globals__.get("__name__", "__main__")
    if name == "__main__" or name not in sys.modules:
        return name.partition(".")[0] not in sys.stdlib_module_names
    return _is_own_file(name, getattr(sys.modules[name], "__file__", None))


@cache
def _is_own_file(module: str, file: str | None) -> bool:
    if file is None or module.partition(".")[0] in ("xaihydro_grid", *sys.stdlib_module_names):
        return False
    is_installed = {"site-packages", "dist-packages"} & set(Path(file).parts)
    return not is_installed and not Path(file).is_relative_to(sysconfig.get_path("stdlib"))


def is_known_by_name(function: FunctionType) -> bool:
    """Whether it is a library's function, and not one that the library made around the user's values."""
    module = sys.modules.get(function.__module__)
    found = reduce(lambda owner, name: getattr(owner, name, None), function.__qualname__.split("."), module)
    return found is function and module is not None and not is_own(module) and not is_own(function)


class Uses(NamedTuple):
    """The names in some code, and in the functions inside it."""

    #: Global and enclosed variables whose values it uses.
    variables: frozenset[str]
    #: Attributes, and text that could name one.
    words: frozenset[str]
    #: Variables and attributes that it only adds to. A count or a log cannot change its result.
    tallies: frozenset[str]
    imports: frozenset[str]


@lru_cache(4096)
def uses_of(code: CodeType) -> Uses:
    variables: set[str] = set()
    words: set[str] = set()
    added: set[str] = set()
    imports = set()
    for steps in _bodies(code):
        for k, (operation, name) in enumerate(steps):
            is_variable = operation in ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_DEREF")
            if is_variable or operation in ("LOAD_ATTR", "LOAD_METHOD", "IMPORT_FROM"):
                (added if _adds_to(name, steps[k + 1 :]) else variables if is_variable else words).add(name)
            elif operation == "LOAD_CONST" and isinstance(name, str):
                words.add(name)
            elif operation == "IMPORT_NAME":
                imports.add(name)
    if not {"eval", "query", "evaluate"}.isdisjoint(variables | words):  # formulas in text name variables too
        variables |= set(re.findall(r"\w+", " ".join(words)))
    return Uses(*map(frozenset, (variables, words, added - variables - words, imports)))


def _adds_to(name: str, after: list[tuple[str, Any]]) -> bool:
    match after:
        case [("LOAD_ATTR" | "LOAD_METHOD", "append" | "extend"), *_]:  # log.append(...)
            return True
        case [_, ("COPY", 2), ("COPY", 2), *_]:  # n[0] += 1
            return True
        case [("COPY", 1), ("LOAD_ATTR", _), *_]:  # n.rows += 1
            return True
    store = next((k for k, (operation, _) in enumerate(after) if operation.startswith("STORE")), 0)
    is_own_store = after[store][1] == name and all(
        word != name for _, word in after[:store] if isinstance(word, str)
    )
    return is_own_store and ("BINARY_OP", "+=") in after[max(0, store - 2) : store]  # n += 1


def _bodies(code: CodeType) -> Iterator[list[tuple[str, Any]]]:
    steps = (step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG")
    yield [(step.opname, step.argrepr if step.opname == "BINARY_OP" else step.argval) for step in steps]
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _bodies(constant)


def globals_of(function: FunctionType) -> dict[str, Any]:
    """The global variables that it reads."""
    names = uses_of(function.__code__).variables if is_own(function) else ()
    return {name: function.__globals__[name] for name in sorted(names) if name in function.__globals__}


def closure_of(function: FunctionType) -> dict[str, Any]:
    """The variables of enclosing functions, other than its tallies."""
    values = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        if name not in uses_of(function.__code__).tallies:
            with suppress(ValueError):  # it is not bound yet
                values[name] = cell.cell_contents
    return values


def imports_of(function: FunctionType) -> list[ModuleType]:
    """The user's modules that it imports when it is called."""
    found = []
    for name in sorted(uses_of(function.__code__).imports if is_own(function) else ()):
        with suppress(ImportError, ValueError):
            package = importlib.util.find_spec(name.partition(".")[0])
            if package and _is_own_file(name, package.origin):
                found.append(importlib.import_module(name))
    return found


def named_in(module: ModuleType, words: set[str]) -> dict[str, Any]:
    """The variables of a module of the user's that some code may read."""
    return {
        name: vars(module)[name] for name in sorted(words & vars(module).keys()) if not name.startswith("__")
    }


def members_of(kind: type) -> dict[str, Any]:
    """The methods and settings that a class itself defines, other than tallies."""
    functions = [function for item in vars(kind).values() for function in functions_of(item)]
    tallies = {name for function in functions for name in uses_of(function.__code__).tallies}
    return {
        name: item
        for name, item in vars(kind).items()
        if functions_of(item)
        or not (name.startswith(("__", "_abc_")) or name in tallies or hasattr(type(item), "__get__"))
    }


def functions_of(member: Any) -> list[FunctionType]:
    """The functions behind a method or a property."""
    parts = ("__func__", "fget", "fset", "func") if isinstance(member, METHODS) else ()
    found = (member, *(getattr(member, part, None) for part in parts))
    return [function for function in found if isinstance(function, FunctionType)]
