"""Generalised approximate message passing (Rangan), with scalar variances and one EM update per step."""

import numpy as np

from fastamp.kernels.vector import combine, energy
from fastamp.solver.iteration import Iteration, Message, summed
from fastamp.solver.task import Task


class UnfitMatrix(Exception):
    """The first product showed that A does not act like a matrix with independent entries."""


class GAMP(Iteration):
    """z is Rangan's s over its mean precision `ts`: the residual with its Onsager correction."""

    name = "gamp"
    per_problem = (*Iteration.per_problem, "z", "ts")

    def __init__(self, task: Task, picky: bool = False) -> None:
        super().__init__(task, narrow=True)
        self.z, self.ts = np.zeros_like(self.y), np.zeros_like(self.power)
        self.picky, self.regular = picky, None  # until the first step has seen A

    def step(self) -> None:
        A, y, x, z, r, m, n = self.A, self.y, self.x, self.z, self.spare, self.m, self.n
        self.spare, _, prior, psi, channel, _ = self.message
        one, gain = self.one, n / self.frobenius_sq
        tp = self.x_var / (m * gain)

        if channel is None:
            combine(self.m_chunks, tp * self.ts, z, one, y)
            if len(x) == 1 and hasattr(A, "sweep"):
                A.sweep(x, z, r)
            else:
                z -= A.forward(x) if self.regular is not None else 0
                A.backward(z, r)
            # The residual's own variance stands in for tp + psi, which it equals at EM's fixed point.
            residual = energy(self.m_chunks, z) / m
            total = np.maximum(residual, self.floor if self.learn_noise else np.maximum(tp + psi, self.floor))
            self.ts = 1 / total
            if self.learn_noise:
                psi = np.maximum(total - tp, 0.01 * total)
        else:
            p = A.forward(x)
            combine(self.m_chunks, one, p, -tp * self.ts, z)
            self.ts, psi, channel = channel.score(y, p, tp, psi, self.learn_noise, z)
            A.backward(z, r)
            total = residual = np.maximum(energy(self.m_chunks, z) / m, self.floor)

        tau = gain * total
        power = combine(self.n_chunks, gain * one, r, one, x)
        if self.regular is None:
            self._check_matrix(power / (n * tau))
        x_var, change, prior = prior.denoise(r, tau, x)
        self.x_var, self.change = summed(x_var), summed(change)
        self.message = Message(r, tau, prior, psi, channel, residual)

    def _check_matrix(self, growth: np.ndarray) -> None:
        """The first r = A^H y has mean square tau (1 + M/N) if the singular values are those of chance."""
        m, n = self.m, self.n
        self.regular = growth.mean() < (1 + m / n) * (1.1 + 4 * np.sqrt(2 / (min(m, n) * len(growth))))
        if self.picky and not self.regular:
            raise UnfitMatrix
