"""What the user knows: priors, channels and side information, with each method and on batches."""

from dataclasses import dataclass
from functools import cache

import numpy as np
import pytest
import scipy.optimize
from sklearn.linear_model import LogisticRegression

import fastamp
from cases import CASES, explicit, nmse_db, observe, signal
from fastamp import BernoulliGaussian, GaussianMixture, OneBit, Outliers, recover
from fastamp import operators as ops
from problems import SAME, oracle_db, small

methods = pytest.mark.parametrize("method", ["auto", "gamp", "vamp"])


@pytest.mark.parametrize("method", ["gamp", "vamp"])
def test_learned_parameters_are_the_true_ones(method):
    rng = np.random.default_rng(0)
    x = (2 + 0.5 * rng.standard_normal(1500)) * (rng.random(1500) < 0.1)
    case = observe(rng, rng.standard_normal((750, 1500)), x, 25)
    result = recover(case.A, case.y, prior=BernoulliGaussian(), method=method)
    active = x[x != 0]
    assert result.method == method
    assert (result.prior.rate, result.prior.mean) == pytest.approx(
        (len(active) / 1500, active.mean()), rel=0.02
    )
    assert result.prior.var == pytest.approx(active.var(), rel=0.1)
    assert result.noise_var == pytest.approx(case.noise_var, rel=0.15)


@methods
def test_em_does_as_well_as_the_genie(method):
    case, truth = explicit(columns=16), BernoulliGaussian(rate=0.1, mean=0, var=1)
    genie = recover(case.A, case.y, prior=truth, noise_var=case.noise_var, method=method)
    assert genie.prior[0] == truth and genie.noise_var == pytest.approx(case.noise_var)
    learned = recover(case.A, case.y, prior=BernoulliGaussian(), method=method)
    assert nmse_db(learned.x, case.x) < nmse_db(genie.x, case.x) + 0.1
    assert learned.n_iter.max() <= 24


def test_the_order_follows_the_signal():
    gaussian, signs = (recover(case.A, case.y).prior for case in (explicit(), explicit(x="br")))
    assert gaussian.components == 1
    assert sorted(signs.means) == pytest.approx([-1, 1], abs=0.02) and max(signs.vars) < 1e-3


@pytest.mark.parametrize("values", [[1, 2], [-3, -1, 1, 3], [1, 1j, -1, -1j], [0.6 + 0.8j, -0.6 - 0.8j]])
def test_other_discrete_values_are_exploited(values):
    rng = np.random.default_rng(0)
    x = rng.choice(values, 1000) * signal(rng, "bernoulli", 1000, 100)
    case = observe(rng, explicit(a="complex" if np.iscomplexobj(x) else "iid").A, x, 30)
    assert nmse_db(recover(case.A, case.y).x, x) < oracle_db(case.A, case.y, x) - 8


@pytest.mark.parametrize(
    "prior",
    [
        GaussianMixture(components=2),
        GaussianMixture(components=3),
        GaussianMixture(means=[-1, 1]),
        GaussianMixture(vars=[0, 0]),
        GaussianMixture(rate=0.1),
        GaussianMixture(rate=0.1, weights=[1, 1], means=[-1, 1], vars=[0, 0]),
    ],
    ids=repr,
)
def test_what_is_given_stays_and_the_rest_is_learned(prior):
    case = explicit(x="br")
    result = recover(case.A, case.y, prior=prior)
    assert all(
        getattr(result.prior, name) == value for name, value in vars(prior).items() if value is not None
    )
    assert nmse_db(result.x, case.x) < -38


@pytest.mark.parametrize("kind", ["iid", "binary"])
def test_a_batch_is_its_columns(kind):
    case = small(a=kind, columns=4)
    y = case.y * [1, 1e-6, 1e6, -1]
    batch = recover(case.A, y)
    assert batch.history["residual"].shape == (batch.n_iter.max(), 4)
    for t in range(4):
        alone = recover(case.A, y[:, t])
        assert nmse_db(batch.x[:, t], alone.x) < SAME and batch.n_iter[t] == alone.n_iter


def test_orthogonal_rows_take_the_closed_form():
    case = CASES["dct-64k"](n=512)
    native = ops.SubsampledDCT(512, case.structure["rows"], case.structure["signs"])
    results = [recover(A, case.y) for A in (native, case.A, native @ np.eye(512))]
    assert all(r.method == "vamp" and nmse_db(r.x, results[0].x) < SAME for r in results)
    assert nmse_db(results[0].x, case.x) < -28


def test_a_prepared_matrix_gives_the_same_answers():
    for case in explicit(columns=2), small(a="mean", columns=2):
        prepared = fastamp.prepare(case.A)
        for y in case.y[:, 0], case.y, case.y[:, 1]:
            assert nmse_db(recover(prepared, y).x, recover(case.A, y).x) < SAME


