"""The records that carry numbers and arrays from Python to compiled code."""

import math
from array import array as array_of
from collections.abc import Mapping
from typing import Any

import numpy as np

# What a step sees: the fields of a `Record`, arrays as handles that views such as `matrix` open.
type Fields = Any

_CACHE_LINE = 64
_VIEWABLE = (np.dtype(np.float64), np.dtype(np.int64), np.dtype(np.uint32))


def layout(words: str, reals: str = "") -> np.dtype:
    """A record type: `words` names its integers and arrays, `reals` its floats."""
    fields = [(name, np.int64) for name in words.split()] + [(name, np.float64) for name in reals.split()]
    return np.dtype(fields, align=True)


def aligned_zeros(*shape: int, dtype: Any = float) -> np.ndarray:
    """Zeros that start on a cache line, so that no vector instruction straddles two."""
    size = math.prod(shape)
    padded = np.zeros(size + _CACHE_LINE, dtype)
    start = -padded.ctypes.data % _CACHE_LINE // padded.itemsize
    return padded[start : start + size].reshape(shape)


class Record:
    """Numbers and arrays laid out for compiled code. The arrays live as long as the record."""

    def __init__(self, dtype: np.dtype, /, **fields: Any) -> None:
        self.memory = np.zeros(1, dtype)
        self._names: Mapping[str, Any] = dtype.fields or {}
        self._held: dict[str, tuple[np.ndarray, array_of[int]]] = {}
        self.fields = self.memory[0]
        self.address = self.memory.ctypes.data
        self.update(**fields)
        # Compiled code would follow an omitted array's null pointer.
        if omitted := [name for name in self._names if name not in fields]:
            raise ValueError(f"The record needs a value for {', '.join(omitted)}")

    def update(self, /, **fields: Any) -> None:
        if unknown := [name for name in fields if name not in self._names]:
            raise ValueError(f"The record has no field {', '.join(unknown)}; it has {', '.join(self._names)}")
        for name, value in fields.items():
            self.fields[name] = self._hold(name, value) if isinstance(value, np.ndarray) else value

    def _hold(self, name: str, array: np.ndarray) -> int:
        """Keep the array alive, and return the address of its handle."""
        if self._names[name][0].kind == "f":
            raise ValueError(f"{name} must be a number, not an array")
        if array.dtype not in _VIEWABLE:
            raise ValueError(f"{name} must hold float64, int64 or uint32, not {array.dtype}")
        if not array.flags.c_contiguous:
            raise ValueError(f"{name} must be contiguous")
        handle = array_of("q", (array.ctypes.data, *array.shape))
        self._held[name] = (array, handle)
        return handle.buffer_info()[0]
