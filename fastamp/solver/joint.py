"""One support for several problems on coherent columns, by a search under the Bernoulli-Gaussian evidence."""

from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from fastamp.operators.base import Operator

_LARGEST = 64  # columns in a support; the cost grows as the fourth power of their number


class Joint(NamedTuple):
    """The posterior given one support."""

    x: np.ndarray  # (T, N)
    x_var: np.ndarray
    support_prob: np.ndarray
    var: float
    noise_var: float
    settled: bool


def search(A: Operator, energies: np.ndarray, y: np.ndarray, noise_var: float | None) -> Joint:
    """Columns are added, swapped and dropped until none gains. `energies` are the columns' squared norms, and y is (T, M)."""
    (count, m), n, c = y.shape, A.shape[1], 1.0 if y.dtype.kind == "c" else 0.5
    matched, power = A.backward(y).T, np.vdot(y, y).real / y.size

    @cache
    def overlaps(j: int) -> np.ndarray:
        return A.backward(A.columns(np.array([j])).astype(y.dtype))[0]

    def posterior(support: list[int], ratio: float) -> tuple[np.ndarray, ...]:
        """A^H A_S, the covariance over psi, and the mean, for ratio = psi / phi."""
        cross = np.array([overlaps(j) for j in support], y.dtype).reshape(-1, n).T
        covariance = np.linalg.inv(cross[support] + ratio * np.eye(len(support)))
        return cross, covariance, covariance @ matched[support]

    def gains(support: list[int], psi: float, phi: float) -> np.ndarray:
        """What adding each column would gain."""
        cross, covariance, mean = posterior(support, psi / phi)
        sparsity = np.maximum(energies - np.sum((cross @ covariance) * cross.conj(), 1).real, 0) / psi
        quality = np.sum(abs(matched - cross @ mean) ** 2, 1) / psi**2
        gain = c * (quality * phi / (1 + phi * sparsity) - count * np.log1p(phi * sparsity))
        gain[support] = -np.inf
        return gain - np.log((n - len(support)) / (len(support) + 1))

    support: list[int] = []
    phi, psi, before = m * power / energies.mean(), noise_var or power / 10, None
    for _ in range(2 * _LARGEST):
        # Each member in turn gives way to the best column, or to none. The last turn may add one.
        prob = np.zeros(n)
        for member in [*support, None][: min(m, n) - 1]:
            support = [j for j in support if j != member]
            gain = gains(support, psi, phi)
            support += [int(gain.argmax())] * bool(gain.max() > 0)
            prob += softmax(np.append(gain, 0))[:n]

        _, covariance, mean = posterior(support, psi / phi)
        x, x_var = np.zeros((count, n), y.dtype), np.zeros(n)
        x[:, support], x_var[support] = mean.T, psi * covariance.diagonal().real
        left, used = np.sum(abs(y - A.forward(x)) ** 2), len(support) - x_var.sum() / phi
        state = sorted(support), round(np.log(psi), 2)
        if settled := state == before or len(support) > _LARGEST:
            break
        before, phi = state, np.mean(abs(mean) ** 2) + x_var[support].mean() if support else phi
        psi = noise_var or max(left / (count * (m - used)), 1e-12 * power)
    return Joint(x, x_var, np.minimum(prob, 1), float(phi), float(psi), settled and len(support) <= _LARGEST)
