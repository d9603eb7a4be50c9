"""The solver for coherent columns, against enumeration, least squares and LASSO."""

import itertools

import numpy as np
import pytest
import scipy.sparse
from scipy.special import logsumexp
from sklearn.datasets import load_diabetes, load_wine
from sklearn.linear_model import LassoCV, lars_path
from sklearn.metrics import r2_score
from sklearn.model_selection import KFold
from sklearn.preprocessing import PolynomialFeatures

from cases import CASES, complex_normal, nmse_db, observe, signal
from fastamp.operators.base import Operator
from fastamp.operators.dense import Dense
from fastamp.operators.sparse import Sparse
from fastamp.solver import pool, sbl
from plain_sbl import bcs
from plain_sbl import sbl as plain

T = np.arange(200)


def solve(A, y, **options):
    return sbl.solve(Dense(A), y, **options)


def best_lasso(case):
    path = lars_path(case.A, 1e3 * case.y, method="lasso", max_iter=150)[2] / 1e3
    return min(nmse_db(x, case.x) for x in path.T)


def oracle(case):
    x, support = np.zeros_like(case.x), np.flatnonzero(case.x)
    x[support] = np.linalg.lstsq(case.A[:, support], case.y)[0]
    return nmse_db(x, case.x)


def gaussian(seed, m=100, n=200, k=15, snr_db=40):
    rng = np.random.default_rng(seed)
    return observe(rng, rng.standard_normal((m, n)), signal(rng, "bg", n, k), snr_db)


def fourier_block(seed):
    rng = np.random.default_rng(seed)
    return observe(rng, np.exp(-2j * np.pi * np.outer(T[20:70], T) / 200), signal(rng, "complex", 200, 6), 40)


@pytest.mark.parametrize(
    ("name", "target"), [("blur", -48), ("running-sum", -46), ("low-pass", -33.5), ("fine-grid", -50)]
)
def test_coherent_targets(name, target):
    cases = [CASES[name](seed) for seed in range(10)]
    results = [solve(case.A, case.y) for case in cases]
    assert all(result.converged for result in results)
    assert np.median([nmse_db(r.x, case.x) for r, case in zip(results, cases, strict=True)]) < target


@pytest.mark.parametrize("c", [0.5, 1])
@pytest.mark.parametrize("mean", [0, 0.7])
def test_matches_the_sum_over_all_supports(c, mean, monkeypatch):
    monkeypatch.setattr("fastamp.solver.support._MOST_AVERAGED", 20_000)
    rng, m, n, rate, noise = np.random.default_rng(0), 6, 8, 0.25, 0.3
    draw = rng.standard_normal if c == 0.5 else lambda shape: complex_normal(rng, shape)
    A = np.cumsum(draw((m, n)), axis=1) / 2
    y = A[:, 2] - A[:, 6] + np.sqrt(noise) * draw(m)
    supports, logs, firsts, seconds = np.array([*itertools.product([0, 1], repeat=n)]), [], [], []
    for z in supports:
        W, e = noise * np.eye(m) + (A * z) @ A.conj().T, y - mean * A @ z
        fit = np.vdot(e, np.linalg.solve(W, e)).real + np.linalg.slogdet(np.pi / c * W)[1]
        logs.append(np.log(np.where(z, rate, 1 - rate)).sum() - c * fit)
        firsts.append(z * (mean + A.conj().T @ np.linalg.solve(W, e)))
        seconds.append(abs(firsts[-1]) ** 2 + z * (1 - np.diag(A.conj().T @ np.linalg.solve(W, A)).real))
    weights = np.exp(logs - logsumexp(logs))
    result = solve(A, y, noise_var=noise, rate=rate, mean=mean, var=1.0)
    assert (result.noise_var, result.rate, result.mean, result.var) == (noise, rate, mean, 1)
    assert result.x == pytest.approx(weights @ firsts, abs=0.04)
    assert result.support_prob == pytest.approx(weights @ supports, abs=0.04)
    assert result.x_var == pytest.approx(weights @ seconds - abs(weights @ firsts) ** 2, abs=0.04)
    assert result.evidence == pytest.approx(logsumexp(logs), abs=1.5)


def test_evidence_and_variances_with_a_learned_prior():
    errors, variances = 0, 0
    for seed in range(10):
        case = gaussian(seed, k=10)
        result, B = solve(case.A, case.y), case.A[:, case.x != 0]
        W = case.noise_var * np.eye(100) + B @ B.T
        truth = -0.5 * (case.y @ np.linalg.solve(W, case.y) + np.linalg.slogdet(2 * np.pi * W)[1])
        truth += 10 * np.log(0.05) + 190 * np.log(0.95) - np.log(200)
        assert result.evidence == pytest.approx(truth, abs=10)
        assert result.noise_var == pytest.approx(case.noise_var, rel=0.5)
        errors, variances = errors + np.sum((result.x - case.x) ** 2), variances + result.x_var.sum()
    assert abs(10 * np.log10(variances / errors)) < 2


