from dataclasses import replace

import matplotlib
import numpy as np
import pytest
from matplotlib import pyplot

import fastamp
from cases import explicit


@pytest.fixture(autouse=True)
def _no_screen():
    matplotlib.use("agg")
    yield
    pyplot.close("all")


def solve(**options):
    case = explicit(m=100, n=200, k=15, snr_db=30, **options)
    return fastamp.recover(case.A, case.y)


def drawn(result, **options):
    figure = result.plot(**options)
    figure.draw_without_rendering()
    return figure.axes


@pytest.mark.parametrize(
    "options", [{}, {"x": "bernoulli"}, {"x": "complex", "a": "complex"}, {"scale": 1e-9}]
)
def test_the_panels_show_the_result(options):
    result = solve(**options)
    estimate, prior, history = drawn(result)
    active = result.support_prob > 0.5
    points, _, (bars,) = estimate.containers[1]
    np.testing.assert_allclose(np.abs(points.get_ydata().astype(float)), np.abs(result.x[active]))
    lengths = np.ptp(np.array(bars.get_segments())[:, :, 1], axis=1)
    np.testing.assert_allclose(lengths, 4 * np.sqrt(result.x_var[active]), rtol=1e-4)
    data, model = (patch.get_data().values.sum() for patch in prior.patches)
    assert (data, model) == pytest.approx((15 / 200, 15 / 200), rel=0.25)
    np.testing.assert_allclose(10 ** (history.lines[-1].get_ydata() / 10), result.history["residual"])


def test_a_nonnegative_prior_keeps_its_mass():
    case = explicit(m=100, n=200, k=15)
    result = fastamp.recover(case.A, case.A @ np.abs(case.x), nonnegative=True)
    shares, edges, _ = drawn(result)[1].patches[1].get_data()
    assert edges[0] == 0
    assert shares.sum() == pytest.approx(result.prior.rate, rel=0.1)


def test_a_column_of_a_batch():
    result = solve(columns=3)
    points = drawn(result, column=2)[0].containers[1][0]
    np.testing.assert_array_equal(points.get_ydata(), result.x[result.support_prob[:, 2] > 0.5, 2])
    with pytest.raises(ValueError, match="column is 3"):
        result.plot(column=3)


def test_a_long_estimate_keeps_its_extremes():
    x = np.zeros(1_000_003)
    x[[5, -1]] = -7, 9
    estimate = drawn(replace(solve(), x=x, x_var=np.zeros_like(x), support_prob=1.0 * (x != 0)))[0]
    high, _, low = estimate.patches[-1].get_data()
    assert (len(high), low[0], high[-1]) == (1000, -7, 9)


def test_groups_and_priors_that_cannot_be_drawn():
    result = solve()
    for prior, curves in (({"a": result.prior, "b": result.prior}, 2), (None, 0), (object(), 0)):
        assert len(drawn(replace(result, prior=prior))[1].patches) == 1 + curves


def test_an_estimate_of_zero():
    estimate = drawn(fastamp.recover(explicit(m=20, n=40, k=2).A, np.zeros(20)))[0]
    assert not estimate.containers[0][0].get_ydata().any()
