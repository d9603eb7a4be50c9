"""A long convolution with a short kernel, searched one window at a time so that the cost is linear in N."""

from typing import Any

import numpy as np

from fastamp.operators.base import Operator
from fastamp.operators.dense import Dense
from fastamp.solver import sbl
from fastamp.solver.support import Tick

CROWD = 1200  # with fewer non-zeros than this, one search over all of x is quicker
_LONG, _CORE, _WIDEST = 2**14, 640, 256


def reach(A: Operator) -> np.ndarray | None:
    """The lags from the kernel's first tap to its last, if A is such a convolution."""
    n, kernel = A.shape[1], getattr(A, "kernel", None)
    if kernel is None or kernel.ndim != 1 or n <= _LONG:
        return None
    lags = (np.flatnonzero(abs(kernel) > 1e-15 * abs(kernel).max()) + n // 2) % n - n // 2
    return np.arange(lags.min(), lags.max() + 1) if np.ptp(lags) < _WIDEST else None


def solve(A: Operator, y: np.ndarray, lags: np.ndarray, tick: Tick, **given: Any) -> sbl.Posterior:
    """Each window's rows are fitted by all the columns that touch them, and only its core is kept."""
    n, margin = len(y), len(lags) + 32
    rows = np.arange(lags[0] - margin, _CORE + lags[-1] + margin)
    columns = np.arange(rows[0] - lags[-1], rows[-1] - lags[0] + 1)
    block = A.columns(np.zeros(1, int))[0][(rows[:, None] - columns) % n]
    seen = np.linalg.norm(block, axis=0) > 1e-8 * np.linalg.norm(block, axis=0).max()
    window, columns = Dense(np.ascontiguousarray(block[:, seen])), columns[seen]

    x, x_var, prob = np.zeros_like(y, float if given["nonnegative"] else None), np.zeros(n), np.zeros(n)
    history, evidence, converged = [], 0.0, True
    for first in range(0, n, _CORE):
        part = sbl.solve(window, y[(first + rows) % n], **given)
        core = (columns >= 0) & (columns < min(_CORE, n - first))
        for whole, values in zip((x, x_var, prob), part[:3], strict=True):
            whole[first + columns[core]] = values[core]
        evidence, converged = evidence + part.evidence * core.sum() / len(rows), converged and part.converged
        history.append(part.history[-1] if part.history else (0.0, 0.0))
        if tick(*history[-1]):
            converged = False
            break
    rate, noise_var = given["rate"] or prob.mean(), given["noise_var"] or np.mean(history, axis=0)[1]
    var = given["var"] or np.sum(abs(x - prob * part.mean) ** 2 + x_var) / max(prob.sum(), 1)
    return sbl.Posterior(x, x_var, prob, rate, part.mean, var, noise_var, evidence, converged, history)
