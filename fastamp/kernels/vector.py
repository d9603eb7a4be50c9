"""The one operation on vectors that the iterations need."""

from typing import Any

import numpy as np

from fastamp.device import cuda
from fastamp.kernels.jit import lean_kernel
from fastamp.kernels.layout import Chunks
from fastamp.kernels.threads import parallel

_NO_SUMS = np.empty((0, 0))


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
            if energy.size:
                total += np.float64(value) * value
        if energy.size:
            energy[t, chunk] = total


@lean_kernel
def _energy(first: int, last: int, spans: np.ndarray, parts: int, v: np.ndarray, energy: np.ndarray) -> None:
    for item in range(first, last):
        t, chunk = item // len(spans), item % len(spans)
        total = 0.0
        for i in range(np.uintp(parts * spans[chunk, 1]), np.uintp(parts * spans[chunk, 2])):
            total += np.float64(v[t, i]) * v[t, i]
        energy[t, chunk] = total


def combine(
    chunks: Chunks,
    a: np.ndarray,
    u: np.ndarray,
    b: np.ndarray,
    v: np.ndarray,
    start: np.ndarray | None = None,
    measure: bool = False,
) -> Any:
    """u <- a u + b v, or a start + b v, with real (T, G) coefficients. With `measure`, it returns each
    group's new |u|^2."""
    if not isinstance(u, np.ndarray):
        return cuda().combine(chunks, a, u, b, v, start, measure)
    spans, parts, source = chunks.spans, 1, u if start is None else start
    if u.dtype.kind == "c":
        real, parts = u.real.dtype, 2
        u, v, source = u.view(real), v.view(real), source.view(real)
    sums = np.empty((len(u), len(spans))) if measure else _NO_SUMS
    parallel(_combine, len(u) * len(spans), u.size, spans, parts, u, a, start is not None, source, b, v, sums)
    return chunks.by_group(sums) if measure else None


def energy(chunks: Chunks, v: np.ndarray) -> np.ndarray:
    """Each group's |v|^2, as a (T, G) array. It is summed in float64, which float32 data cannot overflow."""
    if not isinstance(v, np.ndarray):
        return cuda().energy(chunks, v)
    v, parts = (v.view(v.real.dtype), 2) if v.dtype.kind == "c" else (v, 1)
    sums = np.empty((len(v), len(chunks.spans)))
    parallel(_energy, sums.size, v.size // 2, chunks.spans, parts, v, sums)
    return chunks.by_group(sums)
