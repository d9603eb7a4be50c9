"""The LASSO, as users call it."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from fastamp import checks
from fastamp.device import adopted, on_gpu, refuse
from fastamp.kernels.layout import chunked
from fastamp.result import ConvergenceWarning, Result
from fastamp.solver.penalised import Minimiser
from fastamp.solver.posing import pose
from fastamp.solver.task import Task


def lasso(A: Any, y: Any, alpha: Any, *, max_iter: int = 100_000) -> Result:
    """Minimise 0.5 |y - A x|^2 + alpha |x|_1 by the original AMP, with a soft threshold.

    Coordinate descent and Newton's method take over where they are quicker, or where AMP does not settle.

    Parameters
    ----------
    A : (M, N) array, sparse matrix or operator
        As for `recover`. It may be complex, and may come from `prepare`.
    y : (M,) or (M, T) array
        The measurements, with one problem per column.
    alpha : float or (T,) array
        The penalty, above 0. It is M times scikit-learn's. From max |A^H y| upwards, x is zero.
    max_iter : int
        The most steps for one problem. On an operator, each takes about two products.

    Returns
    -------
    Result
        `converged` says that x meets the optimality (KKT) conditions to 1e-5 alpha. `prior` is
        None, `support_prob` is 1 on the non-zeros, and `method` lists what was run.

    Examples
    --------
    >>> lasso(np.eye(3), [3.0, 0.5, -2.0], alpha=1).x
    array([ 2.,  0., -1.])
    """
    if not (isinstance(max_iter, int | np.integer) and max_iter >= 1):
        raise ValueError(f"max_iter must be a whole number of at least 1, not {max_iter!r}")
    if on_gpu(adopted(y, "y")):
        raise refuse("lasso")
    with np.errstate(all="ignore"):
        posed = replace(pose(A, y), labels=None)
        count = len(posed.y)
        task = Task(
            A=posed.A,
            y=posed.y,
            problems=np.arange(count),
            chunks=chunked(*posed.offsets),
            prior=None,
            noise_var=None,
            channel=None,
            nonnegative=False,
            shared_support=False,
            max_iter=max_iter,
            monitor=None,
            grouped_by_user=False,
        )
        result = replace(posed.result(Minimiser(task, _penalties(alpha, count)).solve()), prior=None)
    if unsettled := count - np.count_nonzero(result.converged):
        which = f"{unsettled} of {count} columns" if posed.batch else "The run"
        message = f"{which} did not reach the minimiser, and x is the last iterate. Raise max_iter or alpha."
        warnings.warn(message, ConvergenceWarning, stacklevel=2)
    return result


def _penalties(alpha: Any, count: int) -> np.ndarray:
    array = checks.numeric(alpha, "alpha")
    if array.shape not in ((), (count,)):
        raise ValueError(f"alpha must be one number or one per column of y ({count}), not {array.shape}")
    if array.dtype.kind == "c" or array.min() < 0:
        raise ValueError(f"alpha must be real and above 0, not {alpha!r}")
    if not array.all():
        raise ValueError(
            "alpha must be above 0, since the minimiser at 0 need not be unique. Use numpy.linalg.lstsq for "
            "least squares, or a tiny alpha for basis pursuit."
        )
    return np.full(count, array, float)
