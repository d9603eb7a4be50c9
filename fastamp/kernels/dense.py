"""Loops over a dense matrix. A complex matrix comes as real rows of twice the length.

Both take four rows at a time, so that the N-vectors are loaded once per four rows. Past the last row they
repeat it with weight zero.
"""

import numpy as np
from numpy import float32

from fastamp.kernels.jit import inline, lean_kernel

LARGEST_CODE = 32767


@inline
def _before(stop: int, i: int) -> int:
    return i if i < stop else stop - 1


@lean_kernel
def survey(
    a: np.ndarray, bits: np.ndarray, sums: np.ndarray, peaks: np.ndarray, codes: np.ndarray | None
) -> None:
    """Add each column's sum and sum of squares to `sums`, find each row's peak, and round the row to `codes`.

    `bits` is `a` viewed as integers, whose maximum vectorises where that of floats does not.
    """
    m, n = a.shape
    total, energy = sums[0], sums[1]
    peak_bits = peaks.view(bits.dtype)
    magnitude = np.iinfo(bits.dtype).max
    for i in range(0, m, 4):
        a0, a1, a2, a3 = a[i], a[_before(m, i + 1)], a[_before(m, i + 2)], a[_before(m, i + 3)]
        w1, w2, w3 = 1.0 * (i + 1 < m), 1.0 * (i + 2 < m), 1.0 * (i + 3 < m)
        for j in range(n):
            v0, v1, v2, v3 = np.float64(a0[j]), w1 * a1[j], w2 * a2[j], w3 * a3[j]
            total[j] += v0 + v1 + v2 + v3
            energy[j] += v0 * v0 + v1 * v1 + v2 * v2 + v3 * v3
        for k in range(i, i + 4 if i + 4 < m else m):
            row, row_bits, top = a[k], bits[k], 0
            for j in range(n):
                value = row_bits[j] & magnitude
                top = value if value > top else top
            peak_bits[k] = top
            if codes is not None:
                scale, out = LARGEST_CODE / np.float64(peaks[k]) if top else 0.0, codes[k]
                for j in range(n):
                    out[j] = np.int32(np.rint(row[j] * scale))


@lean_kernel
def gather_rows(transposed: np.ndarray, start: int, out: np.ndarray) -> None:
    """Copy rows of a matrix that is stored by columns, in tiles that stay in cache."""
    m, n = out.shape
    for left in range(0, n, 64):
        for i in range(m):
            for j in range(left, left + 64 if left + 64 < n else n):
                out[i, np.uintp(j)] = transposed[np.uintp(j), np.uintp(start + i)]


@lean_kernel
def sweep(
    first: int, last: int, a: np.ndarray, scales: np.ndarray, x: np.ndarray, z: np.ndarray, u: np.ndarray
) -> None:
    """z -= A x, then u = A^T z, reading A = diag(scales) a once. x is (P, n), z (m, P) and u (chunks, P, n).

    The rows that were just read are added into u while the next four stream in from memory.
    """
    m, n = a.shape
    for chunk in range(first, last):
        start, stop = m * chunk // len(u), m * (chunk + 1) // len(u)
        for i in range(start, stop + 4, 4):
            h = i - 4 if i > start else i
            a0, a1, a2, a3 = (
                a[_before(stop, i)],
                a[_before(stop, i + 1)],
                a[_before(stop, i + 2)],
                a[_before(stop, i + 3)],
            )
            b0, b1, b2, b3 = a[h], a[_before(stop, h + 1)], a[_before(stop, h + 2)], a[_before(stop, h + 3)]
            known = i if i < stop else stop
            for part in range(len(x)):
                v, out = x[part], u[chunk, part]
                zero = v[0] * float32(0)
                s0 = scales[h] * z[h, part] if h < known else zero
                s1 = scales[h + 1] * z[h + 1, part] if h + 1 < known else zero
                s2 = scales[h + 2] * z[h + 2, part] if h + 2 < known else zero
                s3 = scales[h + 3] * z[h + 3, part] if h + 3 < known else zero
                d0 = d1 = d2 = d3 = zero
                for j in range(n):
                    d0 += a0[j] * v[j]
                    d1 += a1[j] * v[j]
                    d2 += a2[j] * v[j]
                    d3 += a3[j] * v[j]
                    out[j] += s0 * b0[j] + s1 * b1[j] + s2 * b2[j] + s3 * b3[j]
                dots = d0, d1, d2, d3
                for k in range(i, i + 4 if i + 4 < stop else stop):
                    z[k, part] -= scales[k] * dots[k - i]
