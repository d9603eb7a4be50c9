"""A problem as the solvers see it, and their answer to it."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from fastamp.device import to_host
from fastamp.kernels.layout import Chunks
from fastamp.operators.base import Array
from fastamp.priors import BernoulliGaussian, GaussianMixture, unchecked
from fastamp.solver.prepared import Prepared

# Told the method, the iteration, the problems, a function that gives their x, their residuals and their noise
# variances. True stops the solve.
type Monitor = Callable[[str, int, np.ndarray, Callable[[], Array] | None, np.ndarray, np.ndarray], bool]


@dataclass
class Task:
    """Recover T vectors x from the rows of y."""

    A: Prepared
    y: Array
    problems: np.ndarray  # each row's column in the user's batch
    chunks: Chunks  # the groups of coefficients
    prior: Any
    noise_var: np.ndarray | None  # (T, 1), if it is given
    channel: Any
    nonnegative: bool
    shared_support: bool
    max_iter: int
    monitor: Monitor | None
    grouped_by_user: bool
    norms: np.ndarray | None = None  # A is the user's matrix with its columns divided by these
    prior_on_x: bool = True  # or else on norms * x
    log_jacobian: float = 0.0  # of the map from the user's y

    @property
    def c(self) -> float:
        return 1.0 if self.y.dtype.kind == "c" else 0.5

    @property
    def prior_has_units(self) -> bool:
        """Whether the user has said anything about the size of x."""
        return any(getattr(self.prior, name, True) is not None for name in ("means", "vars"))

    def take(self, rows: list[int]) -> "Task":
        """The same task for some of the problems."""
        if len(rows) == len(self.y):
            return self
        noise_var = None if self.noise_var is None else self.noise_var[rows]
        return replace(self, y=self.y[rows], problems=self.problems[rows], noise_var=noise_var)

    def balanced(self, prior_on_x: bool) -> "Task":
        """The same task with unit columns. A channel acts on each measurement, so they are then not mixed."""
        A, _ = self.A.balanced(mix=self.channel is None)
        operator: Any = A.operator
        y, log_jacobian = operator.measured(self.y), 2 * self.c * np.log(operator.shrink)
        return replace(self, A=A, y=y, norms=operator.norms, prior_on_x=prior_on_x, log_jacobian=log_jacobian)


@dataclass
class Answer:
    """One problem's result from one method, in the user's units."""

    x: Array
    x_var: Array
    support_prob: Array
    priors: list[Any]  # one per group
    noise_var: float
    channel: Any = None
    status: str = "converged"
    method: str = ""
    history: np.ndarray = field(
        default_factory=lambda: np.empty((0, 2))
    )  # the residual and the noise variance
    load: float = 0.0  # the degrees of freedom that were fitted, as a share of M
    unknowns: int = 0  # N, of which x may be one rank's part
    evidence: float = -np.inf  # an estimate of log p(y), where the method has one
    regular: bool = False  # whether A has orthogonal rows, or acted as if its entries were independent

    def fetched(self) -> "Answer":
        """The same with its arrays on the host."""
        return replace(
            self, **{name: to_host(getattr(self, name)) for name in ("x", "x_var", "support_prob")}
        )


def nothing(task: Task, t: int, method: str) -> Answer:
    """The answer to y = 0."""
    x = np.zeros_like(task.y, shape=task.A.operator.shape[1])
    noise_var = 0.0 if task.noise_var is None else float(task.noise_var[t, 0])
    arrays, priors = (x, x.real.copy(), x.real.copy()), [_empty(task.prior)] * len(task.chunks.sizes)
    return Answer(
        *arrays,
        priors,
        noise_var,
        method="gamp" if method == "auto" else method,
        history=np.array([[0, noise_var]]),
        regular=True,
    )


def _empty(prior: Any) -> Any:
    """The prior with zeros for whatever was to be learned."""
    if isinstance(prior, BernoulliGaussian):
        learned: dict[str, Any] = {"mean": 0.0, "var": 0.0}
    elif isinstance(prior, GaussianMixture):
        k = prior.components or 1
        learned = {"components": k, "weights": (1 / k,) * k, "means": (0.0,) * k, "vars": (0.0,) * k}
    else:
        return prior
    given = {name: value for name, value in vars(prior).items() if value is not None}
    return unchecked(type(prior), **{"rate": 0.0} | learned | given)
