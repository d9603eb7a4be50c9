"""VAMP's linear step with one prior variance per group, for any operator.

It solves (psi + A V A^H) m = y - A r2 by conjugate gradients, and u = A^H m. No formula gives the variances
that result, so it solves a twin problem alongside, with x = 0 and errors drawn at the variances V and psi.
"""

from typing import NamedTuple

import numpy as np

from fastamp.kernels.layout import Chunks, chunked
from fastamp.kernels.vector import combine, energy
from fastamp.operators.base import Array, Operator
from fastamp.solver.footprints import Footprints
from fastamp.solver.krylov import random_signs

_MOST_STEPS = 200
_CONDITION = 1e5  # the most by which V may outweigh psi


class Step(NamedTuple):
    """The estimate r2 + V u, and (1, G) figures: estimate + tau u is x plus noise of variance tau, and
    `surprise` is the energy of u over the twin's, which is 1 if V and psi are right."""

    estimate: Array
    u: Array
    tau: np.ndarray
    surprise: np.ndarray
    psi: float
    residual: np.ndarray


class Twin:
    """The step for one y. Its blocks have two rows: the problem and its twin."""

    def __init__(self, A: Operator, y: Array, groups: Chunks, footprints: Footprints) -> None:
        self.A, self.groups, self.rows = A, groups, chunked(0, y.shape[1])
        (self.S, exact), self.column = footprints.profile, footprints.norm**2
        # The last moves, as a share of the error. With a poor preconditioner, more is left behind them.
        self.tolerance = 0.03 if exact else 0.005
        self.strength = self.column * self.S.sum(1) / groups.sizes  # the mean |column|^2 of each group
        self.errors = random_signs(1, groups.size, y.dtype, seed=1)
        self.y = np.concatenate([y, random_signs(1, y.shape[1], y.dtype, seed=2)])
        # Repeated rows disagree by noise alone. That measures psi, and is then left out.
        self.repeated, self.discord = 0, 0.0
        if (repeats := footprints.repeats) is not None:
            self.y = np.array([repeats.projected(row) for row in self.y])
            self.repeated = y.shape[1] - int(repeats.label.max()) - 1
            self.discord = energy(self.rows, y - self.y[:1]).item()
        self.m, self.u = np.zeros_like(self.y), np.zeros_like(y, shape=(2, groups.size))
        self.r2, self.back, self.move = (np.empty_like(self.u) for _ in range(3))
        self.error = np.inf  # the twin's, at the last step

    def guess(self) -> tuple[np.ndarray, float]:
        """A first V and psi, from what A^H y puts into each group."""
        seen, noise = energy(self.groups, self.A.backward(self.y))
        level = np.nan_to_num(seen / noise, nan=np.inf)
        # Noise that is guessed too high is slow to come down, unless A leaves few unknowns open.
        psi = 0.9 * level.min() * min(self.rows.size / self.groups.size, 1) ** 3
        v = np.clip(level / self.strength.max(), 1e-20, 0.1)
        self.error = v @ self.groups.sizes
        return v[None], self.discord / self.repeated if self.repeated > 30 else psi

    def __call__(self, r2: Array, v: np.ndarray, psi: float) -> Step:
        groups, sizes = self.groups, self.groups.sizes
        psi, both = max(psi, (v * self.strength).max() / _CONDITION), v.repeat(2, 0)
        self.r2[0] = r2
        combine(groups, np.sqrt(v), self.r2[1:], 0 * v, self.errors, start=self.errors)
        z = self.A.forward(self.r2)
        residual = combine(self.rows, -np.ones((2, 1)), z, np.array([[1], [psi**0.5]]), self.y, measure=True)[
            :1
        ]
        self._solve(z, both, psi)

        estimates = np.empty_like(self.u)
        error = combine(groups, np.ones_like(both), estimates, both, self.u, start=self.r2, measure=True)[1:]
        self.error = error.sum()
        seen, expected = energy(groups, self.u)[:, None] + 1e-300
        left, twin = psi * energy(self.rows, self.m)[:, 0]
        # The twin's error is v tau / (v + tau) a coefficient, and the variance of its u is 1 / (v + tau).
        tau = np.minimum(error / (v * expected), 1e12 * v)
        surprise = np.minimum((seen / expected * sizes + 3) / (sizes + 3), 1e6)
        psi = (psi * left + self.discord) / (twin + self.repeated)
        return Step(estimates[:1], self.u[:1], tau, surprise, psi, (residual + self.discord) / self.rows.size)

    def _solve(self, z: Array, v: np.ndarray, psi: float) -> None:
        """Update m and u, from the best multiple of the last solution. z becomes the residual."""
        A, groups, rows, m, u = self.A, self.groups, self.rows, self.m, self.u
        ones, one, image = np.ones_like(v), np.ones((2, 1)), np.empty_like(z)

        def dot(a: Array, b: Array) -> np.ndarray:
            return np.vecdot(a, b).real.astype(float)[:, None]

        def push(direction: Array, back: Array) -> tuple[np.ndarray, np.ndarray]:
            """Write (psi + A V A^H) direction into `image`. Returns the curvature and |V back|^2."""
            size = combine(groups, v, self.move, 0 * v, back, start=back, measure=True).sum(1, keepdims=True)
            combine(rows, one, A.forward(self.move, image), psi * one, direction)
            return dot(direction, image), size

        # Where A samples frequencies, A V A^H is nearly diagonal.
        k = 1 / (1 + (v[0] * self.column / psi).astype(self.S.dtype) @ self.S).astype(z.real.dtype)
        if m.any():
            length = np.nan_to_num(dot(m, z) / push(m, u)[0], posinf=0)
            combine(rows, one, z, -length, image)
            combine(rows, length, m, 0 * one, m)
            combine(groups, length * ones, u, 0 * ones, u)
        direction, moves = k * z, []
        power = dot(z, direction)
        for step in range(1, _MOST_STEPS):
            curvature, size = push(direction, A.backward(direction, self.back))
            length = np.nan_to_num(power / curvature, posinf=0)
            combine(rows, one, m, length, direction)
            combine(groups, ones, u, length * ones, self.back)
            combine(rows, one, z, -length, image)
            before, power = power, dot(z, np.multiply(k, z, out=image))
            moves.append(length**2 * size)
            unsolved = np.maximum(3 * power / (psi * rows.size), sum(moves[-1 - step // 3 :]) / self.error)
            if not (unsolved > self.tolerance).any():
                break
            combine(rows, np.nan_to_num(power / before), direction, one, image)
