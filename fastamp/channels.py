"""What is assumed about the measurements, where they are not A x plus Gaussian noise."""

from dataclasses import dataclass
from typing import Protocol, runtime_checkable

import numpy as np


@runtime_checkable
class Channel(Protocol):
    """What `recover` needs of a channel of your own. It may also have ``learn(y, p, p_var)``, which returns
    a fitted copy, and is called before each `posterior`.

    Examples
    --------
    >>> class Noise:
    ...     "Gaussian noise of variance 0.01."
    ...
    ...     def posterior(self, y, p, p_var):
    ...         gain = p_var / (p_var + 0.01)
    ...         return p + gain * (y - p), gain * 0.01
    >>> isinstance(Noise(), Channel)
    True
    """

    def posterior(self, y: np.ndarray, p: np.ndarray, p_var: float) -> tuple[np.ndarray, np.ndarray]:
        """The mean and variance of z = A x given y, if each z is Gaussian with mean p and variance p_var."""


@dataclass(frozen=True)
class OneBit:
    """Only signs are measured: y = sign(A x + noise), coded as -1 and +1, or as 0 and 1.

    Signs say nothing about the length of x, so unless the prior or the noise level fixes it, only the
    direction of the answer has meaning.

    Examples
    --------
    >>> import fastamp
    >>> A = np.random.default_rng(0).standard_normal((400, 50))
    >>> result = fastamp.recover(A, np.sign(A[:, 3] - A[:, 9]), channel=OneBit())
    >>> np.flatnonzero(result.support_prob > 0.5)
    array([3, 9])
    """


@dataclass(frozen=True)
class Outliers:
    """A share of the measurements is grossly wrong. The rest have the usual Gaussian noise.

    Parameters
    ----------
    rate : float, optional
        That share, below 1. It is learned if it is left out.
    var : float, optional
        The variance of their errors, likewise.

    Examples
    --------
    >>> import fastamp
    >>> A = np.random.default_rng(0).standard_normal((100, 200))
    >>> y = A[:, 3] - A[:, 9]
    >>> y[:5] += 50
    >>> round(fastamp.recover(A, y, channel=Outliers()).channel.rate, 2)
    0.05
    """

    rate: float | None = None
    var: float | None = None

    def __post_init__(self) -> None:
        if self.rate is not None and not 0 < self.rate < 1:
            raise ValueError(f"rate must be between 0 and 1, not {self.rate!r}")
        if self.var is not None and not 0 < self.var < np.inf:
            raise ValueError(f"var must be positive and finite, not {self.var!r}")
