"""Copy a model together with all that it refers to, so that nothing done later can change its answers."""

import copyreg
import importlib
from abc import ABCMeta
from functools import cached_property
from types import CellType, FunctionType, GetSetDescriptorType, MemberDescriptorType, MethodType, ModuleType
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

import numpy as np

from . import user_code
from .user_code import is_own, library_of

T = TypeVar("T")

#: A bare ``object`` is a marker, known by its identity.
_UNCHANGING = (type(None), bool, int, float, complex, str, bytes, range, object)


def freeze(value: T) -> T:
    """A deep copy, which includes the user's functions, classes and modules and the variables that they read.

    The copies refer to each other as the originals do. What cannot be copied, such as a lock, is shared.
    """
    freezer = _Freezer()
    copy = freezer.copy(value)
    freezer.fill_modules()
    return copy


def parts_of(value: Any) -> tuple[Any, ...] | str | None:
    """What pickle would build an object from; its name, if that is all; or None if it holds a handle."""
    try:
        reduce = copyreg.dispatch_table.get(type(value))
        return reduce(value) if reduce else value.__reduce_ex__(4)
    except Exception:  # each library refuses in a way of its own
        return None


class FrozenModule:
    """Stands in for a module of the user's. Its variables are the globals of its frozen functions."""

    __slots__ = ("__dict__", "copied")

    def __init__(self) -> None:
        self.copied: set[str] = set()

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return getattr(importlib.import_module(self.__name__), name)

    def __reduce__(self) -> Any:
        """Only the variables that are read travel to a worker."""
        return FrozenModule, (), {name: vars(self)[name] for name in sorted({"__name__", *self.copied})}


