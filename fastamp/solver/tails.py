"""The small coefficients of a compressible x, under orthogonal rows.

Such rows turn them into white noise, so no likelihood can tell them from it and EM leaves them out of x.
Their energy is extrapolated instead, from the power law by which the visible coefficients grow in number.
"""

import math

import numpy as np

from fastamp.kernels.layout import chunked
from fastamp.kernels.vector import energy
from fastamp.priors import GaussianMixture
from fastamp.solver.linear import Orthogonal
from fastamp.solver.task import Answer, Task

_VISIBLE = 3  # deviations of r
_STEEPEST = 1.7  # at an index of 2 the extrapolated energy would be infinite


def credit(task: Task, answers: list[Answer]) -> list[Answer]:
    """Move the share of each residual that is owed to small coefficients into x."""
    step, (m, n), A = task.A.linear_step, task.A.shape, task.A.operator
    plain = task.noise_var is None and task.channel is None and not (task.nonnegative or task.shared_support)
    if not (plain and isinstance(step, Orthogonal) and task.prior == GaussianMixture()):
        return answers
    for y, answer in zip(task.y, answers, strict=True):
        prior, residual = answer.priors[0], answer.history[-1, 0]
        if answer.status != "converged" or len(prior.vars) == 1 or not 1e-10 < residual < 0.3:
            continue
        psi = answer.noise_var / step.d
        total = residual * energy(chunked(0, m), y[None])[0, 0] / (m * step.d)
        edge, size = _VISIBLE * math.sqrt((n / m - 1) * total + psi), abs(answer.x)
        counts = task.A.world.sum(np.array([1.0 * int((size > edge * k).sum()) for k in (1, 2, 4)]))
        near, far = np.log2((counts[:2] + 1) / (counts[1:] + 1)).tolist()
        # One steep power law must hold over both octaves, or x is merely sparse, in several sizes.
        if min(near, far + 0.3) < 0.9 or far > near + 0.7 + 1 / math.sqrt(counts[2] + 1):
            continue
        index = min(max(near, (near + far) / 2), _STEEPEST)
        share = min(float(counts[0]) / n * edge**2 * index / (2 - index) / psi, 0.95)
        x = answer.x[None]
        answer.x = (x + share / step.d * A.backward(y[None] - A.forward(x)))[0]
        answer.x_var += share * psi * (1 - share * m / n)
        answer.noise_var *= 1 - share
    return answers
