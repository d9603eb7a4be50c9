"""What the solvers need of a matrix."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastamp import checks
from fastamp.device import GPU, HOST, contiguous, on_gpu, place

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
    trusted = True  # False if a user's own products are inside, which may not be each other's adjoints
    real_domain = False  # True if the entries are complex but the user's products say that x is real
    places = HOST  # where the user's vectors may be. Any operator also takes the solver's probes on the host

    __array_ufunc__ = None  # so that NumPy leaves `array @ operator` to us

    @abstractmethod
    def forward(self, x: Array, out: Array | None = None) -> Array:
        """A applied to each row of the (T, N) block x."""

    @abstractmethod
    def backward(self, s: Array, out: Array | None = None) -> Array:
        """A^H applied to each row of the (T, M) block s."""

    def backward_real(self, s: Array, out: Array) -> Array:
        """The real part of `backward`, written to the real block `out`."""
        return filled(out, self.backward(s).real)

    def gram(self) -> Gram | None:
        """The eigendecomposition of A A^H, where the structure gives it for nothing."""
        return None

    def real_gram(self) -> Gram | None:
        """The same for `RealPart(A)`."""
        return None

    def subbands(self) -> np.ndarray | None:
        """Offsets 0, ..., N of the runs of coefficients that deserve a prior each, like wavelet subbands."""
        return None

    def frobenius_sq(self) -> float | None:
        """The sum of the squared entries, where it is known without products."""
        gram = self.gram()
        return None if gram is None else float(np.mean(gram.d)) * self.shape[0]

    def columns(self, index: np.ndarray) -> Array:
        """The chosen columns, one per row: a (len(index), M) block, which is where `index` is."""
        units = np.zeros((len(index), self.shape[1]), self.dtype)
        units[np.arange(len(index)), index] = 1
        return self.forward(units)

    def output(self, block: Array, size: int, out: Array | None = None) -> Array:
        """`out`, or a new array for a product with `block`."""
        if out is not None:
            return out
        return np.empty_like(block, self.product_type(block), "C", shape=(len(block), size))

    def product_type(self, block: Array) -> np.dtype:
        """The block's precision, and complex if it or the matrix is."""
        return np.result_type(block.dtype, np.complex64 if self.dtype.kind == "c" else np.float32)

    def matvec(self, x: Any) -> np.ndarray:
        """A x, for a vector or for the columns of a matrix."""
        return self._on_columns(self.forward, x, self.shape[1])

    def rmatvec(self, s: Any) -> np.ndarray:
        """A^H s, for a vector or for the columns of a matrix."""
        return self._on_columns(self.backward, s, self.shape[0])

    matmat = _matvec = _matmat = matvec  # SciPy and PyLops call these names
    rmatmat = _rmatvec = _rmatmat = rmatvec

    def _on_columns(self, product: Any, value: Any, size: int) -> np.ndarray:
        array = checks.numeric(value, "the operand", finite=False, gpu=True)
        self.require_beside(array, "the operand")
        if array.ndim not in (1, 2) or len(array) != size:
            raise ValueError(
                f"the operand has shape {array.shape}, but {self!r} needs ({size},) or ({size}, T) here; "
                "flatten a picture with .ravel()"
            )
        block = np.atleast_2d(array.T)
        result = product(
            contiguous(block) if on_gpu(block) else np.require(block, None, ["C", "A", "W", "E"])
        )
        return result[0] if array.ndim == 1 else result.T

    def require_beside(self, vectors: Array, name: str) -> None:
        """Raise unless the matrix can be applied where `vectors` are."""
        if place(vectors) <= self.places:
            return
        if on_gpu(vectors):
            raise TypeError(
                f"{name} is on a GPU, but A ({self!r}) is on the host. A GPU takes CuPy's dense and sparse "
                f"matrices, subsampled transforms, and their products: move A there, or fetch {name}"
            )
        if self.places == GPU:
            raise TypeError(f"A is on a GPU, but {name} is on the host: move it there with cupy.asarray")
        raise TypeError(f"A ({self!r}) has one part on a GPU, and another that runs only on the host")

    # The algebra is built on this class, so it is imported at first use.

    def adjoint(self) -> "Operator":
        """The conjugate transpose, also known as `.H`."""
        from fastamp.operators.algebra import Adjoint

        return Adjoint(self)

    def transpose(self) -> "Operator":
        """The transpose, also known as `.T`."""
        from fastamp.operators.algebra import Conjugate

        return Conjugate(self.adjoint()) if self.dtype.kind == "c" else self.adjoint()

    H = property(lambda self: self.adjoint())
    T = property(lambda self: self.transpose())

    def __matmul__(self, other: Any) -> Any:
        from fastamp.operators.convert import compose, is_implicit

        return compose(self, other) if is_implicit(other) else self.matvec(other)

    def __rmatmul__(self, other: Any) -> Any:
        from fastamp.operators.convert import compose, is_implicit

        return compose(other, self) if is_implicit(other) or np.ndim(other) == 2 else self.T.matvec(other)

    def __mul__(self, other: Any) -> Any:
        from fastamp.operators.algebra import Scaled

        return Scaled(self, other) if _is_scalar(other) else self @ other

    def __rmul__(self, other: Any) -> Any:
        return self * other if _is_scalar(other) else NotImplemented

    def __truediv__(self, other: Any) -> Any:
        return self * (1 / other) if _is_scalar(other) else NotImplemented

    def __neg__(self) -> "Operator":
        return self * -1

    def dot(self, other: Any) -> Any:
        """The same as `*`."""
        return self * other

    def __repr__(self) -> str:
        return f"<{self.shape[0]} x {self.shape[1]} {type(self).__name__} of {self.dtype}>"


def _is_scalar(value: Any) -> bool:
    return np.isscalar(value) or getattr(value, "shape", None) == ()


def filled(out: Array, values: Array) -> Array:
    """`out`, after `values` have been copied into it."""
    out[...] = values
    return out


def by_parts(product: Callable[[Array], Array], block: Array, out: Array) -> Array:
    """Fill `out` with a real matrix times a complex block, using a product that takes only real ones."""
    parts = product(np.concatenate([block.real, block.imag]))
    out.real, out.imag = parts[: len(block)], parts[len(block) :]
    return out


def suits_kernels(*blocks: tuple[Array, int]) -> bool:
    """Whether (block, row length) pairs keep the protocol to the letter, since kernels check no bounds."""
    first = blocks[0][0]
    count, chars = len(first), "fF" if first.dtype.char in "fF" else "dD"
    for block, size in blocks:
        if not (isinstance(block, np.ndarray) and block.shape == (count, size) and block.flags.carray):
            return False
        if block.dtype.char not in chars or not block.dtype.isnative:
            return False
    return True


def row_norm_sq(A: Operator) -> float | None:
    """c if A A^H = c I is known to hold."""
    gram = A.gram()
    return float(gram.d) if gram is not None and np.ndim(gram.d) == 0 else None