@methods
def test_groups_get_a_prior_each(method):
    rng = np.random.default_rng(0)
    labels = rng.choice(["loud", "quiet"], 1000, p=[0.15, 0.85])
    x = rng.standard_normal(1000) * np.where(
        labels == "loud", 10 * (rng.random(1000) < 0.9), rng.random(1000) < 0.03
    )
    case = observe(rng, explicit(m=280).A, x, 40)
    result = recover(case.A, case.y, groups=labels, method=method)
    assert result.prior["loud"].rate > 0.7 and result.prior["quiet"].rate < 0.06
    assert nmse_db(result.x, x) < oracle_db(case.A, case.y, x) + 3


@methods
def test_nonnegative_beats_nnls(method):
    gaps = []
    for seed in range(5):
        rng, case = np.random.default_rng(seed), explicit(seed + 9, m=300, k=130)
        case = observe(rng, case.A, abs(case.x), 30)
        x = recover(case.A, case.y, nonnegative=True, method=method).x
        assert x.min() >= 0
        gaps.append(nmse_db(x, case.x) - nmse_db(scipy.optimize.nnls(case.A, case.y)[0], case.x))
    assert np.median(gaps) < -3


@methods
def test_a_real_x_under_fourier_rows(method):
    rng = np.random.default_rng(0)
    A = ops.SubsampledFFT(1000, rng.permutation(1000)[:300])
    case = observe(rng, A, np.stack([signal(rng, "bg", 1000, 100) for _ in range(4)], 1), 30)
    result = recover(A, case.y, real=True, method=method)
    assert result.x.dtype == float and result.noise_var.mean() == pytest.approx(case.noise_var, rel=0.2)
    assert nmse_db(result.x, case.x) < nmse_db(recover(A, case.y).x, case.x) - 2


@methods
def test_a_shared_support_reaches_the_oracle(method):
    gaps = []
    for seed in range(5):
        rng, case = np.random.default_rng(seed), explicit(seed + 9, m=170)
        case = observe(rng, case.A, (case.x != 0)[:, None] * rng.standard_normal((1000, 8)), 30)
        oracle, support = np.zeros_like(case.x), case.x[:, 0] != 0
        oracle[support] = np.linalg.lstsq(case.A[:, support], case.y)[0]
        result = recover(case.A, case.y, shared_support=True, method=method)
        gaps.append(nmse_db(result.x, case.x) - nmse_db(oracle, case.x))
    assert np.median(gaps) < 1


@pytest.mark.parametrize("method", ["auto", "vamp"])
def test_weights_are_whitening_by_hand(method):
    rng, case = np.random.default_rng(0), small(m=140, snr_db=np.inf)
    weights = 10 ** rng.uniform(-1, 1, 140)
    y = case.y + 0.003 * rng.standard_normal(140) / np.sqrt(weights)
    weights[:20], y[:20] = 0, 1e6
    root = np.sqrt(weights[20:])
    by_hand = recover(root[:, None] * case.A[20:], root * y[20:], method=method)
    assert nmse_db(recover(case.A, y, weights=7 * weights, method=method).x, by_hand.x) < SAME
    assert nmse_db(by_hand.x, case.x) < -35


@pytest.mark.parametrize("dense", [True, False])
def test_side_information_combines(dense):
    rng = np.random.default_rng(0)
    A = ops.SubsampledFFT(512, rng.permutation(512)[:120], rng.choice([-1, 1], 512))
    case = observe(rng, A, abs(np.stack([signal(rng, "bg", 512, 50) for _ in range(2)], 1)), 40)
    weights = np.append(np.zeros(10), rng.uniform(0.5, 2, 110))
    options = {"groups": np.arange(512) % 2, "real": True, "nonnegative": True, "weights": weights}
    result = recover(A @ np.eye(512) if dense else A, case.y, **options)
    assert result.x.min() >= 0 and nmse_db(result.x, case.x) < -38


def direction_db(estimate, x):
    return nmse_db(estimate / np.linalg.norm(estimate), x / np.linalg.norm(x))


@cache
def one_bit_problem(seed):
    case = explicit(seed, m=2000, k=20, snr_db=np.inf)
    models = (LogisticRegression(alpha=alpha, l1_ratio=1, solver="newton-cd") for alpha in (1, 0.5, 0.25))
    return case, min(direction_db(model.fit(case.A, case.y > 0).coef_[0], case.x) for model in models)


@methods
def test_signs_beat_logistic_regression(method):
    gaps = []
    for case, rival in map(one_bit_problem, range(5)):
        result = recover(case.A, np.stack([case.y > 0, case.y < 0], 1), channel=OneBit(), method=method)
        assert nmse_db(result.x[:, 1], -result.x[:, 0]) < SAME
        gaps.append(direction_db(result.x[:, 0], case.x) - rival)
    assert np.median(gaps) < -10


@methods
@pytest.mark.parametrize("size", [3, 1000])
def test_outliers_cost_little(method, size):
    rng, case = np.random.default_rng(0), explicit(snr_db=30, columns=6)
    wrong = rng.random(case.y.shape) < 0.05
    y = case.y + wrong * size * case.y.std() * rng.standard_normal(wrong.shape)
    result = recover(case.A, y, channel=Outliers(), method=method)
    assert nmse_db(result.x, case.x) < nmse_db(recover(case.A, case.y).x, case.x) + 1.5
    assert [channel.rate for channel in result.channel] == pytest.approx(wrong.mean(0), abs=0.01)


