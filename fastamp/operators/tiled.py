"""Runs the compiled transforms: their tables, work space and threads."""

import contextlib
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from fastamp.kernels import fft
from fastamp.kernels.lanes import BYTES
from fastamp.kernels.threads import parallel
from fastamp.operators import plan

SMALLEST = 20_000  # fewer samples than this in a block are not worth a compilation
_GROUP = 2**19  # short signals go through both passes in groups of this many samples, which stay in cache
_NO_SIGNS = np.zeros(0, np.int8)


def suited(kind: plan.Kind, shape: tuple[int, ...]) -> "Tiled | None":
    """The compiled transform for a shape, if there is one."""
    axes = plan.split(kind, shape)
    return None if axes is None else Tiled(kind, shape, axes)


class Tiled:
    """One transform of one shape. Tables are made for each precision at its first use."""

    def __init__(self, kind: plan.Kind, shape: tuple[int, ...], axes: plan.Split) -> None:
        self.kind, self.axes, self.size = kind, axes, math.prod(shape)
        self.one_axis = kind != "hadamard" and max(shape) == self.size
        self._plans: dict[np.dtype, plan.Plan] = {}
        self._idle: list[np.ndarray] = []  # work arrays, kept because fresh memory is slow to touch

    def tables(self, real: np.dtype) -> plan.Plan:
        if real not in self._plans:
            self._plans[real] = plan.make(self.kind, self.axes, self.one_axis, real)
        return self._plans[real]

    def response(self, kernel: np.ndarray) -> np.ndarray:
        """The spectrum of a flat convolution kernel, as `convolve` needs it."""
        tables = self.tables(kernel.real.dtype)
        work = _aligned((1, *tables.work_shape), kernel.real.dtype)
        self.first_pass(tables, kernel[None] / self.size, None, work, False)
        _spread(fft.filter_pass, work.shape[1], 0, work, (work[0, :0], work, tables.second, False))
        return work[0]

    def convolve(self, x: np.ndarray, out: np.ndarray, response: np.ndarray, adjoint: bool) -> None:
        """Write the circular convolution of x, or its adjoint, to `out`, which may be x."""
        tables = self.tables(response.dtype)
        for group, work in self.groups(tables, len(x)):
            self.first_pass(tables, x[group], None, work, False)
            _spread(fft.filter_pass, work.shape[1], 0, work, (response, work, tables.second, adjoint))
            self.first_pass(tables, out[group], None, work, True)

    def groups(self, tables: plan.Plan, count: int) -> Iterator[tuple[slice, np.ndarray]]:
        """Runs of signals, each with work space that no other thread holds."""
        step, real = max(min(count, _GROUP // self.size), 1), tables.scales.dtype
        shape = (step, *tables.work_shape)
        size = math.prod(shape) * real.itemsize
        memory = None
        with contextlib.suppress(IndexError):
            memory = self._idle.pop()
        if memory is None or len(memory) < size:
            del memory
            memory = _aligned((size,), np.dtype(np.uint8))
        work = memory[:size].view(real).reshape(shape)
        for start in range(0, count, step):
            yield slice(start, start + step), work[: count - start]
        self._idle.append(memory)

    def first_pass(
        self, tables: plan.Plan, x: np.ndarray, signs: np.ndarray | None, work: np.ndarray, adjoint: bool
    ) -> None:
        layout = fft.REAL if self.kind == "fft" and x.dtype.kind != "c" else tables.layout
        width = BYTES // work.itemsize * (2 if layout >= fft.PACKED else 1)
        first = tables.first
        chunks = -(-(first.columns // width) // first.bundle)
        args = (_reals(x), _NO_SIGNS if signs is None else signs, layout, work, first, adjoint)
        _spread(fft.first_pass, chunks, (first.bundle + 1) * (len(first.entry) + 2), work, args)


class Rows:
    """Chosen outputs of a transform, after sign flips."""

    def __init__(self, transform: Tiled, rows: np.ndarray, signs: np.ndarray | None) -> None:
        self.transform, self.rows, self.signs = transform, rows, signs
        self._selections: dict[np.dtype, fft.Selection] = {}

    def forward(self, x: np.ndarray, s: np.ndarray) -> None:
        tables = self.transform.tables(x.real.dtype)
        for group, work in self.transform.groups(tables, len(x)):
            self.transform.first_pass(tables, x[group], self.signs, work, False)
            self._second_pass(tables, s[group], work, False)

    def backward(self, s: np.ndarray, x: np.ndarray) -> None:
        tables = self.transform.tables(x.real.dtype)
        for group, work in self.transform.groups(tables, len(x)):
            self._second_pass(tables, s[group], work, True)
            self.transform.first_pass(tables, x[group], self.signs, work, True)

    def _second_pass(self, tables: plan.Plan, s: np.ndarray, work: np.ndarray, adjoint: bool) -> None:
        if work.dtype not in self._selections:
            starts = np.zeros(work.shape[1] + 2, np.uint64)
            slots, places = np.empty((2, len(self.rows) + fft.AHEAD), np.uint32)
            fft.group_outputs(self.rows, *tables.outputs, starts, slots, places)
            self._selections[work.dtype] = fft.Selection(starts, slots, places, tables.scales)
        args = (_reals(s), s.dtype.kind == "c", work, tables.second, self._selections[work.dtype], adjoint)
        _spread(fft.second_pass, work.shape[1], 0, work, args)


def _spread(loop: Callable[..., None], chunks: int, rows: int, work: np.ndarray, args: Any) -> None:
    """Run a pass of `chunks` per signal. Each thread gets room for one butterfly's inputs and more `rows`."""

    def run(first: int, last: int) -> None:
        scratch = _aligned(((fft.MOST_RADICES + rows) * 2 * BYTES // work.itemsize,), work.dtype)
        loop(first, last, scratch, chunks, *args)

    parallel(run, len(work) * chunks, work.nbytes // 2)


def _aligned(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """An empty array whose rows of lanes do not straddle cache lines."""
    size = math.prod(shape) * dtype.itemsize
    memory = np.empty(size + BYTES, np.uint8)
    start = -memory.ctypes.data % BYTES
    return memory[start : start + size].view(dtype).reshape(shape)


def _reals(block: np.ndarray) -> np.ndarray:
    return block.view(block.real.dtype)
