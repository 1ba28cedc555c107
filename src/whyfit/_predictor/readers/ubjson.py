"""Universal Binary JSON as XGBoost writes it.

Through XGBoost's text form and `json.loads`, a new Predictor and the Shapley values of 1,000 rows
take 15 to 20% longer (19 ms on 126 for 100 trees of depth 6, and 122 on 599 for 500). The decoder
also lets a binary file be checked before XGBoost sees it: it allocates nothing for a length that
the file only claims.
"""

import struct
from typing import Any

import numpy as np

from whyfit._arrays import Array, Ints

_FORMATS = {"i": "b", "U": "B", "I": "h", "l": "i", "L": "q", "d": "f", "D": "d"}
_NUMBERS = {ord(mark): struct.Struct(">" + code) for mark, code in _FORMATS.items()}
_CONSTANTS = {ord("T"): True, ord("F"): False, ord("Z"): None}
_SIZES = {mark: number.size for mark, number in _NUMBERS.items()}
_OPEN, _CLOSE, _TEXT, _KEY = b"{}SL"
_length_at = struct.Struct(">Q").unpack_from  # XGBoost writes every length in eight bytes
# A typed array stays as it is stored: the type's marker, ten bytes for the length, and the numbers.
_HEAD = 11


def joined(parts: list[bytes]) -> tuple[Array, Ints]:
    """Typed arrays end to end, and the length of each."""
    (mark,) = {part[0] for part in parts}
    stored = np.dtype(_NUMBERS[mark].format)
    contents = [part[_HEAD:] for part in parts]
    numbers = np.frombuffer(b"".join(contents), stored).astype(stored.newbyteorder("="))
    return numbers, np.array(list(map(len, contents))) // stored.itemsize


def array(stored: bytes | list[Any]) -> Array:
    return joined([stored])[0] if isinstance(stored, bytes) else np.array(stored)


def parse(document: bytes) -> Any:
    """Dictionaries, lists, text and numbers, with bytes for each typed array."""
    value, end = _value(document, 0)
    if end > len(document) or document[end:].strip():
        raise ValueError(f"it should end at byte {end}")
    return value


def _value(document: bytes, at: int) -> tuple[Any, int]:
    mark = document[at]
    if mark == _OPEN:
        return _object(document, at + 1)
    if mark == _TEXT and document[at + 1] == _KEY:
        end = at + 10 + _length_at(document, at + 2)[0]
        return document[at + 10 : end].decode(errors="replace"), end
    if mark in _NUMBERS:
        return _NUMBERS[mark].unpack_from(document, at + 1)[0], at + 1 + _SIZES[mark]
    if document[at : at + 3] != b"[#L":
        return _CONSTANTS[mark], at + 1
    items, count, at = [], _length_at(document, at + 3)[0], at + 11
    for _ in range(count):
        item, at = _value(document, at)
        items.append(item)
    return items, at


def _object(document: bytes, at: int) -> tuple[dict[str, Any], int]:
    fields: dict[str, Any] = {}
    while document[at] == _KEY:
        end = at + 9 + _length_at(document, at + 1)[0]
        key = document[at + 9 : end].decode()
        if document.startswith(b"[$", end) and document.startswith(b"#L", end + 3):
            at = end + 13 + _length_at(document, end + 5)[0] * _SIZES[document[end + 2]]
            fields[key] = document[end + 2 : at]
        else:
            fields[key], at = _value(document, end)
    if document[at] != _CLOSE:
        raise ValueError(f"unknown marker at byte {at}")
    return fields, at + 1
