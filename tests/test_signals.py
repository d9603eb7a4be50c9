"""The default call on awkward signals and matrices."""

import numpy as np
import pytest
import pywt
import scipy.sparse
from sklearn.preprocessing import PolynomialFeatures

import fastamp
import large
from cases import CASES, explicit, matrix, nmse_db, observe, signal
from fastamp import BernoulliGaussian, ConvergenceWarning, recover
from fastamp import operators as ops
from problems import SAME, best_lasso_db, foreign, oracle_db, small

SEEDS = range(5)


@pytest.mark.parametrize(
    ("name", "target"),
    [
        ("bg-m400", -27.7),
        ("br-m400", -42),
        ("bernoulli-m300", -46.5),
        ("student-m500", -10.5),
        ("lognormal-m300", -6.2),
        ("complex-m400", -29.2),
        ("binary", -43.1),
        ("column-scaled", -21.2),
        ("sparse", -45.1),
        ("cond-1e2", -41.9),
        ("tall", -52.6),
        ("small", -46.2),
        ("blur", -48),
        ("low-pass", -33.5),
    ],
)
@pytest.mark.filterwarnings("ignore:.*ambiguous")
def test_accuracy_targets(name, target):
    cases = [CASES[name](seed) for seed in range(10)]
    assert np.median([nmse_db(recover(case.A, case.y).x, case.x) for case in cases]) <= target


@pytest.mark.parametrize(("name", "seed"), [("blur", 1026), ("low-pass", 1065), ("low-pass", 1075)])
def test_spikes_too_close_to_place_are_reported(name, seed):
    case = CASES[name](seed)
    with pytest.warns(ConvergenceWarning, match="Several supports"):
        result = recover(case.A, case.y)
    assert result.status == "ambiguous" and not result.converged
    assert np.sum((case.y - case.A @ result.x) ** 2) < 1.3 * len(case.y) * case.noise_var


def test_like_columns_too_many_to_search_are_not_called_converged(monkeypatch):
    monkeypatch.setattr("fastamp.solver.sbl.affordable", lambda A: False)
    for case in map(CASES["blur"], range(3)):
        with pytest.warns(ConvergenceWarning):
            assert not recover(case.A, case.y).converged


def test_a_zigzag_is_damped():
    case = explicit(m=450, n=900, k=90, columns=300)
    assert recover(case.A, case.y).n_iter.max() < 30


@pytest.mark.parametrize("levels", [[-3, -1, 1, 3], [1, 2, 3], [-1, 3]])
def test_shapes_of_many_levels_are_still_reached(levels):
    rng = np.random.default_rng(0)
    A, support = rng.standard_normal((500, 1000)), rng.choice(1000, 100, replace=False)
    x = np.zeros(1000)
    x[support] = rng.choice(levels, 100)
    case, oracle = observe(rng, A, x, 30), np.zeros(1000)
    oracle[support] = np.linalg.lstsq(A[:, support], case.y)[0]
    assert nmse_db(recover(A, case.y).x, x) < nmse_db(oracle, x) - 6


@pytest.mark.parametrize(("dtype", "target"), [(np.float64, -200), (np.float32, -100)])
@pytest.mark.parametrize("kind", ["iid", "mean", "low-rank", "cond-1e1"])
@pytest.mark.parametrize("size", [{}, {"m": 300, "n": 600, "k": 50}, {"m": 300}])
def test_exact_data_are_solved_to_rounding(size, kind, dtype, target):
    if kind == "cond-1e1" and size == {"m": 300}:
        kind = "correlated"
    case = small(a=kind, snr_db=np.inf, **size)
    A = case.A.astype(dtype)
    assert nmse_db(recover(A, (A @ case.x).astype(dtype)).x, case.x) < target


@pytest.mark.parametrize("kind", ["iid", "mean", "binary"])
@pytest.mark.parametrize("x", ["bernoulli", "br"])
def test_exact_discrete_data_do_not_stop_while_tau_falls(x, kind):
    for case in (explicit(seed, a=kind, x=x, snr_db=np.inf) for seed in range(3)):
        assert nmse_db(recover(case.A, case.y).x, case.x) < -200


