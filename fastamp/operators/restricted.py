"""A matrix with rows and columns chosen and rescaled."""

__lazy_modules__ = ["fastamp.operators.sparse"]

import numpy as np

from fastamp.device import beside, kept_beside, row_sums
from fastamp.operators.base import Array, Gram, Operator, filled
from fastamp.operators.dense import Dense
from fastamp.operators.sparse import Sparse


class Restricted(Operator):
    """diag(weights) A[rows][:, columns], without a copy of A. None stands for all rows, columns or ones."""

    def __init__(
        self, A: Operator, rows: np.ndarray | None, weights: np.ndarray | None, columns: np.ndarray | None
    ) -> None:
        self.A, self.rows, self.weights, self.kept = A, rows, weights, columns
        self.shape = (
            A.shape[0] if rows is None else len(rows),
            A.shape[1] if columns is None else len(columns),
        )
        self.dtype = A.dtype

    def forward(self, x: Array, out: Array | None = None) -> Array:
        z = self.measured(self.A.forward(_spread(x, self.kept, self.A.shape[1])))
        return z if out is None else filled(out, z)

    def backward(self, s: Array, out: Array | None = None) -> Array:
        u = self.A.backward(_spread(self._weighted(s), self.rows, self.A.shape[0]))
        return filled(
            self.output(s, self.shape[1], out), u if self.kept is None else u[:, kept_beside(u, self.kept)]
        )

    def columns(self, index: np.ndarray) -> Array:
        return self.measured(self.A.columns(index if self.kept is None else self.kept[index]))

    def gram(self) -> Gram | None:
        gram = self.A.gram()
        if gram is None or self.shape[1] < self.A.shape[1]:
            return None
        if gram.basis is not None:
            return gram if self.rows is None and self.weights is None else None
        d = gram.d if self.rows is None or np.ndim(gram.d) == 0 else np.take(gram.d, self.rows)
        return Gram(d if self.weights is None else d * self.weights**2)

    def measured(self, z: Array) -> Array:
        """Measurements by A, as measurements by this operator."""
        return self._weighted(z if self.rows is None else z.take(kept_beside(z, self.rows), axis=1))

    def _weighted(self, z: Array) -> Array:
        return (
            z if self.weights is None else z * kept_beside(z, self.weights).astype(z.real.dtype, copy=False)
        )

    def stored(self) -> Operator:
        """The same matrix, written out if A is held in memory, so that it keeps the fast paths."""
        matrix = getattr(self.A, "matrix", None)
        if matrix is None or isinstance(matrix, np.memmap):
            return self
        matrix = matrix if self.rows is None else matrix[self.rows]
        matrix = matrix if self.kept is None else matrix[:, self.kept]
        if self.weights is not None:
            matrix = matrix * beside(matrix, self.weights.astype(np.finfo(matrix.dtype).dtype)[:, None])
        return Dense(matrix) if isinstance(self.A, Dense) else Sparse(matrix)


class Balanced(Operator):
    """A with the part that all its rows share shrunk by `shrink`, and its columns divided by `norms`."""

    def __init__(self, A: Operator, shrink: float, norms: np.ndarray, frobenius_sq: float) -> None:
        self.A, self.shrink, self.norms, self.places = A, shrink, norms, A.places
        self.shape, self.dtype, self._frobenius_sq = A.shape, A.dtype, frobenius_sq
        self._inverse = {np.dtype(real): (1 / norms).astype(real) for real in (np.float32, np.float64)}

    def forward(self, x: Array, out: Array | None = None) -> Array:
        z = self.A.forward(x * kept_beside(x, self._inverse[x.real.dtype]), out)
        return self.measured(z, z)

    def backward(self, s: Array, out: Array | None = None) -> Array:
        u = self.A.backward(self.measured(s), out)
        u *= kept_beside(u, self._inverse[u.real.dtype])
        return u

    def columns(self, index: np.ndarray) -> Array:
        return self.measured(self.A.columns(index) / kept_beside(index, self.norms)[index, None])

    def frobenius_sq(self) -> float:
        return self._frobenius_sq

    def measured(self, z: Array, out: Array | None = None) -> Array:
        """Measurements by A, as measurements by this operator."""
        if self.shrink == 1:
            return z
        return np.subtract(z, (1 - self.shrink) / z.shape[1] * row_sums(z), out=out)


def _spread(block: Array, index: np.ndarray | None, size: int) -> Array:
    if index is None:
        return block
    full = np.zeros_like(block, shape=(len(block), size))
    full[:, kept_beside(block, index)] = block
    return full
