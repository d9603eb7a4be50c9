"""What AMP achieves on large problems: how many measurements it needs, and the error that it reaches.

The predictions are for real data, and a matrix with independent entries and columns of unit norm.
"""

__lazy_modules__ = [
    "fastamp.kernels.denoise",
    "fastamp.priors",
    "fastamp.solver.newton",
    "fastamp.solver.shapes",
    "scipy.optimize",
]

import math
from typing import Any

import numpy as np
from scipy.optimize import brentq, minimize_scalar

from fastamp import checks
from fastamp.kernels.denoise import denoise
from fastamp.kernels.layout import MEAN_RE, VAR, WEIGHT, Chunks
from fastamp.priors import BernoulliGaussian, GaussianMixture
from fastamp.solver.newton import soft_threshold
from fastamp.solver.shapes import lasso_threshold

__all__ = ["phase_transition", "state_evolution"]

_NODES = np.linspace(-11, 11, 881)  # in deviations of each component
_FLOOR = 1e-28  # of the error, as a share of the signal's power: double precision ends here
_MOST_ITERATIONS = 10_000


def state_evolution(prior: Any, delta: float, noise_var: float, alpha: float | None = None) -> np.ndarray:
    """The mean squared error per coefficient after each iteration, up to the one at which it has settled.

    Parameters
    ----------
    prior : BernoulliGaussian or GaussianMixture
        The distribution of x, such as a result's `prior`. It needs its rate. Means that are left out are
        0, variances 1, and weights equal.
    delta : float
        M/N.
    noise_var : float
        The noise variance of each measurement. It may be 0.
    alpha : float, optional
        Predict `lasso` with this penalty, not GAMP with the true prior. 0 stands for basis pursuit.

    Returns
    -------
    ndarray
        Entry 0 belongs to the first iterate, which follows the start x = 0. The last is the final error.

    Examples
    --------
    >>> prior = BernoulliGaussian(rate=0.1)
    >>> errors = state_evolution(prior, delta=0.5, noise_var=1e-3)
    >>> (10 * np.log10(errors[[0, 4, -1]] / 0.1)).round(1)
    array([ -4.2, -20.1, -27.2])
    """
    slabs = _slabs(prior)
    if prior.rate is None:
        raise ValueError(f"prior needs a rate, the share of non-zeros, to predict an error: {prior}")
    delta, noise_var = _number(delta, "delta", zero=False), _number(noise_var, "noise_var")
    alpha = None if alpha is None else _number(alpha, "alpha")
    theta = _with_spike(slabs, prior.rate)
    errors = [power := _power(theta)]
    for _ in range(_MOST_ITERATIONS):
        tau = noise_var + errors[-1] / delta
        threshold = None if alpha is None else _threshold(theta, tau, delta, alpha)
        errors.append(max(_error(theta, tau, threshold), _FLOOR * power))
        if abs(errors[-1] - errors[-2]) <= 1e-7 * errors[-1]:
            break
    return np.array(errors[1:])


def phase_transition(delta: Any, prior: Any = None) -> Any:
    """The K/M up to which an x with K non-zeros is recovered exactly from M measurements without noise.

    Parameters
    ----------
    delta : float or array
        M/N.
    prior : BernoulliGaussian or GaussianMixture, optional
        The distribution of x, for GAMP or VAMP that know it. Its rate is ignored. Means that are left out
        are 0, variances 1, and weights equal. Without a prior the limit is the LASSO's, for any x.

    Returns
    -------
    float or ndarray
        In the shape of `delta`. It is N/M where every K is recovered.

    Examples
    --------
    >>> round(phase_transition(0.5), 3), round(phase_transition(0.5, BernoulliGaussian()), 3)
    (0.386, 0.634)
    """
    deltas = checks.numeric(delta, "delta")
    if deltas.dtype.kind == "c" or deltas.min() <= 0:
        raise ValueError(f"delta, which is M/N, must be real and above 0, not {delta!r}")
    slabs = None if prior is None else _slabs(prior)

    def limit(delta: float) -> float:
        if delta >= 1:
            return 1 / delta
        return lasso_threshold(delta) if slabs is None else _largest_rate(slabs, delta) / delta

    limits = np.reshape([limit(value) for value in deltas.ravel().tolist()], deltas.shape)
    return limits if limits.ndim else float(limits)


