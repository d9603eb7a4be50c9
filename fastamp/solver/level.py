"""The mean of x, which a matrix may pass with another gain than that of a direction picked by chance.

A transform's DC row, or a part that all rows share, multiplies it by N/M, and without that row the gain is 0.
Where x has a mean, all of r is then shifted, and the prior would chase the shift.
"""

from typing import Any, NamedTuple

import numpy as np

from fastamp.device import beside, row_sums, to_host, zeros
from fastamp.operators.base import Array, Operator
from fastamp.solver.task import Task


class Level(NamedTuple):
    """(T, 1) arrays, which are zero for the problems that need no correction."""

    start: np.ndarray  # the constant x that fits y best
    excess: np.ndarray  # the share of each step's mean that is too much
    blind: np.ndarray  # 1 if only the zeros of x tell its mean

    @classmethod
    def of(cls, task: Task, operator: Operator, y: Array, r: Array, tau: np.ndarray) -> "Level | None":
        """From the first r, which spares most problems the product of `operator` with a constant."""
        (m, n), A = task.A.shape, task.A
        score = abs(_mean(task, r)) ** 2 * n / tau
        # A channel may have taken the one large measurement for an outlier.
        shifted, blind = (score > 9) | (task.channel is not None), score < 1e-6
        if blind.any():
            blind &= abs(_peak(task, r, tau)) ** 2 * n > 12 * tau
        if not (shifted | blind).any():
            return None
        if (key := ("level", type(operator), y.dtype)) not in A.derived:
            A.derived[key] = _image_of_ones(operator, y, r).astype(np.result_type(y.dtype, float))
        image = beside(y, A.derived[key])
        power = to_host(row_sums(abs(image) ** 2)).item()
        gain = min(power / A.frobenius_sq, 1 + n / m)
        if gain < 1e-6:
            return cls(0 * tau, 0 * tau, 1.0 * blind)
        if gain < 1.2 + 4 / m**0.5:
            return None
        overlap = to_host(row_sums(y * image.conj()))
        return cls(shifted * overlap / power, shifted * (1 - 1 / gain), 0 * tau)

    def restore(self, task: Task, r: Array, origin: Array, tau: np.ndarray) -> None:
        """Correct r, which is a step from `origin`."""
        if self.blind.any():
            shift = self.blind * _peak(task, r, tau)
        else:
            shift = self.excess * (_mean(task, r) - _mean(task, origin))
        r -= beside(r, shift.astype(r.dtype))


def _image_of_ones(operator: Operator, y: Array, r: Array) -> Array:
    ones = np.ones_like(r[:1])
    if not hasattr(operator, "sweep"):
        return operator.forward(ones)
    operator.sweep(-ones, image := zeros(y[:1]), ones)  # it reads the narrow copy, and wakes no BLAS threads
    return image


def _mean(task: Task, block: Array) -> Any:
    return task.A.world.sum(to_host(row_sums(block))) / task.A.shape[1]


def _peak(task: Task, r: Array, tau: np.ndarray) -> Any:
    """Where the zeros of x lie in r. A window as wide as their noise sees half of their shift."""
    window = np.exp(abs(r) ** 2 * beside(r, (-task.c / tau).astype(r.real.dtype)))
    return 2 * _mean(task, window * r) / (_mean(task, window) + 1e-30)
