"""Loops over a dense matrix. A complex matrix comes as real rows of twice the length.

Both take four rows at a time, so that the N-vectors are loaded once per four rows. Past the last row they
repeat it with weight zero.

The narrow copy has one 32-bit word for the same column of two rows. The word is the second entry, to 16 bits,
and shifted left by 16 it is the first. That reaches floats in fewer steps than 16-bit integers do.
"""

from typing import Any

import numpy as np
from numpy import float32, int32

from fastamp.kernels.jit import inline, lean_kernel, reinterpret

LARGEST_CODE = 32766
_ROUNDING = 1.5 * 2**52  # adding it leaves the nearest integer in the low bits, quicker than a conversion
_CODE = 2**16  # one step of a code, in a word


@inline
def edge(m: int, chunk: int, chunks: int) -> int:
    """The first row of a chunk, which is a multiple of four."""
    return m * chunk // chunks & ~3 if chunk < chunks else m


@inline
def _before(stop: int, i: int) -> int:
    return i if i < stop else stop - 1


@inline
def _size(bits: int, low: int) -> int32:
    return int32(bits >> low & 0x7FFFFFFF)


@inline
def _gain(peak: float) -> float:
    return LARGEST_CODE / np.float64(peak) if peak else 0.0


@inline
def _word(first: float, second: float) -> int:
    return reinterpret(first + _ROUNDING) + (reinterpret(second + _ROUNDING) << 16)


@lean_kernel
def survey(
    a: np.ndarray, bits: np.ndarray, sums: np.ndarray, peaks: np.ndarray, words: np.ndarray | None
) -> None:
    """Add each column's sum and sum of squares to `sums`, find each row's peak, and round the row to `words`.

    `bits` is `a` viewed as integers, whose maximum vectorises where that of floats does not. Their top 32
    bits are enough for it.
    """
    m, n = a.shape
    total, energy = sums[0], sums[1]
    peak_bits, low = peaks.view(bits.dtype), np.iinfo(bits.dtype).bits - 32
    for i in range(0, m, 4):
        i1, i2, i3 = _before(m, i + 1), _before(m, i + 2), _before(m, i + 3)
        t0 = t1 = t2 = t3 = int32(0)
        for j in range(n):
            t0, t1 = max(t0, _size(bits[i, j], low)), max(t1, _size(bits[i1, j], low))
            t2, t3 = max(t2, _size(bits[i2, j], low)), max(t3, _size(bits[i3, j], low))
        peak_bits[i], peak_bits[i1], peak_bits[i2], peak_bits[i3] = t0 << low, t1 << low, t2 << low, t3 << low
        s0, s1, s2, s3 = _gain(peaks[i]), _gain(peaks[i1]), _gain(peaks[i2]), _gain(peaks[i3])
        w1, w2, w3 = 1.0 * (i + 1 < m), 1.0 * (i + 2 < m), 1.0 * (i + 3 < m)
        for j in range(n):
            v0, v1, v2, v3 = np.float64(a[i, j]), w1 * a[i1, j], w2 * a[i2, j], w3 * a[i3, j]
            total[j] += v0 + v1 + v2 + v3
            energy[j] += v0 * v0 + v1 * v1 + v2 * v2 + v3 * v3
            if words is not None:  # past the last row both are one word, so the upper is written last
                words[i2 >> 1, j] = _word(v2 * s2, v3 * s3)
                words[i >> 1, j] = _word(v0 * s0, v1 * s1)


@lean_kernel
def gather_rows(transposed: np.ndarray, start: int, out: np.ndarray) -> None:
    """Copy rows of a matrix that is stored by columns, in tiles that stay in cache."""
    m, n = out.shape
    for left in range(0, n, 64):
        for i in range(m):
            for j in range(left, left + 64 if left + 64 < n else n):
                out[i, np.uintp(j)] = transposed[np.uintp(j), np.uintp(start + i)]


@inline
def _rows(a: np.ndarray, i: int, stop: int, packed: bool | None) -> tuple[Any, ...]:
    if packed is None:
        return a[_before(stop, i)], a[_before(stop, i + 1)], a[_before(stop, i + 2)], a[_before(stop, i + 3)]
    upper, lower = a[_before(stop, i) >> 1], a[_before(stop, i + 2) >> 1]
    return upper, upper, lower, lower


@inline
def _column(rows: tuple[Any, ...], j: int, packed: bool | None, real: Any) -> tuple[Any, ...]:
    v0, v1, v2, v3 = rows[0][j], rows[1][j], rows[2][j], rows[3][j]
    if packed is not None:
        v0, v2 = int32(v0 << 16), int32(v2 << 16)
    return real(v0), real(v1), real(v2), real(v3)


@lean_kernel
def sweep(
    first: int,
    last: int,
    a: np.ndarray,
    packed: bool | None,
    scales: np.ndarray,
    x: np.ndarray,
    z: np.ndarray,
    u: np.ndarray,
) -> None:
    """z -= A x, then u = A^T z, reading A = diag(scales) a once. x is (P, n), z (m, P) and u (chunks, P, n).

    The rows that were just read are added into u while the next four stream in from memory.
    """
    m, n, zero = len(z), a.shape[1], x.dtype.type(0)
    unit = float32(1 if packed is None else 1 / _CODE)  # in `scales`, it could make products underflow
    for chunk in range(first, last):
        start, stop = edge(m, chunk, len(u)), edge(m, chunk + 1, len(u))
        for part in range(len(x)):
            for j in range(n):
                u[chunk, part, j] = zero
        for i in range(start, stop + 4, 4):
            h, known = i - 4 if i > start else i, i if i < stop else stop
            fresh, done = _rows(a, i, stop, packed), _rows(a, h, stop, packed)
            for part in range(len(x)):
                v, out = x[part], u[chunk, part]
                s0 = scales[h] * z[h, part] if h < known else zero
                s1 = scales[h + 1] * z[h + 1, part] if h + 1 < known else zero
                s2 = scales[h + 2] * z[h + 2, part] if h + 2 < known else zero
                s3 = scales[h + 3] * z[h + 3, part] if h + 3 < known else zero
                d0 = d1 = d2 = d3 = zero
                for j in range(n):
                    a0, a1, a2, a3 = _column(fresh, j, packed, x.dtype.type)
                    b0, b1, b2, b3 = _column(done, j, packed, x.dtype.type)
                    d0 += a0 * v[j]
                    d1 += a1 * v[j]
                    d2 += a2 * v[j]
                    d3 += a3 * v[j]
                    out[j] += s0 * b0 + s1 * b1 + s2 * b2 + s3 * b3
                dots = d0, d1, d2, d3
                for k in range(i, i + 4 if i + 4 < stop else stop):
                    z[k, part] -= scales[k] * dots[k - i] * unit
        for part in range(len(x)):
            for j in range(n):
                u[chunk, part, j] *= unit
