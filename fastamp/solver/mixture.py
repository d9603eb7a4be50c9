"""A spike-and-Gaussians prior while it is being learned: one per problem and group."""

__lazy_modules__ = ["fastamp.solver.selection"]

from typing import Any, NamedTuple

import numpy as np

from fastamp.device import zeros
from fastamp.kernels.denoise import denoise
from fastamp.kernels.fit import maximise
from fastamp.kernels.layout import (
    CHANGE,
    FREE_MEANS,
    FREE_RATE,
    FREE_TAU,
    FREE_VARS,
    FREE_WEIGHTS,
    LOG_Z,
    MEAN_IM,
    MEAN_RE,
    VAR,
    WEIGHT,
    X_VAR,
)
from fastamp.operators.base import Array
from fastamp.priors import BernoulliGaussian, GaussianMixture, unchecked
from fastamp.solver.selection import levelled, select
from fastamp.solver.shapes import lasso_threshold, shapes
from fastamp.solver.task import Task

_BITS = {"rate": FREE_RATE, "weights": FREE_WEIGHTS, "means": FREE_MEANS, "vars": FREE_VARS}


class Family:
    """What all the problems of a batch share. `scale` stretches each coefficient's prior."""

    def __init__(self, task: Task, scale: np.ndarray | None) -> None:
        self.prior = prior = task.prior
        self.chunks, self.world, self.scale = task.chunks, task.A.world, scale
        self.cut, self.shared = task.nonnegative, task.shared_support
        self.given = sum(bit for name, bit in _BITS.items() if getattr(prior, name) is not None)
        count, alike = getattr(prior, "components", 1), len(set(prior.means or ())) == 1
        self.shapes = shapes(
            count, self.given | FREE_TAU * (task.A.gram is None), alike, task.c == 1, self.cut
        )
        self.contested, self.any_order = len(self.shapes.rules) > 1, count is None


