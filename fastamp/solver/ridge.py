"""What a chain is slow to reach: a Gaussian prior on all columns, or on all that lie outside its support."""

import numpy as np

from fastamp.kernels.gibbs import Model
from fastamp.solver.support import Average

_SNR = np.geomspace(1, 1e10, 61)  # equally likely beforehand
_HALO = np.geomspace(0.3, 100, 12)  # its power over the noise's
_HALO_ODDS = -2.0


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


def halo(
    columns: np.ndarray, residual: np.ndarray, strong: np.ndarray, c: float
) -> tuple[np.ndarray, np.ndarray, float, float] | None:
    """Ridge regression of the residual on the weak `columns`, with the `strong` ones free to make room.

    Small coefficients colour the residual as A A^H does, where noise is white. If the evidence is for them,
    this returns what they add to x and to its variance, the residual's share of noise, and the log odds.
    """
    k = np.count_nonzero(strong)
    Q = np.linalg.qr(columns[strong].T, "complete").Q[:, k:]
    B = Q.conj().T @ columns.T
    gram, rest = B @ B.conj().T, Q.conj().T @ residual
    level = np.trace(gram).real / len(gram)
    if not level > 1e-12 * np.mean(abs(columns) ** 2):
        return None
    # A score test spares the factorisation: white noise has this mean gain, give or take `chance`.
    gain = np.vdot(rest, gram @ rest).real / np.vdot(rest, rest).real
    chance = np.linalg.norm(gram - level * np.eye(len(gram))) / (len(gram) * c**0.5)
    if not gain > level + 0.5 * chance:
        return None
    d, U = np.linalg.eigh(gram)
    z, ratio = U.conj().T @ rest, _HALO[:, None] / level
    colour = 1 + ratio * np.maximum(d, 0)
    noise, power = np.mean(abs(z) ** 2 / colour, axis=1), np.mean(abs(z) ** 2)
    logs = _HALO_ODDS - np.log(len(noise)) - c * np.log(colour * noise[:, None] / power).sum(1)
    odds = np.logaddexp.reduce(logs)
    if not odds > 0:
        return None
    weights = np.exp(logs - np.logaddexp(odds, 0))
    shift = B.conj().T @ (U @ (weights @ (ratio / colour) * z))
    shift[strong] -= np.linalg.lstsq(columns[strong].T, shift @ columns, rcond=1e-4)[0]
    spread = (weights * noise) @ ratio - ((weights * noise) @ (ratio**2 / colour)) @ abs(U.conj().T @ B) ** 2
    return shift, np.maximum(spread, 0) * ~strong, 1 + weights @ (noise / power - 1), np.logaddexp(odds, 0)
