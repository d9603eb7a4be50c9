"""The rival to every sparse support: a Gaussian prior on all columns, which a chain is slow to reach."""

import numpy as np

from fastamp.kernels.gibbs import Model
from fastamp.solver.support import Average

_SNR = np.geomspace(1, 1e10, 61)  # equally likely beforehand


def ridge(model: Model, columns: np.ndarray | None, shape: np.ndarray) -> Average:
    """The posterior with prior variances in proportion to `shape`, at the median signal-to-noise ratio.

    The unit-norm `columns`, one per row, are given where they make the smaller Gram matrix.
    """
    root, c, m = np.sqrt(shape / shape.sum()), model.c, model.rows
    if columns is None:
        d, V = np.linalg.eigh(root[:, None] * model.gram[:, :-1] * root)
    else:
        B = root[:, None] * columns.conj()
        d, U = np.linalg.eigh(B.conj().T @ B)
        V = B @ U / np.sqrt(np.maximum(d, 1e-14))
    d, V = d[d > 1e-14], V[:, d > 1e-14]
    z, ratio = V.conj().T @ (root * model.gram[:, -1]), m * _SNR
    inverse = 1 / (d + 1 / ratio[:, None])
    misfit = np.maximum(1 - inverse @ abs(z) ** 2, m * model.exact)
    noise = np.full(len(ratio), max(model.noise, model.exact)) if model.noise else misfit / m
    logs = -c * (misfit / noise + m * np.log(np.pi * noise / c) + np.log1p(np.outer(ratio, d)).sum(1))
    total = np.cumsum(np.exp(logs - logs.max()))
    i = np.searchsorted(total, 0.501 * total[-1])
    x = V @ (inverse[i] * z)
    x_var = noise[i] * ratio[i] * np.maximum(1 - abs(V) ** 2 @ (d * inverse[i]), 0)
    residual, score = misfit[i] - np.vdot(x, x).real / ratio[i], logs.max() + np.log(total[-1] / len(total))
    return Average(root * x, root**2 * x_var, np.ones(len(x)), residual, score, noise[i], 0.0)