class Mixture(NamedTuple):
    """The parameters, in units in which x has about unit mean square. Steps return an updated copy."""

    family: Family
    unit: np.ndarray  # (T, 1): x in the user's units is this times ours
    theta: np.ndarray
    rules: np.ndarray
    due: np.ndarray  # (T, 1): the shapes compete again once tau is below this
    bias: Array | None = None  # what the other problems say about a shared support

    @classmethod
    def start(cls, family: Family, unit: np.ndarray, delta: float) -> "Mixture":
        """The start of Vila and Schniter: as many non-zeros as the LASSO could recover, at 20 dB."""
        prior, first = family.prior, family.shapes
        rate = prior.rate or min(delta * lasso_threshold(min(delta, 1.0)), 0.5)
        theta, power = (
            np.empty((len(unit), len(family.chunks.sizes), *first.theta.shape[1:])),
            100 / 101 / rate,
        )
        theta[...] = first.theta[0] * (rate, power**0.5, power**0.5, power)
        theta[:, :, 0, WEIGHT], slabs = 1 - rate, theta[:, :, 1:]
        if prior.weights is not None:
            slabs[..., WEIGHT] = rate * np.array(prior.weights)
        if prior.means is not None:
            means = (np.array(prior.means) / unit)[:, None]
            slabs[..., MEAN_RE], slabs[..., MEAN_IM] = means.real, means.imag
        if prior.vars is not None:
            slabs[..., VAR] = (np.array(prior.vars) / abs(unit) ** 2)[:, None]
        # GAMP starts at tau = 1 / delta, too noisy to tell shapes apart, so the first contest waits a step.
        return cls(
            family, unit, theta, np.full(theta.shape[:2], first.rules[0]), np.full(unit.shape, 0.7 / delta)
        )

    def recentred(self, mean: np.ndarray, var: np.ndarray) -> "Mixture":
        """The start for an x of this mean and variance, where one Gaussian is free to have them."""
        theta, square, free = self.theta.copy(), abs(mean) ** 2, FREE_RATE | FREE_MEANS | FREE_VARS
        if theta.shape[2] > 2 or (self.rules & free != free).any():
            return self
        rate = np.clip(2 * square / (square + var), theta[:, :, 1, WEIGHT], 0.99)
        spread = np.maximum((square + var) / rate - square / rate**2, var)
        theta[:, :, 0, WEIGHT] = 1 - rate
        theta[:, :, 1] = np.stack([rate, mean.real / rate, mean.imag / rate, spread], -1)
        return self._replace(theta=np.where(square[..., None, None] > 0, theta, self.theta))

    def denoise(self, r: Array, tau: np.ndarray, x: Array) -> tuple[np.ndarray, np.ndarray, "Mixture"]:
        """Overwrite x with the posterior mean. Returns each group's summed variance, |change of x|^2, and
        the prior after one EM step."""
        family, unit, theta, rules, due, bias = self
        tau = self._per_group(tau)
        if family.shared:
            bias = self._evidence_of_others(r, tau)
        if family.contested:
            level = tau[:, :1]
            if len(rows := (level < due).nonzero()[0]):
                theta, rules, due = theta.copy(), rules.copy(), due.copy()
                theta[rows], rules[rows] = select(family, rows, r, tau, theta[rows], rules[rows], bias)
                # Levels, or a shape chosen on a few values, cannot adapt to the fainter ones that emerge.
                rigid = theta[rows, :1, 0, WEIGHT] > 1 - 12 / family.chunks.size
                rigid[levelled(theta[rows, 0], level[rows, 0])] = True
                due[rows] = (0.1 + 0.2 * rigid) * level[rows]
            due = due * 1.7  # so a contest comes after five iterations, or sooner if tau falls fast
        sums = family.world.sum(denoise(family.chunks, r, tau, theta, x, family.scale, bias, family.cut))
        maximise(0, rules.size, theta := theta.copy(), sums, tau, rules)
        return sums[:, :, 0, X_VAR], sums[:, :, 0, CHANGE], Mixture(family, unit, theta, rules, due, bias)

    def posterior(self, r: Array, tau: np.ndarray) -> tuple[Array, Array, Array, np.ndarray]:
        """The mean, the variance, the probability of zero, and sum log Z less c N log(c / (pi tau))."""
        family, x = self.family, zeros(r)
        detail = np.empty_like(r, r.real.dtype, shape=(2, *r.shape))
        sums = denoise(
            family.chunks, r, self._per_group(tau), self.theta, x, family.scale, self.bias, family.cut, detail
        )
        return x, detail[0], detail[1], family.world.sum(sums[:, :, 0, LOG_Z].sum(1))

    @property
    def may_be_empty(self) -> bool:
        return not self.family.given & FREE_RATE and not self.family.shared

    def parameters(self) -> np.ndarray:
        """How many were learned for each problem."""
        used = (self.theta[:, :, 1:, WEIGHT] > 0).sum(2)
        free = {name: (self.rules & bit > 0) * 1 for name, bit in _BITS.items()}
        return (free["rate"] + free["weights"] * (used - 1) + (free["means"] + free["vars"]) * used).sum(1)

    def describe(self, complex_: bool) -> list[list[Any]]:
        """The public prior of each problem and group, in the user's units."""
        return [
            [self._public(slabs, unit, complex_) for slabs in groups]
            for groups, (unit,) in zip(self.theta[:, :, 1:].tolist(), self.unit.tolist(), strict=True)
        ]

    def _public(self, slabs: list[list[float]], unit: complex, complex_: bool) -> Any:
        weights, spreads = [p[WEIGHT] for p in slabs], [p[VAR] * abs(unit) * abs(unit) for p in slabs]
        means = [(complex(p[MEAN_RE], p[MEAN_IM]) if complex_ else p[MEAN_RE]) * unit for p in slabs]
        prior, rate = self.family.prior, min(sum(weights), 1.0)
        if isinstance(prior, BernoulliGaussian):
            learned: dict[str, Any] = {"rate": rate, "mean": means[0], "var": spreads[0]}
        else:
            count = prior.components or len(weights) - weights.count(0)
            learned = {"components": count, "rate": rate, "weights": tuple(w / rate for w in weights[:count])}
            learned |= {"means": tuple(means[:count]), "vars": tuple(spreads[:count])}
        if self.family.given:  # exactly as given, not after a round trip through our units
            learned |= {name: value for name, value in vars(prior).items() if value is not None}
        return unchecked(BernoulliGaussian if "mean" in learned else GaussianMixture, **learned)

    def _per_group(self, tau: np.ndarray) -> np.ndarray:
        return tau if tau.shape == self.rules.shape else np.repeat(tau, self.rules.shape[1], axis=1)

    def _evidence_of_others(self, r: Array, tau: np.ndarray) -> Array:
        """For each coefficient, the log likelihood ratio of being active, summed over the other problems."""
        theta = self.theta.copy()
        theta[:, :, 1:, WEIGHT] *= 0.5 / theta[:, :, 1:, WEIGHT].sum(2, keepdims=True)
        theta[:, :, 0, WEIGHT] = 0.5
        off = self._replace(theta=theta, bias=None).posterior(r, tau)[2]
        ratio = np.log(np.maximum(1 - off, 1e-7) / np.maximum(off, 1e-17))
        return ratio.sum(0) - ratio
