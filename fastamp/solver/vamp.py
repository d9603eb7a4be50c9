"""Vector approximate message passing (Rangan, Schniter and Fletcher), with the noise learned."""

from typing import Any

import numpy as np

from fastamp.channels import Outliers
from fastamp.device import zeros
from fastamp.kernels.vector import combine, energy
from fastamp.solver.iteration import Iteration, Message, summed
from fastamp.solver.linear import Orthogonal
from fastamp.solver.task import Answer, Task


class VAMP(Iteration):
    """The denoiser's message (r2, v) and the linear step's message (r, tau) take turns."""

    name = "vamp"
    linear: Any = None
    p: Any
    per_problem = (*Iteration.per_problem, "r2", "z", "linear", "p", "tp")

    def __init__(self, task: Task) -> None:
        self.linear_step = task.A.linear_step
        self.regular = isinstance(self.linear_step, Orthogonal)
        super().__init__(task, narrow=self.regular)
        self.r2, self.z = zeros(self.x), self.y.copy()
        self.damping *= self.linear_step.damping
        self.tolerance *= self.linear_step.tolerance
        self.p, self.tp = None if task.channel is None else zeros(self.y), self.power

    def step(self) -> None:
        A, x, r2, z, r, n = self.A, self.x, self.r2, self.z, self.spare, self.n
        r_old, tau_old, prior, psi, channel, _ = self.message
        one, first, self.spare = self.one, self.linear is None, r_old

        if first:
            v = self.x_var / n
        else:
            alpha = np.minimum(np.maximum(self.x_var / (n * tau_old), 0.1 / n), 1 - 1e-6)
            v = tau_old * alpha / (1 - alpha)
            combine(self.n_chunks, 1 / (1 - alpha), r2, -alpha / (1 - alpha), r_old, start=x)
            A.forward(r2, z)
            combine(self.m_chunks, -one, z, one, self.y)

        noise, memory = np.maximum(psi, 0.1 * self.floor), None if first else self.linear.memory
        if channel is None:
            self.linear = gain, tau, psi, v, residual, *_ = self.linear_step(
                A, z, noise, v, self.learn_noise, r, memory
            )
            combine(self.n_chunks, gain, r, one, r2)
            psi = psi if self.learn_noise else self.message.psi
        else:
            tau, psi, channel, residual = self._through_channel(r, v, memory)
        tau = np.maximum(tau, self.floor * (0.1 * n / self.frobenius_sq))
        if first and self.recentre(r, tau):
            self.linear, self.spare, r2[...] = None, r, x
            fit = A.forward(r2)
            z[...] = self.y - fit
            if channel is not None:
                self.p, self.tp = fit, self.x_var * (self.frobenius_sq / (n * self.m))
            return self.step()
        if self.level is not None:
            self.level.restore(self.task, r, r2, tau)

        if self.damped and not first:
            self.damp(self.n_chunks, r, r_old)
            tau = (self.damping * np.sqrt(tau) + (1 - self.damping) * np.sqrt(tau_old)) ** 2
        x_var, change, prior = prior.denoise(r, tau, x)
        self.x_var, self.change = summed(x_var), summed(change)
        self.message = Message(r, tau, prior, psi, channel, residual)

    def trusts(self, answer: Answer) -> bool:
        """A run that leaves far more of y unexplained than x = 0 does has only got stuck."""
        return self.task.channel is not None or answer.history[-1, 0] < 3

    def evidence(self, rows: Any, log_z: np.ndarray) -> np.ndarray | None:
        """The free energy of expectation consistency: both factors' log Z, less that of their overlap."""
        if self.message.channel is not None:
            return None
        c, tau, v = self.task.c, self.message.tau[rows], self.linear.v[rows]
        gap = combine(self.n_chunks, self.one, self.spare, -self.one, self.r2, self.message.r, measure=True)[
            rows
        ]
        overlap = self.world.sum(gap) / (tau + v) + self.n * np.log1p(v / tau)
        return log_z + c * (overlap - self.linear.fit[rows] - self.m * np.log(np.pi / c))[:, 0]

    def _through_channel(self, r: Any, v: np.ndarray, memory: Any) -> tuple[Any, ...]:
        """The channel turns (p, tp) into Gaussian data for the linear step, which returns a new (p, tp)."""
        A, p, tp, z, one, n = self.A, self.p, self.tp, self.z, self.one, self.n
        data = np.empty_like(p)
        ts, psi, channel = self.message.channel.score(self.y, p, tp, self.message.psi, self.learn_noise, data)
        residual = energy(self.m_chunks, data) / self.m
        noise = np.maximum(1 / ts - tp, np.maximum(0.01 * tp, self.floor))
        data += p
        z += data - self.y
        # Under orthogonal rows, noise that the channel misses would otherwise pass for small entries of x.
        learn = self.regular and self.learn_noise and isinstance(self.task.channel, Outliers)
        self.linear = gain, tau, noise, v, *_ = self.linear_step(A, z, noise, v, learn, r, memory)

        share = v / (tau + v)  # v Gamma
        beta = np.minimum(share * n / self.m, 1 - 1e-6)
        posterior = A.forward(r)  # to be A (r2 + share gain u), less the data
        combine(self.m_chunks, share * gain, posterior, -one, z)
        combine(self.m_chunks, 1 / (1 - beta), posterior, one, data)
        self.damp(self.m_chunks, posterior, p)
        self.p, step = posterior, self.damping
        self.tp = (step * np.sqrt(noise * beta / (1 - beta)) + (1 - step) * np.sqrt(tp)) ** 2
        combine(self.n_chunks, gain, r, one, self.r2)
        return tau, psi, channel, residual