@pytest.mark.parametrize("snr_db", [60, 100, 140])
def test_narrow_arithmetic_does_not_show(snr_db):
    case = explicit(snr_db=snr_db)
    assert nmse_db(recover(case.A, case.y).x, case.x) < oracle_db(case.A, case.y, case.x) + 0.5


def test_zero_measurements_give_zero():
    case = small()
    result = recover(case.A, np.stack([0 * case.y, case.y], axis=1))
    assert not result.x[:, 0].any() and result.converged.all()
    assert nmse_db(result.x[:, 1], recover(case.A, case.y).x) < SAME
    assert not recover(case.A, 0 * case.y, method="vamp").x.any()


@pytest.mark.parametrize("shape", [(100, 200), (400, 800), (300, 50)])
@pytest.mark.parametrize("seed", SEEDS)
def test_pure_noise_gives_an_empty_support(seed, shape):
    rng = np.random.default_rng(seed)
    A, y = rng.standard_normal(shape), rng.standard_normal(shape[0])
    result = recover(A, y)
    assert result.support_prob.max() < 0.5
    assert np.linalg.norm(A @ result.x) < 0.2 * np.linalg.norm(y)
    assert result.noise_var == pytest.approx(y.var(), rel=0.15)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_dense_signal_is_as_good_as_ridge(seed):
    case = small(seed, k=200)
    gram = case.A @ case.A.T
    ridge = min(
        nmse_db(case.A.T @ np.linalg.solve(gram + a * np.eye(100), case.y), case.x)
        for a in np.geomspace(1e-6, 10, 30)
    )
    result = recover(case.A, case.y)
    assert nmse_db(result.x, case.x) < ridge + 1
    assert result.x_var.sum() > 0.5 * np.sum((result.x - case.x) ** 2)


def test_zero_columns_and_rows():
    case = small()
    prior = BernoulliGaussian(rate=0.1, mean=0.5, var=1)
    A, y = np.pad(case.A, ((0, 80), (1, 0))), np.pad(case.y, (0, 80))
    result, expected = recover(A, y, prior=prior), recover(case.A, case.y, prior=prior)
    assert (result.x[0], result.x_var[0], result.support_prob[0]) == pytest.approx((0.05, 0.1225, 0.1))
    assert nmse_db(result.x[1:], expected.x) < SAME
    assert result.noise_var == pytest.approx(expected.noise_var)


@pytest.mark.parametrize("size", [{}, {"m": 300, "n": 600, "k": 40}])
@pytest.mark.parametrize("seed", SEEDS)
def test_copies_of_a_column_share_its_value(seed, size):
    case = small(seed, **size)
    j = abs(case.x).argmax()
    x = recover(np.column_stack([case.A, case.A[:, j]]), case.y).x
    x[j] += x[-1]
    assert nmse_db(x[:-1], case.x) < -38


@pytest.mark.parametrize("size", [{}, {"m": 300, "n": 600, "k": 40}])
@pytest.mark.parametrize("seed", SEEDS)
def test_columns_in_different_units(seed, size):
    case = small(seed, **size)
    norms = 10 ** np.random.default_rng(seed).uniform(-3, 3, len(case.x))
    plain = nmse_db(recover(case.A, case.y).x, case.x)
    assert nmse_db(recover(case.A * norms, case.y).x * norms, case.x) < plain + 1


