"""Runs the compiled transforms: their tables, work space and threads."""

import functools
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from fastamp.kernels import fft
from fastamp.kernels.lanes import BYTES
from fastamp.kernels.threads import parallel
from fastamp.operators import plan
from fastamp.operators.workspace import Workspace, aligned

SMALLEST = 20_000  # fewer samples than this in a block are not worth a compilation
_GROUP = 2**19  # short signals go through both passes in groups of this many samples, which stay in cache
_NO_SIGNS = np.zeros(0, np.int8)

# A study builds many operators of one shape. Their tables are shared while they are small enough to keep.
_shared_plan = functools.lru_cache(16)(plan.make)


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
        self._workspace = Workspace()

    def tables(self, real: np.dtype) -> plan.Plan:
        if real not in self._plans:
            make = _shared_plan if self.size <= 2**22 else plan.make
            self._plans[real] = make(self.kind, self.axes, self.one_axis, real)
        return self._plans[real]

    def response(self, kernel: np.ndarray) -> np.ndarray:
        """The spectrum of a flat convolution kernel, as `convolve` needs it."""
        tables = self.tables(kernel.real.dtype)
        work = aligned((1, *tables.work_shape), kernel.real.dtype)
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
        with self._workspace.lend((step, *tables.work_shape), real) as work:
            for start in range(0, count, step):
                yield slice(start, start + step), work[: count - start]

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
            self._selections[work.dtype] = _selection(self.rows, tables)
        args = (_reals(s), s.dtype.kind == "c", work, tables.second, self._selections[work.dtype], adjoint)
        _spread(fft.second_pass, work.shape[1], 0, work, args)


def _selection(rows: np.ndarray, tables: plan.Plan) -> fft.Selection:
    chunks = 8
    counts = np.zeros((chunks, tables.work_shape[0]), np.uint64)
    slots, places = np.empty((2, len(rows) + fft.AHEAD), np.uint32)
    parallel(fft.group_outputs, chunks, 4 * len(rows), rows, *tables.outputs, counts, slots, places, False)
    ends = np.cumulative_sum(counts.T.ravel(), include_initial=True)
    cursors = ends[:-1].reshape(-1, chunks).T.copy()
    parallel(fft.group_outputs, chunks, 8 * len(rows), rows, *tables.outputs, cursors, slots, places, True)
    return fft.Selection(ends[::chunks].copy(), slots, places, tables.scales)


def _spread(loop: Callable[..., None], chunks: int, rows: int, work: np.ndarray, args: Any) -> None:
    """Run a pass of `chunks` per signal. Each thread gets room for one butterfly's inputs and more `rows`."""

    size = (fft.MOST_RADICES + rows + 1) * 2 * BYTES // work.itemsize

    def run(first: int, last: int) -> None:
        loop(first, last, np.empty(size, work.dtype), chunks, *args)

    parallel(run, len(work) * chunks, work.nbytes // 2)


def _reals(block: np.ndarray) -> np.ndarray:
    return block.view(block.real.dtype) if block.dtype.kind == "c" else block
