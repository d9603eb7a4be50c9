"""Products, multiples and adjoints of operators, with the structure that survives them."""

import numpy as np

from fastamp import checks
from fastamp.operators.base import Array, Gram, Operator, filled, row_norm_sq


class Composite(Operator):
    """An operator that is built from others."""

    def __init__(self, shape: tuple[int, int], *parts: Operator) -> None:
        self.shape = shape
        self.dtype = np.result_type(*(part.dtype for part in parts))
        self.trusted = all(part.trusted for part in parts)
        self.real_domain = any(part.real_domain for part in parts)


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

    def gram(self) -> Gram | None:
        if (c := row_norm_sq(self.right)) is not None and (gram := self.left.gram()) is not None:
            return Gram(c * gram.d, gram.basis)
        return None

    def subbands(self) -> np.ndarray | None:
        return self.right.subbands()

    def frobenius_sq(self) -> float | None:
        if (c := row_norm_sq(self.right)) is not None and (total := self.left.frobenius_sq()) is not None:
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

    def gram(self) -> Gram | None:
        gram = self.A.gram()
        return None if gram is None else Gram(abs(self.factor) ** 2 * gram.d, gram.basis)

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
        c = row_norm_sq(self.A) if self.shape[0] == self.shape[1] else None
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
            return filled(out, self.forward(x.real.copy()) + 1j * self.forward(x.imag.copy()))
        if self.A.dtype.kind == "c":
            self.A.forward(x, _paired(out))
        else:
            _paired(out)[...] = self.A.forward(x)
        return out

    def backward(self, s: Array, out: Array | None = None) -> Array:
        out = self.output(s, self.shape[1], out)
        if s.dtype.kind == "c":
            return filled(out, self.backward(s.real.copy()) + 1j * self.backward(s.imag.copy()))
        return filled(out, self.A.backward(_paired(s)).real)

    def subbands(self) -> np.ndarray | None:
        return self.A.subbands()

    def frobenius_sq(self) -> float | None:
        return self.A.frobenius_sq()

    def columns(self, index: np.ndarray) -> Array:
        complex_type = np.result_type(self.dtype, np.complex64)
        return np.ascontiguousarray(self.A.columns(index), complex_type).view(self.dtype)


def _paired(block: Array) -> Array:
    return block.view(np.result_type(block.dtype, np.complex64))
