"""The columns that the support search may use: all of a small A, and the promising ones of a large A."""

from typing import NamedTuple

import numpy as np

from fastamp.operators.base import Operator

WHOLE = 2500  # columns that are simply all taken
_LEAST, _MOST = 1024, 8192
_HELD = 2**24  # entries of A that may be held at once
_PROBES = 16
_NEAR = 15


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


def gather(A: Operator, y: np.ndarray, index: np.ndarray, real: bool, known: Pool | None = None) -> Pool:
    """The pool of the columns `index`, for a real or a complex x. Entries of `known` are used again."""
    p, (m, n) = len(index), A.shape
    double, step = np.result_type(A.dtype, np.float64), max(2**20 // max(m, n), 8)
    part = np.real if real else np.asarray
    gram = np.empty((p, p + 1), np.float64 if real else np.complex128)
    if p * m <= _HELD:
        columns = np.concatenate([A.columns(index[i : i + step]) for i in range(0, p, step)], dtype=double)
        gram[:, :-1], gram[:, -1] = part(columns.conj() @ columns.T), part(columns.conj() @ y)
        rounding = np.finfo(double).eps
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
    if not (keep := norms > 1e-13 * norms.max()).all():  # what is smaller is a zero column's rounding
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
        self.norms_sq = np.mean(abs(self.echo) ** 2, axis=0)

    def choose(
        self, pool: Pool | None, support: np.ndarray, x: np.ndarray, bar: float
    ) -> tuple[np.ndarray, bool]:
        """The next pool, and whether it brings in columns that would lower |y - A x|^2 by over `bar`.

        It keeps the `support` (places in `pool`), and adds the columns that lie nearest to its span and
        those that best explain the residual.
        """
        A, members, left, norms_sq = self.A, support, self.norms_sq, self.norms_sq
        if pool is not None and len(support):
            # The probes' part outside the span gives each column's part outside it, with no cancellation.
            members, fit = pool.columns[support], np.zeros(self.echo.shape, np.result_type(self.echo, x))
            fit[:, members] = self.echo[:, members] @ pool.inverse(support).T
            left = np.mean(abs(self.echo - A.backward(A.forward(fit))) ** 2, axis=0)
        zero, tilt = norms_sq <= 1e-26 * norms_sq.max(), np.linspace(1, 1 + 1e-4, len(x))
        norms_sq = np.where(zero, 1, norms_sq)
        q = self.part(A.backward(self.y - A.forward(x[None]))[0])
        gain = np.where(zero, 0, abs(q) ** 2 / (left + 1e-6 * norms_sq))
        outside = np.where(zero, np.inf, left / norms_sq + 1e-6)
        gain[members] = 0
        wanted = np.count_nonzero(gain > bar)
        close = np.argsort(outside * tilt)[: min(9 * len(members), _MOST // 2 + len(members))]
        fresh = min(max(_LEAST, min(wanted, 8 * len(members))), _MOST - len(close))
        index = np.unique(np.concatenate([members, close, np.argsort(-gain * tilt)[:fresh]]))
        if pool is not None:
            gain[pool.columns] = 0
        return index, bool(gain.max() > bar)
