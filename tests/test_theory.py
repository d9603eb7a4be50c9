"""The theory against published limits, closed forms, and the solvers that it predicts."""

import numpy as np
import pytest
from scipy.integrate import quad
from scipy.optimize import minimize_scalar
from scipy.stats import norm

import fastamp
from fastamp import BernoulliGaussian, GaussianMixture
from fastamp.theory import phase_transition, state_evolution

DELTAS = [0.1, 0.3, 0.5, 0.7, 0.9]
SIGNS = GaussianMixture(rate=0.1, means=[-1, 1], vars=[0, 0], weights=[1, 1])


@pytest.mark.parametrize(
    ("prior", "limits"),
    [
        (None, [0.189, 0.291, 0.386, 0.499, 0.678]),
        (BernoulliGaussian(), [0.403, 0.534, 0.635, 0.737, 0.869]),
        (BernoulliGaussian(rate=0.9, var=1e-24), [0.403, 0.534]),
        (GaussianMixture(components=2), [0.403]),
        (SIGNS, [0.223, 0.339, 0.469]),
        (BernoulliGaussian(mean=1, var=0), [0.279, 0.489, 1 / 0.5, 1 / 0.7]),
    ],
    ids=str,
)
def test_limits(prior, limits):
    np.testing.assert_allclose(phase_transition(DELTAS[: len(limits)], prior), limits, atol=0.003)


@pytest.mark.parametrize("delta", [0.01, 0.1, 0.9])
def test_limit_against_adaptive_quadrature(delta):
    rate = delta * phase_transition(delta, BernoulliGaussian())

    def ratio(log_tau):
        """mmse / tau: the error of a genie who knows the support, plus the cost of not knowing it."""
        tau = np.exp(log_tau)

        def doubt(z):
            r = z * np.sqrt(tau)
            on, off = rate * norm.pdf(r, 0, np.sqrt(1 + tau)), (1 - rate) * norm.pdf(r, 0, np.sqrt(tau))
            return on * off / (on + off) * (z / (1 + tau)) ** 2 * np.sqrt(tau)

        return rate / (1 + tau) + 2 * quad(doubt, 0, 12)[0]

    needed = -minimize_scalar(lambda s: -ratio(s), bounds=(-9, 1), options={"xatol": 0.01}).fun
    assert needed == pytest.approx(delta, rel=1e-4)


@pytest.mark.parametrize("prior", [None, BernoulliGaussian()], ids=str)
def test_ends_of_the_curve(prior):
    assert phase_transition(2, prior) == 0.5
    assert 0 < phase_transition(1e-4, prior) < phase_transition(0.1, prior)
    assert 0.9 < phase_transition(0.9999, prior) < phase_transition(1, prior) == 1


@pytest.mark.parametrize("alpha", [None, 0])
def test_noiseless_error_vanishes_only_below_the_transition(alpha):
    rate = 0.4 * phase_transition(0.4, BernoulliGaussian() if alpha is None else None)
    below, above = (state_evolution(BernoulliGaussian(f * rate), 0.4, 0, alpha)[-1] for f in (0.97, 1.03))
    assert below < 1e-20
    assert above > 1e-5


def test_gaussian_signal_has_the_closed_form():
    errors = state_evolution(BernoulliGaussian(rate=1, var=3), 2, 0.1)
    taus = 0.1 + np.array([3, *errors[:-1]]) / 2
    np.testing.assert_allclose(errors, 3 * taus / (3 + taus), rtol=1e-3)


@pytest.mark.parametrize("unit", [1e-12, 1e12])
@pytest.mark.parametrize("alpha", [None, 0.05])
def test_units(unit, alpha):
    plain = state_evolution(BernoulliGaussian(0.1, 1, 2), 0.5, 1e-3, alpha)
    prior = BernoulliGaussian(0.1, unit, 2 * unit**2)
    scaled = state_evolution(prior, 0.5, 1e-3 * unit**2, alpha and alpha * unit)
    np.testing.assert_allclose(scaled[[0, -1]] / unit**2, plain[[0, -1]], rtol=1e-5)


def problems(prior, noise_var, count):
    """Problems that share one A, each with exactly the expected number of each component."""
    rng, m, n = np.random.default_rng(0), 1500, 3000
    A, x = rng.standard_normal((m, n)) / np.sqrt(m), np.zeros((n, count))
    kind = np.repeat(
        np.arange(len(prior.means)), np.round(np.multiply(prior.weights, prior.rate * n)).astype(int)
    )
    mean, var = np.take(prior.means, kind)[:, None], np.take(prior.vars, kind)[:, None]
    x[: len(kind)] = mean + np.sqrt(var) * rng.standard_normal((len(kind), count))
    x = rng.permuted(x, axis=0)
    return A, A @ x + np.sqrt(noise_var) * rng.standard_normal((m, count)), x


@pytest.mark.parametrize(
    ("prior", "noise_var"),
    [
        (BernoulliGaussian(0.1, 0, 1), 1e-3),
        (BernoulliGaussian(0.1, 1, 0.5), 1e-3),
        (GaussianMixture(rate=0.2, weights=[3, 1], means=[0, 0], vars=[0.1, 2]), 1e-3),
        (SIGNS, 0.05),
    ],
    ids=str,
)
def test_predicts_each_iterate_of_gamp(prior, noise_var):
    A, y, x = problems(prior, noise_var, 32)
    errors = []

    def watch(step):
        if len(step.columns) == x.shape[1]:
            errors.append(np.mean((step.x - x) ** 2))

    result = fastamp.recover(A, y, prior=prior, noise_var=noise_var, method="gamp", callback=watch)
    predicted = state_evolution(prior, 0.5, noise_var)
    assert len(errors) >= 3
    ratios = [*errors / predicted[: len(errors)], np.mean((result.x - x) ** 2) / predicted[-1]]
    assert abs(10 * np.log10(ratios)).max() < 0.5


@pytest.mark.parametrize("alpha", [0.02, 0.3, 50])
def test_predicts_the_lasso(alpha):
    prior = BernoulliGaussian(0.1, 0, 1)
    A, y, x = problems(prior, 1e-3, 6)
    error = np.mean((fastamp.lasso(A, y, alpha).x - x) ** 2)
    assert abs(10 * np.log10(error / state_evolution(prior, 0.5, 1e-3, alpha)[-1])) < 0.5


@pytest.mark.parametrize(
    ("arguments", "error", "match"),
    [
        ((BernoulliGaussian(), 0.5, 0), ValueError, "needs a rate"),
        ((BernoulliGaussian(0.1, var=0), 0.5, 0), ValueError, "all zero"),
        ((BernoulliGaussian(0.1, 1j), 0.5, 0), ValueError, "complex mean"),
        ((None, 0.5, 0), TypeError, "prior must be"),
        ((SIGNS, 0, 0), ValueError, "delta"),
        ((SIGNS, [0.5, 0.6], 0), ValueError, "delta"),
        ((SIGNS, 0.5, -1), ValueError, "noise_var"),
        ((SIGNS, 0.5, np.nan), ValueError, "noise_var"),
        ((SIGNS, 0.5, 0, -1), ValueError, "alpha"),
    ],
)
def test_bad_input(arguments, error, match):
    with pytest.raises(error, match=match):
        state_evolution(*arguments)


@pytest.mark.parametrize("delta", [0, -1, np.nan, [0.5, 0], 1j])
def test_bad_delta(delta):
    with pytest.raises(ValueError, match="delta"):
        phase_transition(delta)
