"""What the solvers need of a matrix."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np

type Array = Any  # NumPy's or CuPy's


class Gram(NamedTuple):
    """A A^H = U diag(d) U^H. `basis` is the unitary U, or None for the identity; one float d means
    orthogonal rows of equal norm."""

    d: float | np.ndarray
    basis: "Operator | None" = None


class Operator(ABC):
    """An M x N matrix that is known by its two products.

    Products take a C-contiguous block with one vector per row, and compute in that block's precision.
    They leave their input alone, fill and return `out` when it is given, and may run on several threads
    at once.
    """

    shape: tuple[int, int]
    dtype: np.dtype  # complex if the entries are

    @abstractmethod
    def forward(self, x: Array, out: Array | None = None) -> Array:
        """A applied to each row of the (T, N) block x."""

    @abstractmethod
    def backward(self, s: Array, out: Array | None = None) -> Array:
        """A^H applied to each row of the (T, M) block s."""

    def gram(self) -> Gram | None:
        """The eigendecomposition of A A^H, where the structure gives it for nothing."""
        return None

    def subbands(self) -> np.ndarray | None:
        """Offsets 0, ..., N of the runs of coefficients that deserve a prior each, such as wavelet subbands."""
        return None

    def columns(self, index: np.ndarray) -> Array:
        """The chosen columns, one per row: a (len(index), M) block."""
        units = np.zeros((len(index), self.shape[1]), self.dtype)
        units[np.arange(len(index)), index] = 1
        return self.forward(units)