def ricker(seed):
    rng, lag = np.random.default_rng(seed), (T[:, None] - T) / 4
    return observe(rng, (1 - lag**2) * np.exp(-(lag**2) / 2), signal(rng, "bg", 200, 10), 30)


def polynomial(seed):
    rng = np.random.default_rng(seed)
    A = PolynomialFeatures(3).fit_transform(rng.uniform(size=(60, 6)))
    return observe(rng, A, signal(rng, "bg", 84, 5), 40)


def patterns(seed):
    """0/1 patterns times a cosine basis, on a bright signal."""
    rng = np.random.default_rng(seed)
    x = signal(rng, "bg", 200, 12)
    x[:3] = 300, 100, -30
    return observe(rng, rng.integers(0, 2, (100, 200)) @ np.cos(np.pi * np.outer(T + 0.5, T) / 200), x, 90)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("make", [ricker, polynomial, patterns])
def test_beats_the_best_lasso(make):
    excess = [nmse_db(solve(case.A, case.y).x, case.x) - best_lasso(case) for case in map(make, range(9))]
    assert np.median(excess) < -3


def test_a_chain_that_stalls_at_high_noise_is_not_trusted():
    case = polynomial(170)
    assert nmse_db(solve(case.A, case.y).x, case.x) < -40


def test_adjacent_fourier_rows():
    cases = map(fourier_block, range(7))
    assert np.median([nmse_db(solve(case.A, case.y).x, case.x) - oracle(case) for case in cases]) < 1


def test_real_matrix_with_complex_data():
    rng = np.random.default_rng(0)
    case = observe(rng, CASES["fine-grid"]().A, signal(rng, "complex", 200, 4), 40)
    assert nmse_db(solve(case.A, case.y).x, case.x) < oracle(case) + 1


def test_column_units_do_not_matter():
    case, norms = gaussian(0), 10 ** np.random.default_rng(1).uniform(-3, 3, 200)
    assert nmse_db(solve(case.A * norms, case.y).x * norms, case.x) < oracle(case) + 2


@pytest.mark.parametrize("exact", [False, True])
@pytest.mark.parametrize("make", [CASES["blur"], CASES["low-pass"], fourier_block])
def test_units_phase_and_rounding(make, exact):
    for seed in range(3):
        case = make(seed)
        active = np.flatnonzero(case.x)[:2]
        A = np.column_stack([case.A, case.A[:, active], np.zeros(len(case.y))])
        y, turn = case.A @ case.x if exact else case.y, -1 if np.isrealobj(A) else np.exp(0.7j)
        result, other = solve(A, y), solve(3e-12 * A, 7e11 * turn * y)
        assert nmse_db(other.x * 3e-12 / 7e11 / turn, result.x) < -80
        assert result.x[-1] == 0 and result.support_prob[-1] == result.rate
        merged = result.x[:200].copy()
        merged[active] += result.x[200:202]
        assert nmse_db(merged, case.x) < (-200 if exact else -20)


@pytest.mark.parametrize("spread", [0, 9])
def test_exact_data(spread):
    for seed in range(10):
        case = gaussian(seed)
        x = case.x * 10 ** np.random.default_rng(seed).uniform(-spread, 0, 200)
        result = solve(case.A, case.A @ x)
        assert result.converged and nmse_db(result.x, x) < -200


def test_exact_data_in_single_precision():
    case = gaussian(0)
    A = case.A.astype(np.float32)
    assert nmse_db(solve(A, (A @ case.x.astype(np.float32)).astype(float)).x, case.x) < -100


@pytest.mark.parametrize("shape", [(100, 200), (200, 100)])
def test_dense_signal_is_near_the_best_ridge(shape):
    case = gaussian(0, *shape, k=shape[1], snr_db=20)
    gram, result = case.A.T @ case.A, solve(case.A, case.y)
    ridges = [
        np.linalg.solve(gram + a * np.eye(shape[1]), case.A.T @ case.y) for a in np.geomspace(0.01, 100, 9)
    ]
    assert nmse_db(result.x, case.x) < min(nmse_db(x, case.x) for x in ridges) + 1
    assert result.x_var.sum() == pytest.approx(np.sum((result.x - case.x) ** 2), rel=0.5)


def test_pure_noise_and_nothing():
    for seed in range(10):
        A, y = gaussian(seed).A, np.random.default_rng(seed + 100).standard_normal(100)
        result = solve(A, y)
        assert result.support_prob.max() < 0.5 and np.linalg.norm(A @ result.x) < 0.1 * np.linalg.norm(y)
    for result in solve(A, 0 * y), solve(0 * A, y):
        assert result.converged and not result.x.any() and np.isfinite(result.evidence)


