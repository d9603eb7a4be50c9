"""Memory for intermediate results."""

import math
from typing import Any, NamedTuple

import numpy as np

from fastamp.kernels.lanes import BYTES


class Workspace:
    """Lends arrays that are kept between products, because fresh memory is slow to touch. Each thread that is
    inside a product holds an array of its own."""

    def __init__(self) -> None:
        self._idle: list[np.ndarray] = []

    def __reduce__(self) -> tuple[Any, ...]:
        return Workspace, ()

    def lend(self, shape: tuple[int, ...], dtype: np.dtype) -> "_Loan":
        size = math.prod(shape) * dtype.itemsize
        try:
            memory = self._idle.pop()
        except IndexError:
            memory = None
        if memory is None or len(memory) < size:
            del memory
            memory = aligned((size,), np.dtype(np.uint8))
        return _Loan(self._idle, memory, np.ndarray(shape, dtype, memory))


class _Loan(NamedTuple):
    """Written out, since `contextlib` would add a tenth to a short transform's time."""

    idle: list[np.ndarray]
    memory: np.ndarray
    array: np.ndarray

    def __enter__(self) -> np.ndarray:
        return self.array

    def __exit__(self, error: Any, *_: Any) -> None:
        if error is None:  # after Ctrl-C, another thread may still be writing to it
            self.idle.append(self.memory)


def aligned(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """An empty array that starts at a cache line."""
    size = math.prod(shape) * dtype.itemsize
    memory = np.empty(size + BYTES, np.uint8)
    start = -memory.ctypes.data % BYTES
    return memory[start : start + size].view(dtype).reshape(shape)
