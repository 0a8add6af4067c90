"""The identity of a model, or of any value, from its content and the code behind it."""

import dataclasses
import hashlib
import pickle
import uuid
from collections.abc import Iterable, Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from . import user_code
from .freezing import parts_of
from .user_code import is_instance, is_own, library_of

_PLAIN = (type(None), bool, int, float, complex, bytes, range)


def identity(value: Any) -> str:
    """The same in every process for the same content. A handle counts only by its type."""
    return Digester().whole(value)


def graph_name(value: Any) -> str:
    """As `identity`, but values that may differ inside a handle never share it."""
    digester = Digester()
    digest = digester.whole(value)
    return uuid.uuid4().hex if digester.met_handle else digest


class Digester:
    """Walks a value as pickle would, but into the user's code too, and past all that varies by chance."""

    def __init__(self) -> None:
        self.met_handle = False
        #: The value is kept with its digest, so that no other takes its id.
        self._seen: dict[int, tuple[Any, bytes]] = {}
        self._modules: dict[str, ModuleType] = {}
        self._words: set[str] = set()

    def whole(self, value: Any) -> str:
        """With what its code names in the user's modules that it holds, which may bring in more code."""
        own = self.digest(value)
        variables: dict[tuple[str, str], bytes] = {}
        while waiting := {
            (name, word): item
            for name, module in self._modules.items()
            for word, item in user_code.named_in(module, self._words).items()
            if (name, word) not in variables
        }:
            variables |= {key: self.digest((key, item)) for key, item in waiting.items()}
        return _hashed(own, *sorted(variables.values())).hex()

    def digest(self, value: Any) -> bytes:
        if type(value) is str:
            return _hashed(self.text(value).encode(errors="surrogatepass"), b"text")
        if type(value) in _PLAIN:
            return _hashed(pickle.dumps(value, 4))
        if id(value) not in self._seen:
            self._seen[id(value)] = value, b"itself"
            self._seen[id(value)] = value, _hashed(*self.content(value), type(value).__name__.encode())
        return self._seen[id(value)][1]

    def text(self, text: str) -> str:
        return text

    def content(self, value: Any) -> Iterable[Any]:
        """The bytes that stand for a value that holds others."""
        if type(value) in (set, frozenset):
            return sorted(map(self.digest, value))
        if isinstance(value, np.ndarray) and not np.ma.isMaskedArray(value):
            return self._array(value)
        return map(self.digest, self._parts(value))

    def _array(self, values: np.ndarray) -> Iterator[Any]:
        yield self.digest((values.shape, values.dtype.str))
        if values.dtype.names:  # the padding between fields holds anything
            yield from (self.digest(values[name]) for name in values.dtype.names)
        elif values.dtype.kind in "OT":
            yield from map(self.digest, values.ravel().tolist())
        else:
            yield np.ascontiguousarray(values).reshape(-1).view(np.uint8)

    def _parts(self, value: Any) -> Iterable[Any]:
        if type(value) in (list, tuple, bytearray):
            return [bytes(value)] if type(value) is bytearray else value
        if type(value) is dict:
            return (part for item in value.items() for part in item)
        if isinstance(value, (type, ModuleType, CodeType, *user_code.METHODS)):
            return self._code_parts(value)
        if dataclasses.is_dataclass(value) and library_of(type(value)) == "xaihydro_grid":  # not their caches
            return type(value), *(getattr(value, field.name) for field in dataclasses.fields(value))
        if (steady := _steady_parts(value)) is not None:
            return steady
        parts = parts_of(value)
        if parts is None:
            self.met_handle |= not hasattr(value, "acquire")  # a lock holds nothing
            return [type(value)]
        if isinstance(parts, str):
            return parts, getattr(value, "__module__", None), getattr(value, "__wrapped__", None)
        return *parts[:3], *(items and list(items) for items in parts[3:5])

    def _code_parts(self, item: Any) -> tuple[Any, ...]:
        """File names and line numbers are left out: they change from one notebook session to the next."""
        if isinstance(item, ModuleType):
            self._modules |= {item.__name__: item} if is_own(item) else {}
            return (item.__name__,)
        if isinstance(item, CodeType):
            return item.co_code, item.co_consts, item.co_names, item.co_varnames, item.co_freevars
        if isinstance(item, type):
            return (
                item.__module__,
                item.__qualname__,
                is_own(item) and (item.__bases__, user_code.members_of(item)),
            )
        if not isinstance(item, FunctionType):
            return tuple(user_code.functions_of(item))
        if user_code.is_known_by_name(item):
            return item.__module__, item.__qualname__
        self._words |= user_code.uses_of(item.__code__).words
        variables = user_code.globals_of(item), user_code.closure_of(item), user_code.imports_of(item)
        return item.__code__, item.__defaults__, item.__kwdefaults__, item.__dict__, *variables


def _steady_parts(value: Any) -> tuple[Any, ...] | None:
    """What decides the answers of objects that also pickle a clock time or an address."""
    if is_instance(value, "sklearn", "BaseSearchCV") and hasattr(value, "best_estimator_"):
        return type(value), value.best_estimator_
    if is_instance(value, "catboost", "CatBoost") and value.is_fitted():
        trees = value.get_leaf_values(), value.get_borders(), value.get_scale_and_bias()
        return type(value), value.get_params(), value.feature_names_, *trees
    if is_instance(value, "torch", "Tensor"):
        return (value.detach().cpu().numpy(),)
    if library_of(type(value)) == "numba" and hasattr(value, "py_func"):
        return (value.py_func,)
    return None


def _hashed(*parts: Any) -> bytes:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(part)
    return digest.digest()[:16]
