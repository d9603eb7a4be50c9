"""Products, multiples and adjoints of operators, with the structure that survives them."""

import numpy as np

from fastamp import checks
from fastamp.operators.base import Array, Gram, Operator, by_parts, row_norm_sq
from fastamp.operators.diagonal import Diagonal
from fastamp.operators.implicit import Implicit


class Composite(Implicit):
    """An operator that is built from others."""

    def __init__(self, shape: tuple[int, int], *parts: Operator) -> None:
        super().__init__(shape, np.result_type(*(part.dtype for part in parts)))
        self.trusted = all(part.trusted for part in parts)
        self.real_domain = any(part.real_domain for part in parts)
        self.places = frozenset.intersection(*(part.places for part in parts))


class Product(Composite):
    """left @ right."""

    def __init__(self, left: Operator, right: Operator) -> None:
        if left.shape[1] != right.shape[0]:
            raise ValueError(f"cannot multiply operators of shapes {left.shape} and {right.shape}")
        super().__init__((left.shape[0], right.shape[1]), left, right)
        self.left, self.right = left, right
        self.real_domain = right.real_domain or (left.real_domain and right.dtype.kind != "c")

    def forward(self, x: Array, out: Array | None = None) -> Array:
        return self.left.forward(self.right.forward(x), out)

    def backward(self, s: Array, out: Array | None = None) -> Array:
        return self.right.backward(self.left.backward(s), out)

    def backward_real(self, s: Array, out: Array) -> Array:
        if self.right.dtype.kind == "c":
            return self.right.backward_real(self.left.backward(s), out)
        between = np.empty_like(out, shape=(len(s), self.left.shape[1]))
        return self.right.backward(self.left.backward_real(s, between), out)

    def gram(self) -> Gram | None:
        outer, inner = self.left.gram(), self.right.gram()
        if outer is None or inner is None:
            return None
        if np.ndim(inner.d) == 0 or (isinstance(self.left, Diagonal) and inner.basis is None):
            return Gram(outer.d * inner.d, outer.basis)
        if (c := _unitary_multiple(self.left)) is not None:
            unitary = self.left / c**0.5
            return Gram(c * inner.d, unitary if inner.basis is None else unitary @ inner.basis)
        return None

    def real_gram(self) -> Gram | None:
        c = row_norm_sq(self.right) if self.right.dtype.kind != "c" else None
        return None if c is None else _times(c, self.left.real_gram())

    def subbands(self) -> np.ndarray | None:
        return self.right.subbands()

    def frobenius_sq(self) -> float | None:
        if (c := row_norm_sq(self.right)) is not None and (total := self.left.frobenius_sq()) is not None:
            return c * total
        if (c := _unitary_multiple(self.left)) is not None and (
            total := self.right.frobenius_sq()
        ) is not None:
            return c * total
        return super().frobenius_sq()

    def columns(self, index: np.ndarray) -> Array:
        return self.left.forward(np.ascontiguousarray(self.right.columns(index), self.dtype))


class Scaled(Composite):
    """factor * A."""

    def __init__(self, A: Operator, factor: complex) -> None:
        super().__init__(A.shape, A)
        # A Python number leaves the precision of a block alone.
        self.A, self.factor = A, checks.numeric([factor], "the factor").item()
        self.dtype = np.result_type(A.dtype, self.factor)

    def forward(self, x: Array, out: Array | None = None) -> Array:
        z = self.A.forward(x, out if self.dtype == self.A.dtype else None)
        return np.multiply(z, self.factor, out=z if self.dtype == self.A.dtype else out)

    def backward(self, s: Array, out: Array | None = None) -> Array:
        return self.A.backward(s * self.factor.conjugate(), out)

    def backward_real(self, s: Array, out: Array) -> Array:
        return self.A.backward_real(s * self.factor.conjugate(), out)

    def gram(self) -> Gram | None:
        return _times(abs(self.factor) ** 2, self.A.gram())

    def real_gram(self) -> Gram | None:
        return None if self.factor.imag else _times(abs(self.factor) ** 2, self.A.real_gram())

    def subbands(self) -> np.ndarray | None:
        return self.A.subbands()

    def frobenius_sq(self) -> float | None:
        total = self.A.frobenius_sq()
        return None if total is None else abs(self.factor) ** 2 * total

    def columns(self, index: np.ndarray) -> Array:
        return self.factor * self.A.columns(index)


class Adjoint(Composite):
    """A^H."""

    def __init__(self, A: Operator) -> None:
        super().__init__((A.shape[1], A.shape[0]), A)
        self.A, self.real_domain = A, False

    def forward(self, x: Array, out: Array | None = None) -> Array:
        return self.A.backward(x, out)

    def backward(self, s: Array, out: Array | None = None) -> Array:
        return self.A.forward(s, out)

    def gram(self) -> Gram | None:
        c = _unitary_multiple(self.A)
        return None if c is None else Gram(c)

    def frobenius_sq(self) -> float | None:
        return self.A.frobenius_sq()

    def adjoint(self) -> Operator:
        return self.A


class Conjugate(Composite):
    """A with each entry conjugated."""

    def __init__(self, A: Operator) -> None:
        super().__init__(A.shape, A)
        self.A = A

    def forward(self, x: Array, out: Array | None = None) -> Array:
        return np.conjugate(self.A.forward(x.conj()), out=out)

    def backward(self, s: Array, out: Array | None = None) -> Array:
        return np.conjugate(self.A.backward(s.conj()), out=out)

    def gram(self) -> Gram | None:
        gram = self.A.gram()
        return gram if gram is None or gram.basis is None else Gram(gram.d, Conjugate(gram.basis))


class RealPart(Composite):
    """The real 2M x N matrix that a complex A is to a real x. Its rows alternate between the real and the
    imaginary parts of those of A, so its measurements are a real view of the complex ones."""

    def __init__(self, A: Operator) -> None:
        super().__init__((2 * A.shape[0], A.shape[1]), A)
        self.A, self.dtype, self.real_domain = A, np.finfo(A.dtype).dtype, False

    def forward(self, x: Array, out: Array | None = None) -> Array:
        out = self.output(x, self.shape[0], out)
        if x.dtype.kind == "c":
            return by_parts(self.forward, x, out)
        if self.A.dtype.kind == "c":
            self.A.forward(x, _paired(out))
        else:
            _paired(out)[...] = self.A.forward(x)
        return out

    def backward(self, s: Array, out: Array | None = None) -> Array:
        out = self.output(s, self.shape[1], out)
        if s.dtype.kind == "c":
            return by_parts(self.backward, s, out)
        return self.A.backward_real(_paired(s), out)

    def gram(self) -> Gram | None:
        return self.A.real_gram()

    def subbands(self) -> np.ndarray | None:
        return self.A.subbands()

    def frobenius_sq(self) -> float | None:
        return self.A.frobenius_sq()

    def columns(self, index: np.ndarray) -> Array:
        complex_type = np.result_type(self.dtype, np.complex64)
        return np.ascontiguousarray(self.A.columns(index), complex_type).view(self.dtype)


def _times(c: float, gram: Gram | None) -> Gram | None:
    return None if gram is None else Gram(c * gram.d, gram.basis)


def _unitary_multiple(A: Operator) -> float | None:
    """c if A^H A = A A^H = c I is known to hold, with c > 0."""
    return (row_norm_sq(A) or None) if A.shape[0] == A.shape[1] else None


def _paired(block: Array) -> Array:
    return block.view(np.result_type(block.dtype, np.complex64))
