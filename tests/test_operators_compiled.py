"""The compiled products, which only large blocks reach, against SciPy and PyWavelets."""

import math
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.fft
import scipy.sparse

from fastamp import operators as ops
from fastamp.kernels import threads
from fastamp.operators.algebra import RealPart
from test_operators import DTYPES, random, synthesis


def assert_close(result, expected):
    assert np.abs(result - expected).max() < 30 * np.finfo(result.dtype).eps * np.abs(expected).max()


def assert_products(A, forward, dtypes=DTYPES, count=None):
    """The product against its formula, and the adjoint against the product."""
    rng = np.random.default_rng(0)
    for dtype in dtypes:
        x, s = (random(rng, (count or 25_000 // min(A.shape) + 1, size), dtype) for size in A.shape[::-1])
        z, r = A.forward(x), A.backward(s)
        assert z.real.dtype == r.real.dtype == x.real.dtype
        x, s = x.astype(complex), s.astype(complex)
        assert_close(z, [forward(row) for row in x])
        gap = abs(np.vdot(s, z) - np.vdot(r, x))
        assert gap < 100 * np.finfo(dtype).eps * np.linalg.norm(z) * np.log(z.size)


# Powers of two, odd sizes, tiles that overlap, large radices, primes, several axes, and unsuited shapes.
SHAPES = [(2**15,), (60_000,), (3**4 * 7 * 11,), (2 * 101 * 127,), (20_011,), (2 * 10_007,), (1024,)]
SHAPES += [(64, 48), (33, 35), (1, 4096, 1), (6, 10, 45), (9, 8, 7, 6), (40, 50, 3), (2, 5000), (503, 40)]


@pytest.mark.parametrize("shape", SHAPES, ids=str)
@pytest.mark.parametrize(
    ("kind", "transform"), [(ops.SubsampledDCT, scipy.fft.dctn), (ops.SubsampledFFT, scipy.fft.fftn)]
)
def test_subsampled(kind, transform, shape):
    rng, size = np.random.default_rng(0), math.prod(shape)
    every, signs = rng.permutation(size), rng.choice([-1, 1], size)
    for rows, factors in (every, signs), (np.sort(every[::2]), None), (every[::2], np.exp(1j * every)):

        def formula(x, rows=rows, factors=factors):
            return transform((x if factors is None else factors * x).reshape(shape), norm="ortho").ravel()[
                rows
            ]

        assert_products(kind(shape, rows, factors), formula)


@pytest.mark.parametrize("bits", [9, 12, 15])
def test_hadamard(bits):
    rng = np.random.default_rng(0)
    rows, signs = rng.permutation(2**bits)[::2], rng.choice([-1, 1], 2**bits)
    A = ops.SubsampledHadamard(2**bits, rows, signs)
    assert_products(A, lambda x: scipy.fft.fftn((signs * x).reshape([2] * bits), norm="ortho").ravel()[rows])


@pytest.mark.parametrize("shape", [(30_000,), (20_011,), (150, 140)], ids=str)
@pytest.mark.parametrize("dtype", [float, complex])
def test_convolution(shape, dtype):
    kernel = random(np.random.default_rng(0), [5] * len(shape), dtype)
    spectrum = scipy.fft.fftn(kernel, shape)
    A = ops.Convolution(shape, kernel)
    assert_products(A, lambda x: scipy.fft.ifftn(spectrum * scipy.fft.fftn(x.reshape(shape))).ravel())


@pytest.mark.parametrize(
    "shape", [(30_000,), (20_011,), (128, 192), (131, 157), (20, 37, 30), (90, 80, 3)], ids=str
)
@pytest.mark.parametrize("wavelet", ["haar", "db3", "db4", "bior4.4", "coif5"])
def test_wavelet(shape, wavelet):
    formula, _ = synthesis(shape, wavelet, 4)
    assert_products(ops.Wavelet(shape, wavelet, 4), formula, [np.float32, np.complex128])


@pytest.mark.parametrize("count", [1, 3, 40])
@pytest.mark.parametrize(("entries", "dtypes"), [(float, [np.float32]), (complex, [np.float64, complex])])
def test_sparse(count, entries, dtypes):
    matrix = scipy.sparse.random_array((900, 2000), density=0.1, dtype=entries, rng=np.random.default_rng(0))
    matrix = matrix.tocsr()
    matrix.resize(1000, 2100)  # with empty rows and columns at the end
    assert_products(ops.as_operator(matrix), matrix.dot, dtypes, count)


@pytest.mark.parametrize("shape", [(160, 160), (20_011,)], ids=str)
def test_real_part(shape):
    A = ops.SubsampledFFT(shape, np.arange(0, math.prod(shape), 3)) @ ops.Wavelet(shape)
    assert_products(RealPart(A), lambda x: (A @ x.real).view(float), [np.float32, np.float64])


def test_a_nan_stays_in_its_own_signal():
    A = ops.SubsampledDCT(4096, np.arange(0, 4096, 2))
    for product, size in (A.forward, 4096), (A.backward, 2048):
        block = np.ones((12, size))
        block[0, 0] = np.nan
        assert np.isfinite(product(block)[1:]).all()


def test_answers_do_not_depend_on_threads_or_pickling():
    shape, rng = (605, 495), np.random.default_rng(0)
    size = math.prod(shape)
    A = (
        ops.SubsampledDCT(size, rng.random(size) < 0.5)
        @ ops.Convolution(shape, [[1, 2]])
        @ ops.Wavelet(shape)
    )
    fresh, blocks = pickle.dumps(A), random(rng, (6, 1, A.shape[1]), np.float32)
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(lambda x: A.backward(A.forward(x)), blocks))
    assert len(pickle.dumps(A)) == len(fresh)
    B, token = pickle.loads(fresh), threads.limit.set(1)
    try:
        assert np.array_equal(together, [B.backward(B.forward(x)) for x in blocks])
    finally:
        threads.limit.reset(token)
