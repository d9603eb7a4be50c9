"""Noise that has passed for small entries of x.

Under orthogonal rows, a spike plus noise gives the same y as a narrow Gaussian with less noise, and EM may
drift to the latter. The peak of r around zero is then wider than tau. The sparse reading is tried with that
excess counted as noise.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from fastamp.kernels.histogram import histogram
from fastamp.kernels.layout import MEAN_IM, MEAN_RE, VAR, WEIGHT
from fastamp.solver.iteration import Message
from fastamp.solver.loop import run
from fastamp.solver.mixture import Mixture
from fastamp.solver.selection import select
from fastamp.solver.task import Answer, Task
from fastamp.solver.vamp import VAMP

_MARGIN = 0.006  # nats per measurement: the cost of a noise variance that is 15 % off


def solve(task: Task) -> list[Answer]:
    """VAMP's answers, but for those that a sparse x with more noise explains as well."""
    answers = run(first := _Watched(task))
    rows = np.flatnonzero(first.hidden).tolist()
    if not rows or any(answer.status == "stopped" for answer in answers):
        return answers
    noises = np.array([[answers[t].noise_var + first.hidden[t]] for t in rows])
    for t, new in zip(rows, run(VAMP(replace(task.take(rows), noise_var=noises))), strict=True):
        # Other rows than orthogonal ones can tell the two readings apart.
        as_good = first.regular or new.evidence > answers[t].evidence - _MARGIN * first.m
        if new.status == "stopped":
            answers[t].status = "stopped"
        elif new.status == "converged" and as_good:
            answers[t] = new
    return answers


class _Watched(VAMP):
    """It looks at each problem's last r, and notes the noise variance that is `hidden` in x."""

    def __init__(self, task: Task) -> None:
        super().__init__(task)
        self.hidden = np.zeros(len(task.y))
        plain = self.learn_noise and task.channel is None and len(task.chunks.sizes) == 1
        self.watching = plain and isinstance(prior := self.message.prior, Mixture) and prior.may_be_empty

    def answers(self, message: Message, rows: Any) -> list[Answer]:
        if self.watching:
            for row in np.arange(len(self.rows))[rows].tolist():
                self.hidden[self.rows[row]] = self._excess(message, row) * abs(self.unit[row, 0]) ** 2
        return super().answers(message, rows)

    def _excess(self, message: Message, row: int) -> float:
        r, tau, prior, psi, _, residual = message
        rows, theta = np.array([row]), prior.theta[row : row + 1]
        sparse = theta[0, 0, 0, WEIGHT] > 0.5 and self._stands_clear(theta, tau[row, 0])
        if sparse or residual[row, 0] < 1e-10 * self.power[row, 0]:
            return 0.0
        bins = self.world.sum(histogram(prior.family.chunks.coarse, rows, r, tau))[0, 0]
        counts, _, _, squares = bins[bins[:, 0] > 0].T
        width = _peak_width(counts, squares / counts, self.task.c)
        excess = (width - tau[row, 0]) * self.frobenius_sq / self.m
        if not 0.15 * psi[row, 0] < excess < self.power[row, 0]:
            return 0.0
        theta, _ = select(prior.family, rows, r, 0 * tau + width, theta.copy(), prior.rules[rows], None)
        return excess * self._stands_clear(theta, width)

    def _stands_clear(self, theta: np.ndarray, tau: float) -> bool:
        """Whether a gap parts x's entries from the noise. Heavy tails have small ones of every size."""
        slabs = theta[0, 0, 1:]
        sizes = (slabs[:, MEAN_RE] ** 2 + slabs[:, MEAN_IM] ** 2 + slabs[:, VAR]) / tau
        weights = slabs[:, WEIGHT] * (sizes > 0.3)  # the rest are part of the peak
        gap = min(12 + 600 / (weights.sum() * self.n), 30)  # a few entries leave one by chance
        return bool(weights.any() and (sizes[weights > 0] > gap).all())


def _peak_width(counts: np.ndarray, squares: np.ndarray, c: float) -> float:
    """The variance of the peak at zero. A Gaussian window as wide as the peak halves it."""
    width = counts @ squares / counts.sum()
    for _ in range(40):
        window = counts * np.exp(-c / width * squares)
        width = 2 * (window @ squares) / window.sum()
    return 1.02 * width  # too little would bring the narrow Gaussian back, while too much costs little
