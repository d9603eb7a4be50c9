"""The original AMP (Donoho, Maleki and Montanari), whose fixed points minimise the LASSO's objective."""

from typing import Any

import numpy as np

from fastamp.kernels.lasso import MOVED, SIZE, THRESHOLD, shrink
from fastamp.kernels.threads import parallel
from fastamp.kernels.vector import combine, energy
from fastamp.solver.iteration import Iteration, Message
from fastamp.solver.stopping import CONVERGED, RUNNING, STALLED
from fastamp.solver.task import Answer, Task

_PATIENCE = 12  # iterations in which the squared step must halve


class SoftAMP(Iteration):
    """z is the residual with its Onsager correction. It ends at steps of `tolerance` times alpha."""

    name = "amp"
    per_problem = (*Iteration.per_problem, "z", "alpha", "state", "mark", "waited")

    def __init__(self, task: Task, alpha: np.ndarray, tolerance: float) -> None:
        super().__init__(task, narrow=True)
        self.z, self.gain, self.tolerance = np.zeros_like(self.y), self.n / self.frobenius_sq, tolerance
        self.alpha = self.gain * alpha[:, None] / abs(self.unit)
        self.state = np.zeros((len(alpha), 3))
        self.state[:, THRESHOLD] = self.alpha[:, 0] + np.sqrt(self.n / self.m)
        self.mark, self.waited = np.full(len(alpha), np.inf), np.zeros(len(alpha), int)

    def step(self) -> None:
        A, x, z, r, one = self.A, self.x, self.z, self.spare, self.one
        onsager = 1 - self.alpha / self.state[:, THRESHOLD, None]
        combine(self.m_chunks, onsager, z, one, self.y)
        if len(x) == 1 and hasattr(A, "sweep"):
            A.sweep(x, z, r)
        else:
            z -= A.forward(x)
            A.backward(z, r)
        combine(self.n_chunks, self.gain * one, r, one, x)
        parallel(shrink, len(x), r.nbytes, r, self.alpha, self.m, x, self.state)
        residual = energy(self.m_chunks, z) / self.m
        self.message = Message(r, self.gain * residual, None, residual * (1 - onsager), None, residual)

    def judge(self, memory: np.ndarray, verdicts: np.ndarray) -> int:
        """These verdicts only end the run. Whether x is the minimiser is checked afterwards."""
        moved, size = self.state[:, MOVED], self.state[:, SIZE]
        better = moved < 0.5 * self.mark
        self.mark, self.waited = np.where(better, moved, self.mark), np.where(better, 0, self.waited + 1)
        # The step is spread over the non-zeros, whose number is M times the Onsager coefficient.
        count = 1 + self.m * (1 - self.alpha[:, 0] / self.state[:, THRESHOLD])
        settled = moved <= self.tolerance**2 * np.minimum(count * self.alpha[:, 0] ** 2, size)
        lost = (self.waited > _PATIENCE) | ~(moved < 100 * self.mark)
        verdicts[:] = np.where(settled, CONVERGED, np.where(lost, STALLED, RUNNING))
        return int(verdicts.max())

    def widen(self) -> bool:
        """Here rounding shows in the steps, long before it does in the residual."""
        if not self.rounding or not (self.state[:, MOVED] < 10 * self.rounding * self.state[:, SIZE]).any():
            return False
        self.rounding, self.mark = np.inf, np.full_like(self.mark, np.inf)
        return super().widen()

    def answers(self, message: Message, rows: Any) -> list[Answer]:
        return [Answer(x, None, None, [], 0.0) for x in self.estimate(self.x[rows], self.unit[rows])]

    def _prior(self) -> None:
        return None
