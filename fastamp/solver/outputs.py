"""The arrays of a run's answers, which are filled as problems end and put into the user's units together."""

import numpy as np

from fastamp.device import beside, kept_beside
from fastamp.operators.base import Array
from fastamp.solver.task import Task

# Once it has freed a block this large, glibc stops handing smaller ones back to the system. A repeated solve
# of moderate size would otherwise spend a quarter of its time on fresh pages.
np.empty(2**24, np.uint8)


class Outputs:
    """Blocks of x, its variance and the probability of zero, with a row for each problem of the task."""

    def __init__(self, task: Task, unit: np.ndarray) -> None:
        self.task, self.unit = task, unit
        self.blocks: list[Array] = []

    def store(self, problems: np.ndarray, *arrays: Array) -> list[tuple[Array, ...]]:
        """Each problem's rows, which hold their final values after `finish`."""
        y = self.task.y
        dtypes = y.dtype, y.real.dtype, y.real.dtype
        if len(problems) == len(y):
            self.blocks = [a.astype(dtype, copy=False) for a, dtype in zip(arrays, dtypes, strict=True)]
        else:
            shape = len(y), arrays[0].shape[1]
            self.blocks = self.blocks or [np.empty_like(y, dtype, shape=shape) for dtype in dtypes]
            for block, values in zip(self.blocks, arrays, strict=True):
                block[problems] = values
        x, x_var, off = self.blocks
        return [(x[t], x_var[t], off[t]) for t in problems.tolist()]

    def finish(self) -> None:
        if not self.blocks:
            return
        (x, x_var, off), norms, square = self.blocks, self.task.norms, abs(self.unit) ** 2
        rescale(x, self.unit, norms)
        x_var *= beside(x, square if norms is None else square / norms**2)
        if x_var.itemsize == 4:  # the square of a large x may not fit
            np.minimum(x_var, np.finfo(x_var.dtype).max, out=x_var)
        np.subtract(1, off, out=off)


def rescale(x: Array, unit: np.ndarray, norms: np.ndarray | None) -> Array:
    """Put a block of x into the user's units, in place."""
    x *= beside(x, unit)
    if norms is not None:
        x /= kept_beside(x, norms)
    return x
