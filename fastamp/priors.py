"""What is assumed about x. A parameter that is given stays fixed, and one that is left out is learned."""

from dataclasses import dataclass, fields
from numbers import Integral
from typing import Any, Protocol, runtime_checkable

import numpy as np

from fastamp import checks
from fastamp.kernels.layout import MAX_COMPONENTS


@runtime_checkable
class Prior(Protocol):
    """What `recover` needs of a prior of your own. It may also have ``learn(r, tau)``, which returns a
    copy that is fitted to r, and is called before each `denoise`.

    Examples
    --------
    >>> class Signs:
    ...     "Every coefficient is +1 or -1."
    ...
    ...     def denoise(self, r, tau):
    ...         x = np.tanh(r / tau)
    ...         return x, 1 - x**2
    >>> isinstance(Signs(), Prior)
    True
    """

    def denoise(self, r: np.ndarray, tau: Any) -> tuple[np.ndarray, ...]:
        """The posterior mean and variance of each x, given r = x + Gaussian noise of variance tau.

        r is a vector in the units of x, and tau a number or a vector. A third array, if returned, is the
        probability that x is not zero.
        """


class _Mixture:
    def __repr__(self: Any) -> str:
        def short(value: Any) -> str:
            return f"[{', '.join(map(short, value))}]" if isinstance(value, tuple) else f"{value:.3g}"

        given = {field.name: getattr(self, field.name) for field in fields(self)}
        shown = ", ".join(f"{name}={short(value)}" for name, value in given.items() if value is not None)
        return f"{type(self).__name__}({shown})"

    def _set(self, name: str, value: Any) -> None:
        object.__setattr__(self, name, value)


@dataclass(frozen=True, repr=False)
class BernoulliGaussian(_Mixture):
    """Each coefficient is zero, or else Gaussian.

    Parameters
    ----------
    rate : float, optional
        The probability that a coefficient is not zero, in (0, 1].
    mean, var : float, optional
        The Gaussian's mean, which may be complex, and its variance, which may be 0.

    Examples
    --------
    >>> BernoulliGaussian(mean=0)  # the rate and the variance are learned
    BernoulliGaussian(mean=0)
    """

    rate: float | None = None
    mean: complex | None = None
    var: float | None = None

    def __post_init__(self) -> None:
        for name in "rate", "mean", "var":
            self._set(name, _parameter(getattr(self, name), name, ndim=0))

    @property
    def weights(self) -> tuple[float]:
        """As for a `GaussianMixture` of one component."""
        return (1.0,)

    @property
    def means(self) -> tuple[complex] | None:
        """As for a `GaussianMixture` of one component."""
        return None if self.mean is None else (self.mean,)

    @property
    def vars(self) -> tuple[float] | None:
        """As for a `GaussianMixture` of one component."""
        return None if self.var is None else (self.var,)


@dataclass(frozen=True, repr=False)
class GaussianMixture(_Mixture):
    """Each coefficient is zero, or else drawn from a mixture of Gaussians. This is the default prior.

    Parameters
    ----------
    components : int, optional
        The number of Gaussians, at most 32. If neither it nor a list below is given, the data choose it.
    rate : float, optional
        The probability that a coefficient is not zero, in (0, 1].
    weights, means, vars : sequence of float, optional
        One value per Gaussian. Weights are scaled to sum to 1. A variance of 0 makes a discrete value.

    Examples
    --------
    >>> GaussianMixture(means=[-1, 1], vars=[0, 0])  # signs, of unknown number
    GaussianMixture(components=2, means=[-1, 1], vars=[0, 0])
    """

    components: int | None = None
    rate: float | None = None
    weights: Any = None
    means: Any = None
    vars: Any = None

    def __post_init__(self) -> None:
        self._set("rate", _parameter(self.rate, "rate", ndim=0))
        for name in "weights", "means", "vars":
            self._set(name, values := _parameter(getattr(self, name), name, ndim=1))
            if values is not None and self.components is None:
                self._set("components", len(values))
            if values is not None and len(values) != self.components:
                raise ValueError(
                    f"{name} has {len(values)} values, but there are {self.components} components"
                )
        count = self.components
        if count is not None and not (isinstance(count, Integral) and 1 <= count <= MAX_COMPONENTS):
            raise ValueError(f"components must be a whole number from 1 to {MAX_COMPONENTS}, not {count!r}")
        if self.weights is not None:
            if not (total := sum(self.weights)):
                raise ValueError("weights must not all be zero")
            self._set("weights", tuple(weight / total for weight in self.weights))


def _parameter(value: Any, name: str, ndim: int) -> Any:
    """A checked parameter, as a Python number or a tuple of them."""
    if value is None:
        return None
    array = checks.numeric(value, name)
    if array.ndim != ndim:
        raise ValueError(f"{name} must be {'a list of numbers' if ndim else 'one number'}, not {value!r}")
    if not name.startswith("mean") and (array.dtype.kind == "c" or array.min() < 0):
        raise ValueError(f"{name} must be real and not negative, not {value!r}")
    if name == "rate" and not 0 < array <= 1:
        raise ValueError(f"rate must be above 0 and at most 1, not {value!r}")
    return tuple(array.tolist()) if ndim else array.item()


def unchecked[P](kind: type[P], **values: Any) -> P:
    """A prior from values that a solver learned. Checking them would slow a batch of small problems."""
    prior = object.__new__(kind)
    prior.__dict__.update(values)
    return prior


def one_gaussian(like: Any, rate: float, mean: complex, var: float) -> Any:
    """A learned prior with one Gaussian, of the same class as `like`."""
    if isinstance(like, BernoulliGaussian):
        return unchecked(BernoulliGaussian, rate=rate, mean=mean, var=var)
    return unchecked(GaussianMixture, components=1, rate=rate, weights=(1.0,), means=(mean,), vars=(var,))
