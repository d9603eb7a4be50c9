"""The columns that the support search may use: all of a small A, and the promising ones of a large A."""

__lazy_modules__ = ["scipy.sparse"]

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import scipy.sparse

from fastamp.operators.base import Operator

WHOLE = 2500  # columns that are simply all taken
_LEAST, _MOST = 1024, 8192
_HELD = 2**24  # entries of A that may be held at once
_PROBES = 16
_NEAR = 15
_ZERO = 1e-13  # a norm this far below the largest is a zero column's rounding


class Pool(NamedTuple):
    """Some of A's columns, none of them zero, scaled to unit norm."""

    columns: np.ndarray  # their sorted places in A
    norms: np.ndarray
    gram: np.ndarray  # A^H [A y]
    rounding: float  # of the Gram matrix's entries

    def near(self) -> np.ndarray:
        """For each column, those most like it."""
        p = len(self.columns)
        count, near = min(_NEAR, p), []
        for first in range(0, p, 256):
            # The tilt and the sort keep rounding from choosing between equals.
            unlike = np.arange(p) * (1e-4 / p) - abs(self.gram[first : first + 256, :-1])
            near.append(np.sort(np.argpartition(unlike, count - 1)[:, :count]))
        return np.concatenate(near)

    def inverse(self, support: np.ndarray) -> np.ndarray:
        """The pseudo-inverse of the Gram matrix of these places in the pool, in A's own units."""
        norms = self.norms[support]
        inverse = np.linalg.pinv(self.gram[np.ix_(support, support)], rtol=1e-13, hermitian=True)
        return inverse / np.outer(norms, norms)


def _thin(blocks: Iterable[np.ndarray]) -> "scipy.sparse.csr_array | None":
    """The blocks as one sparse matrix, if all but a few of their entries are rounding."""
    parts, held = [], 0
    for block in blocks:
        size = abs(block)
        rows, places = np.nonzero(size > 10 * np.finfo(size.dtype).eps * size.max(1, keepdims=True))
        held += len(rows)
        if 16 * len(rows) > block.size or held > _HELD:
            return None
        parts.append(scipy.sparse.csr_array((block[rows, places], (rows, places)), block.shape))
    return scipy.sparse.vstack(parts)


def gather(A: Operator, y: np.ndarray, index: np.ndarray, real: bool, known: Pool | None = None) -> Pool:
    """The pool of the columns `index`, for a real or a complex x. Entries of `known` are used again."""
    p, (m, n) = len(index), A.shape
    double, step = np.result_type(A.dtype, np.float64), max(2**20 // max(m, n), 8)
    part = np.real if real else np.asarray
    gram = np.empty((p, p + 1), np.float64 if real else np.complex128)
    blocks = (A.columns(index[i : i + step]) for i in range(0, p, step))
    columns, rounding = np.concatenate([*blocks]) if p * m <= _HELD else _thin(blocks), np.finfo(double).eps
    if columns is not None:
        columns = columns.astype(double, copy=False)
        square = columns.conj() @ columns.T
        gram[:, :-1] = part(square if isinstance(square, np.ndarray) else square.toarray())
        gram[:, -1] = part(columns.conj() @ y)
    else:
        todo = np.arange(p)
        if known is not None:
            _, here, there = np.intersect1d(index, known.columns, return_indices=True)
            norms, todo = known.norms[there], np.delete(todo, here)
            gram[np.ix_(here, here)] = known.gram[np.ix_(there, there)] * norms * norms[:, None]
        for i in range(0, len(todo), step):
            new = todo[i : i + step]
            block = part(A.backward(A.columns(index[new]).astype(double, copy=False))[:, index])
            gram[new, :-1], gram[:, new] = block.conj(), block.T
        gram[:, -1] = part(A.backward(y[None])[0, index])
        rounding = np.finfo(A.dtype).eps
    norms = np.sqrt(np.abs(gram.diagonal()))
    if not (keep := norms > _ZERO * norms.max()).all():
        index, norms, gram = index[keep], norms[keep], gram[np.ix_(keep, np.append(keep, True))]
    gram /= norms[:, None]
    gram[:, :-1] /= norms
    return Pool(index, norms, gram, float(rounding))


class Scout:
    """Scores every column of a large A against a support, from a few products."""

    def __init__(self, A: Operator, y: np.ndarray, real: bool) -> None:
        self.A, self.y, self.part = A, y, np.real if real else np.asarray
        probes = np.random.default_rng(0).standard_normal((_PROBES, len(y)))
        self.echo = A.backward(probes.astype(np.result_type(A.dtype, np.float64)))
        norms_sq = np.mean(abs(self.echo) ** 2, axis=0)
        self.norms_sq = np.where(norms_sq > _ZERO**2 * norms_sq.max(), norms_sq, np.inf)
        self.tilt = np.linspace(1, 1 + 1e-4, len(norms_sq))  # keeps rounding from choosing between equals

    def first(self) -> np.ndarray:
        """The columns most like y."""
        return np.argsort(-self._gain(self.y, self.norms_sq))[:_LEAST]

    def next(self, pool: Pool, support: np.ndarray, x: np.ndarray, bar: float) -> tuple[np.ndarray, bool]:
        """The next pool, and whether it brings in columns that would lower |y - A x|^2 by over `bar`.

        It keeps the `support`, and adds the columns that lie nearest to its span and those that best explain
        the residual. `support` and `x` refer to `pool`.
        """
        A, members = self.A, pool.columns[support]
        # The probes' part outside the span gives each column's part outside it, with no cancellation.
        fit = np.zeros((_PROBES + 1, len(self.tilt)), np.result_type(self.echo, x))
        fit[1:, members] = self.echo[:, members] @ pool.inverse(support).T
        fit[0, pool.columns] = x / pool.norms
        fit = A.forward(fit)
        outside = np.mean(abs(self.echo - A.backward(fit[1:])) ** 2, axis=0) + 1e-6 * self.norms_sq
        gain = self._gain(self.y - fit[0], outside)
        gain[members] = 0
        share = np.divide(outside, self.norms_sq, where=outside < np.inf, out=outside.copy())
        close = np.argsort(share * self.tilt)[: min(9 * len(members), _MOST // 2 + len(members))]
        fresh = min(max(_LEAST, min(np.sum(gain > bar), 8 * len(members))), _MOST - len(close))
        index = np.unique(np.concatenate([members, close, np.argsort(-gain)[:fresh]]))
        return index, bool(np.any(np.delete(gain, pool.columns) > bar))

    def _gain(self, residual: np.ndarray, outside: np.ndarray) -> np.ndarray:
        return abs(self.part(self.A.backward(residual[None])[0])) ** 2 / outside * self.tilt