@dataclass
class Spikes:
    """x is 1 with probability `rate`, and else 0."""

    rate: float = 0.3

    def denoise(self, r, tau):
        on = scipy.special.expit(scipy.special.logit(self.rate) + (r - 0.5) / tau)
        return on, on * (1 - on), on

    def learn(self, r, tau):
        return Spikes(self.denoise(r, tau)[0].mean())


class Noise:
    def __init__(self, var):
        self.var = var

    def posterior(self, y, p, p_var):
        gain = p_var / (p_var + self.var)
        return p + gain * (y - p), gain * self.var


@methods
def test_a_prior_and_a_channel_in_plain_numpy(method):
    case = explicit(x="bernoulli", m=300)
    result = recover(case.A, case.y, prior=Spikes(), method=method)
    assert np.array_equal(result.support_prob > 0.5, case.x == 1) and result.prior.rate == pytest.approx(0.1)
    case = explicit()
    result = recover(case.A, case.y, channel=Noise(case.noise_var), method=method)
    assert nmse_db(result.x, case.x) < nmse_db(recover(case.A, case.y).x, case.x) + 0.2


def test_a_callback_sees_each_step_and_can_stop(capsys):
    case, errors = explicit(), []

    def watch(step):
        errors.append(nmse_db(step.x, case.x))
        return step.n_iter == 4

    result = recover(case.A, case.y, callback=watch, progress=True)
    assert (result.status, result.converged, result.n_iter) == ("stopped", False, 4)
    assert errors == sorted(errors, reverse=True) and len(errors) == 4
    assert "iterations" in capsys.readouterr().err


def test_running_out_of_iterations_is_reported():
    case = explicit()
    with pytest.warns(fastamp.ConvergenceWarning, match="max_iter"):
        result = recover(case.A, case.y, max_iter=3)
    assert (result.status, result.n_iter) == ("max_iter", 3) and nmse_db(result.x, case.x) < -5


@pytest.mark.parametrize(("x", "m", "k"), [("br", 500, 210), ("bg", 300, 140), ("bernoulli", 700, 630)])
def test_exact_data_are_recovered_close_to_the_limit(x, m, k):
    cases = [explicit(seed, x=x, m=m, k=k, snr_db=np.inf) for seed in range(8)]
    assert sum(nmse_db(recover(case.A, case.y).x, case.x) < -200 for case in cases) >= 6


@pytest.mark.parametrize("seed", range(3))
def test_a_shared_support_on_a_sensor_array(seed):
    rng, bearings = np.random.default_rng(seed), np.radians(np.arange(-60, 61))
    A, x = np.exp(1j * np.pi * np.outer(np.arange(24), np.sin(bearings))), np.zeros((121, 8), complex)
    sources = np.sort(rng.choice(121, 4, replace=False))
    x[sources] = rng.standard_normal((4, 16)).view(complex)
    result = recover(A, observe(rng, A, x, 20).y, shared_support=True)
    assert np.array_equal(np.flatnonzero(result.support_prob[:, 0] > 0.5), sources)
    assert nmse_db(result.x, x) < -25


@pytest.mark.parametrize("x", ["br", "bernoulli"])
def test_discrete_values_are_exploited_under_many_orthogonal_rows(x):
    rng, n = np.random.default_rng(0), 2**16
    A = ops.SubsampledDCT(n, rng.random(n) < 0.5, rng.choice([-1, 1], n))
    case = observe(rng, A, signal(rng, x, n, n // 10), 25)
    assert nmse_db(recover(A, case.y).x, case.x) < -55


@pytest.mark.parametrize("x", ["student", "lognormal"])
def test_compressible_signals_under_orthogonal_rows_beat_the_lasso(x):
    rng, n = np.random.default_rng(0), 2**13
    A = ops.SubsampledDCT(n, rng.random(n) < 0.5, rng.choice([-1, 1], n))
    case = observe(rng, A, signal(rng, x, n, 0), 25)
    rival = min(nmse_db(fastamp.lasso(A, case.y, a * case.y.std()).x, case.x) for a in (0.3, 0.1, 0.03))
    assert nmse_db(recover(A, case.y).x, case.x) < rival


@pytest.mark.parametrize("seed", range(3))
def test_the_outlier_channel_finds_the_noise_under_orthogonal_rows(seed):
    rng = np.random.default_rng(seed)
    A = ops.SubsampledDCT(1024, rng.choice(1024, 700, replace=False), rng.choice([-1, 1], 1024))
    case = observe(rng, A, signal(rng, "bg", 1024, 170), 30)
    result = fastamp.recover(A, case.y, channel=fastamp.Outliers())
    assert result.noise_var == pytest.approx(case.noise_var, rel=0.3)
    assert nmse_db(result.x, case.x) < nmse_db(fastamp.recover(A, case.y).x, case.x) + 0.5
