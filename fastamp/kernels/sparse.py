# mypy: disable-error-code="no-untyped-def"
"""Products with a matrix in CSR form. Chunk c holds rows edges[c] to edges[c + 1].

Index arrays are unsigned, which spares a test for negative values at every entry. A block has one vector per
column, so that each entry of the matrix meets adjacent values.
"""

import numpy as np

from fastamp.kernels import lanes
from fastamp.kernels.jit import inline, kernel

_AHEAD = np.uint64(48)  # entries by which a prefetch leads


@inline
def _prefetch(values, width, indices, e):
    """The values that a later entry will meet are anywhere in a long vector."""
    at = np.int64(indices[min(np.uint64(e) + _AHEAD, np.uint64(len(indices) - 1))]) * width
    lanes.prefetch(values, at)
    if width > 1:
        lanes.prefetch(values, at + width - 1)


@kernel
def gather(first, last, edges, starts, indices, data, x, out):
    """out = A x."""
    width, source, target = x.shape[1], x.ravel(), out.ravel()
    for row in range(edges[first], edges[last]):
        for t in range(width):
            target[row * width + t] = 0
        if width == 1:
            total = target[row]
            for e in range(starts[row], starts[row + 1]):
                total += data[e] * source[indices[e]]
            target[row] = total
        else:
            for e in range(starts[row], starts[row + 1]):
                _prefetch(source, width, indices, e)
                value, at = data[e], np.int64(indices[e]) * width
                for t in range(width):
                    target[np.uint64(row * width + t)] += value * source[np.uint64(at + t)]


@kernel
def scatter(first, last, edges, starts, indices, data, s, sums):
    """sums[c] = the share of chunk c in A^H s. Separate sums need neither locks nor a transposed matrix."""
    width, source = s.shape[1], s.ravel()
    for chunk in range(first, last):
        target = sums[chunk].ravel()
        for i in range(len(target)):
            target[i] = 0
        for row in range(edges[chunk], edges[chunk + 1]):
            if width == 1:
                factor = source[row]
                for e in range(starts[row], starts[row + 1]):
                    _prefetch(target, 1, indices, e)
                    target[indices[e]] += np.conj(data[e]) * factor
            else:
                for e in range(starts[row], starts[row + 1]):
                    _prefetch(target, width, indices, e)
                    value, at = np.conj(data[e]), np.int64(indices[e]) * width
                    for t in range(width):
                        target[np.uint64(at + t)] += value * source[np.uint64(row * width + t)]


@kernel
def sweep(first, last, edges, starts, indices, data, vectors, sums):
    """z -= A x, and sums[c] = the share of chunk c in A^H z, reading each row once."""
    x, z = vectors
    for chunk in range(first, last):
        target = sums[chunk].ravel()
        for i in range(len(target)):
            target[i] = 0
        for row in range(edges[chunk], edges[chunk + 1]):
            left = z[row]
            for e in range(starts[row], starts[row + 1]):
                _prefetch(target, 1, indices, e)
                left -= data[e] * x[indices[e]]
            z[row] = left
            for e in range(starts[row], starts[row + 1]):
                target[indices[e]] += np.conj(data[e]) * left


@kernel
def survey(starts, indices, data, sums, energies, row_energies):
    """Add up each column, and the squares of each column and row."""
    for row in range(len(row_energies)):
        for e in range(starts[row], starts[row + 1]):
            square = np.float64(data[e].real) ** 2 + np.float64(data[e].imag) ** 2
            sums[np.uintp(indices[e])] += data[e]
            energies[np.uintp(indices[e])] += square
            row_energies[row] += square
