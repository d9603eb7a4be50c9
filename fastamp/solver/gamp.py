"""Generalised approximate message passing (Rangan), with scalar variances and one EM update per step."""

import numpy as np

from fastamp.device import zeros
from fastamp.kernels.vector import combine, energy
from fastamp.solver.iteration import Iteration, Message, summed
from fastamp.solver.task import Answer, Task


class UnfitMatrix(Exception):
    """The first product showed that A does not act like a matrix with independent entries."""


class GAMP(Iteration):
    """z is Rangan's s over its mean precision `ts`: the residual with its Onsager correction."""

    name = "gamp"
    per_problem = (*Iteration.per_problem, "z", "spare_z", "ts", "gain")

    def __init__(self, task: Task, picky: bool = False) -> None:
        super().__init__(task, narrow=True)
        self.z, self.spare_z, self.ts = zeros(self.y), np.empty_like(self.y), np.zeros(self.one.shape)
        self.picky, self.regular = picky, None  # until the first step has seen A
        self.gain = self.one * (self.n / self.frobenius_sq)

    def step(self) -> None:
        A, y, x, r, z, z_old = self.A, self.y, self.x, self.spare, self.spare_z, self.z
        r_old, _, prior, psi, channel, _ = self.message
        self.spare, self.spare_z, self.z = r_old, z_old, z
        one, gain, m, first = self.one, self.gain, self.m, self.regular is None
        tp = self.x_var * (self.frobenius_sq / (m * self.n))

        if channel is None:
            combine(self.m_chunks, tp * self.ts, z, one, y, start=z_old)
            if len(x) == 1 and hasattr(A, "sweep"):
                A.sweep(x, z, r)
            else:
                z -= 0 if first and self.level is None else A.forward(x)
                A.backward(z, r)
        else:
            p = A.forward(x)
            combine(self.m_chunks, one, p, -tp * self.ts, z_old)
            ts, psi, channel = channel.score(y, p, tp, psi, self.learn_noise, z)
            A.backward(z, r)
        power = combine(self.n_chunks, gain, r, one, x, measure=first)
        if self.damped:
            self.damp(self.m_chunks, z, z_old)
            self.damp(self.n_chunks, r, r_old)

        # z's own variance stands in for tp + psi, which it equals at EM's fixed point.
        residual = energy(self.m_chunks, z) / m
        total = np.maximum(residual, self.floor)
        if channel is None:
            if self.learn_noise:
                psi = np.maximum(total - tp, 0.01 * total)
            else:
                total = np.maximum(total, tp + psi)
            ts = 1 / total
        else:  # a few measurements may carry most of z, so its variance is a noisy guide
            total = np.maximum(total, 1 / ts)
        if first and self.recentre(r, gain * total):
            self.spare = r
            return self.step()
        tau, self.ts = gain * total, ts
        if self.level is not None:
            self.level.restore(self.task, r, x, tau)
        if first:
            self._check_matrix(self.world.sum(power) / (self.n * tau))
        x_var, change, prior = prior.denoise(r, tau, x)
        self.x_var, self.change = summed(x_var), summed(change)
        self.message = Message(r, tau, prior, psi, channel, residual)

    def trusts(self, answer: Answer) -> bool:
        """On another matrix, a fixed point means nothing unless it is a sparse fit."""
        residual, plain = answer.history[-1, 0], self.learn_noise and self.task.channel is None
        # Noise hides a wrong spectrum from the first step. A run then fits it exactly, or does worse than 0.
        fitted_noise = residual < 1e-10 and answer.load > 0.95 and self.m <= self.n
        if plain and (fitted_noise or residual > 1.15):
            return False
        return bool(self.regular) or (residual < 0.05 and 0 < answer.load < 0.7)

    def _check_matrix(self, growth: np.ndarray) -> None:
        """The first r = A^H y has mean square tau (1 + M/N) if the singular values are those of chance."""
        m, n = self.m, self.n
        margin = 1.1 + 4 * (2 / (min(m, n) * len(growth))) ** 0.5
        self.regular = bool(growth.sum() < len(growth) * (1 + m / n) * margin)
        self.regular &= self.picky or self.task.A.regular
        if self.picky and not self.regular:
            raise UnfitMatrix
