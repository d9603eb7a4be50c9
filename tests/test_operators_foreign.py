"""Users' own operators, with the habits that they have in practice, and the adjoint test."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pylops
import pytest
import pywt
import scipy.fft
from scipy.sparse.linalg import LinearOperator, aslinearoperator

from fastamp import operators as ops
from fastamp.operators.dense import Dense
from test_operators import DTYPES, random

REAL, COMPLEX = (random(np.random.default_rng(0), (5, 8), dtype) for dtype in (float, complex))
HALF_DFT = np.fft.rfft(np.eye(8), axis=0)


def wrap(matrix, habit=lambda product: product, **declared):
    products = {"matvec": habit(matrix.dot), "rmatvec": habit(matrix.conj().T.dot)}
    return SimpleNamespace(**{"shape": matrix.shape} | products | declared)


def as_column(product):
    return lambda v: product(v)[:, None]


def spoiling_its_input(product):
    def run(v):
        result = product(v)
        v[:] = np.nan
        return result

    return run


def reusing_a_buffer(product):
    buffer = np.zeros(len(product.__self__), product.__self__.dtype)

    def run(v):
        buffer[:] = product(v)
        return buffer

    return run


def only(dtype):
    def habit(product):
        def run(v):
            assert v.dtype == dtype and v.ndim == 1 and v.flags.c_contiguous
            return product(v).astype(dtype)

        return run

    return habit


HABITS = {
    "no dtype": (wrap(REAL), REAL),
    "complex with no dtype": (wrap(COMPLEX), COMPLEX),
    "complex declared real": (wrap(COMPLEX, dtype=float), COMPLEX),
    "real declared complex": (wrap(REAL, dtype=complex), REAL),
    "declared integer": (wrap(REAL, dtype=np.int8), REAL),
    "only float32": (wrap(REAL, only(np.float32), dtype="float32"), REAL),
    "only complex64": (wrap(COMPLEX, only(np.complex64), dtype=np.complex64), COMPLEX),
    "columns": (wrap(REAL, as_column), REAL),
    "spoils its input": (wrap(COMPLEX, spoiling_its_input, dtype=complex), COMPLEX),
    "reuses a buffer": (wrap(REAL, reusing_a_buffer), REAL),
    "returns its input": (SimpleNamespace(shape=(4, 4), matvec=np.asarray, rmatvec=np.asarray), np.eye(4)),
    "for real x": (wrap(COMPLEX, rmatvec=lambda s: (COMPLEX.conj().T @ s).real), COMPLEX),
    "rfft": (
        wrap(HALF_DFT, matvec=np.fft.rfft, rmatvec=lambda s: (HALF_DFT.conj().T @ s).real, dtype=complex),
        HALF_DFT,
    ),
    "pylops": (pylops.signalprocessing.FFT(8, dtype=complex), scipy.fft.fft(np.eye(8), norm="ortho")),
}


@pytest.mark.parametrize("name", HABITS)
def test_habits(name):
    foreign, matrix = HABITS[name]
    A, rng = ops.as_operator(foreign), np.random.default_rng(1)
    assert (A.dtype.kind, A.trusted, A.real_domain) == (
        matrix.dtype.kind,
        False,
        name in ("for real x", "rfft"),
    )
    ops.check_adjoint(A)
    for dtype in DTYPES:
        for product, expected in (A.forward, matrix), (A.backward, matrix.conj().T):
            block = random(rng, (2, expected.shape[1]), dtype)
            result = product(block)
            assert result.real.dtype == block.real.dtype
            assert np.allclose(result, block @ expected.T, atol=1e-5)


def test_distrust_survives_composition_and_pickling():
    W, foreign = ops.Wavelet(8), LinearOperator(REAL.shape, REAL.dot, REAL.T.dot)
    for A in foreign @ W, W @ foreign.H, ops.vstack([W, foreign]), 2 * ops.as_operator(foreign).H:
        assert not pickle.loads(pickle.dumps(ops.as_operator(A))).trusted
    assert (REAL @ W).trusted


def test_a_wrapped_array_is_used_directly():
    for wrapped in aslinearoperator(REAL), pylops.MatrixMult(REAL):
        assert isinstance(ops.as_operator(wrapped), Dense)


def test_threads_take_turns_with_a_shared_buffer():
    matrix = random(np.random.default_rng(0), (300, 300))
    foreign = wrap(matrix, reusing_a_buffer)
    with ThreadPoolExecutor(4) as pool:
        results = pool.map(lambda c: ops.as_operator(foreign) @ (c * np.eye(300)) / c, range(1, 5))
        assert all(np.allclose(result, matrix) for result in results)


@pytest.mark.parametrize(
    ("foreign", "message"),
    [
        (LinearOperator(REAL.shape, REAL.dot), "A has no rmatvec"),
        (SimpleNamespace(shape=REAL.shape, matvec=REAL.dot), "A has no rmatvec"),
        (wrap(REAL, shape=(5,)), "A.shape must be"),
        (wrap(REAL, matvec=lambda x: x), "returned 8 values.*calls for 5"),
        (wrap(REAL, matvec=lambda x: None), "must return numbers"),
        (wrap(COMPLEX, matvec=lambda x: (COMPLEX @ x).real), "complex vectors into real ones"),
        (wrap(REAL, rmatvec=lambda s: np.full(8, np.nan)), "A.rmatvec returned NaN"),
        (wrap(COMPLEX, matvec=lambda x: np.full(5, np.inf + 0j)), "A.matvec returned NaN or inf"),
        (wrap(COMPLEX, rmatvec=COMPLEX.T.dot), "not the adjoint.*conjugate"),
        (wrap(REAL, rmatvec=lambda s: np.zeros(8)), "not the adjoint"),
        (wrap(REAL, matvec=lambda x: REAL @ x + 1), "not the adjoint"),
        (LinearOperator((64, 64), scipy.fft.fft, scipy.fft.ifft), "not the adjoint.*times 0.01562"),
    ],
)
def test_faults_are_named(foreign, message):
    with pytest.raises((ValueError, TypeError), match=message):
        ops.check_adjoint(foreign)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape", [(1024, 1024), (2**19,)], ids=str)
def test_symmetric_edges_are_caught_on_large_signals(shape, dtype):
    coefficients, *layout = pywt.ravel_coeffs(pywt.wavedecn(np.zeros(shape), "db4", "symmetric", 3))
    A = LinearOperator(
        (np.prod(shape), len(coefficients)),
        lambda x: pywt.waverecn(pywt.unravel_coeffs(x, *layout), "db4", "symmetric").ravel(),
        lambda s: pywt.ravel_coeffs(pywt.wavedecn(s.reshape(shape), "db4", "symmetric", 3))[0],
        dtype=dtype,
    )
    with pytest.raises(ValueError, match="not the adjoint"):
        ops.check_adjoint(A)


@pytest.mark.parametrize("unit", [1e-12, 1.0, 1e12])
@pytest.mark.parametrize("declared", [np.float32, np.float64])
def test_long_sums_in_single_precision_pass(unit, declared):
    def running_sum(v):
        return unit * np.cumsum(v, dtype=np.float32)

    A = LinearOperator((10**6, 10**6), running_sum, lambda s: running_sum(s[::-1])[::-1], dtype=declared)
    assert ops.check_adjoint(A) is None
