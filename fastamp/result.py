"""What a solve returns."""

from dataclasses import dataclass
from typing import Any

import numpy as np


class ConvergenceWarning(UserWarning):
    """A run did not settle. The message says why, and what to try.

    Examples
    --------
    >>> import warnings, fastamp
    >>> with warnings.catch_warnings():
    ...     warnings.simplefilter("error", fastamp.ConvergenceWarning)  # raise it instead
    """


@dataclass(frozen=True, repr=False, eq=False)
class Result:
    """The estimate, its uncertainty, and what was learned on the way.

    For a batch of T columns the arrays are (N, T), the scalars are arrays of length T, and `prior` is a
    list of T.

    Attributes
    ----------
    x, x_var : ndarray
        The posterior mean and variance of each coefficient.
    support_prob : ndarray
        The posterior probability that each coefficient is not zero.
    prior : prior, or dict of priors
        The learned prior, in the units of x. With groups there is one per label.
    noise_var : float
        The learned noise variance, in the units of y.
    converged : bool
        Whether the run settled on an answer that agrees with the data.
    status : str
        "converged", or why not: "diverged", "stalled", "ambiguous" (several supports fit y), "max_iter",
        "failed" (the operator returned a NaN) or "stopped" (by the callback).
    method : str
        What produced the answer: "gamp", "vamp" or "sbl".
    n_iter : int
        That method's iterations.
    history : dict of ndarray
        One entry per iteration. "residual" is the variance of the part of y that is not yet explained, as a
        share of y's mean square, and "noise_var" is the noise estimate. A batch has one column per
        problem, with NaN after it has finished.
    channel : channel or None
        The learned channel, if one was given.

    Examples
    --------
    >>> import numpy as np, fastamp
    >>> A = np.random.default_rng(0).standard_normal((60, 100))
    >>> result = fastamp.recover(A, 2 * A[:, 7])
    >>> result.converged, np.flatnonzero(result.support_prob > 0.5)
    (True, array([7]))
    """

    x: Any
    x_var: Any
    support_prob: Any
    prior: Any
    noise_var: Any
    converged: Any
    status: Any
    method: Any
    n_iter: Any
    history: dict[str, np.ndarray]
    channel: Any = None

    def plot(self, column: int = 0) -> Any:
        """Plot the estimate with its error bars, the learned prior over it, and the convergence.

        Needs the `plot` extra.

        Parameters
        ----------
        column : int
            Which problem of a batch to show.

        Returns
        -------
        matplotlib.figure.Figure
            Show it with `pyplot.show()`, or save it with its `savefig`.

        Examples
        --------
        >>> import numpy as np, fastamp
        >>> A = np.random.default_rng(0).standard_normal((60, 100))
        >>> figure = fastamp.recover(A, 2 * A[:, 7]).plot()
        >>> figure.axes[-1].get_title()
        'Convergence'
        """
        from fastamp.plot import draw_result  # a layer above this one, and slow to import

        return draw_result(self, column)

    def __repr__(self) -> str:
        active = int((self.support_prob > 0.5).sum())
        if self.x.ndim == 2:
            return (
                f"Result({np.sum(self.converged)} of {self.x.shape[1]} columns converged, "
                f"method={'+'.join(np.unique(self.method))}, {active} of {self.x.size} active)"
            )
        return (
            f"Result({self.status}, method={self.method}, n_iter={self.n_iter}, "
            f"{active} of {self.x.size} active, noise_var={self.noise_var:.3g})"
        )
