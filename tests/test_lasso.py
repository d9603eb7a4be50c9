"""`lasso` against scikit-learn, linear programming, closed forms and the optimality conditions."""

import numpy as np
import pytest
import scipy.optimize
import scipy.sparse
from scipy.sparse.linalg import LinearOperator
from sklearn.linear_model import Lasso, lars_path

import fastamp
from cases import CASES, explicit, nmse_db, signal, subsampled
from fastamp import operators as ops
from fastamp.solver import descent, penalised


def largest(case):
    """The penalty from which x is zero."""
    return abs(ops.as_operator(case.A).rmatvec(case.y)).max(0)


def reference(A, y, alpha):
    A = A.toarray() if scipy.sparse.issparse(A) else A
    return Lasso(alpha / len(A), fit_intercept=False, tol=1e-13, max_iter=10**6).fit(A, y).coef_.T


def violation(A, y, x, alpha):
    A = ops.as_operator(A)
    g = A.rmatvec(y - A @ x)
    return (abs(g - alpha * np.sign(x)) / alpha - (x == 0)).max()


def wrapped(A):
    return LinearOperator(A.shape, lambda x: A @ x, lambda s: A.conj().T @ s, dtype=A.dtype)


def small(**options):
    return explicit(**{"m": 60, "n": 120, "k": 10, "snr_db": 30} | options)


@pytest.fixture
def no_copies(monkeypatch):
    """Treat small operators as large ones are, by their products alone."""
    monkeypatch.setattr(penalised, "_WRITTEN_OUT", 0)


@pytest.mark.parametrize("share", [0.9999, 0.1, 0.003])
@pytest.mark.parametrize(
    "kind", ["iid", "mean", "binary", "correlated", "column-scaled", "sparse", "cond-1e2"]
)
def test_matches_scikit_learn(kind, share, monkeypatch):
    case = small(a=kind)
    alpha = share * largest(case)
    expected = reference(case.A, case.y, alpha)
    results = [fastamp.lasso(A, case.y, alpha) for A in (case.A, wrapped(case.A))]
    monkeypatch.setattr(penalised, "_WRITTEN_OUT", 0)
    for result in (*results, fastamp.lasso(wrapped(case.A), case.y, alpha)):
        assert result.converged
        assert nmse_db(result.x, expected) < -70


@pytest.mark.parametrize("name", ["dense-1k", "tall", "correlated", "blur", "running-sum", "low-pass"])
@pytest.mark.parametrize("order", "CF")
def test_larger_and_coherent_matrices(name, order):
    case = CASES[name](1)
    alpha = 0.02 * largest(case)
    result = fastamp.lasso(np.asarray(case.A, order=order), case.y, alpha)
    assert nmse_db(result.x, reference(case.A, case.y, alpha)) < -70


@pytest.mark.parametrize("share", [0.9, 0.5, 0.05])
@pytest.mark.parametrize("n", [200, 1500])
def test_nearly_flat_directions(n, share):
    """Neighbouring columns of a running sum are nearly equal. LARS is exact even so."""
    rng, A = np.random.default_rng(n), np.tri(n)
    y = A @ signal(rng, "bg", n, 5) + 0.01 * rng.standard_normal(n)
    alpha = share * abs(A.T @ y).max()
    expected = lars_path(A, y, method="lasso", alpha_min=alpha / n)[2][:, -1]
    for matrix in A, wrapped(A):
        assert nmse_db(fastamp.lasso(matrix, y, alpha).x, expected) < -70


def test_single_precision_working_set(monkeypatch):
    monkeypatch.setattr(descent, "_CACHED", 0)
    case = explicit(m=800, n=1400)
    result = fastamp.lasso(case.A, case.y, 0.05)
    assert result.method == "amp+cd"
    assert violation(case.A, case.y, result.x, 0.05) <= 1e-5


@pytest.mark.parametrize("transform", ["dct", "fft"])
def test_amp_alone_reaches_the_minimiser(transform):
    case = subsampled(n=2**13, transform=transform)
    kind = ops.SubsampledDCT if transform == "dct" else ops.SubsampledFFT
    result = fastamp.lasso(kind(2**13, case.structure["rows"], case.structure["signs"]), case.y, 0.03)
    assert result.method == "amp"
    assert result.n_iter < 70
    assert violation(case.A, case.y, result.x, 0.03) <= 1e-5


@pytest.mark.parametrize("share", [0.3, 1e-2, 1e-5])
@pytest.mark.parametrize("kind", ["complex", "iid", "mean"])
@pytest.mark.parametrize("wrap", [np.asarray, wrapped])
def test_complex(kind, share, wrap, no_copies):
    case = small(a=kind, x="complex", m=30, n=60, k=5)
    alpha = share * largest(case)
    result = fastamp.lasso(wrap(case.A), case.y, alpha)
    assert result.converged
    assert violation(case.A, case.y, result.x, alpha) < 1e-4


