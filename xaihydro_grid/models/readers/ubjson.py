"""The binary JSON (UBJSON) that XGBoost writes. Its node arrays need no parsing, unlike those of text."""

from struct import Struct
from typing import Any

import numpy as np

_CODES = {"i": "b", "U": "B", "I": "h", "l": "i", "L": "q", "d": "f", "D": "d"}
_NUMBERS = {ord(marker): np.dtype(f">{code}") for marker, code in _CODES.items()}
_CONSTANTS = {ord("Z"): None, ord("T"): True, ord("F"): False}
_OBJECT, _END, _ARRAY, _TYPED, _STRING = b"{}[$S"
#: XGBoost gives every length as a marker and eight bytes, and every array a length.
_LENGTH = Struct(">xq")


def loads(content: bytes) -> Any:
    """Dicts and lists, with typed arrays as big-endian views of ``content``."""
    return _value(content, 0)[0]


def _value(content: bytes, at: int) -> tuple[Any, int]:
    """The value that starts at ``at``, and where it ends."""
    marker, at = content[at], at + 1
    if marker == _ARRAY:
        return _array(content, at)
    if marker == _STRING:
        return _text(content, at)
    if marker == _OBJECT:
        members = {}
        while content[at] != _END:
            name, at = _text(content, at)
            members[name], at = _value(content, at)
        return members, at + 1
    if marker in _CONSTANTS:
        return _CONSTANTS[marker], at
    return np.frombuffer(content, _NUMBERS[marker], 1, at).item(), at + _NUMBERS[marker].itemsize


def _array(content: bytes, at: int) -> tuple[Any, int]:
    if content[at] == _TYPED:  # "$", the type, "#" and the length
        (count,), start = _LENGTH.unpack_from(content, at + 3), at + 3 + _LENGTH.size
        numbers = np.frombuffer(content, _NUMBERS[content[at + 1]], count, start)
        return numbers, start + numbers.nbytes
    (count,), at, items = _LENGTH.unpack_from(content, at + 1), at + 1 + _LENGTH.size, []
    for _ in range(count):
        item, at = _value(content, at)
        items.append(item)
    return items, at


def _text(content: bytes, at: int) -> tuple[str, int]:
    start = at + _LENGTH.size
    stop = start + _LENGTH.unpack_from(content, at)[0]
    return content[start:stop].decode(), stop
