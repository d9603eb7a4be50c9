"""Sparse Bayesian learning with a search over supports: the solver for coherent columns.

Each active coefficient has its own prior variance, as in Tipping's model, and a spike-and-slab prior
decides which are active. The answer is the posterior mean over the supports that a Gibbs sampler visits.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import xlogy

from fastamp.kernels.gibbs import Model
from fastamp.operators.base import Operator
from fastamp.solver.pool import WHOLE, Pool, Scout, gather
from fastamp.solver.support import Tick, average, search

_MAX_SUPPORT = 1500
_MAX_POOLS = 30
_MAX_SIDE = 2**23  # the scout holds some sixty vectors of each side's length


class Posterior(NamedTuple):
    """The posterior of x, and the prior and the noise behind it."""

    x: np.ndarray
    x_var: np.ndarray
    support_prob: np.ndarray
    rate: float
    mean: complex
    var: float
    noise_var: float
    evidence: float  # log p(y), less (log N)/2 for each learned parameter of the prior
    converged: bool
    history: list[tuple[float, float]]  # each round's mean squared residual and noise variance


def affordable(A: Operator) -> bool:
    """Whether a solve is cheap enough to try unasked."""
    return max(A.shape) <= 2**17 or (A.shape[0] * A.shape[1] <= 2**27 and max(A.shape) <= _MAX_SIDE)


def solve(
    A: Operator,
    y: np.ndarray,
    *,
    starts: Sequence[np.ndarray] = (),
    noise_var: float | None = None,
    rate: float | None = None,
    mean: complex | None = None,
    var: float | None = None,
    nonnegative: bool = False,
    tick: Tick | None = None,
) -> Posterior:
    """The posterior of a sparse x given y = A x + noise.

    `starts` are supports worth trying. Parameters that are given are held fixed; without `mean` the slab is
    centred on zero, and without `var` it has heavy tails. `tick` gets each round's mean squared residual
    and noise variance, and stops the solve by returning True.
    """
    m, n = A.shape
    if max(m, n) > _MAX_SIDE:
        raise ValueError(f'A is {m} x {n}, but method="sbl" takes at most {_MAX_SIDE} rows and columns')
    y = y.astype(np.result_type(y, A.dtype))
    real = nonnegative or y.dtype.kind != "c"
    split = 2 if real and y.dtype.kind == "c" else 1  # real numbers in each measurement of a real x
    c, rows = 0.5 if real else 1.0, split * m
    x = np.zeros(n, np.float64 if real else np.complex128)
    x_var, prob, history, stopped = np.zeros(n), np.zeros(n), [], False

    # The chains see y at unit norm and in a standard phase, so that their draws do not depend on either.
    size = float(np.linalg.norm(y))
    lead = np.vdot(np.random.default_rng(0).standard_normal(n), A.backward(y[None])[0])
    if not lead:  # A explains nothing of y
        noise = size**2 / m if noise_var is None else noise_var
        evidence = -c * rows * (np.log(np.pi * noise / split / c) + size**2 / m / noise) if noise else np.inf
        return Posterior(x, x_var, prob, rate or 0.0, mean or 0.0, var or 0.0, noise, evidence, True, [])
    unit = size if nonnegative else size * lead / abs(lead)
    target, power = y / unit, split * size**2

    def report(residual: float, noise: float) -> bool:
        nonlocal stopped
        if not stopped:
            history.append((residual * size**2 / m, noise * power))
            stopped = bool(tick and tick(*history[-1]))
        return stopped

    def describe(pool: Pool) -> Model:
        k, norms_sq = np.arange(min(len(pool.columns), _MAX_SUPPORT)), pool.norms**2
        if rate is None:  # the support's size has a prior in 1/(k + 1)^2
            odds = np.log((k + 1) / (n - k)) + 2 * np.log((k + 1) / (k + 2))
        else:
            odds = np.full(len(k), np.log(max(rate, 1e-300) / max(1 - rate, 1e-300)))
        # The signal is alike in (column norm) * x, or in x, or something between.
        shapes = (norms_sq / norms_sq.mean()) ** np.array([[0], [0.5], [1]] if var is None else [[1]])
        return Model(
            gram=pool.gram,
            near=pool.near(),
            shapes=shapes,
            mean=((mean or 0) * pool.norms / unit).astype(x.dtype),
            odds=odds,
            rows=rows,
            c=c,
            exact=max(1e-13, 10 * pool.rounding / rows),
            noise=0.0 if noise_var is None else max(noise_var / power, 1e-300),
            scale=0.0 if var is None else max(var * norms_sq.mean() / size**2, 1e-30),
            nonnegative=nonnegative,
        )

    starts = [np.unique(start) for start in starts if 0 < len(start) <= min(m, _MAX_SUPPORT)]
    scout = Scout(A, target, real) if n > WHOLE else None
    index = np.arange(n) if scout is None else scout.choose(None, np.empty(0, np.intp), x, np.inf)[0]
    pool, more = gather(A, target, np.unique(np.concatenate([index, *starts])), real), False
    for turn in range(_MAX_POOLS + 1):
        model = describe(pool)
        found = search(model, [np.flatnonzero(np.isin(pool.columns, start)) for start in starts], report)
        walker, now = found[0]
        if scout is None or stopped or not walker.settled:
            break
        x[:] = 0
        x[pool.columns] = now.x / pool.norms
        index, more = scout.choose(pool, walker.support, x, 2.5 * np.log(n) * now.noise_var / c)
        if (turn and not more) or turn == _MAX_POOLS:  # the first pool was chosen without a support
            break
        starts, pool = [pool.columns[walker.support]], gather(A, target, index, real, pool)
    if not stopped and walker.settled:
        now = average(found)
    full = len(walker.support) >= _MAX_SUPPORT or (
        scout is not None and 2 * len(walker.support) > len(pool.columns)
    )
    converged = walker.settled and not (stopped or more or full)

    x[:] = 0
    x[pool.columns], x_var[pool.columns] = now.x * unit / pool.norms, now.x_var * size**2 / pool.norms**2
    prob[pool.columns], noise, k = now.support_prob, now.noise_var * power, now.support_prob.sum()
    evidence = now.score + now.entropy - 2 * c * rows * np.log(size)
    if converged and now.noise_var < 1.5 * model.exact and len(walker.support) < rows:
        x, x_var, prob, exact_noise = _polish(
            A, y, pool.columns[walker.support], real, nonnegative, noise_var
        )
        evidence += c * (rows - k) * np.log(noise / exact_noise)
        noise = exact_noise
    if nonnegative:
        np.maximum(x, 0, out=x)

    # The score holds the chains' prior on the support; the evidence is for the rate that is returned.
    learned = (rate is None) + (var is None)
    rate = k / n if rate is None else rate
    evidence -= np.interp(k, np.arange(len(model.odds) + 1), np.append(0, model.odds.cumsum()))
    evidence += xlogy(k, rate) + xlogy(max(n - k, 0), max(1 - rate, 1e-300)) - learned / 2 * np.log(n)
    mean = mean or 0.0
    if var is None:
        var = float(
            np.sum(np.abs(x) ** 2 + x_var - 2 * (x * np.conj(mean)).real + prob * abs(mean) ** 2) / (k or 1)
        )
    if scout is None:  # a zero column keeps its prior
        unseen = np.delete(np.arange(n), pool.columns)
        x[unseen], x_var[unseen], prob[unseen] = rate * mean, rate * (var + (1 - rate) * abs(mean) ** 2), rate
    noise = noise if noise_var is None else noise_var
    return Posterior(x, x_var, prob, rate, mean, var, noise, float(evidence), converged, history)


def _polish(
    A: Operator, y: np.ndarray, support: np.ndarray, real: bool, nonnegative: bool, noise_var: float | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray, float]:
    """Least squares on the support, for data more exact than the Gram matrix can tell."""
    (m, n), part = A.shape, np.real if real else np.asarray
    rounding = (100 * np.finfo(A.dtype).eps * np.linalg.norm(y)) ** 2 / m
    for last in False, True:
        pool = gather(A, y, support, real)
        inverse, x = pool.inverse(np.arange(len(support))), np.zeros(n, pool.gram.dtype)
        residual = y
        for _ in range(4):  # iterative refinement wins back the digits that the Gram matrix loses
            x[support] += inverse @ part(A.backward(residual[None])[0, support])
            residual = y - A.forward(x[None])[0]
        noise = np.linalg.norm(residual) ** 2 / max(m - len(support), 1)
        if last or noise <= rounding:
            break
        # Coefficients that were too faint to see beside y stand out in the residual.
        faint = solve(A, residual, starts=[support], noise_var=noise_var).support_prob > 0.5
        support = np.union1d(support, np.flatnonzero(faint))
    noise = noise_var or max(noise, 1e-4 * rounding)
    x_var, prob = np.zeros(n), np.zeros(n)
    x_var[support], prob[support] = noise * inverse.diagonal().real, 1
    return x, x_var, prob, float(noise)
