"""Operators side by side, and on top of each other."""

from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from fastamp.device import HOST
from fastamp.operators.algebra import Composite
from fastamp.operators.base import Array, Gram, Operator, filled
from fastamp.operators.convert import as_operator, is_implicit


def hstack(operators: Iterable[Any]) -> Operator:
    """[A_1, A_2, ...]: the sum of their products with consecutive parts of x, as in a union of bases.

    Each part of x gets its own prior.

    Parameters
    ----------
    operators : sequence of matrices or operators
        All with the same number of rows.

    Examples
    --------
    >>> hstack([[[1], [0]], [[1, 0], [0, 1]]]) @ [10, 1, 2]
    array([11.,  2.])
    """
    return _Beside(_parts(operators, "rows"))


def vstack(operators: Iterable[Any]) -> Operator:
    """[A_1; A_2; ...]: their measurements of one x, one after another, as with several coils.

    Parameters
    ----------
    operators : sequence of matrices or operators
        All with the same number of columns.

    Examples
    --------
    >>> vstack([[[1, 1]], [[1, 0], [0, 1]]]) @ [1, 2]
    array([3., 1., 2.])
    """
    return _Above(_parts(operators, "columns"))


def _parts(operators: Iterable[Any], shared: str) -> list[Operator]:
    if is_implicit(operators) or not np.iterable(operators):
        raise TypeError(f"operators must be a list of operators, not one {type(operators).__name__}")
    parts = [as_operator(A, f"operators[{i}]") for i, A in enumerate(operators)]
    if len({A.shape[shared == "columns"] for A in parts}) != 1:
        shapes = [A.shape for A in parts]
        raise ValueError(
            f"operators must be one or more with equally many {shared}, but have shapes {shapes}"
        )
    return parts


class _Stack(Composite):
    """Parts that are joined along one axis."""

    axis: int

    def __init__(self, parts: list[Operator]) -> None:
        self.parts, self.offsets = parts, np.cumsum([0] + [A.shape[self.axis] for A in parts]).tolist()
        m, n = parts[0].shape
        super().__init__((m, self.offsets[-1]) if self.axis else (self.offsets[-1], n), *parts)
        self.places &= HOST

    def frobenius_sq(self) -> float | None:
        known = [total for A in self.parts if (total := A.frobenius_sq()) is not None]
        return sum(known) if len(known) == len(self.parts) else None

    def _spans(self) -> Iterator[tuple[Operator, slice]]:
        return zip(self.parts, (slice(*ends) for ends in pairwise(self.offsets)), strict=True)

    def _joined(self, product: str, block: Array, out: Array | None) -> Array:
        out = self.output(block, self.offsets[-1], out)
        for A, span in self._spans():
            out[:, span] = getattr(A, product)(block)
        return out

    def _summed(self, product: str, block: Array, out: Array | None) -> Array:
        out = filled(self.output(block, self.shape[1 - self.axis], out), 0)
        for A, span in self._spans():
            out += getattr(A, product)(np.ascontiguousarray(block[:, span]))
        return out


class _Beside(_Stack):
    axis = 1

    def forward(self, x: Array, out: Array | None = None) -> Array:
        return self._summed("forward", x, out)

    def backward(self, s: Array, out: Array | None = None) -> Array:
        return self._joined("backward", s, out)

    def gram(self) -> Gram | None:
        """The parts' A A^H add up, so their eigenvalues do if they share a basis. c I has any basis."""
        grams = [gram for A in self.parts if (gram := A.gram()) is not None]
        bases = [gram.basis for gram in grams if np.ndim(gram.d)] or [None]
        if len(grams) < len(self.parts) or any(basis is not bases[0] for basis in bases):
            return None
        return Gram(sum(gram.d for gram in grams), bases[0])

    def subbands(self) -> np.ndarray:
        runs = [np.zeros(1, int)]
        for A, span in self._spans():
            own = A.subbands()
            runs.append(np.array([span.stop]) if own is None else span.start + own[1:])
        return np.concatenate(runs)


class _Above(_Stack):
    axis = 0

    def forward(self, x: Array, out: Array | None = None) -> Array:
        return self._joined("forward", x, out)

    def backward(self, s: Array, out: Array | None = None) -> Array:
        return self._summed("backward", s, out)

    def subbands(self) -> np.ndarray | None:
        known = [own for A in self.parts if (own := A.subbands()) is not None]
        return known[0] if known and all(np.array_equal(own, known[0]) for own in known) else None

    def columns(self, index: np.ndarray) -> Array:
        return np.concatenate([A.columns(index) for A in self.parts], axis=1)
