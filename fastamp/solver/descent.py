"""Coordinate descent for the LASSO, on a copy of the columns that matter."""

from typing import Any

import numpy as np

from fastamp.kernels.lasso import descend, gather
from fastamp.kernels.threads import parallel
from fastamp.operators.narrow import SMALL

LARGEST_COPY = 2**27  # entries
_CACHED = 2**22  # entries of a matrix whose working set stays in cache
_PASSES = 40  # between two looks at the progress


class WorkingSet:
    """The columns `index` of an array or a sparse matrix. A batch shares one set."""

    def __init__(self, matrix: Any, energies: np.ndarray) -> None:
        self.matrix, self.energies, self.index = matrix, energies, np.empty(0, int)
        self.rounded = False  # whether the copy has less precision than the matrix
        self.columns: tuple[Any, Any, Any]  # entries, starts and rows, as the kernel takes them

    def grow(self, x: np.ndarray, u: np.ndarray, g: np.ndarray, alpha: np.ndarray) -> bool:
        """Take in the non-zeros, and the columns whose g = A^H u is near alpha. False if there is no room."""
        matrix, (m, n), old = self.matrix, self.matrix.shape, len(self.index)
        if old == n:
            return True
        if not isinstance(matrix, np.ndarray):
            csc = matrix.tocsc()
            self.index, self.columns = np.arange(n), (csc.data, csc.indptr, csc.indices)
            return True
        if matrix.size < SMALL:
            self._hold(np.arange(n), matrix.T)
            return True
        chosen = x.any(0)
        chosen[self.index] = True
        nearness = (abs(g) - 0.75 * alpha[:, None]).max(0) / np.sqrt(self.energies) * ~chosen
        wanted, room = np.flatnonzero(nearness > 0), len(x) * max(chosen.sum(), m // 2, 16)
        chosen[wanted[np.argsort(-nearness[wanted])[:room]]] = True
        chosen[self.index] = False
        new = np.flatnonzero(chosen)
        if m * (old + len(new)) > LARGEST_COPY:
            return False
        if not old:
            # Single precision halves the traffic, where its error in A^H u stays far below alpha.
            noise = np.linalg.norm(u, axis=1) * np.sqrt(self.energies.max() / m)
            in_range = self.energies.min() > 1e-40 and self.energies.max() < 1e40
            single = np.complex64 if matrix.dtype.kind == "c" else np.float32
            dtype = (
                single if matrix.size > _CACHED and in_range and (noise < 3 * alpha).all() else matrix.dtype
            )
            self.rounded = dtype != matrix.dtype
            self._room = np.empty((min(n, LARGEST_COPY // m), m), dtype)  # only the rows in use take memory
        block = self._room[: old + len(new)]
        if matrix.flags.c_contiguous:
            parallel(gather, -(-m // 16), 4 * m * len(new), matrix, new, block[old:])
        else:
            block[old:] = matrix.T[new]
        self._hold(np.concatenate([self.index, new]), block)
        return True

    def _hold(self, index: np.ndarray, block: np.ndarray) -> None:
        self.index, self.columns = index, (block.ravel(), block.shape[1] * np.arange(len(index) + 1), None)

    def descend(
        self, x: np.ndarray, u: np.ndarray, alpha: np.ndarray, aim: np.ndarray, most: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Improve x and its residual u in place. Returns which reached their aim, and their steps."""
        part, fixed = x.take(self.index, 1), (*self.columns, self.energies[self.index], alpha)
        violation, going, steps = np.full(len(x), np.inf), np.ones(len(x), bool), np.zeros(len(x), int)
        orders = np.arange(len(self.index))[None]
        last = part.copy(), u.copy()
        for step in range(most):
            if step == 1:  # shuffled passes cost more, but cope far better with correlated columns
                orders = np.random.default_rng(0).permuted(orders.repeat(8, axis=0), axis=1)
            # Slow progress shows a flat direction, in which the same violation leaves a larger error.
            aim = np.where(going, aim / (1 + 2 / step), aim) if step else aim
            work, limit = 10 * len(x) * self.columns[0].size, np.where(going, aim, np.inf)
            parallel(descend, len(x), work, *fixed, limit, _PASSES, orders, part, u, violation, *last)
            steps += going
            if step == 0:
                first = violation.copy()
            # Behind this schedule, Newton's method is quicker.
            going &= (violation > aim) & (violation <= 3 * first * 0.8**step)
            if not going.any():
                break
        x[:, self.index] = part
        return violation <= aim, steps
