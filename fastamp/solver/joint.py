"""One support for several problems on coherent columns, by a search under the Bernoulli-Gaussian evidence."""

from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from fastamp.operators.base import Operator

_ROUNDS = 30


class Joint(NamedTuple):
    """The posterior given one support. Its evidence serves only to compare supports."""

    x: np.ndarray  # (T, N)
    x_var: np.ndarray
    support_prob: np.ndarray
    var: float
    noise_var: float
    evidence: float
    settled: bool


def search(A: Operator, energies: np.ndarray, y: np.ndarray, starts: Iterable[Iterable[int]], noise_var: float | None) -> Joint:
    """The best that is reached from any start. `energies` are the columns' squared norms, and y is (T, M)."""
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

    def climb(support: list[int]) -> Joint:
        phi, psi, before = m * power / energies.mean() / max(len(support), 1), noise_var or power / 10, None
        for _ in range(_ROUNDS):
            # Each member in turn gives way to the best column, or to none. The last turn may add one.
            prob = np.zeros(n)
            for member in [*support, None][: min(m, n) - 1]:
                support = [j for j in support if j != member]
                gain = gains(support, psi, phi)
                support += [int(gain.argmax())] * bool(gain.max() > 0)
                prob += softmax(np.append(gain, 0))[:n]

            _, covariance, mean = posterior(support, psi / phi)
            x, spread = np.zeros((count, n), y.dtype), psi * covariance.diagonal().real
            x[:, support] = mean.T
            left, used = np.sum(abs(y - A.forward(x)) ** 2), len(support) - spread.sum() / phi
            fit = (left / psi + np.sum(abs(mean) ** 2) / phi) / count + m * np.log(psi)
            fit -= np.linalg.slogdet(covariance * (psi / phi))[1]
            state = sorted(support), round(np.log(psi), 2)
            if settled := state == before:
                break
            before, phi = state, np.mean(abs(mean) ** 2) + spread.mean() if support else phi
            psi = noise_var or max(left / (count * (m - used)), 1e-12 * power)
        x_var = np.zeros(n)
        x_var[support] = spread
        odds = np.log((n - np.arange(len(support))) / np.arange(1, len(support) + 1)).sum()
        return Joint(x, x_var, np.minimum(prob, 1), float(phi), float(psi), -c * count * fit - odds, settled)

    return max((climb(list(start)) for start in starts), key=lambda found: found.evidence)