def _largest_rate(slabs: np.ndarray, delta: float) -> float:
    """The lowest rate that delta does not suffice for. A discrete x gets easier again as it fills up."""

    def shortfall(rate: float) -> float:
        return _measurements_needed(_with_spike(slabs, rate)) - delta

    low = 0.5 * delta * lasso_threshold(delta)  # no prior does worse than the LASSO
    for high in np.linspace(0.05, 1, 20).tolist():
        if high > low:
            if shortfall(high) > 0:
                return brentq(shortfall, low, high, xtol=1e-6 * delta)
            low = high
    return 1.0


def _measurements_needed(theta: np.ndarray) -> float:
    """The maximum of mmse(tau) / tau. With any more, tau <- mmse(tau) / delta falls all the way to 0."""

    def negated(log_tau: float) -> float:
        return -_error(theta, math.exp(log_tau)) / math.exp(log_tau)

    means = theta[:, MEAN_RE]
    scales = np.concatenate([theta[:, VAR], np.square(means[:, None] - means).ravel()])
    scales = scales[scales > 1e-20 * scales.max()]
    grid = np.arange(math.log(1e-5 * scales.min()), math.log(10 * scales.max()), 0.5)
    best = grid[np.argmin([negated(log_tau) for log_tau in grid])]
    return -minimize_scalar(negated, bounds=(best - 0.5, best + 0.5), options={"xatol": 3e-3}).fun


def _error(theta: np.ndarray, tau: float, threshold: float | None = None) -> float:
    """The mean squared error of the posterior mean of x given r = x + N(0, tau), or of a soft threshold."""
    weights, means, spreads = theta[:, WEIGHT], theta[:, MEAN_RE, None], theta[:, VAR, None] + tau
    r = np.sort(means + np.sqrt(spreads) * _NODES, axis=None)[None]
    x, detail = np.zeros_like(r), np.empty((2, *r.shape))
    denoise(Chunks(0, r.size), r, np.array([[tau]]), theta[None, None], x, detail=detail)
    error = detail[0] if threshold is None else detail[0] + (soft_threshold(r, threshold) - x) ** 2
    density = weights @ (np.exp(-((r - means) ** 2) / (2 * spreads)) / np.sqrt(2 * np.pi * spreads))
    return float(np.trapezoid(density * error[0], r[0]))


def _threshold(theta: np.ndarray, tau: float, delta: float, alpha: float) -> float:
    """The threshold that `lasso` takes: threshold (1 - P(|r| > threshold) / delta) = alpha."""
    parts = [(w, mean, math.sqrt(2 * (var + tau))) for w, mean, _, var in theta.tolist()]

    def excess(log_level: float) -> float:
        level = math.exp(log_level)
        kept = sum(w * (math.erfc((level - mu) / s) + math.erfc((level + mu) / s)) / 2 for w, mu, s in parts)
        return 1 - kept / delta - alpha / level

    low = math.log(max(alpha / 2, 1e-9 * math.sqrt(tau)))
    high = math.log(2 * alpha + max(abs(mu) + 30 * s for _, mu, s in parts))
    return math.exp(low if excess(low) >= 0 else brentq(excess, low, high))


def _slabs(prior: Any) -> np.ndarray:
    """The non-zeros' components, in the layout of the denoiser."""
    if not isinstance(prior, BernoulliGaussian | GaussianMixture):
        raise TypeError(f"prior must be a BernoulliGaussian(...) or a GaussianMixture(...), not {prior!r}")
    if np.any(np.imag(prior.means or 0)):
        raise ValueError(f"prior has a complex mean, but the theory here is for real data: {prior}")
    slabs = np.zeros((getattr(prior, "components", 1) or 1, 4))
    slabs[:, WEIGHT] = prior.weights or 1 / len(slabs)
    slabs[:, MEAN_RE], slabs[:, VAR] = np.real(prior.means or 0), prior.vars or 1
    if not _power(slabs):
        raise ValueError(f"prior makes x all zero, since a variance of 0 needs a mean that is not: {prior}")
    return slabs


def _with_spike(slabs: np.ndarray, rate: float) -> np.ndarray:
    theta = np.vstack([np.zeros(4), slabs])
    theta[:, WEIGHT] = 1 - rate, *(rate * slabs[:, WEIGHT])
    return theta


def _power(theta: np.ndarray) -> float:
    return float(theta[:, WEIGHT] @ (theta[:, MEAN_RE] ** 2 + theta[:, VAR]))


def _number(value: Any, name: str, zero: bool = True) -> float:
    array = checks.numeric(value, name)
    if array.ndim or array.dtype.kind == "c" or array < 0 or not (zero or array):
        raise ValueError(
            f"{name} must be one real number, {'0 or more' if zero else 'above 0'}, not {value!r}"
        )
    return float(array)