@pytest.mark.parametrize("alpha", [1e-8, 1e-12, 1e-300])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_tiny_penalty_gives_basis_pursuit_or_least_squares(alpha, dtype):
    wide, tall = small(), small(m=200)
    parts = scipy.optimize.linprog(np.ones(240), A_eq=np.hstack([wide.A, -wide.A]), b_eq=wide.y).x
    for case, expected in (wide, parts[:120] - parts[120:]), (tall, np.linalg.lstsq(tall.A, tall.y)[0]):
        assert nmse_db(fastamp.lasso(case.A.astype(dtype), case.y.astype(dtype), alpha).x, expected) < -80


@pytest.mark.parametrize("factor", [1, 1.5, 1e300])
@pytest.mark.parametrize("wrap", [np.asarray, wrapped])
def test_large_penalty_gives_zero(factor, wrap):
    case = small()
    result = fastamp.lasso(wrap(case.A), case.y, factor * largest(case))
    assert result.converged
    assert abs(result.x).max() < 1e-14


@pytest.mark.parametrize("size", [(60, 120), (300, 600)])
@pytest.mark.parametrize(("a", "c"), [(1, 1), (1e-12, 1e12), (1e12, 1e-12), (1e-12, 1e-12)])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_units_and_precision(size, a, c, dtype):
    case = small(m=size[0], n=size[1])
    result = fastamp.lasso((a * case.A).astype(dtype), (c * case.y).astype(dtype), 0.02 * a * c)
    assert result.x.dtype == result.x_var.dtype == dtype
    assert nmse_db(result.x.astype(float) * a / c, reference(case.A, case.y, 0.02)) < -80


@pytest.mark.parametrize("size", [(60, 120), (300, 600)])
@pytest.mark.parametrize("wrap", [np.asarray, wrapped, scipy.sparse.csr_array, fastamp.prepare])
def test_batch_with_a_penalty_per_column(size, wrap):
    case, alphas = small(m=size[0], n=size[1], columns=4), [0.01, 0.1, 0.1, 100]
    y = case.y * [1, 0, 10, 1]
    result = fastamp.lasso(wrap(case.A), y, alphas)
    assert result.converged.all()
    assert result.prior is None
    assert not result.x[:, [1, 3]].any()
    for t in 0, 2:
        assert nmse_db(result.x[:, t], reference(case.A, y[:, t], alphas[t])) < -70


@pytest.mark.parametrize("wrap", [np.asarray, wrapped])
def test_zero_and_repeated_columns(wrap):
    case = small()
    A = np.column_stack([case.A, np.zeros(60), case.A[:, abs(case.x).argmax()]])
    x = fastamp.lasso(wrap(A), case.y, 0.01).x
    x[abs(case.x).argmax()] += x[-1]
    assert x[-2] == 0
    assert nmse_db(x[:-2], reference(case.A, case.y, 0.01)) < -70


@pytest.mark.parametrize("shape", [(1, 1), (1, 9), (9, 1)])
@pytest.mark.parametrize("wrap", [np.asarray, wrapped])
def test_one_row_or_column(shape, wrap):
    A, y = np.random.default_rng(0).uniform(1, 2, shape), np.ones(shape[0])
    assert nmse_db(fastamp.lasso(wrap(A), y, 0.1).x, reference(A, y, 0.1)) < -70


def test_wavelet_basis_has_the_closed_form():
    W, y = ops.Wavelet(256, "db4", level=3), np.random.default_rng(0).standard_normal(256)
    result, r = fastamp.lasso(W, y, 0.5), W.rmatvec(y)
    assert result.prior is None
    assert nmse_db(result.x, r - np.clip(r, -0.5, 0.5)) < -80


def test_noise_and_variances_are_estimated():
    case = explicit(k=50)
    result = fastamp.lasso(case.A, case.y, 1.5 * np.sqrt(case.noise_var))
    assert 0.7 < result.noise_var / case.noise_var < 1.6
    on = result.support_prob == 1
    assert (on == (result.x != 0)).all()
    assert 0.3 < result.x_var[on].mean() / np.mean((result.x - case.x)[on] ** 2) < 3


@pytest.mark.parametrize("wrap", [np.asarray, wrapped])
def test_too_few_steps_are_reported(wrap):
    case = small(a="correlated")
    with pytest.warns(fastamp.ConvergenceWarning, match="max_iter"):
        result = fastamp.lasso(wrap(case.A), case.y, 1e-5, max_iter=3)
    assert result.status == "max_iter"
    assert np.isfinite(result.x).all()


@pytest.mark.parametrize("copies", [0, 2**22])
def test_operator_that_turns_nan(copies, monkeypatch):
    monkeypatch.setattr(penalised, "_WRITTEN_OUT", copies)
    case, calls = small(), iter(range(10**9))

    def failing(matrix):
        return lambda v: matrix @ v * (1 if next(calls) < 50 else np.nan)

    A = LinearOperator(case.A.shape, failing(case.A), failing(case.A.T))
    with pytest.raises(ValueError, match="NaN"):
        fastamp.lasso(A, case.y, 0.01)


@pytest.mark.parametrize("alpha", [0, -1, np.nan, np.inf, 1j, [1, 2], "1", None])
def test_bad_penalty(alpha):
    with pytest.raises((ValueError, TypeError), match="alpha"):
        fastamp.lasso(np.eye(3), np.ones(3), alpha)
