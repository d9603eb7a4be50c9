"""Memory for intermediate results."""

import contextlib
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from fastamp.kernels.lanes import BYTES


class Workspace:
    """Lends arrays that are kept between products, because fresh memory is slow to touch. Each thread that is
    inside a product holds an array of its own."""

    def __init__(self) -> None:
        self._idle: list[np.ndarray] = []

    def __reduce__(self) -> tuple[Any, ...]:
        return Workspace, ()

    @contextlib.contextmanager
    def lend(self, shape: tuple[int, ...], dtype: np.dtype) -> Iterator[np.ndarray]:
        size = math.prod(shape) * dtype.itemsize
        memory = None
        with contextlib.suppress(IndexError):
            memory = self._idle.pop()
        if memory is None or len(memory) < size:
            del memory
            memory = aligned((size,), np.dtype(np.uint8))
        yield memory[:size].view(dtype).reshape(shape)
        self._idle.append(memory)


def aligned(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """An empty array that starts at a cache line."""
    size = math.prod(shape) * dtype.itemsize
    memory = np.empty(size + BYTES, np.uint8)
    start = -memory.ctypes.data % BYTES
    return memory[start : start + size].view(dtype).reshape(shape)
