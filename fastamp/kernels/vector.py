"""The one operation on vectors that the iterations need."""

import numpy as np

from fastamp.kernels.jit import lean_kernel
from fastamp.kernels.layout import Chunks
from fastamp.kernels.threads import parallel


@lean_kernel
def _combine(
    first: int,
    last: int,
    spans: np.ndarray,
    parts: int,
    out: np.ndarray,
    a: np.ndarray,
    other: bool,
    u: np.ndarray,
    b: np.ndarray,
    v: np.ndarray,
    energy: np.ndarray,
) -> None:
    for item in range(first, last):
        t, chunk = item // len(spans), item % len(spans)
        g, start, stop = spans[chunk, 0], np.uintp(parts * spans[chunk, 1]), np.uintp(parts * spans[chunk, 2])
        alpha, beta, total = out.dtype.type(a[t, g]), out.dtype.type(b[t, g]), 0.0
        for i in range(start, stop):
            value = alpha * (u[t, i] if other else out[t, i]) + beta * v[t, i]
            out[t, i] = value
            total += np.float64(value) * value
        energy[t, chunk] = total


@lean_kernel
def _energy(first: int, last: int, spans: np.ndarray, parts: int, v: np.ndarray, energy: np.ndarray) -> None:
    for item in range(first, last):
        t, chunk = item // len(spans), item % len(spans)
        total = 0.0
        for i in range(np.uintp(parts * spans[chunk, 1]), np.uintp(parts * spans[chunk, 2])):
            total += np.float64(v[t, i]) * v[t, i]
        energy[t, chunk] = total


def _real_view(block: np.ndarray) -> np.ndarray:
    return block.view(block.real.dtype) if block.dtype.kind == "c" else block


def combine(
    chunks: Chunks,
    a: np.ndarray,
    u: np.ndarray,
    b: np.ndarray,
    v: np.ndarray,
    start: np.ndarray | None = None,
) -> np.ndarray:
    """u <- a u + b v, or a start + b v, with real (T, G) coefficients. Returns each group's new |u|^2."""
    sums, flat = np.empty((len(u), len(chunks.spans))), _real_view(u)
    parallel(
        _combine,
        sums.size,
        flat.size,
        chunks.spans,
        flat.size // u.size,
        flat,
        a,
        start is not None,
        flat if start is None else _real_view(start),
        b,
        _real_view(v),
        sums,
    )
    return chunks.by_group(sums)


def energy(chunks: Chunks, v: np.ndarray) -> np.ndarray:
    """Each group's |v|^2, as a (T, G) array. It is summed in float64, which float32 data cannot overflow."""
    sums, flat = np.empty((len(v), len(chunks.spans))), _real_view(v)
    parallel(_energy, sums.size, flat.size // 2, chunks.spans, flat.size // v.size, flat, sums)
    return chunks.by_group(sums)
