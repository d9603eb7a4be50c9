"""The scikit-learn estimator. It needs the `sklearn` extra."""

from typing import Any, Self

import numpy as np
import scipy.sparse

from fastamp import checks
from fastamp.api import recover
from fastamp.extras import require
from fastamp.solver.prepared import Prepared
from fastamp.solver.table import merged, whitened

require("sklearn", "sklearn")

from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin  # noqa: E402
from sklearn.utils.validation import _check_sample_weight, check_is_fitted, validate_data  # noqa: E402

_JOINT = 200  # the features whose errors' correlations count in a prediction's variance


class AMPRegressor(MultiOutputMixin, RegressorMixin, BaseEstimator):
    """Sparse Bayesian linear regression by `fastamp.recover`, with no penalty to tune.

    Parameters
    ----------
    fit_intercept : bool
        Whether to fit an intercept, on which the prior says nothing.
    positive : bool
        The coefficients are not negative.
    shared_support : bool
        All targets depend on the same features.
    prior, noise_var, method, max_iter
        As for `fastamp.recover`.

    Attributes
    ----------
    coef_, coef_var_, support_prob_ : (n_features,) or (n_targets, n_features) ndarray
        Each coefficient's posterior mean and variance, and the probability that it is not zero.
    intercept_, noise_var_ : float or (n_targets,) ndarray
        The noise variance is that of a sample of average weight.
    converged_ : bool
        Whether every target's run settled.
    n_iter_ : int
        The most iterations that a target took.
    n_features_in_, feature_names_in_
        As everywhere in scikit-learn.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> X = rng.standard_normal((100, 500))
    >>> model = AMPRegressor().fit(X, 5 + 2 * X[:, 7] - X[:, 30] + 0.1 * rng.standard_normal(100))
    >>> np.flatnonzero(model.support_prob_ > 0.5), model.coef_[[7, 30]].round(1), model.intercept_.round(1)
    (array([ 7, 30]), array([ 2., -1.]), np.float64(5.0))
    """

    def __init__(
        self,
        *,
        fit_intercept: bool = True,
        positive: bool = False,
        shared_support: bool = False,
        prior: Any = None,
        noise_var: Any = None,
        method: str = "auto",
        max_iter: int | None = None,
    ) -> None:
        self.fit_intercept, self.positive, self.shared_support = fit_intercept, positive, shared_support
        self.prior, self.noise_var, self.method, self.max_iter = prior, noise_var, method, max_iter

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn the coefficients, their prior and the noise.

        Parameters
        ----------
        X : (n_samples, n_features) array, data frame or sparse matrix
        y : (n_samples,) or (n_samples, n_targets) array
        sample_weight : (n_samples,) array, optional
            Inverse noise variances, up to a factor. A weight of k is the same as k copies of the sample.
        """
        for name in "fit_intercept", "positive", "shared_support":
            if not isinstance(value := getattr(self, name), bool | np.bool):
                raise TypeError(f"{name} must be True or False, not {value!r}")
        X, y = validate_data(self, X, y, accept_sparse="csr", dtype=float, multi_output=True, y_numeric=True)
        X = scipy.sparse.csr_array(X) if scipy.sparse.issparse(X) else X
        Y = checks.numeric(y, "y").reshape(len(y), -1).astype(float)
        table = merged(X, Y, _check_sample_weight(sample_weight, X, dtype=float, ensure_non_negative=True))
        weights, targets = table.weights, Y.shape[1]
        share = weights / weights.sum() * self.fit_intercept
        self._centre, level, self._level_share = share @ table.X, share @ table.Y, share.sum() / weights.sum()
        A, data, features = whitened(table, bool(self.fit_intercept))

        given = table.noise_var if self.noise_var is None else self.noise_var
        coef, coef_var, support_prob = np.zeros((3, targets, X.shape[1]))
        if A is None:  # no feature varies
            noise = (
                weights @ (table.Y - level) ** 2 if given is None else checks.variances(given, targets)[:, 0]
            )
            noise = noise / (len(weights) if given is None else 1)
            self.converged_, self.n_iter_ = True, 1
        else:
            options = {
                name: getattr(self, name) for name in ("prior", "method", "max_iter", "shared_support")
            }
            A.for_prediction = True
            result = recover(A, data, noise_var=given, nonnegative=self.positive, **options)
            coef[:, features], coef_var[:, features] = result.x.T, result.x_var.T
            support_prob[:, features], noise = result.support_prob.T, result.noise_var
            self.converged_, self.n_iter_ = bool(result.converged.all()), int(result.n_iter.max())
        self._noise, self._errors = (
            noise,
            [_errors(A, features, *row) for row in zip(coef, coef_var, noise, strict=True)],
        )

        typical = weights.mean() if given is None else 1.0
        shown = 0 if y.ndim == 1 else slice(None)
        self.coef_, self.coef_var_, self.support_prob_ = coef[shown], coef_var[shown], support_prob[shown]
        self.intercept_, self.noise_var_ = (level - coef @ self._centre)[shown], (noise / typical)[shown]
        return self

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """The posterior mean of the targets.

        Parameters
        ----------
        X : (n_samples, n_features) array, data frame or sparse matrix
        return_std : bool
            Also return the standard deviation of a new observation, which includes its noise.
        """
        check_is_fitted(self)
        X = validate_data(self, X, accept_sparse="csr", dtype=float, reset=False)
        mean = X @ self.coef_.T + self.intercept_
        if not return_std:
            return mean
        X, centre, variances = scipy.sparse.csr_array(X) if scipy.sparse.issparse(X) else X, self._centre, []
        for joint, root, alone in self._errors:
            squares = (X * X) @ alone - 2 * (X @ (alone * centre)) + alone @ centre**2
            variances.append(
                np.maximum(squares, 0) + np.square(X[:, joint] @ root - centre[joint] @ root).sum(1)
            )
        variance = np.transpose(variances) + self._noise * self._level_share + self.noise_var_
        return mean, np.sqrt(variance).reshape(mean.shape)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def _errors(
    A: Prepared | None, features: np.ndarray, coef: np.ndarray, coef_var: np.ndarray, noise: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The least certain features, a root of their covariance, and the other features' variances.

    Errors on correlated features cancel in a prediction, so their variances cannot simply be added. The
    covariance is that under Gaussian priors which have the posterior's second moments.
    """
    if A is None or not noise:
        return features[:0], np.zeros((0, 0)), coef_var
    chosen = np.argsort(-coef_var[features] * A.survey.energies)[:_JOINT]
    joint, alone = features[chosen], coef_var.copy()
    spread, alone[joint] = np.sqrt(coef[joint] ** 2 + coef_var[joint]), 0
    columns = A.operator.columns(chosen) * spread[:, None]
    d, vectors = np.linalg.eigh(columns @ columns.T / noise)
    return joint, spread[:, None] * vectors / np.sqrt(1 + np.maximum(d, 0)), alone
