"""A dense matrix read once: its column sums, and a 16-bit copy that gives both products in one sweep."""

import weakref
from collections import deque
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from fastamp.device import cuda, on_gpu
from fastamp.kernels import dense as loops
from fastamp.kernels.threads import parallel
from fastamp.operators.dense import Dense

SMALL = 2**17  # entries; below this BLAS is as quick, and nothing needs compiling
_TILE = 64  # rows
_MOST_KEPT = 2**26  # words of a 16-bit copy whose memory is kept for the next one
_kept: deque[np.ndarray] = deque(maxlen=1)


class Survey(NamedTuple):
    """Each column's sum and squared norm, and which rows are not zero (None if that is unknown)."""

    sums: np.ndarray
    energies: np.ndarray
    live_rows: np.ndarray | None = None


class Swept(Dense):
    """A dense matrix with `sweep`, which reads diag(scales) rows. `rounding` is the variance of their error,
    relative to the entries."""

    def __init__(
        self, matrix: np.ndarray, rows: np.ndarray, scales: np.ndarray, rounding: float = 0.0
    ) -> None:
        super().__init__(matrix)
        self.rows, self.scales, self.rounding = rows, scales, rounding
        self.chunks, self._arrays = _chunks(matrix), (rows, rows.dtype.kind == "i" or None, scales)

    def sweep(self, x: np.ndarray, z: np.ndarray, out: np.ndarray) -> None:
        """z -= A x, then out = A^H z, for one problem."""
        real = self.scales.dtype
        if self.chunks == 1 and x.dtype == real:  # no parts to split or chunks to add up
            return loops.sweep(0, 1, *self._arrays, x, z.T, out[None])
        if x.dtype.kind != "c":
            parts = x
        elif self.dtype.kind != "c":
            parts = np.concatenate([x.real, x.imag])
        else:  # the dot products of an interleaved row with these are the two parts of its product with x
            parts = np.concatenate([x.conj(), 1j * x.conj()]).view(real)
        u = np.empty((self.chunks, *parts.shape), real)
        parallel(loops.sweep, self.chunks, self.rows.nbytes // 8, *self._arrays, parts, z.T.view(real), u)
        u = u[0] if self.chunks == 1 else u.sum(0)
        if self.dtype.kind == "c":
            u = u.view(x.dtype).conj()
        out[0] = u[0] if len(u) == 1 else u[0] + 1j * u[1]


def read(matrix: np.ndarray, narrow: bool) -> tuple[Survey, Dense | None]:
    """Survey a matrix and, if `narrow`, round it in the same pass: to 16 bits, or on a GPU to 32."""
    if on_gpu(matrix):
        *found, single = cuda().survey(matrix, narrow)
        return Survey(*found), None if single is None else Dense(single)
    if matrix.size < SMALL:
        wide = matrix.astype(np.result_type(matrix, float), copy=False)
        return Survey(wide.sum(0), np.einsum("ij,ij->j", wide.conj(), wide).real, matrix.any(1)), None
    (m, n), real, chunks = matrix.shape, matrix.real.dtype, _chunks(matrix)
    width = n * matrix.itemsize // real.itemsize
    sums, peaks = np.zeros((chunks, 2, width)), np.empty(m, real)
    codes = _room((m + 1) // 2, width) if narrow else None

    def survey(first: int, last: int) -> None:
        tile = None if matrix.flags.c_contiguous else np.empty((min(_TILE, m), n), matrix.dtype)
        for chunk in range(first, last):
            start, stop = loops.edge(m, chunk, chunks), loops.edge(m, chunk + 1, chunks)
            for top in range(start, stop, step := max(stop - start, 1) if tile is None else _TILE):
                span = slice(top, min(top + step, stop))
                rows = np.asarray(matrix[span]) if tile is None else tile[: span.stop - top]
                if tile is not None:
                    loops.gather_rows(np.asarray(matrix.T), top, rows)
                bits, out = rows.view(f"i{real.itemsize}"), None if codes is None else codes[top // 2 :]
                loops.survey(rows.view(real), bits, sums[chunk], peaks[span], out)

    parallel(survey, chunks, matrix.size)
    total, energy = sums.sum(0)
    if width > n:
        total, energy = total.view(complex), energy[::2] + energy[1::2]
    if codes is None:
        return Survey(total, energy, peaks != 0), None
    steps = peaks / np.float64(loops.LARGEST_CODE)
    # A twelfth of a squared step, and a little for the half of each word that the other entry disturbs.
    rounding = width * np.square(steps).sum() / 10 / energy.sum()
    return Survey(total, energy, peaks != 0), Swept(matrix, codes, steps.astype(np.float32), rounding)


def _room(m: int, n: int) -> np.ndarray:
    """Memory for a 16-bit copy. On a virtual machine, fresh pages can cost more than the whole solve."""
    block = np.empty(0, np.int32)
    with suppress(IndexError):
        block = _kept.pop()
    if block.size != m * n:
        block = np.empty(m * n, np.int32)
    codes = block.reshape(m, n)
    if block.size <= _MOST_KEPT:
        weakref.finalize(codes, _kept.append, block)
    return codes


def swept(A: Dense) -> Dense:
    """A with a sweep at its own precision, where its layout allows one and its size repays it."""
    matrix = A.matrix
    if matrix.size < 8 * SMALL or not matrix.flags.c_contiguous or on_gpu(matrix):
        return A
    return Swept(matrix, np.asarray(matrix).view(matrix.real.dtype), np.ones(len(matrix), matrix.real.dtype))


def _chunks(matrix: np.ndarray) -> int:
    """A power of two. Each chunk of rows has its own N-vector of sums, so there are few."""
    return 2 ** min((matrix.size >> 19).bit_length() + 1 >> 1, (len(matrix) >> 6).bit_length())
