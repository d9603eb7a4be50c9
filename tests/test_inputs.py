"""Forms, units and faults of the input."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
import pywt
import scipy.sparse
from scipy.sparse.linalg import LinearOperator

import fastamp
from cases import explicit, nmse_db
from fastamp import BernoulliGaussian, GaussianMixture, recover
from fastamp import operators as ops
from fastamp.operators import narrow
from problems import SAME, foreign, small

SIZES = {"small": {}, "swept": {"m": 301, "n": 603, "k": 50}}


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("kind", ["iid", "mean", "column-scaled"])
@pytest.mark.parametrize("size", SIZES)
def test_units_do_not_matter(size, kind, dtype):
    case = small(a=kind, **SIZES[size])
    expected = recover(case.A.astype(dtype), case.y.astype(dtype)).x.astype(float)
    for a, c in (1e-12, 1e12), (1e12, 1e-12), (1e12, 1e12), (1e-12, 1e-12), (-3, 0.7):
        result = recover((a * case.A).astype(dtype), (c * case.y).astype(dtype))
        assert result.x.dtype == result.x_var.dtype == dtype
        assert np.isfinite(result.x_var).all()
        assert nmse_db(result.x.astype(float) * (a / c), expected) < SAME


@pytest.mark.parametrize("size", SIZES)
def test_turning_y_turns_x(size):
    case = small(a="complex", x="complex", **SIZES[size])
    result = recover(case.A, case.y)
    assert nmse_db(result.x, case.x) < -40
    assert nmse_db(recover(case.A, np.exp(0.7j) * case.y).x, np.exp(0.7j) * result.x) < SAME


def _read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


FORMS = {
    "list": np.ndarray.tolist,
    "integers": lambda a: a.astype(np.int16),
    "float16": lambda a: a.astype(np.float16),
    "big-endian": lambda a: a.astype(">f8"),
    "read-only": _read_only,
    "strided": lambda a: np.repeat(a, 2, axis=-1)[..., ::2],
    "reversed": lambda a: a[::-1].copy()[::-1],
    "fortran": np.asfortranarray,
    "matrix": lambda a: a.view(np.matrix) if a.ndim == 2 else a,
    "pandas": lambda a: pd.DataFrame(a) if a.ndim == 2 else pd.Series(a),
    "nullable": lambda a: (pd.DataFrame(a) if a.ndim == 2 else pd.Series(a)).astype("Int64"),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("size", SIZES)
def test_array_forms_give_the_same_answer(size, form):
    case = small(**SIZES[size])
    A = np.round(case.A / case.A.std() * 5)
    y = np.round(A @ case.x * 4)
    given = FORMS[form](A), FORMS[form](y)
    assert nmse_db(recover(*given).x, recover(A, y).x) < SAME
    assert np.array_equal(given[0], A) and np.array_equal(given[1], y)


def test_booleans_memory_maps_and_one_column(tmp_path):
    case = small(a="binary")
    expected = recover(case.A, case.y).x
    assert nmse_db(recover(case.A.astype(bool), case.y).x, expected) < SAME
    np.save(tmp_path / "A.npy", case.A)
    result = recover(np.load(tmp_path / "A.npy", mmap_mode="r"), case.y[:, None])
    assert result.x.shape == (200, 1) and result.converged.shape == (1,) and type(result.x) is np.ndarray
    assert nmse_db(result.x, expected) < SAME


@pytest.mark.parametrize(("form", "share"), [("C", 0.4), ("F", 0.4), ("float32", 0.6), ("mapped", 0.05)])
def test_a_large_matrix_is_not_copied(form, share, tmp_path):
    case = explicit(m=2000, n=4000, k=300)
    np.save(tmp_path / "A.npy", case.A)
    A = {
        "C": lambda: case.A,
        "F": lambda: np.asfortranarray(case.A),
        "float32": lambda: case.A.astype(np.float32),
        "mapped": lambda: np.load(tmp_path / "A.npy", mmap_mode="r"),
    }[form]()
    y = case.y.astype(A.dtype)
    assert nmse_db(recover(A, y).x, case.x) < -29
    narrow._kept.clear()
    tracemalloc.start()
    recover(A, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < share * A.nbytes


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(("value", "name"), [(np.nan, "NaN"), (-np.inf, "inf")])
def test_values_that_are_not_finite_are_located(size, order, value, name):
    case = small(**SIZES[size])
    A, y = case.A.copy(order), case.y.copy()
    A[7, 11] = y[5] = value
    with pytest.raises(ValueError, match=rf"A\[7, 11\] is {name}"):
        recover(A, case.y)
    with pytest.raises(ValueError, match=rf"y\[5\] is {name}"):
        recover(case.A, y)


A, Y = small().A, small().y


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"y": Y[:99]}, "y has 99 rows.*A has 100"),
        ({"y": np.stack([Y, Y])}, "transpose y"),
        ({"y": np.zeros((100, 2, 2))}, "y must be a vector"),
        ({"y": []}, "y is empty"),
        ({"A": np.zeros((100, 0))}, "A is empty"),
        ({"A": Y}, "A must be a matrix"),
        ({"A": 0 * A}, "A is all zero"),
        ({"A": [[1, 2], [3]]}, "A is not a rectangular array"),
        ({"A": None}, "A must hold numbers"),
        ({"y": np.ma.masked_less(Y, 0)}, "y is a masked array"),
        ({"y": Y.astype(str)}, "y must hold numbers.*strings"),
        ({"method": "amp"}, "method must be one of"),
        ({"prior": BernoulliGaussian}, "prior must be an object"),
        ({"prior": BernoulliGaussian(mean=1j)}, "complex mean"),
        ({"prior": BernoulliGaussian(mean=-1), "nonnegative": True}, "negative mean"),
        ({"noise_var": -1}, "noise_var must be real and not negative"),
        ({"noise_var": [1, 2]}, "noise_var must be one number"),
        ({"max_iter": 0}, "max_iter"),
        ({"weights": np.arange(100) - 1}, r"weights\[0\] is -1"),
        ({"weights": np.ones(99)}, r"weights must have one value per row of A, shape \(100,\)"),
        ({"weights": np.zeros(100)}, "weights are all zero"),
        ({"groups": np.ones(100)}, "groups must have one label per column of A, 200, but has 100"),
        ({"y": np.arange(100) % 3 - 1, "channel": fastamp.OneBit()}, "3 values: -1, 0, 1"),
        ({"channel": "sign"}, "channel must be an object"),
        ({"method": "sbl", "channel": fastamp.Outliers()}, "cannot be combined with a channel"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        recover(**{"A": A, "y": Y} | arguments)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: BernoulliGaussian(rate=0), "rate must be above 0"),
        (lambda: BernoulliGaussian(var=-1), "var must be real and not negative"),
        (lambda: BernoulliGaussian(mean=np.nan), "mean must be finite"),
        (lambda: GaussianMixture(components=0), "components must be"),
        (lambda: GaussianMixture(means=[1, 2], vars=[1]), "vars has 1 values"),
        (lambda: fastamp.Outliers(rate=1), "rate must be between"),
    ],
)
def test_bad_parameters_are_named(make, message):
    with pytest.raises(ValueError, match=message):
        make()


def test_a_wrong_adjoint_is_refused():
    fourier = LinearOperator((64, 64), np.fft.fft, np.fft.ifft, dtype=complex)
    wavelet = LinearOperator(
        (64, 70),
        lambda c: pywt.idwt(c[:35], c[35:], "db4", "symmetric"),
        lambda s: np.concatenate(pywt.dwt(s, "db4", "symmetric")),
        dtype=float,
    )
    for operator in fourier, wavelet:
        with pytest.raises(ValueError, match="not the adjoint"):
            recover(operator, np.ones(64))


@pytest.mark.parametrize("calls", [1, 3, 5, 8, 12])
@pytest.mark.parametrize("method", ["auto", "gamp", "vamp"])
def test_an_operator_that_turns_to_nan_never_gives_nan(method, calls):
    count = iter(range(10**6))
    operator = LinearOperator(
        A.shape, lambda x: A @ x * (np.nan if next(count) >= calls else 1), A.T.dot, dtype=float
    )
    with pytest.raises((ValueError, fastamp.ConvergenceWarning), match="NaN"):
        recover(operator, Y, method=method)
    count = iter(range(10**6))
    with pytest.warns(fastamp.ConvergenceWarning):
        result = recover(
            LinearOperator(
                A.shape, lambda x: A @ x * (np.nan if next(count) >= 6 else 1), A.T.dot, dtype=float
            ),
            Y,
            method="gamp",
        )
    assert result.status == "failed" and np.isfinite(result.x).all()


@pytest.mark.parametrize("dtype", [np.float32, np.complex64])
def test_single_precision_stays_single_on_every_kind_of_matrix(dtype):
    case = small()
    transform = ops.SubsampledDCT(200, np.random.default_rng(0).permutation(200)[:100])
    single = case.A.astype(dtype)
    for matrix in single, scipy.sparse.csr_array(single), foreign(single), transform:
        result = recover(matrix, (matrix @ case.x).astype(dtype))
        assert result.x.dtype == dtype and result.x_var.dtype == np.float32
        assert nmse_db(result.x, case.x) < -100


@pytest.mark.parametrize("matrix_type", [float, complex])
@pytest.mark.parametrize("phase", [1 + 0j, 1j, np.exp(2j)])
def test_real_data_in_a_complex_type(matrix_type, phase):
    case = explicit(x="bernoulli")
    result, expected = recover(case.A.astype(matrix_type), phase * case.y), recover(case.A, case.y)
    assert nmse_db(result.x, phase * expected.x) < SAME
    assert result.prior.means == pytest.approx([phase * mean for mean in expected.prior.means])


def test_a_dropped_measurement_may_be_missing():
    y, weights = np.where(np.arange(100) == 4, np.nan, Y), np.arange(100) != 4
    assert nmse_db(recover(A, y, weights=weights).x, recover(A[weights], Y[weights]).x) < SAME
    with pytest.raises(ValueError, match=r"y\[4\] is NaN"):
        recover(A, y, weights=np.ones(100))


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_units_whose_squares_do_not_exist_are_refused(scale):
    for arguments in (A * scale, Y), (A, Y * scale):
        with pytest.raises(ValueError, match="square"):
            recover(*arguments)


def test_zero_data_with_outliers_give_zero():
    assert not recover(A, 0 * Y, channel=fastamp.Outliers()).x.any()
