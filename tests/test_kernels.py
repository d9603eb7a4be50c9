"""The compiled loops against quadrature and dense linear algebra."""

import math
import platform
import re

import numba
import numpy as np
import pytest
import scipy.stats

from fastamp.kernels import denoise as loops
from fastamp.kernels import scalar
from fastamp.kernels.denoise import denoise
from fastamp.kernels.fit import maximise
from fastamp.kernels.histogram import histogram
from fastamp.kernels.jit import OPTIONS
from fastamp.kernels.layout import CHANGE, COUNT, LOG_Z, X_VAR, Chunks
from fastamp.operators.narrow import read, swept

THETA = np.array([[0.6, 0, 0, 0], [0.25, 0.5, -0.3, 0.4], [0.1, 1.5, 0.8, 0.1], [0.05, 0, 0, 3]])


def posterior(r, tau, theta=THETA, **options):
    r = np.array([r])
    x, detail = np.zeros_like(r), np.empty((2, *r.shape), r.real.dtype)
    sums = denoise(Chunks(0, r.size), r, np.array([[tau]]), theta[None, None], x, detail=detail, **options)
    return x[0], detail[0, 0], detail[1, 0], sums[0, 0]


def quadrature(r, tau, scale=1, bias=0, cut=False):
    """The mean, the variance, the probability of zero and log Z, by the midpoint rule."""
    c, step = (1, 0.04) if np.iscomplexobj(r) else (0.5, 2e-4)
    axis = np.arange(0 if cut else -16, 16, step) + step / 2
    grid, cell = ((axis[:, None] + 1j * axis).ravel(), step**2) if c == 1 else (axis, step)

    def bell(u, var):
        return (c / (np.pi * var)) ** c * np.exp(-c * abs(u) ** 2 / var)

    density = 0
    for weight, re_, im, var in THETA[1:]:
        slab = bell(grid - scale * (re_ + 1j * im if c == 1 else re_), scale**2 * var)
        density += weight * slab / (slab.sum() if cut else 1 / cell)
    mass, spike = density * bell(r - grid, tau), THETA[0, 0] * bell(r, tau) * np.exp(-bias)
    total = mass.sum() + spike
    mean = mass @ grid / total
    return mean, mass @ abs(grid) ** 2 / total - abs(mean) ** 2, spike / total, np.log(total / bell(0, tau))


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.complex128, np.complex64])
@pytest.mark.parametrize("tau", [0.02, 0.3, 5])
def test_the_denoiser_matches_quadrature(dtype, tau):
    r = np.array([-3, -0.4, 0, 0.1, 0.7, 2]) * (1 if dtype in (np.float32, np.float64) else np.exp(0.5j))
    *moments, sums = posterior(r.astype(dtype), tau)
    *expected, log_z = np.transpose([quadrature(value, tau) for value in r])
    tolerance = 2e-5 if np.finfo(dtype).bits == 32 else 1e-7
    assert np.array(moments) == pytest.approx(np.array(expected), abs=tolerance)
    totals = expected[2].sum(), expected[1].sum(), np.sum(abs(expected[0]) ** 2), log_z.sum()
    assert sums[0, [COUNT, X_VAR, CHANGE, LOG_Z]] == pytest.approx(np.real(totals), rel=10 * tolerance)


@pytest.mark.parametrize("option", ["scale", "bias", "cut"])
def test_side_information_matches_quadrature(option):
    r, values = np.array([-2, -0.4, 0, 0.1, 0.7, 2]), np.linspace(0.3, 1.5, 6)
    given, each = {"scale": (values, values), "bias": (values[None], values), "cut": (True, [True] * 6)}[
        option
    ]
    *moments, sums = posterior(r, 0.2, **{option: given})
    *expected, log_z = np.transpose(
        [quadrature(v, 0.2, **{option: own}) for v, own in zip(r, each, strict=True)]
    )
    assert np.array(moments) == pytest.approx(np.array(expected), abs=1e-6)
    assert sums[0, LOG_Z] == pytest.approx(log_z.sum(), abs=1e-5)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("tau", [1e-25, 1e-12, 1, 1e12])
def test_the_denoiser_is_stable_at_any_snr(dtype, tau):
    r = np.append(np.random.default_rng(0).standard_normal(500) * tau**0.5, [0, -1e3, 1, 50]).astype(dtype)
    x, var, off, sums = posterior(r, tau)
    assert np.isfinite(sums).all() and (var >= 0).all() and (off >= 0).all() and (off <= 1 + 1e-6).all()
    if tau < 1e-6:
        assert x[-3:] == pytest.approx(r[-3:]) and var[-3:] == pytest.approx(tau, rel=1e-3)


