"""The user's own functions and classes, and what they refer to. Installed libraries are taken by name."""

import dis
import sys
import sysconfig
from collections.abc import Iterator
from functools import cache, cached_property, reduce
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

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
    file = getattr(sys.modules[name], "__file__", None)
    return file is not None and name.partition(".")[0] != "xaihydro_grid" and not _is_installed(file)


@cache
def _is_installed(file: str) -> bool:
    path = Path(file)
    return path.is_relative_to(sysconfig.get_path("stdlib")) or any(
        folder in path.parts for folder in ("site-packages", "dist-packages")
    )


def is_known_by_name(function: FunctionType) -> bool:
    """Whether it is a library's function, and not one that the library made around the user's values."""
    module = sys.modules.get(function.__module__)
    found = reduce(lambda owner, name: getattr(owner, name, None), function.__qualname__.split("."), module)
    return found is function and module is not None and not is_own(module) and not is_own(function)


def globals_of(function: FunctionType) -> dict[str, Any]:
    """The global variables that it reads. Of a module of the user's, it gives those that are named."""
    if not is_own(function):
        return {}
    code, scope = function.__code__, function.__globals__
    names = _read(code, "LOAD_GLOBAL", "LOAD_NAME")
    return {name: _narrowed(scope[name], code) for name in sorted(names) if name in scope}


def closure_of(function: FunctionType) -> dict[str, Any]:
    """The variables of enclosing functions that it reads, and does not assign."""
    code = function.__code__
    values: dict[str, Any] = {}
    names = _read(code, "LOAD_DEREF") - assigned(code, "STORE_DEREF")
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        try:
            values |= {name: _narrowed(cell.cell_contents, code)} if name in names else {}
        except ValueError:  # it is not bound yet
            continue
    return values


def members_of(kind: type) -> dict[str, Any]:
    """The methods and settings that the user's part of a class defines, less those that it writes to."""
    members = {
        name: item for base in reversed(kind.__mro__) if is_own(base) for name, item in vars(base).items()
    }
    codes = [f.__code__ for item in members.values() for f in functions_of(item)]
    written = {name for code in codes for name in assigned(code, "STORE_ATTR") | _tallies(code, "LOAD_ATTR")}
    return {
        name: item
        for name, item in members.items()
        if any(functions_of(item))
        or not (name.startswith(("__", "_abc_")) or name in written or hasattr(type(item), "__get__"))
    }


def functions_of(member: Any) -> list[FunctionType]:
    """The functions behind a method or a property."""
    parts = ("__func__", "fget", "fset", "func") if isinstance(member, METHODS) else ()
    found = (member, *(getattr(member, part, None) for part in parts))
    return [function for function in found if isinstance(function, FunctionType)]


class Namespace:
    """Stands in for a module of the user's, with just the variables that a function names."""


def _narrowed(value: Any, code: CodeType, outer: tuple[ModuleType, ...] = ()) -> Any:
    if not isinstance(value, ModuleType) or not is_own(value) or value in outer:
        return value
    namespace = Namespace()
    for name in sorted(_read(code, "LOAD_ATTR", "LOAD_METHOD") & vars(value).keys()):
        setattr(namespace, name, _narrowed(getattr(value, name), code, (*outer, value)))
    return namespace if vars(namespace) else value


def assigned(code: CodeType, operation: str) -> set[str]:
    return {step.argval for steps in _bodies(code) for step in steps if step.opname == operation}


def _read(code: CodeType, *operations: str) -> set[str]:
    """The names whose values it uses. A count or a log that it only adds to cannot change its result."""
    return {name for name, adds in _loads(code, operations) if not adds}


def _tallies(code: CodeType, *operations: str) -> set[str]:
    return {name for name, adds in _loads(code, operations) if adds}


def _loads(code: CodeType, operations: tuple[str, ...]) -> Iterator[tuple[str, bool]]:
    """Each name that is loaded, and whether that is only to add to it."""
    for steps in _bodies(code):
        for k, step in enumerate(steps):
            if step.opname in operations:
                yield step.argval, _adds([(after.opname, after.argval) for after in steps[k + 1 : k + 4]])


def _adds(steps: list[tuple[str, Any]]) -> bool:
    match steps:
        case [("LOAD_ATTR" | "LOAD_METHOD", "append" | "extend"), *_]:  # log.append(...)
            return True
        case [_, ("COPY", 2), ("COPY", 2)] | [
            ("COPY", 1),
            ("LOAD_ATTR", _),
            *_,
        ]:  # n[0] += ..., n.rows += ...
            return True
    return False


def _bodies(code: CodeType) -> Iterator[list[dis.Instruction]]:
    """Its instructions, and those of its comprehensions and inner functions."""
    yield [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _bodies(constant)
