"""A summary of r that is small enough to fit many priors to.

Values are binned by the logarithm of |r|^2 / tau and by direction. Each bin keeps its exact count, sum and
energy, so even a cluster far narrower than a bin has the right mean and variance.
"""

import numpy as np

from fastamp.device import cuda
from fastamp.kernels.jit import inline, lean_kernel, reinterpret, stack
from fastamp.kernels.layout import Chunks
from fastamp.kernels.scalar import abs2
from fastamp.kernels.threads import parallel

LEVELS = 192  # four to an octave, which spans 144 dB
SECTORS = 8
_BLOCK = 256


@inline
def bin_of(r: complex, precision: float, sectors: int) -> np.int64:
    level = (np.uint64(reinterpret(abs2(r) * precision + 2)) >> np.uint64(50)) - np.uint64(4096)
    sector = (r.real < 0) + 2 * (r.imag < 0) + 4 * (abs(r.real) < abs(r.imag))
    return np.int64(level if level < LEVELS else np.uint64(LEVELS - 1)) * sectors + (sector & (sectors - 1))


@lean_kernel
def _histogram(
    first: int,
    last: int,
    spans: np.ndarray,
    rows: np.ndarray,
    r: np.ndarray,
    tau: np.ndarray,
    table: np.ndarray,
) -> None:
    sectors, index = table.shape[2] // LEVELS, stack(spans, _BLOCK)
    for item in range(first, last):
        row, chunk = item // len(spans), item % len(spans)
        t, bins = rows[row], table[row, chunk]
        precision = 1 / tau[t, spans[chunk, 0]]
        for start in range(spans[chunk, 1], spans[chunk, 2], _BLOCK):
            n, at = _BLOCK if start + _BLOCK < spans[chunk, 2] else spans[chunk, 2] - start, np.uintp(start)
            for i in range(n):  # this half vectorises
                index[i] = bin_of(r[t, at + np.uintp(i)], precision, sectors)
            for i in range(n):
                value, j = r[t, at + np.uintp(i)], np.uintp(index[i])
                re, im = np.float64(value.real), np.float64(value.imag)
                bins[j, 0] += 1
                bins[j, 1] += re
                bins[j, 2] += im
                bins[j, 3] += re * re + im * im


def histogram(chunks: Chunks, rows: np.ndarray, r: np.ndarray, tau: np.ndarray) -> np.ndarray:
    """For these rows of r, a (rows, G, bins, 4) table: counts, real and imaginary sums, and energies."""
    bins = LEVELS * (SECTORS if r.dtype.kind == "c" else 2)
    if not isinstance(r, np.ndarray):
        return cuda().histogram(chunks, rows, r, tau, bins)
    table = np.zeros((len(rows), len(chunks.spans), bins, 4))
    parallel(
        _histogram,
        len(rows) * len(chunks.spans),
        8 * len(rows) * r.shape[1],
        chunks.spans,
        rows,
        r,
        tau,
        table,
    )
    return chunks.by_group(table)