class _Freezer:
    def __init__(self) -> None:
        #: Each original, which must outlive its id, and its copy.
        self.copies: dict[int, tuple[Any, Any]] = {}
        self.scopes: dict[int, dict[str, Any]] = {}
        self.modules: list[tuple[ModuleType, FrozenModule]] = []
        self.words: set[str] = set()

    def copy(self, value: Any) -> Any:
        if type(value) in _UNCHANGING:
            return value
        if id(value) not in self.copies:
            copy = self._build(value)
            self.copies.setdefault(id(value), (value, copy))
        return self.copies[id(value)][1]

    def _enter(self, value: Any, copy: T) -> T:
        """List a copy before it is filled, as what it holds may refer back to it."""
        self.copies[id(value)] = value, copy
        return copy

    def _build(self, value: Any) -> Any:
        if type(value) in (tuple, frozenset, set):
            return type(value)(map(self.copy, value))
        if type(value) is list:
            items: list[Any] = self._enter(value, [])
            items.extend(map(self.copy, value))
            return items
        # The second is the cache of singledispatch, which would not travel to a worker.
        if type(value) in (dict, WeakKeyDictionary):
            pairs: dict[Any, Any] = self._enter(value, {})
            pairs.update({self.copy(k): self.copy(v) for k, v in value.items()})
            return pairs
        if isinstance(value, np.ndarray) and not value.dtype.hasobject:
            return value.copy("K")
        if isinstance(value, MethodType):
            return MethodType(self.copy(value.__func__), self.copy(value.__self__))
        if isinstance(value, user_code.METHODS):
            return self._function(value) if isinstance(value, FunctionType) else self._decorated(value)
        if isinstance(value, type):
            return self._class(value) if _needs_copy(value) else value
        if isinstance(value, ModuleType):
            return self._module(value) if is_own(value) else value
        parts = None if library_of(type(value)) == "numba" else parts_of(value)  # numba froze its globals
        return self._object(value, *parts) if isinstance(parts, tuple) else value

    def _object(
        self,
        value: Any,
        make: Any,
        arguments: Any,
        state: Any = None,
        items: Any = None,
        pairs: Any = None,
        restore: Any = None,
    ) -> Any:
        """As pickle builds it."""
        copy = self._enter(value, self.copy(make)(*self.copy(arguments)))
        if state is not None:
            state = self.copy(state)
            if restore := restore or getattr(type(copy), "__setstate__", None):
                restore(copy, state)
            else:
                attributes, slots = state if isinstance(state, tuple) else (state, {})
                if attributes:
                    vars(copy).update(attributes)
                for name, item in slots.items():
                    object.__setattr__(copy, name, item)
        for item in items or ():
            copy.append(self.copy(item))
        for key, item in pairs or ():
            copy[self.copy(key)] = self.copy(item)
        return copy

    def _scope(self, variables: dict[str, Any]) -> dict[str, Any]:
        return self.scopes.setdefault(id(variables), dict(variables))

    def _function(self, function: FunctionType) -> FunctionType:
        if user_code.is_known_by_name(function):
            return function
        code, uses = function.__code__, user_code.uses_of(function.__code__)
        outer, enclosed = user_code.globals_of(function), user_code.closure_of(function)
        self.words |= uses.words
        # One that reads no global but libraries keeps the real ones, in which the user may watch its counts.
        only_counts = uses.tallies and all(
            isinstance(v, ModuleType) and not is_own(v) for v in outer.values()
        )
        scope = (
            function.__globals__ if only_counts or not is_own(function) else self._scope(function.__globals__)
        )
        cells = dict(zip(code.co_freevars, function.__closure__ or (), strict=True))
        cells |= {
            name: self.copies.setdefault(id(cells[name]), (cells[name], CellType()))[1] for name in enclosed
        }
        copy = self._enter(
            function, FunctionType(code, scope, function.__name__, None, tuple(cells.values()))
        )
        for name in ("__qualname__", "__module__", "__doc__", "__defaults__", "__kwdefaults__", "__dict__"):
            setattr(copy, name, self.copy(getattr(function, name)))
        scope.update(self.copy(outer))
        for name, value in enclosed.items():
            cells[name].cell_contents = self.copy(value)
        return copy

    def _decorated(self, member: Any) -> Any:
        if isinstance(member, property):
            return type(member)(*map(self.copy, (member.fget, member.fset, member.fdel)))
        copy = (
            type(member)(self.copy(user_code.functions_of(member)[0]))
            if user_code.functions_of(member)
            else member
        )
        if isinstance(member, cached_property):
            copy.attrname = member.attrname
        return copy

    def _class(self, kind: type) -> type:
        bases, members = self.copy(kind.__bases__), user_code.members_of(kind)
        if id(kind) in self.copies:  # a method of a base names it
            return self.copies[id(kind)][1]
        made_anew = (GetSetDescriptorType, MemberDescriptorType)
        given = {
            name: item
            for name, item in vars(kind).items()
            if not isinstance(item, made_anew) and name != "_abc_impl"
        }
        copy = self._enter(
            kind, type(kind)(kind.__name__, bases, given | {"__qualname__": kind.__qualname__})
        )
        for name, member in members.items():
            setattr(copy, name, self.copy(member))
        return copy

    def _module(self, module: ModuleType) -> FrozenModule:
        copy = FrozenModule()
        copy.__dict__ = self._scope(vars(module))
        self.modules.append((module, copy))
        return copy

    def fill_modules(self) -> None:
        """Copy what any of the code names in the modules that it holds. That may bring in more code."""
        while waiting := [
            (copy, name, value)
            for module, copy in self.modules
            for name, value in user_code.named_in(module, self.words - copy.copied).items()
        ]:
            for copy, name, value in waiting:
                copy.copied.add(name)
                vars(copy)[name] = self.copy(value)


def _needs_copy(kind: type, met: tuple[type, ...] = ()) -> bool:
    """Whether it is a plain class of the user's with settings, or with methods that read variables."""
    if kind in met or not is_own(kind) or type(kind) not in (type, ABCMeta) or issubclass(kind, tuple):
        return False
    met, members = (*met, kind), user_code.members_of(kind).values()
    functions = [function for member in members for function in user_code.functions_of(member)]
    read = [
        value
        for function in functions
        for value in (user_code.globals_of(function) | user_code.closure_of(function)).values()
    ]
    return not all(map(user_code.functions_of, members)) or any(
        _needs_copy(value, met) if isinstance(value, type) else not _is_library(value)
        for value in (*kind.__bases__, *read)
    )


def _is_library(value: Any) -> bool:
    if isinstance(value, ModuleType):
        return not is_own(value)
    return isinstance(value, FunctionType) and user_code.is_known_by_name(value)
