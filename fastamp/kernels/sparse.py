# mypy: disable-error-code="no-untyped-def"
"""Products with a matrix in CSR form. Chunk c holds rows edges[c] to edges[c + 1].

Index arrays are unsigned, which spares a test for negative values at every entry. A block has one vector per
column, so that each entry of the matrix meets adjacent values.
"""

import numpy as np

from fastamp.kernels.jit import kernel


@kernel
def gather(first, last, edges, starts, indices, data, x, out):
    """out = A x."""
    width = x.shape[1]
    flat = x.ravel()
    for row in range(edges[first], edges[last]):
        target = out[row]
        for t in range(width):
            target[t] = 0
        if width == 1:
            total = target[0]
            for e in range(starts[row], starts[row + 1]):
                total += data[e] * flat[indices[e]]
            target[0] = total
        else:
            for e in range(starts[row], starts[row + 1]):
                value, source = data[e], x[indices[e]]
                for t in range(width):
                    target[t] += value * source[t]


@kernel
def scatter(first, last, edges, starts, indices, data, s, sums):
    """sums[c] = the share of chunk c in A^H s. Separate sums need neither locks nor a transposed matrix."""
    width = s.shape[1]
    for chunk in range(first, last):
        out = sums[chunk]
        flat = out.ravel()
        for i in range(len(flat)):
            flat[i] = 0
        for row in range(edges[chunk], edges[chunk + 1]):
            source = s[row]
            if width == 1:
                factor = source[0]
                for e in range(starts[row], starts[row + 1]):
                    flat[indices[e]] += np.conj(data[e]) * factor
            else:
                for e in range(starts[row], starts[row + 1]):
                    value, target = np.conj(data[e]), out[indices[e]]
                    for t in range(width):
                        target[t] += value * source[t]
