"""VAMP's linear step, where the eigenvalues d of A A^H are known.

Given the residual z = y - A r2 of an estimate r2 whose error has variance v, it forms
u = A^H (psi + v A A^H)^-1 z. Then r = r2 + u / Gamma is x plus noise of variance tau.
"""

from typing import Any, NamedTuple, Protocol

import numpy as np

from fastamp.device import GPU, beside, contiguous, cuda, kept_beside, row_sums, to_host
from fastamp.kernels.layout import Chunks, chunked
from fastamp.kernels.vector import energy
from fastamp.operators.base import Array, Operator, filled
from fastamp.operators.dense import Dense
from fastamp.solver.world import World


class Linear(NamedTuple):
    """A step's (T, 1) scalars. `fit` is -log G(z; 0, psi + v A A^H) / c, less M log(pi / c)."""

    gain: np.ndarray
    tau: np.ndarray
    psi: np.ndarray
    v: np.ndarray
    residual: np.ndarray
    fit: np.ndarray
    memory: Any = None  # for the next step


class LinearStep(Protocol):
    damping: float
    tolerance: float  # relative to the usual: more where convergence is quick, less after a dear set-up

    def __call__(
        self, A: Operator, z: Array, psi: np.ndarray, v: np.ndarray, learn: bool, out: Array, memory: Any
    ) -> Linear:
        """Write u into `out`, so that r = r2 + gain * u. Re-estimate v from z, and psi too if `learn`."""


class Orthogonal:
    """A A^H = d I, in closed form."""

    damping, tolerance = 1.0, 2.0

    def __init__(self, shape: tuple[int, int], d: float) -> None:
        self.shape, self.d = shape, d

    def __call__(
        self, A: Operator, z: Array, psi: np.ndarray, v: np.ndarray, learn: bool, out: Array, memory: Any
    ) -> Linear:
        (m, n), d = self.shape, self.d
        residual = energy(chunked(0, m), z) / m
        # z shows only psi + v d, so the propagated v stands unless z contradicts it.
        if learn:
            v = np.minimum(v, residual * (0.999 / d))
            psi = residual - v * d
        else:
            v = np.maximum((residual - psi) / d, np.minimum(v, residual / d))
        A.backward(z, out)
        total = psi + v * d
        tau = n / (m * d) * psi + (n / m - 1) * v
        return Linear(
            np.full(v.shape, n / (m * d)), tau, psi, v, residual, m * (residual / total + np.log(total))
        )


class Spectral:
    """A A^H = U diag(d) U^H, with U from the `left` vectors, or else A V / sqrt(d) from the `right` ones.

    Eigenvalues within 5 % of each other are pooled to learn psi and v, so that this takes no time.
    """

    damping, tolerance = 0.8, 0.03

    def __init__(
        self, shape: tuple[int, int], d: np.ndarray, left: Operator | None, right: Operator | None
    ) -> None:
        self.shape, self.left, self.right = shape, left, right
        self.eigenvalues, self.root = d, np.sqrt(d)
        level = np.floor(np.log(np.maximum(d / d.max(), 1e-30)) / 0.05)
        _, pool, counts = np.unique(level, return_inverse=True, return_counts=True)
        self.order, self.pools = np.argsort(pool, kind="stable"), Chunks(0, *counts.cumsum().tolist())
        # The last pool holds the directions that A does not reach.
        self.d = np.append(np.bincount(pool, d) / counts, 0)
        self.counts = np.append(counts, shape[0] - len(d)).astype(float)

    def __call__(
        self, A: Operator, z: Array, psi: np.ndarray, v: np.ndarray, learn: bool, out: Array, memory: Any
    ) -> Linear:
        (m, n), d, counts = self.shape, self.d, self.counts
        eigenvalues, root = kept_beside(z, self.eigenvalues), kept_beside(z, self.root)
        if self.right is not None:
            e = self.right.backward(A.backward(z)) / root
        else:
            e = z if self.left is None else self.left.backward(z)
        total = energy(chunked(0, m), z)
        power = energy(self.pools, e.take(kept_beside(z, self.order), axis=1))
        outside = np.maximum(total - power.sum(1, keepdims=True), 1e-15 * total) * (counts[-1] > 0)
        power = np.hstack([power, outside])

        for _ in range(5):
            k = 1 / (psi + v * d)
            seen, expected = power * k * k, counts * k
            if learn:
                psi = psi * seen.sum(1, keepdims=True) / expected.sum(1, keepdims=True)
            # One value drawn at the propagated v keeps it from collapsing where z says little about it.
            v = v * ((v * (seen @ d)[:, None] + 1) / (v * (expected @ d)[:, None] + 1))
        fit = (power / (psi + v * d)).sum(1) + np.log(psi + v * d) @ counts

        k = 1 / (beside(z, psi) + beside(z, v) * eigenvalues)
        gamma = (k @ eigenvalues)[:, None] / n
        tau = (n - len(eigenvalues) + psi * to_host(row_sums(k))) / (n * to_host(gamma))
        weights = (k / gamma).astype(z.real.dtype)
        if self.right is not None:
            filled(out, self.right.forward(e * weights * root))
        else:
            s = e * weights if self.left is None else self.left.forward(e * weights)
            A.backward(s if z.dtype.kind == "c" else contiguous(s.real), out)
        return Linear(np.ones_like(v), tau, psi, v, total / m, fit[:, None])


def factorise(A: Operator, shape: tuple[int, int], world: World) -> Spectral:
    """From the smaller Gram matrix, which is built a block of columns at a time, in double precision."""
    (m, n), wide = A.shape, np.result_type(A.dtype, float)
    blocks = np.array_split(np.arange(n), n // max(2**22 // m, 1) + 1)
    library = cuda().cupy if A.places == GPU else np
    left = m <= n or world.size > 1  # A^H A would mix the columns of different ranks
    gram = library.zeros((m, m) if left else (n, n), wide)
    for index in map(library.asarray, filter(len, blocks)):
        columns = A.columns(index).astype(wide, copy=False)
        if left:
            gram += columns.T @ columns.conj()
        else:
            gram[:, index] = A.backward(columns).T
    d, vectors = np.linalg.eigh(world.sum(gram))
    d = to_host(d)
    real = d > d[-1] * (30 * np.finfo(wide if left else A.dtype).eps)  # the rest are rounding errors
    basis = Dense(contiguous(vectors[:, real]))
    return Spectral(shape, d[real], *((basis, None) if left else (None, basis)))
