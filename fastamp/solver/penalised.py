"""Which methods minimise the LASSO's objective, and the proof that they have."""

__lazy_modules__ = ["fastamp.solver.newton", "fastamp.solver.soft"]

from dataclasses import replace
from typing import Any

import numpy as np

from fastamp import checks
from fastamp.operators.dense import Dense
from fastamp.operators.narrow import SMALL
from fastamp.solver.descent import LARGEST_COPY, WorkingSet
from fastamp.solver.loop import run
from fastamp.solver.newton import proximal_steps
from fastamp.solver.soft import SoftAMP
from fastamp.solver.task import Answer, Task

TOLERANCE = 1e-5  # of the optimality conditions, as a share of alpha
_WRITTEN_OUT = 2**22  # entries; a matrix up to this size may be held as an array of doubles
_COARSE = 0.1  # AMP's last step, as a share of alpha, if coordinate descent follows


class Minimiser:
    """AMP goes first. Coordinate descent is quicker at the end, if the columns are at hand, and Newton's
    method finishes whatever is left. Each y is scaled to unit norm, and u stands for its residual."""

    def __init__(self, task: Task, alpha: np.ndarray) -> None:
        self.task, self.A, (m, n), count = task, task.A.operator, task.A.shape, len(task.y)
        self.y = task.y.astype(np.result_type(task.y, float))
        self.scale = np.linalg.norm(self.y, axis=1)
        self.scale[self.scale == 0] = 1
        self.y /= self.scale[:, None]
        probed = task.A.explicit or task.A.gram is None
        energies = task.A.survey.energies if probed else np.full(n, task.A.frobenius_sq / n)
        self.energies = energies if task.A.explicit else np.maximum(energies, 1e-16 * energies.max())
        self.eps = task.A.eps if isinstance(self.A, Dense) or not self.A.trusted else np.finfo(float).eps
        # Below the rounding of A^H y, a smaller penalty no longer changes the minimiser.
        least = 30 * (np.finfo(float).eps if m * n <= _WRITTEN_OUT else self.eps) / np.sqrt(m)
        self.alpha = np.maximum(alpha / self.scale, max(least, 1e-13) * np.sqrt(self.energies.min()))
        self.x, self.u = np.zeros((count, n), self.y.dtype), self.y.copy()
        self.done, self.spent = np.zeros(count, bool), np.zeros(count, int)
        self.methods: list[list[str]] = [[] for _ in range(count)]
        self.residuals: list[list[float]] = [[] for _ in range(count)]

    def solve(self) -> list[Answer]:
        A, (m, n) = self.task.A, self.task.A.shape
        matrix = getattr(self.A, "matrix", None)
        stored, dense = matrix is not None and not isinstance(matrix, np.memmap), isinstance(self.A, Dense)
        if not stored or (dense and m * n >= SMALL and A.regular):
            self._amp(_COARSE if stored and m * min(m, n) <= LARGEST_COPY else TOLERANCE / 40)
        g = self._check(np.arange(len(self.y)), stale=bool(self.x.any()))
        if not (stored or self.done.all()) and m * n <= _WRITTEN_OUT:
            self._write_out()
            stored = True
        if stored:
            self._descend(g)
        for t in np.flatnonzero(~self.done & (self.spent < self.task.max_iter)).tolist():
            self._newton(t)
        return [self._answer(t) for t in range(len(self.y))]

    def _optimal(self, rows: Any, x: np.ndarray, u: np.ndarray, g: np.ndarray) -> Any:
        """The KKT conditions: g = A^H u is alpha sign(x) on the non-zeros, and at most alpha elsewhere."""
        alpha = self.alpha[rows, None]
        violation = abs(g - alpha * np.sign(x)) - alpha * (x == 0)
        rounding = 8 * self.eps * np.linalg.norm(u, axis=-1, keepdims=True) * np.sqrt(self.energies)
        return (violation <= self._aim(rows, x)[..., None] + rounding).all(-1)

    def _aim(self, rows: Any, x: np.ndarray) -> np.ndarray:
        """A violation moves x by about itself over the column's energy, which matters if x is nearly zero."""
        return TOLERANCE * np.minimum(self.alpha[rows], 10 * (abs(x) * self.energies).max(-1))

    def _check(self, rows: np.ndarray, stale: bool) -> np.ndarray:
        """Find which of these problems are solved, and return their A^H u. A stale u is computed anew."""
        x, u, full = self.x[rows], self.y[rows] if stale else self.u[rows], self.task.A.full
        if stale and len(rows) == 1 and hasattr(full, "sweep") and self.task.y.dtype == u.dtype == full.dtype:
            full.sweep(x, u, g := np.empty_like(x))
        else:
            if stale:
                u -= self.A.forward(x)
            g = self.A.backward(u)
        self.u[rows], self.done[rows] = u, self._optimal(rows, x, u, g)
        return g

    def _note(self, t: int, method: str) -> None:
        if method not in self.methods[t]:
            self.methods[t].append(method)
        self.residuals[t].append(np.vdot(self.u[t], self.u[t]).real)

    def _amp(self, tolerance: float) -> None:
        rows = np.flatnonzero(self.y.any(1)).tolist()
        if not rows:
            return
        task = self.task.take(rows)
        if not isinstance(self.A, Dense):
            task = replace(task, y=task.y.astype(self.y.dtype, copy=False))
        answers = run(SoftAMP(task, (self.alpha * self.scale)[rows], tolerance))
        for t, answer in zip(rows, answers, strict=True):
            if answer.history[-1, 0] <= 2:  # or else x = 0 is a better start
                self.x[t] = answer.x / self.scale[t]
            self.spent[t] = len(answer.history)
            self.methods[t], self.residuals[t] = ["amp"], answer.history[:, 0].tolist()

    def _write_out(self) -> None:
        (m, n), dtype = self.A.shape, np.result_type(self.A.dtype, float)
        if m < n:
            matrix = self.A.backward(np.eye(m, dtype=dtype)).conj()
        else:
            matrix = self.A.forward(np.eye(n, dtype=dtype)).T
        checks.require_finite(matrix, "A")
        energies = np.linalg.norm(matrix, axis=0) ** 2
        self.A, self.energies = Dense(matrix), np.maximum(energies, 1e-30 * energies.max())
        self.u, self.eps = self.y - self.A.forward(self.x), np.finfo(float).eps

    def _descend(self, g: np.ndarray) -> None:
        """Coordinate descent on a working set of columns, which grows until no other column is wanted."""
        rows, going = np.arange(len(self.y)), np.ones(len(self.y), bool)
        working = WorkingSet(self.A.matrix, self.energies)  # type: ignore[attr-defined]
        for _ in range(30):
            going &= ~self.done[rows] & (self.spent[rows] < self.task.max_iter)
            rows, g = rows[going], g[going]
            x, u, alpha = self.x[rows], self.u[rows], self.alpha[rows]
            if not (len(rows) and working.grow(x, u, g, alpha)):
                return
            size = abs(g).max(1) - alpha + (abs(x) * self.energies).max(1)
            aim, most = 0.5 * TOLERANCE * np.minimum(alpha, size), self.task.max_iter - self.spent[rows].max()
            going, steps = working.descend(x, u, alpha, aim, most)
            self.x[rows], self.u[rows] = x, u
            self.spent[rows] += steps
            g = self._check(rows, stale=working.rounded)
            self.done[rows] &= going
            for t in rows.tolist():
                self._note(t, "cd")

    def _newton(self, t: int) -> None:
        def spend() -> bool:
            self.spent[t] += 1
            return self.spent[t] <= self.task.max_iter

        (m, n), y = self.A.shape, self.y[t]
        if (self.eps > np.finfo(float).eps or not isinstance(self.A, Dense)) and m * n <= _WRITTEN_OUT:
            self._write_out()
        misfit = max(1e-10, 4 * self.eps)
        for x, u, g in proximal_steps(self.A, self.energies, y, self.alpha[t], self.x[t], misfit, spend):
            if not np.isfinite(u.sum() + g.sum()):
                raise ValueError("A returned NaN or inf for a finite vector")
            # Along nearly flat directions, a small violation alone would leave x far from the minimiser.
            steady = np.linalg.norm(x - self.x[t]) <= 1e-4 * np.linalg.norm(x)
            self.x[t], self.u[t] = x, y - self.A.forward(x[None])[0]
            self._note(t, "newton")
            # x is then the minimiser for a y that differs by the misfit, even if alpha is far below that.
            if steady and self._optimal(t, x, u, g) and np.linalg.norm(self.u[t] - u) <= 10 * misfit:
                self.done[t] = True
                return

    def _answer(self, t: int) -> Answer:
        """The variances are those of AMP's theory, with a degree of freedom for each non-zero."""
        m, real, square = self.A.shape[0], self.task.y.real.dtype, self.scale[t] ** 2
        on = self.x[t] != 0
        free = max(m - int(on.sum()), 1)
        residuals = np.array(self.residuals[t] or [np.vdot(self.u[t], self.u[t]).real])
        noise_var = float(np.vdot(self.u[t], self.u[t]).real * square / free)
        x_var = np.minimum(on * (noise_var * m / free / self.energies), np.finfo(real).max)
        return Answer(
            (self.x[t] * self.scale[t]).astype(self.task.y.dtype, copy=False),
            x_var.astype(real, copy=False),
            on.astype(real),
            [None] * len(self.task.chunks.sizes),
            noise_var,
            status="converged"
            if self.done[t]
            else "max_iter"
            if self.spent[t] >= self.task.max_iter
            else "stalled",
            method="+".join(self.methods[t]) or "amp",
            history=residuals[:, None] * (1, square / free),
        )
