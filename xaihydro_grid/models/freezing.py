"""Copy a model together with all that it refers to, so that nothing done later can change its answers."""

import copyreg
import io
import pickle
from contextlib import suppress
from functools import cached_property
from types import CellType, FunctionType, ModuleType
from typing import Any, TypeVar

from . import user_code
from .user_code import is_own, library_of

T = TypeVar("T")


def freeze(value: T) -> T:
    """A deep copy, in which the user's functions and methods have copies of the variables that they read.

    What cannot be copied, such as a lock or a compiled network, is shared.
    """
    return _Freezer().copy(value)


def parts_of(value: Any) -> tuple[Any, ...] | str | None:
    """What pickle would build an object from; its name, if that is all; or None if it holds a handle."""
    try:
        reduce = copyreg.dispatch_table.get(type(value))
        return reduce(value) if reduce else value.__reduce_ex__(4)
    except Exception:  # each library refuses in a way of its own
        return None


class _Shared:
    def __init__(self, value: Any) -> None:
        self.value = value


def _same(value: T) -> T:
    return value


class _Freezer:
    """Copies by a round trip through pickle, from which code and handles are held back."""

    def __init__(self) -> None:
        self.code: dict[Any, Any] = {}

    def copy(self, value: T) -> T:
        held: list[Any] = []
        frozen = self.frozen

        class Writer(pickle.Pickler):
            def persistent_id(self, part: Any) -> int | None:
                if not isinstance(part, type | FunctionType | ModuleType | _Shared):
                    return None
                held.append(part.value if isinstance(part, _Shared) else frozen(part))
                return len(held) - 1

            def reducer_override(self, part: Any) -> Any:
                parts = None if library_of(type(part)) == "numba" else parts_of(part)  # it froze its globals
                return parts if isinstance(parts, tuple) else (_same, (_Shared(part),))

        class Reader(pickle.Unpickler):
            def persistent_load(self, place: int) -> Any:
                return held[place]

        content = io.BytesIO()
        Writer(content, 4).dump(value)
        content.seek(0)
        return Reader(content).load()

    def frozen(self, item: Any) -> Any:
        if item not in self.code:
            self.code[item] = item
            if isinstance(item, FunctionType) and not user_code.is_known_by_name(item):
                self._freeze_function(item)
            elif isinstance(item, type) and is_own(item):
                self._freeze_class(item)
        return self.code[item]

    def _freeze_function(self, function: FunctionType) -> None:
        code, outer, enclosed = (
            function.__code__,
            user_code.globals_of(function),
            user_code.closure_of(function),
        )
        counters = user_code.assigned(code, "STORE_GLOBAL")
        if (
            counters
            and not enclosed
            and all(n in counters or isinstance(v, ModuleType) for n, v in outer.items())
        ):
            return  # all that it refers to is its own state, which the user may be watching
        cells = {
            name: CellType() if name in enclosed and name != "__class__" else cell
            for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True)
        }
        scope = dict(function.__globals__) if outer else function.__globals__
        # It is listed before it is filled, as what it refers to may refer back to it.
        self.code[function] = copy = FunctionType(code, scope, function.__name__, None, tuple(cells.values()))
        copy.__qualname__, copy.__module__, copy.__doc__ = (
            function.__qualname__,
            function.__module__,
            function.__doc__,
        )
        enclosed.pop("__class__", None)
        outer, enclosed, copy.__defaults__, copy.__kwdefaults__, copy.__dict__ = self.copy(
            (outer, enclosed, function.__defaults__, function.__kwdefaults__, function.__dict__)
        )
        scope.update(outer)
        for name, value in enclosed.items():
            cells[name].cell_contents = value

    def _freeze_class(self, kind: type) -> None:
        """Put the copies in a subclass of the same name, if the class has settings or reads any variable."""
        members = {name: item for name, item in user_code.members_of(kind).items() if _can_change(item)}
        if not members:
            return
        with suppress(TypeError):  # it cannot be subclassed, as an Enum
            labels = {"__module__": kind.__module__, "__qualname__": kind.__qualname__, "__slots__": ()}
            self.code[kind] = type(kind)(kind.__name__, (kind,), labels)
            for name, member in members.items():
                setattr(self.code[kind], name, self._member(member))

    def _member(self, member: Any) -> Any:
        if isinstance(member, staticmethod | classmethod):
            return type(member)(self.frozen(member.__func__))
        if isinstance(member, property):
            return property(self.copy(member.fget), self.copy(member.fset))
        if isinstance(member, cached_property):
            cached = cached_property(self.frozen(member.func))
            cached.attrname = member.attrname
            return cached
        return self.copy(member)


def _can_change(member: Any) -> bool:
    """Whether a member of a class is a setting, or a method that reads more than modules and classes."""
    functions = user_code.functions_of(member)
    return not functions or any(
        not isinstance(value, ModuleType | type)
        for function in functions
        if function.__code__.co_filename != "<string>"  # as dataclasses write them
        for value in (user_code.globals_of(function) | user_code.closure_of(function)).values()
    )
