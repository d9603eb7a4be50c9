"""The estimator, against scikit-learn's checks, least squares and LassoCV."""

import importlib
import sys
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from sklearn.datasets import make_regression
from sklearn.linear_model import LassoCV, LinearRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import tables
from fastamp.sklearn import AMPRegressor


def wide(m=100, n=300, **options):
    return make_regression(m, n, n_informative=8, noise=5, bias=40, random_state=0, **options)


@parametrize_with_checks([AMPRegressor()])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    ("name", "degree", "standardise"), [("diabetes", 1, False), ("diabetes", 2, True), ("wine", 2, False)]
)
def test_tables_are_level_with_lasso_cv(name, degree, standardise):
    X, y = tables.TABLES[name][0]()
    ours, theirs = (
        tables.score(model, X, y, degree, standardise)[0] for model in (AMPRegressor(), LassoCV())
    )
    assert ours > theirs - 0.01


def test_wide_problems_beat_lasso_cv():
    X, y = wide(600)
    ours, theirs = (
        model.fit(X[:100], y[:100]).score(X[100:], y[100:]) for model in (AMPRegressor(), LassoCV())
    )
    assert 1 - ours < 0.8 * (1 - theirs)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("container", [np.asarray, scipy.sparse.csc_matrix])
def test_clear_weighted_data_give_least_squares(container, intercept):
    rng = np.random.default_rng(0)
    X, weights = rng.uniform(5, 6, (300, 4)) * (rng.random((300, 4)) < 0.7), 10 ** rng.uniform(-2, 2, 300)
    y = X @ [3, -2, 1, 5] + 7 * intercept + 0.01 * rng.standard_normal(300) / np.sqrt(weights)
    model = AMPRegressor(fit_intercept=intercept).fit(container(X), y, weights)
    expected = LinearRegression(fit_intercept=intercept).fit(X, y, weights)
    assert model.predict(container(X)) == pytest.approx(expected.predict(X), abs=1e-4)
    assert model.noise_var_ * weights.mean() == pytest.approx(1e-4, rel=0.25)


def test_offsets_and_constant_features_change_nothing():
    X, y = wide()
    model, moved = (
        AMPRegressor().fit(X, y),
        AMPRegressor().fit(np.column_stack([X + 1e3, 0 * y + 0.1]), y - 1e6),
    )
    assert moved.coef_[-1] == 0
    assert moved.coef_[:-1] == pytest.approx(model.coef_, abs=0.3)
    assert AMPRegressor().fit(X, 0 * y + 0.1).predict(X) == pytest.approx(0.1)
    assert AMPRegressor().fit(0 * X, y).predict(X[:1], True)[1] == pytest.approx(y.std(), rel=0.02)


def test_copies_of_samples_are_not_taken_for_exact_data():
    X, y = wide()
    model, thrice = AMPRegressor().fit(X, y), AMPRegressor().fit(np.tile(X, (3, 1)), np.tile(y, 3))
    assert thrice.coef_ == pytest.approx(model.coef_, abs=1e-3)
    assert thrice.noise_var_ == pytest.approx(model.noise_var_, rel=1e-3)


def test_categories_with_whole_number_targets():
    rng = np.random.default_rng(0)
    kind, chances = rng.integers(4, size=4000), np.array([0.2, 0.3, 0.5, 0.8])
    model = AMPRegressor().fit(np.eye(4)[kind], rng.random(4000) < chances[kind])
    mean, std = model.predict(np.eye(4), return_std=True)
    assert mean == pytest.approx(chances, abs=0.04)
    assert std == pytest.approx(np.mean(chances * (1 - chances)) ** 0.5, rel=0.05)


def test_a_large_sparse_table_stays_sparse():
    rng = np.random.default_rng(0)
    X = scipy.sparse.random_array((5000, 20_000), density=0.004, rng=rng, format="csr")
    coef = rng.standard_normal(20_000) * (rng.random(20_000) < 0.02)
    y = X @ coef + 3 + 0.02 * rng.standard_normal(5000)
    tracemalloc.start()
    model = AMPRegressor().fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 5000 * 20_000 / 8
    assert np.linalg.norm(model.coef_ - coef) < 0.03 * np.linalg.norm(coef)
    assert model.intercept_ == pytest.approx(3, abs=0.01)


def test_several_targets_in_data_frames():
    X, Y = wide(n_targets=3)
    frame = pd.DataFrame(X).add_prefix("x")
    model = AMPRegressor().fit(frame, pd.DataFrame(Y))
    mean, std = model.predict(frame, return_std=True)
    alone = AMPRegressor().fit(X, Y[:, 1]).predict(X, return_std=True)
    assert model.coef_.shape == (3, 300) and model.feature_names_in_[1] == "x1"
    assert mean[:, 1] == pytest.approx(alone[0], abs=0.5) and std[:, 1] == pytest.approx(alone[1], rel=0.1)
    assert AMPRegressor().fit(X, Y[:, :1]).predict(X).shape == (100, 1)
    assert AMPRegressor(positive=True).fit(X, -Y).coef_.min() >= 0


@pytest.mark.parametrize("degree", [1, 3])
def test_predicted_deviations_match_the_errors(degree):
    scores = []
    for rng in map(np.random.default_rng, range(8)):
        X = PolynomialFeatures(degree).fit_transform(rng.uniform(1, 2, (1060, 100 if degree == 1 else 5)))
        y = X[:, rng.choice(X.shape[1], 6)] @ rng.standard_normal(6) + 0.1 * rng.standard_normal(1060)
        mean, std = AMPRegressor().fit(X[:60], y[:60]).predict(X[60:], return_std=True)
        scores.append((y[60:] - mean) / std)
    assert np.std(scores) == pytest.approx(1, abs=0.2)


def test_parallel_cross_validation_of_a_pipeline():
    model = make_pipeline(StandardScaler(), AMPRegressor())
    assert cross_val_score(model, *wide(), n_jobs=2) == pytest.approx(cross_val_score(model, *wide()))


def test_a_missing_scikit_learn_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "sklearn", None)
    monkeypatch.delitem(sys.modules, "fastamp.sklearn")
    with pytest.raises(ImportError, match=r"fastamp\[sklearn\]"):
        importlib.import_module("fastamp.sklearn")
