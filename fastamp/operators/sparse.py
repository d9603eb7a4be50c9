"""A SciPy sparse matrix."""

from typing import Any

import numpy as np
import scipy.sparse

from fastamp import checks
from fastamp.operators.base import Array, Operator, filled


class Sparse(Operator):
    """A sparse matrix of any format, held in `matrix` as CSR."""

    def __init__(self, A: Any, name: str = "A") -> None:
        if A.ndim != 2 or 0 in A.shape:
            raise ValueError(f"{name} must be a matrix with rows and columns, but has shape {A.shape}")
        # Integers are converted first, since entries that share a place are summed and could overflow.
        dtype = checks.numeric(np.zeros(1, A.dtype), name).dtype
        matrix = scipy.sparse.csr_array(A if A.dtype == dtype else A.astype(dtype))
        if not matrix.has_canonical_format:
            matrix = matrix.copy()
            matrix.sum_duplicates()
        if not (finite := np.isfinite(matrix.data)).all():
            k = finite.argmin()
            row = np.searchsorted(matrix.indptr, k, side="right") - 1
            what = "NaN" if np.isnan(matrix.data[k]) else "inf"
            raise ValueError(f"{name} contains {what} at position ({row}, {matrix.indices[k]})")
        self.matrix, self.shape, self.dtype = matrix, matrix.shape, dtype

    def forward(self, x: Array, out: Array | None = None) -> Array:
        return filled(self.output(x, self.shape[0], out), (self.matrix @ x.T).T)

    def backward(self, s: Array, out: Array | None = None) -> Array:
        return filled(self.output(s, self.shape[1], out), (self.matrix.T @ s.conj().T).T.conj())

    def frobenius_sq(self) -> float:
        return float(np.square(np.abs(self.matrix.data), dtype=np.float64).sum())

    def columns(self, index: np.ndarray) -> Array:
        return self.matrix[:, index].T.toarray(order="C")
