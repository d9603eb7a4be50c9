"""Scaling entry by entry."""

from typing import Any

import numpy as np

from fastamp import checks
from fastamp.operators import arguments
from fastamp.operators.base import Array, Gram
from fastamp.operators.implicit import Implicit


class Diagonal(Implicit):
    """The square matrix with these values on its diagonal, such as a coil's sensitivity or a gain per row.

    Parameters
    ----------
    values : array
        Real or complex, of any shape; it is flattened.

    Examples
    --------
    >>> Diagonal([1, 2, 3]) @ [1, 1, -1]
    array([ 1.,  2., -3.])
    """

    def __init__(self, values: Any) -> None:
        self.values = np.array(checks.numeric(values, "values"), order="C").ravel()
        super().__init__((self.values.size, self.values.size), self.values.dtype)
        self._factors: dict[tuple[np.dtype, bool], np.ndarray] = {}

    def forward(self, x: Array, out: Array | None = None) -> Array:
        return np.multiply(x, self._like(x, conjugate=False), out=out)

    def backward(self, s: Array, out: Array | None = None) -> Array:
        return np.multiply(s, self._like(s, conjugate=self.dtype.kind == "c"), out=out)

    def gram(self) -> Gram:
        first = float(abs(self.values[0]))
        if arguments.has_one_modulus(self.values, first):
            return Gram(first**2)
        return Gram(np.square(np.abs(self.values), dtype=np.float64))

    def _like(self, block: Array, conjugate: bool) -> np.ndarray:
        """The values in the block's precision."""
        key = block.real.dtype, conjugate
        if key not in self._factors:
            dtype = np.result_type(key[0], np.complex64) if self.dtype.kind == "c" else key[0]
            self._factors[key] = (self.values.conj() if conjugate else self.values).astype(dtype, copy=False)
        return self._factors[key]