@pytest.mark.parametrize("shape", [(1, 1), (1, 30), (30, 1), (2, 2), (40, 40), (120, 40)])
def test_extreme_shapes(shape):
    excess = []
    for seed in range(7):
        case = gaussian(seed, *shape, k=max(shape[1] // 5, 1), snr_db=30)
        result = solve(case.A, case.y)
        assert result.converged and np.isfinite([*result.x, *result.x_var, result.evidence]).all()
        excess.append(nmse_db(result.x, case.x) - nmse_db(np.linalg.lstsq(case.A, case.y)[0], case.x))
    assert shape[0] < shape[1] or np.median(excess) < 0.5


@pytest.mark.parametrize("make", [CASES["blur"], fourier_block])
def test_nonnegative(make):
    excess = []
    for seed in range(5):
        case = make(seed)
        case = observe(np.random.default_rng(seed), case.A, abs(case.x), 40)
        x = solve(case.A, case.y, nonnegative=True).x
        assert np.isrealobj(x) and x.min() >= 0
        excess.append(nmse_db(x, case.x) - nmse_db(solve(case.A, case.y).x, case.x))
    assert np.median(excess) < 0.5


def test_junk_starts_and_stopping():
    case, seen = CASES["blur"](0), []
    starts = [T, T[::3], T[:0], np.array([5, 5])]
    result = solve(case.A, case.y, starts=starts, tick=lambda *pair: seen.append(pair))
    informed = solve(case.A, case.y, starts=[np.flatnonzero(case.x)])
    assert nmse_db(result.x, case.x) < nmse_db(informed.x, case.x) + 3 and result.history == seen
    result = solve(case.A, case.y, tick=lambda *_: True)
    assert not result.converged and len(result.history) == 1 and np.isfinite(result.x).all()


class Filter(Operator):
    def __init__(self, response):
        self.response, self.shape, self.dtype = response, 2 * (2 * len(response) - 2,), np.dtype(float)

    def forward(self, x, out=None):
        return np.fft.irfft(np.fft.rfft(x) * self.response)

    backward = forward


@pytest.mark.parametrize("kind", ["short", "long"])
def test_large_deconvolution(kind, monkeypatch):
    """A short kernel's columns are held as a sparse matrix, and a long one's are never held."""
    monkeypatch.setattr(pool, "_HELD", 2**19)
    rng, f = np.random.default_rng(0), np.fft.rfftfreq(4096)
    A = Filter(np.exp(-2 * (3 * np.pi * f) ** 2) if kind == "short" else 1.0 * (f < 0.15))
    case = observe(rng, A, signal(rng, "bg", 4096, 25), 40)
    result = sbl.solve(A, case.y)
    assert result.converged and nmse_db(result.x, case.x) < -45


def test_wide_sparse_matrix_with_zero_columns():
    rng = np.random.default_rng(0)
    A = scipy.sparse.random_array((300, 6000), density=0.03, rng=rng, data_sampler=rng.standard_normal)
    x = signal(rng, "bg", 6000, 10)
    A = scipy.sparse.csr_array(A * ((x != 0) | (rng.random(6000) < 0.9)))
    assert nmse_db(sbl.solve(Sparse(A), A @ x).x, x) < -200


def test_refuses_what_would_not_fit():
    A = Filter(np.broadcast_to(1.0, 2**29 + 1))
    assert not sbl.affordable(A) and sbl.affordable(Dense(np.eye(200)))
    with pytest.raises(ValueError, match=f"{2**30} x {2**30}"):
        sbl.solve(A, np.broadcast_to(1.0, 2**30))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(("load", "degree"), [(load_diabetes, 1), (load_wine, 1), (load_wine, 2)])
def test_regression_tables(load, degree):
    X, y = load(return_X_y=True)
    X, lead = PolynomialFeatures(degree, include_bias=False).fit_transform(X), []
    for train, test in KFold(5, shuffle=True, random_state=0).split(X):
        centre, level = X[train].mean(0), y[train].mean()
        ours = (X[test] - centre) @ solve(X[train] - centre, y[train] - level).x + level
        theirs = LassoCV().fit(X[train], y[train]).predict(X[test])
        lead.append(r2_score(y[test], ours) - r2_score(y[test], theirs))
    assert np.mean(lead) > -0.01


@pytest.mark.parametrize("rival", [plain, bcs])
def test_the_rivals_work(rival):
    for case in gaussian(0, m=100, n=60, k=5), fourier_block(0):
        assert nmse_db(rival(case.A, case.y), case.x) < -20
