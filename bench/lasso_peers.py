"""The packaged LASSO solvers. `penalty` is the one in 0.5 |y - A x|^2 + penalty |x|_1."""

import numpy as np
import pylops
import scipy.sparse
import skglm
from sklearn import linear_model

from cases import nmse_db


def good_penalty(case, frobenius_sq):
    """Near the best for the speed cases. It uses the true noise, and so spares the peers their search."""
    return 0.9 * np.sqrt(case.noise_var * frobenius_sq / case.A.shape[1])


def with_sklearn(A, y, penalty):
    return linear_model.Lasso(penalty / len(y), fit_intercept=False, copy_X=False).fit(A, y).coef_.T


def with_skglm(A, y, penalty):
    model = skglm.Lasso(penalty / len(y), fit_intercept=False, tol=0.01 * penalty / len(y))
    return model.fit(A, y).coef_


def with_pylops(A, y, penalty, step=1.0, tol=5e-3):
    """FISTA. The step suits orthonormal rows, and a smaller tolerance no longer lowers the error there."""
    operator = pylops.aslinearoperator(A)
    scale = np.linalg.norm(y) * np.sqrt(step * A.shape[1] / A.shape[0])
    return pylops.optimization.sparsity.fista(
        operator, y, niter=2000, eps=2 * penalty, alpha=step, tol=tol * scale
    )[0]


def with_cross_validation(A, y):
    """What a user runs who does not know the penalty."""
    return linear_model.LassoCV(fit_intercept=False, n_jobs=-1).fit(A, y).coef_


def best_error(case):
    """LASSO's error in dB at the penalty that minimises it, which no user can know."""
    A = case.A.toarray() if scipy.sparse.issparse(case.A) else case.A
    if np.iscomplexobj(A):
        step, largest = np.linalg.norm(A, 2) ** -2, np.abs(A.conj().T @ case.y).max()
        penalties = largest * np.geomspace(1e-3, 0.3, 15)
        path = [with_pylops(pylops.MatrixMult(A, dtype=A.dtype), case.y, p, step, 1e-5) for p in penalties]
    else:
        unit = np.linalg.norm(case.y) / 1e3  # LARS stops at an absolute penalty
        path = unit * linear_model.lars_path(A, case.y / unit, method="lasso", max_iter=5 * len(A))[2].T
    return min(nmse_db(x, case.x) for x in path)