def test_the_variance_is_the_derivative_of_the_mean():
    r = np.linspace(-4, 4, 700)
    slope = (posterior(r + 1e-4, 0.1)[0] - posterior(r - 1e-4, 0.1)[0]) / 2e-4
    assert posterior(r, 0.1)[1] == pytest.approx(0.1 * slope, abs=1e-5)


def test_scalar_functions():
    for x in np.linspace(0, 45, 200):
        assert scalar.decay(x) == pytest.approx(math.exp(-x), abs=1e-9)
    log = numba.njit(lambda x: scalar.log(x))
    for x in np.geomspace(1e-200, 1e200, 301):
        assert log(x) == pytest.approx(math.log(x), abs=1e-9)
    for t in np.linspace(-12, 12, 49):
        exponent, factor, *moments = scalar.positive_part(t)
        assert exponent + math.log(factor) == pytest.approx(scipy.stats.norm.logcdf(t), abs=2e-6)
        assert moments == pytest.approx(scipy.stats.truncnorm.stats(-t, np.inf, t), rel=1e-5)


def test_em_climbs_to_the_true_mixture():
    rng, truth = np.random.default_rng(0), np.array([[0.7, 0, 0, 0], [0.2, -2, 0, 0.3], [0.1, 3, 0, 1]])
    _, means, _, spreads = truth[rng.choice(3, 100_000, p=truth[:, 0])].T
    r = means + np.sqrt(spreads + 0.1) * rng.standard_normal(len(means))
    theta, likelihoods = np.array([[0.5, 0, 0, 0], [0.25, -1, 0, 1], [0.25, 1, 0, 1]]), []
    for _ in range(40):
        sums = posterior(r, 0.1, theta)[3]
        likelihoods.append(sums[0, LOG_Z])
        maximise(0, 1, theta[None, None], sums[None, None], np.array([[0.1]]), np.array([[15]]))
    assert np.diff(likelihoods).min() > -1e-3
    assert theta == pytest.approx(truth, abs=0.03)


def test_the_histogram_keeps_the_moments_of_each_group():
    r = np.random.default_rng(0).standard_cauchy((2, 2000)).view(complex)
    table = histogram(Chunks(0, 300, 1000, size=128), np.array([1]), r, np.ones((2, 2)))
    for sums, part in zip(table[0].sum(1), np.split(r[1], [300]), strict=True):
        assert sums == pytest.approx([len(part), part.real.sum(), part.imag.sum(), np.vdot(part, part).real])


@pytest.mark.parametrize(
    ("matrix_type", "vector_type"), [(float, float), (float, complex), (complex, complex)]
)
@pytest.mark.parametrize("order", "CF")
def test_one_sweep_gives_both_products(matrix_type, vector_type, order):
    rng = np.random.default_rng(0)

    def random(dtype, *shape):
        return rng.standard_normal((*shape[:-1], shape[-1] * np.dtype(dtype).itemsize // 8)).view(dtype)

    A, x, z = (
        random(matrix_type, 1031, 1103).copy(order),
        random(vector_type, 1, 1103),
        random(vector_type, 1, 1031),
    )
    survey, narrow = read(A, narrow=True)
    assert survey.sums == pytest.approx(A.sum(0)) and survey.energies == pytest.approx(np.sum(abs(A) ** 2, 0))
    single, residual = np.complex64 if vector_type is complex else np.float32, z - x @ A.T
    forms = [(narrow, single, 2 * narrow.rounding**0.5)] + [(swept(narrow), vector_type, 1e-14)] * (
        order == "C"
    )
    for operator, dtype, tolerance in forms:
        left, out = z.astype(dtype), np.empty_like(x, dtype)
        operator.sweep(x.astype(dtype), left, out)
        for found, expected in (left, residual), (out, residual @ A.conj()):
            assert np.linalg.norm(found - expected) < tolerance * np.linalg.norm(expected)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="reads x86 assembly")
@pytest.mark.parametrize("dtype", [np.float32, np.complex64])
def test_the_denoiser_is_vectorised(dtype):
    posterior(np.ones(4, dtype), 1.0)
    signature = next(s for s in loops._denoise.signatures if s[3].dtype == numba.from_dtype(np.dtype(dtype)))
    fresh = numba.njit(signature, _nrt=False, **OPTIONS)(loops._denoise.py_func)  # cached code has no listing
    # The only division per value is in the loop over components, where the exponential is.
    assert re.search(r"v?(div|rcp(14)?)ps\s", fresh.inspect_asm(signature))