def single_pixel(rng, n=256):
    basis = ops.Wavelet(n, "db2", level=5) @ np.eye(n)
    x = signal(rng, "bg", n, n // 12)
    x[:8] = 50 + 10 * rng.standard_normal(8)
    return rng.integers(0, 2, (n // 2, n)) @ basis, x


def fourier_block(rng, n=200):
    angles = 2 * np.pi * np.outer(np.arange(10, 10 + n // 5), np.arange(n)) / n
    return np.vstack([np.cos(angles), np.sin(angles)]), signal(rng, "bg", n, n // 40)


def band_pass(rng, n=300):
    lag = (np.arange(n)[:, None] - np.arange(n)) / 3
    return (1 - lag**2) * np.exp(-(lag**2) / 2), signal(rng, "bg", n, n // 25)


def polynomial(rng):
    A = PolynomialFeatures(3).fit_transform(rng.uniform(0, 2, (60, 6)))
    return A, signal(rng, "bg", A.shape[1], 5)


@pytest.mark.parametrize("design", [single_pixel, fourier_block, band_pass, polynomial])
def test_real_designs_are_no_worse_than_the_best_lasso(design):
    gaps = []
    for rng in map(np.random.default_rng, SEEDS):
        case = observe(rng, *design(rng), 40)
        gaps.append(nmse_db(recover(case.A, case.y).x, case.x) - best_lasso_db(case.A, case.y, case.x))
    assert np.median(gaps) < 0 and max(gaps) < 3


@pytest.mark.parametrize(
    ("m", "n", "k"), [(200, 200, 15), (300, 200, 200), (200, 200, 200), (50, 1, 1), (1, 1, 1), (12, 3, 3)]
)
def test_enough_rows_are_no_worse_than_least_squares(m, n, k):
    cases = [small(seed, m=m, n=n, k=k) for seed in SEEDS]
    gaps = [nmse_db(recover(c.A, c.y).x, c.x) - nmse_db(np.linalg.lstsq(c.A, c.y)[0], c.x) for c in cases]
    assert np.median(gaps) < 0.1


@pytest.mark.filterwarnings("ignore::fastamp.ConvergenceWarning")
@pytest.mark.parametrize("method", ["auto", "gamp", "vamp", "sbl"])
@pytest.mark.parametrize("shape", [(1, 200), (2, 5), (1, 1), (5, 1)])
def test_tiny_shapes_are_finite(shape, method):
    rng = np.random.default_rng(0)
    result = recover(rng.standard_normal(shape), rng.standard_normal(shape[0]), method=method)
    assert np.isfinite([result.x, result.x_var, result.support_prob]).all()


@pytest.mark.parametrize("kind", ["iid", "binary", "cond-1e2", "column-scaled", "low-rank"])
def test_products_alone_do_as_well_as_the_matrix(kind):
    case = small(a=kind, m=250, n=500, k=40)
    expected = nmse_db(recover(case.A, case.y).x, case.x)
    for A in foreign(case.A), scipy.sparse.csr_array(case.A):
        assert nmse_db(recover(A, case.y).x, case.x) < expected + 1


@pytest.mark.parametrize("kind", ["mean", "correlated", "column-scaled", "cond-1e2", "cond-1e4"])
def test_plain_gamp_owns_up_on_matrices_that_defeat_it(kind):
    case = CASES[kind]()
    with pytest.warns(fastamp.ConvergenceWarning, match='method="auto"'):
        result = recover(case.A, case.y, method="gamp")
    assert not result.converged and np.isfinite(result.x).all()
    assert nmse_db(result.x, case.x) < 1


def test_uncertainty_is_calibrated():
    case = explicit(m=400, columns=40)
    result = recover(case.A, case.y)
    assert abs(10 * np.log10(result.x_var.sum() / np.sum((result.x - case.x) ** 2))) < 0.7
    fifths = np.minimum(result.support_prob * 5, 4).astype(int)
    for inside in (fifths == fifth for fifth in range(5)):
        assert abs(result.support_prob[inside].mean() - (case.x[inside] != 0).mean()) < 0.1


@pytest.mark.parametrize("pairs", [1, 6])
def test_a_few_alike_columns_in_a_good_matrix(pairs):
    for rng in map(np.random.default_rng, SEEDS):
        A, x = rng.standard_normal((200, 400)), signal(rng, "bg", 400, 30)
        twins = A[:, np.flatnonzero(x)[:pairs]] + 0.05 * rng.standard_normal((200, pairs))
        A[:, np.flatnonzero(x == 0)[:pairs]] = twins
        case = observe(rng, A, x, 50)
        assert nmse_db(recover(A, case.y).x, x) < -35


def test_an_exact_fit_on_blurred_columns_is_not_taken_for_the_sparsest():
    A = CASES["blur"]().A
    for rng in map(np.random.default_rng, range(4, 7)):
        x = signal(rng, "bg", 200, 8)
        assert all(nmse_db(recover(matrix, A @ x).x, x) < -200 for matrix in (A, foreign(A)))


def test_a_real_signal_under_patterns_is_no_worse_than_the_best_lasso():
    W, gaps = ops.Wavelet(256, "db4", level=5), []
    for seed, rng in enumerate(map(np.random.default_rng, SEEDS)):
        x = W.H @ pywt.data.camera()[100 + 80 * seed, ::2]
        case = observe(rng, rng.integers(0, 2, (80, 256)) @ (W @ np.eye(256)), x, 60)
        gaps.append(nmse_db(recover(case.A, case.y).x, x) - best_lasso_db(case.A, case.y, x))
    assert np.median(gaps) < 0


@pytest.mark.parametrize(("name", "target"), [("sparse", -44.1), ("cond-1e2", -40.9)])
def test_matrices_too_large_to_factorise(name, target):
    case = large.problem(name, 2**15)
    assert nmse_db(recover(case.A, case.y).x, case.x) < target


def test_zero_measurements_give_a_prior_with_numbers():
    assert recover(small().A, np.zeros(100)).prior.rate == 0
    prior = recover(small().A, np.zeros(100), prior=BernoulliGaussian(var=2)).prior
    assert (prior.rate, prior.mean, prior.var) == (0, 0, 2)


@pytest.mark.parametrize("seed", [37, 42, 159, 332, 549])
def test_a_few_alike_values_are_not_taken_for_a_discrete_signal(seed):
    case = CASES["small"](seed)
    assert nmse_db(recover(case.A, case.y).x, case.x) < -38


def test_a_long_convolution_is_searched_in_windows(monkeypatch):
    monkeypatch.setattr("fastamp.solver.windows._LONG", 1000)
    monkeypatch.setattr("fastamp.solver.windows.CROWD", 0)
    rng, lag = np.random.default_rng(0), np.arange(-20, 21) / 3
    A = ops.Convolution(2000, np.roll(np.pad((1 - lag**2) * np.exp(-(lag**2) / 2), (0, 1959)), -10))
    case, matrix = observe(rng, A, signal(rng, "bg", 2000, 30), 40), A @ np.eye(2000)
    assert A.columns(np.array([0, 1995])) == pytest.approx(matrix.T[[0, 1995]], abs=1e-12)
    result = recover(A, case.y)
    assert result.n_iter == 4 and nmse_db(result.x, case.x) < oracle_db(matrix, case.y, case.x) + 6


def seeing_the_mean(kind, rng, m, n=1024):
    """A matrix that passes a constant with a gain of N/M, or of 0."""
    rows = np.sort(1 + rng.choice(n - 1, m, replace=False))
    if kind == "no DC":
        return ops.SubsampledDCT(n, rows)
    if kind in ("sparse", "binary"):
        return matrix(rng, kind, m, n)
    if kind == "a row of ones":
        return np.vstack([np.ones(n), rng.choice([-1.0, 1.0], (m - 1, n))])
    return getattr(ops, kind)(n, np.append(0, rows[1:]))


def with_a_mean(kind, m, amplitudes, k, **options):
    """Median errors under this matrix and a Gaussian one, at 30 dB without counting what the mean adds."""
    errors = []
    for rng in map(np.random.default_rng, range(3)):
        x = abs(signal(rng, amplitudes, 1024, k))
        for A in seeing_the_mean(kind, rng, m), rng.standard_normal((m, 1024)):
            z = A @ x
            result = recover(A, z + 0.03 * np.std(z[1:]) * rng.standard_normal(m), **options)
            errors.append(nmse_db(result.x, x))
    return np.median(errors[::2]), np.median(errors[1::2])


@pytest.mark.parametrize("kind", ["SubsampledDCT", "SubsampledHadamard", "sparse", "binary", "a row of ones"])
@pytest.mark.parametrize(("m", "amplitudes", "k"), [(150, "bg", 35), (300, "lognormal", 0), (700, "bg", 170)])
def test_a_positive_signal_does_not_suffer_where_its_mean_is_amplified(kind, m, amplitudes, k):
    ours, gaussian = with_a_mean(kind, m, amplitudes, k)
    assert ours < gaussian + 2


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("no DC", {}),
        ("SubsampledDCT", {"channel": fastamp.Outliers()}),
        ("binary", {"channel": fastamp.Outliers()}),
        ("SubsampledDCT", {"prior": BernoulliGaussian()}),
    ],
)
def test_a_positive_signal_whose_mean_is_unseen_or_under_other_models(kind, options):
    ours, gaussian = with_a_mean(kind, 700, "bg", 170, **options)
    assert ours < gaussian + 2


def under_orthogonal_rows(kind, share, snr_db, rate=0.1, n=4096):
    rng = np.random.default_rng(31)
    A = ops.SubsampledDCT(n, rng.permutation(n)[: int(share * n)], rng.choice([-1, 1], n))
    return observe(rng, A, signal(rng, kind, n, int(rate * n)), snr_db)


def assert_near_genie(case, rate, gap_db):
    genie = BernoulliGaussian(rate=rate, mean=0, var=1)
    best = recover(case.A, case.y, prior=genie, noise_var=case.noise_var, method="vamp")
    result = recover(case.A, case.y)
    assert nmse_db(result.x, case.x) < nmse_db(best.x, case.x) + gap_db
    assert result.noise_var == pytest.approx(case.noise_var, rel=0.3)


@pytest.mark.parametrize("share", [0.9, 0.97, 1])
@pytest.mark.parametrize(("kind", "snr_db"), [("bg", 3), ("bg", 10), ("bg", 50), ("complex", 10)])
def test_noise_does_not_pass_for_x_under_nearly_square_orthogonal_rows(kind, snr_db, share):
    assert_near_genie(under_orthogonal_rows(kind, share, snr_db), 0.1, 0.5)


@pytest.mark.parametrize("share", [0.5, 0.7, 1])
@pytest.mark.parametrize("kind", ["bg", "complex"])
def test_noise_as_strong_as_the_signal_does_not_pass_for_x(kind, share):
    assert_near_genie(under_orthogonal_rows(kind, share, 0, rate=0.01), 0.01, 1)


@pytest.mark.parametrize("seed", range(3))
def test_noise_is_not_fitted_exactly_under_nearly_orthogonal_rows(seed):
    rng = np.random.default_rng(seed)
    A = np.linalg.qr(rng.standard_normal((600, 540)))[0].T + 0.002 * rng.standard_normal((540, 600))
    assert_near_genie(observe(rng, A, signal(rng, "bg", 600, 108), 10), 0.18, 1)


@pytest.mark.parametrize("kind", ["student", "lognormal"])
def test_heavy_tails_do_not_pass_for_noise_under_a_square_transform(kind):
    case = under_orthogonal_rows(kind, 1, 25)
    assert nmse_db(recover(case.A, case.y).x, case.x) < -24


@pytest.mark.parametrize("seed", range(12))
def test_noise_does_not_hide_an_ill_conditioned_matrix(seed):
    case = explicit(seed, m=180, n=600, k=5, a="cond-1e1", snr_db=3)
    assert nmse_db(recover(case.A, case.y).x, case.x) < best_lasso_db(case.A, case.y, case.x) + 1


@pytest.mark.parametrize("seed", range(8))
def test_a_signal_that_shows_only_in_the_spectrum_is_not_returned_as_zero(seed):
    case = explicit(seed, m=60, n=600, k=12, a="cond-1e1", snr_db=10)
    assert recover(case.A, case.y).x.any()


@pytest.mark.parametrize("implicit", [False, True])
@pytest.mark.parametrize("giants", [1, 60])
def test_equal_giants_do_not_hide_ordinary_entries(giants, implicit):
    n, scales = 2048 if implicit else 600, fastamp.GaussianMixture(components=3, means=[0, 0, 0])
    for seed in range(40, 100):
        rng = np.random.default_rng([seed, 20, 8])
        rows, signs = rng.permutation(n)[: n // 2], rng.choice([-1, 1], n)
        A = ops.SubsampledDCT(n, rows, signs) if implicit else rng.standard_normal((n // 2, n))
        x, places = signal(rng, "bg", n, n // 25), rng.permutation(n)[:giants]
        x[places] = rng.choice([-1, 1], giants) * (n / 25 / giants) ** 0.5 * 10 ** rng.uniform(0.2, 0.7)
        y = observe(rng, A, x, 20).y
        assert nmse_db(recover(A, y).x, x) < nmse_db(recover(A, y, prior=scales).x, x) + 4
