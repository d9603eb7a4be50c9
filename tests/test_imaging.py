"""Pictures, against PyLops' FISTA at its best penalty and against dense linear algebra."""

import numpy as np
import pytest
import pywt
from scipy.sparse.linalg import LinearOperator

import fastamp
from cases import nmse_db, observe
from fastamp import operators as ops
from fastamp import recover
from fastamp.kernels.layout import chunked
from fastamp.operators.algebra import RealPart
from fastamp.solver.context import scales
from fastamp.solver.footprints import Footprints
from fastamp.solver.twin import Twin
from imaging import imaging
from pictures import best_fista_db, camera, native, picture, problem

SMALL = picture("camera", 64)


def error_db(case, x):
    return nmse_db(case.structure["W"] @ x, case.structure["W"] @ case.x)


def labels(A):
    sizes = np.diff(A.subbands())
    return np.repeat(np.arange(len(sizes)), sizes)


@pytest.mark.parametrize(("kind", "limit"), [("single-pixel", -26.3), ("mri", -29)])
def test_photograph(kind, limit):
    case = imaging(kind)
    result = recover(native(kind, case), case.y, real=True)
    assert result.converged and result.n_iter < 25 and nmse_db(result.x, case.x) < limit
    assert 0.7 < result.x_var.sum() / np.sum((result.x - case.x) ** 2) < 1.6
    assert list(result.prior) == list(range(13))
    if kind == "mri":
        assert result.noise_var == pytest.approx(case.noise_var, rel=0.1)


@pytest.mark.parametrize(
    ("kind", "image"),
    [
        ("hadamard", picture("ascent", 64)),
        ("variable-density", picture("phantom", 64)),
        ("variable-density", picture("camera", 128)[:45, 30:101]),
        ("variable-density", pywt.data.ecg().astype(float)),
        ("variable-density", np.multiply.outer(np.hanning(16), picture("phantom", 16))),
        ("centre", picture("aero", 64)),
        ("lines", picture("ascent", 128)),
        ("radial", SMALL),
        ("coils", SMALL),
        ("blur", SMALL),
        ("missing", SMALL),
    ],
    ids=lambda value: value if isinstance(value, str) else "x".join(map(str, value.shape)),
)
def test_no_worse_than_tuned_fista(kind, image):
    case = problem(kind, image)
    result = recover(case.A, case.y, real=True)
    assert result.converged and error_db(case, result.x) < best_fista_db(case)


def test_complex_picture():
    case = problem("variable-density", picture("camera", 128) * np.exp(1j * np.linspace(0, 3, 128)))
    assert error_db(case, recover(case.A, case.y).x) < best_fista_db(case, real=False)


@pytest.mark.parametrize("kind", ["single-pixel", "variable-density"])
def test_foreign_operator_finds_the_shape_of_its_subbands(kind):
    case = problem(kind, picture("camera", 128)[32:96])
    own = recover(case.A, case.y, real=True)
    foreign = LinearOperator(case.A.shape, case.A.matvec, case.A.rmatvec, dtype=case.A.dtype)
    other = recover(foreign, case.y, real=True, groups=labels(case.A))
    assert error_db(case, other.x) == pytest.approx(error_db(case, own.x), abs=0.3)


@pytest.mark.parametrize("kind", ["single-pixel", "variable-density"])
def test_sparse_coefficients_without_noise_are_exact(kind):
    rng = np.random.default_rng(0)
    A, x = camera(kind, (64, 64), rng) @ ops.Wavelet((64, 64)), rng.standard_normal(4096)
    x[rng.random(4096) > 0.05] = 0
    assert nmse_db(recover(A, A @ x, real=True).x, x) < -200


def test_denoising_learns_the_noise():
    W = ops.Wavelet((128, 128))
    case = observe(np.random.default_rng(0), W, W.H @ picture("camera", 128).ravel(), 15)
    result = recover(W, case.y)
    assert nmse_db(result.x, case.x) < -20 and result.noise_var == pytest.approx(case.noise_var, rel=0.25)


def test_batch_and_units():
    case = problem("variable-density", SMALL)
    alone = recover(case.A, case.y, real=True)
    batch = recover(case.A * 1e-20, np.c_[1e30 * case.y, 0 * case.y], real=True)
    assert error_db(case, 1e-50 * batch.x[:, 0]) == pytest.approx(error_db(case, alone.x), abs=0.2)
    assert batch.converged.all() and not batch.x[:, 1].any()


def test_weights_discount_noisy_rows():
    case, rng = problem("variable-density", SMALL), np.random.default_rng(1)
    spread = np.where(rng.random(len(case.y)) < 0.2, 30, 1)
    y = case.A @ case.x + spread * (case.y - case.A @ case.x)
    plain, weighted = (recover(case.A, y, real=True, weights=w) for w in (None, spread**-2.0))
    assert error_db(case, weighted.x) < error_db(case, plain.x) - 1
    assert weighted.noise_var == pytest.approx(case.noise_var, rel=0.3)


def test_given_prior_and_noise():
    case = problem("variable-density", SMALL)
    result = recover(case.A, case.y, real=True, prior=fastamp.BernoulliGaussian(), noise_var=case.noise_var)
    assert result.noise_var == pytest.approx(case.noise_var) and error_db(case, result.x) < -18
    assert isinstance(result.prior[3], fastamp.BernoulliGaussian)


def test_nonnegative_is_refused():
    case = problem("variable-density", SMALL)
    with pytest.raises(ValueError, match="nonnegative would apply to the wavelet coefficients"):
        recover(case.A, case.y, nonnegative=True)


def test_a_callback_stops_the_whole_batch():
    case, calls = problem("variable-density", SMALL), []
    result = recover(case.A, np.c_[case.y, case.y], real=True, callback=lambda step: not calls.append(step))
    assert len(calls) == 1 and list(result.status) == ["stopped", "stopped"]


def test_linear_step_agrees_with_dense_algebra():
    case = problem("variable-density", picture("camera", 32))
    A, groups = RealPart(case.A), chunked(*case.A.subbands().tolist())
    y, v, psi = case.y.view(float), np.geomspace(1e4, 100, len(groups.sizes)), 20.0
    dense, V = A @ np.eye(1024), np.repeat(v, groups.sizes)
    covariance = np.linalg.inv(dense.T @ dense / psi + np.diag(1 / V))
    twin = Twin(A, y[None], groups, Footprints(A, groups, 1.0))
    assert A.shape[0] - twin.repeated == pytest.approx(np.linalg.matrix_rank(dense), abs=4)  # rows of zeros
    for _ in range(5):
        step = twin(np.zeros((1, 1024)), v[None], psi)
    assert nmse_db(step.estimate, covariance @ dense.T @ y / psi) < -40
    posterior = np.bincount(labels(A), covariance.diagonal()) / groups.sizes
    assert step.tau[0, -3:] == pytest.approx(1 / (1 / posterior - 1 / v)[-3:], rel=0.35)


def test_scales_follow_clusters_and_ignore_independent_values():
    rng, shapes = np.random.default_rng(0), [(64, 64)] * 4
    r = rng.standard_normal((4, 64, 64))
    assert scales(r.ravel(), np.full(4, 0.01), shapes).std() < 0.05
    r[:, :16] *= 30
    scale = scales(r.ravel(), np.full(4, 0.01), shapes).reshape(r.shape)[1:]
    assert scale[:, 2:14].mean() > 8 * scale[:, 20:].mean() and np.mean(scale**2) == pytest.approx(
        1, abs=0.05
    )
