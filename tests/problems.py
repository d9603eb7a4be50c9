"""Small problems, and the independent yardsticks that answers are held against."""

import warnings

import numpy as np
from scipy.sparse.linalg import LinearOperator
from sklearn.linear_model import lasso_path

from cases import explicit, nmse_db

SAME = -80  # dB


def small(seed=0, **changes):
    """100 x 200 Gaussian, 15 non-zeros, 40 dB."""
    return explicit(seed, **{"m": 100, "n": 200, "k": 15, "snr_db": 40} | changes)


def best_lasso_db(A, y, x):
    """The LASSO's error at the penalty that suits the truth best."""
    top = abs(A.T @ y).max() / len(y)
    with warnings.catch_warnings(action="ignore"):
        _, path, _ = lasso_path(A, y, alphas=top * np.geomspace(1, 1e-6, 40), max_iter=2000)
    return min(nmse_db(estimate, x) for estimate in path.T)


def oracle_db(A, y, x):
    """The error of least squares on the true support."""
    estimate, support = np.zeros_like(x), np.flatnonzero(x)
    estimate[support] = np.linalg.lstsq(A[:, support], y)[0]
    return nmse_db(estimate, x)


def foreign(A):
    return LinearOperator(A.shape, lambda x: A @ x, lambda s: A.conj().T @ s, dtype=A.dtype)
