"""A regression table as a problem y = A x + white noise, with no weights, repeats or intercept left."""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from fastamp.operators.base import Array, Operator
from fastamp.operators.dense import Dense
from fastamp.operators.narrow import Survey
from fastamp.operators.sparse import Sparse
from fastamp.solver.prepared import Prepared


class Table(NamedTuple):
    """Distinct rows in a standard order. X is an array or a CSR array, and Y has one column per target."""

    X: Any
    Y: np.ndarray
    weights: np.ndarray
    noise_var: np.ndarray | None  # at weight 1, if most rows were measured more than once


def merged(X: Any, Y: np.ndarray, weights: np.ndarray) -> Table:
    """Equal rows of X become one, with their mean target and their summed weight.

    Least squares would not notice. A learned noise level does: it takes copies for proof of exact data.
    """
    if not weights.all():
        X, Y, weights = X[weights > 0], Y[weights > 0], weights[weights > 0]
    low, high = _range(X)
    size = np.maximum(high, -low)
    key = X @ (np.random.default_rng(0).standard_normal(len(size)) / np.where(size > 0, size, 1))
    order = np.argsort(key)
    close, repeats = np.flatnonzero(np.diff(key[order]) < 1e-12 * len(size)), np.zeros(len(key), bool)
    repeats[close + 1] = (X[order[close]] != X[order[close + 1]]).sum(1) == 0
    starts, member = np.flatnonzero(~repeats), np.cumsum(~repeats) - 1

    Y, each = Y[order], weights[order, None]
    first, total = Y[starts], np.add.reduceat(each, starts)
    means = first + np.add.reduceat(each * (Y - first[member]), starts) / total
    scatter, noise_var = np.add.reduceat(each * (Y - means[member]) ** 2, starts), None
    if ((scatter > 0).mean(0) >= 0.5).all():
        count = weights.sum() if (weights % 1 == 0).all() else len(weights)
        noise_var = scatter.sum(0) / (count - len(starts))
    return Table(X[order[starts]], means, total[:, 0], noise_var)


def whitened(table: Table, intercept: bool) -> tuple[Prepared | None, np.ndarray, np.ndarray]:
    """A, y, and the features that are A's columns. It overwrites `table.X`.

    Centring would leave one direction with no noise in it. A Householder reflection turns the intercept's
    direction into the first row instead, which is dropped.
    """
    X, Y, weights, _ = table
    low, high = _range(X)
    features = np.flatnonzero(high > low if intercept else np.maximum(high, -low))
    if not len(features):
        return None, Y, features
    X = X if len(features) == X.shape[1] else X[:, features]
    roots, share = np.sqrt(weights)[:, None], weights / weights.sum()

    def reflected(block: np.ndarray) -> np.ndarray:
        if intercept:
            block -= block[0].copy()  # so that a constant leaves no rounding behind
            block -= share @ block / (1 + share[0] ** 0.5)
        block *= roots
        return block[int(intercept) :]

    y = reflected(Y.copy())
    if isinstance(X, np.ndarray):
        return Prepared(Dense(reflected(X)), batch=y.shape[1] > 1), y, features
    if not intercept:
        return Prepared(Sparse(X * roots)), y, features
    centre = (share @ X + share[0] ** 0.5 * X[:1].toarray()[0]) / (1 + share[0] ** 0.5)
    shifted = _Shifted(Sparse(X[1:] * roots[1:]), roots[1:, 0], centre)
    A = Prepared(shifted, explicit=True)
    A.survey = shifted.survey()
    return A, y, features


def _range(X: Any) -> tuple[np.ndarray, np.ndarray]:
    return (X.min(0), X.max(0)) if isinstance(X, np.ndarray) else (X.min(0).toarray(), X.max(0).toarray())


class _Shifted(Operator):
    """A sparse matrix less the outer product of `left` and `right`."""

    def __init__(self, A: Sparse, left: np.ndarray, right: np.ndarray) -> None:
        self.A, self.left, self.right, self.shape, self.dtype = A, left, right, A.shape, A.dtype

    def forward(self, x: Array, out: Array | None = None) -> Array:
        z = self.A.forward(x, out)
        z -= np.outer(x @ self.right, self.left)
        return z

    def backward(self, s: Array, out: Array | None = None) -> Array:
        u = self.A.backward(s, out)
        u -= np.outer(s @ self.left, self.right)
        return u

    def columns(self, index: np.ndarray) -> Array:
        return self.A.columns(index) - np.outer(self.right[index], self.left)

    def survey(self) -> Survey:
        """Stored entries and the others are summed apart, since a large mean would cancel."""
        entries, left, right, (m, n) = (
            scipy.sparse.coo_array(self.A.matrix),
            self.left,
            self.right,
            self.shape,
        )
        rows, columns = entries.coords
        stored = np.bincount(columns, (entries.data - left[rows] * right[columns]) ** 2, n)
        absent = (left @ left - np.bincount(columns, left[rows] ** 2, n)) * (
            np.bincount(columns, None, n) < m
        )
        return Survey(self.backward(np.ones((1, m)))[0], stored + np.maximum(absent, 0) * right**2)
