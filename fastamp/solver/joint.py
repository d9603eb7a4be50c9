"""One support for several problems on coherent columns, by a search under the Bernoulli-Gaussian evidence."""

from functools import cache

import numpy as np
from scipy.special import softmax

from fastamp.priors import BernoulliGaussian, GaussianMixture, one_gaussian
from fastamp.solver.task import Answer, Task

_LARGEST = 64  # columns in a support; the cost grows as the fourth power of their number


def applies(task: Task) -> bool:
    """Whether the search is affordable, and can honour all that was given."""
    free = (
        task.prior in (GaussianMixture(), BernoulliGaussian())
        and task.channel is None
        and not task.nonnegative
    )
    return task.shared_support and free and task.A.world.size == 1 and task.A.shape[1] <= 2**14


def search(task: Task) -> list[Answer]:
    """Add, swap and drop columns until none gains, and return the posterior on that support."""
    A, y, energies = task.A.operator, task.y.astype(np.result_type(task.y, float)), task.A.survey.energies
    if not task.A.explicit:  # the survey is then an estimate
        blocks = np.array_split(np.arange(len(energies)), len(energies) // 64 + 1)
        energies = np.concatenate([np.sum(abs(A.columns(index)) ** 2, 1) for index in blocks])
    noise_var = task.noise_var is not None and float(task.noise_var.mean())
    (count, m), n, c = y.shape, A.shape[1], task.c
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
    history = []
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
        history.append((left / (y.size * power), psi))
        state = sorted(support), round(np.log(psi), 2)
        if settled := state == before or len(support) > _LARGEST:
            break
        before, phi = state, np.mean(abs(mean) ** 2) + x_var[support].mean() if support else phi
        psi = noise_var or max(left / (count * (m - used)), 1e-12 * power)

    priors = [one_gaussian(task.prior, len(support) / n, 0.0, float(phi))] * len(task.chunks.sizes)
    rest = x_var.astype(task.y.real.dtype), np.minimum(prob, 1).astype(task.y.real.dtype), priors, float(psi)
    status = "converged" if settled and len(support) <= _LARGEST else "stalled"
    # Message passing is no rival on such columns, so its evidence is not weighed.
    return [
        Answer(row, *rest, status=status, method="sbl", history=np.array(history), evidence=np.inf)
        for row in x.astype(task.y.dtype)
    ]
