"""Each operator against its dense matrix, the structure that it claims, and its refusals."""

import pickle
import warnings

import numpy as np
import pylops
import pytest
import pywt
import scipy.fft
import scipy.linalg
import scipy.sparse
from scipy.sparse.linalg import LinearOperator, aslinearoperator, lsqr

from fastamp import operators as ops
from fastamp.operators.algebra import RealPart

DTYPES = [np.float32, np.float64, np.complex64, np.complex128]


def random(rng, shape, dtype=np.float64):
    values = rng.standard_normal(shape)
    return (values + 1j * rng.standard_normal(shape) if np.dtype(dtype).kind == "c" else values).astype(dtype)


def synthesis(shape, wavelet, level):
    """PyWavelets' map from flat coefficients to a flat signal, and their number."""
    with warnings.catch_warnings(action="ignore"):  # of levels at which the filter wraps round
        zeros, *layout = pywt.ravel_coeffs(pywt.wavedecn(np.zeros(shape), wavelet, "periodization", level))

    def synthesise(x):
        signal = pywt.waverecn(pywt.unravel_coeffs(x, *layout), wavelet, "periodization")
        return signal[tuple(map(slice, shape))].ravel()

    return synthesise, len(zeros)


def synthesis_matrix(shape, wavelet, level):
    synthesise, count = synthesis(shape, wavelet, level)
    return np.apply_along_axis(synthesise, 0, np.eye(count))


def interleaved(matrix):
    return np.stack([matrix.real, matrix.imag], 1).reshape(-1, matrix.shape[1])


def examples():
    """Pairs of an operator and its matrix, with whether its A A^H must be known."""
    rng = np.random.default_rng(0)
    rows, signs, gains = rng.permutation(16)[:7], rng.choice([-1, 1], 16), random(rng, 7, complex)
    phases, mask = np.exp(1j * rng.random(16)), rng.random((2, 8)) < 0.5
    cosines = scipy.fft.dct(np.eye(16), norm="ortho", axis=0)
    fourier = np.kron(scipy.linalg.dft(2), scipy.linalg.dft(8)) / 4
    D, d = ops.SubsampledDCT(16, rows, signs), cosines[rows] * signs
    F, f = ops.SubsampledFFT((2, 8), mask, signs.reshape(2, 8)), fourier[mask.ravel()] * signs
    W, w = ops.Wavelet(16, "db2", level=2), synthesis_matrix((16,), "db2", 2)
    C, c = ops.Convolution(16, [3, 1, -1]), scipy.linalg.circulant([3, 1, -1] + [0] * 13)
    taps = random(rng, (2, 3), complex)
    shifted = [np.roll(np.pad(taps, [(0, 1), (0, 1)]), at, (0, 1)).ravel() for at in np.ndindex(3, 4)]
    dense, sparse = random(rng, (5, 16)), scipy.sparse.random_array((16, 9), density=0.3, rng=rng)
    order, lone = rng.permutation(16), scipy.linalg.dft(5, "sqrtn")[1:3]
    whole = ops.SubsampledFFT((2, 8), order)
    return {
        "dct": (D, d, True),
        "dct with phases": (ops.SubsampledDCT(16, rows, phases), cosines[rows] * phases, True),
        "dct with gains": (ops.SubsampledDCT(16, rows, np.arange(16)), cosines[rows] * np.arange(16), False),
        "fft": (F, f, True),
        "hadamard": (ops.SubsampledHadamard((4, 4), rows), scipy.linalg.hadamard(16)[rows] / 4, True),
        "wavelet": (W, w, True),
        "odd wavelet": (ops.Wavelet((5, 7), "sym4", 2), synthesis_matrix((5, 7), "sym4", 2), True),
        "3-d wavelet": (ops.Wavelet((4, 3, 6), "db3", 2), synthesis_matrix((4, 3, 6), "db3", 2), True),
        "biorthogonal": (ops.Wavelet(19, "bior4.4", 2), synthesis_matrix((19,), "bior4.4", 2), False),
        "nearly orthogonal": (ops.Wavelet(64, "dmey", 1), synthesis_matrix((64,), "dmey", 1), False),
        "convolution": (C, c, True),
        "2-d convolution": (ops.Convolution((3, 4), taps), np.transpose(shifted), True),
        "product": (F @ W, f @ w, True),
        "blurred wavelets": (C @ W, c @ w, True),
        "wavelets of a blur": (2 * W.H @ C, 2 * w.T @ c, True),
        "gains": (ops.Diagonal(gains) @ (ops.Diagonal(gains) @ D), gains[:, None] ** 2 * d, True),
        "multiple": (-(2j * D) / 3, -2j / 3 * d, True),
        "adjoint": (F.H, f.conj().T, False),
        "transpose": (F.T, f.T, False),
        "array on the left": (dense @ W, dense @ w, False),
        "sparse on the left": (sparse.T @ W, sparse.T @ w, False),
        "sparse on the right": (F @ sparse, f @ sparse, False),
        "union": (ops.hstack([W, 2 * C, ops.Diagonal(phases)]), np.hstack([w, 2 * c, np.diag(phases)]), True),
        "mixed union": (ops.hstack([C, ops.Diagonal(range(16))]), np.hstack([c, np.diag(range(16))]), False),
        "coils": (ops.vstack([D, F @ W, dense]), np.vstack([d, f @ w, dense]), False),
        "real part": (RealPart(1.5 * F @ W), 1.5 * interleaved(f @ w), True),
        "real part of lone frequencies": (RealPart(ops.SubsampledFFT(5, [1, 2])), interleaved(lone), True),
        "real part of all frequencies": (RealPart(whole), interleaved(fourier[order]), True),
        "real part with phases": (RealPart(F @ ops.Diagonal(phases)), interleaved(f * phases), False),
    }


EXAMPLES = examples()
each_example = pytest.mark.parametrize(("A", "matrix", "structured"), EXAMPLES.values(), ids=EXAMPLES)


@each_example
def test_products_match_the_matrix(A, matrix, structured):
    rng = np.random.default_rng(1)
    for dtype in DTYPES:
        for product, expected in (A.forward, matrix), (A.backward, matrix.conj().T):
            block = random(rng, (3, expected.shape[1]), dtype)
            block.flags.writeable = False
            result = product(block)
            assert result.dtype == np.result_type(dtype, np.complex64 if A.dtype.kind == "c" else np.float32)
            assert np.abs(result - block @ expected.T).max() < 1000 * np.finfo(dtype).eps
            out = np.full_like(result, np.nan)
            assert product(block, out) is out
            assert np.array_equal(out, result)
    assert np.allclose(A.columns(np.array([3, 0])), matrix[:, [3, 0]].T)


@each_example
def test_claimed_structure_is_true(A, matrix, structured):
    gram, total = A.gram(), A.frobenius_sq()
    assert (gram is not None) == structured
    assert total is None or np.isclose(total, np.linalg.norm(matrix) ** 2)
    if structured:
        identity = np.eye(len(matrix))
        basis = identity if gram.basis is None else gram.basis @ identity
        assert np.allclose(basis @ basis.conj().T, identity)
        assert np.allclose(basis * gram.d @ basis.conj().T, matrix @ matrix.conj().T)


@each_example
def test_works_with_scipy_and_pylops_after_pickling(A, matrix, structured):
    A = pickle.loads(pickle.dumps(A))
    rng = np.random.default_rng(2)
    x, y = random(rng, (A.shape[1], 2)), random(rng, A.shape[0], A.dtype)
    for view in A, aslinearoperator(A), pylops.aslinearoperator(A):
        assert np.allclose(view @ x, matrix @ x)
        assert np.allclose(view.H @ y, matrix.conj().T @ y)
    assert np.allclose(y @ A, y @ matrix)
    assert np.allclose((A + A) @ x[:, 0], 2 * matrix @ x[:, 0])
    assert np.allclose(lsqr(A, y, damp=1, iter_lim=3)[0], lsqr(matrix, y, damp=1, iter_lim=3)[0])


def test_subbands_follow_pywavelets_and_survive_composition():
    picture = np.random.default_rng(0).random((45, 32))
    coefficients, slices, _ = pywt.ravel_coeffs(pywt.wavedec2(picture, "db2", "periodization", 3))
    W = ops.Wavelet(picture.shape, "db2", level=3)
    assert np.allclose(W @ coefficients, picture.ravel())
    ends = [0, slices[0].stop, *(part.stop for level in slices[1:] for part in level.values())]
    D = ops.SubsampledDCT(picture.shape, [1, 2])
    on_the_left = LinearOperator(D.shape, D.matvec, D.rmatvec), pylops.Restriction(picture.size, [1, 2])
    for A in W, 2 * D @ W, ops.vstack([D @ W, W]), *(foreign @ W for foreign in on_the_left):
        assert ops.as_operator(A).subbands().tolist() == ends
    assert ops.hstack([D.H, W]).subbands().tolist() == [0] + [2 + end for end in ends]


def test_later_changes_to_arguments_do_not_reach_the_operator():
    rows, values = np.array([0, 1], np.int32), np.array([2.0, 3.0])
    built = [ops.SubsampledDCT(2, rows, values), ops.Diagonal(values), ops.Convolution(2, values)]
    rows[:], values[:] = 1, 0
    assert np.allclose([A @ [1, 0] for A in built], [[2**0.5, 2**0.5], [2, 0], [2, 3]])


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: ops.SubsampledDCT(8, [1, 3, 1]), "rows holds 1 more than once"),
        (lambda: ops.SubsampledDCT(8, [8]), "between 0 and 7, but holds 8"),
        (lambda: ops.SubsampledDCT(8, [2, -1]), "holds -1"),
        (lambda: ops.SubsampledDCT(8, [0.5]), "rows must be integer"),
        (lambda: ops.SubsampledDCT(8, np.zeros(8, bool)), "rows is empty"),
        (lambda: ops.SubsampledFFT((2, 4), np.ones((4, 2), bool)), r"\(4, 2\).*\(2, 4\)"),
        (lambda: ops.SubsampledFFT((2, 4), np.ones((2, 4), int)), "flat indices or a Boolean mask"),
        (lambda: ops.SubsampledFFT(8, [0], np.ones(7)), "signs has shape"),
        (lambda: ops.SubsampledFFT(2, [0], [1, np.nan]), r"signs\[1\] is NaN"),
        (lambda: ops.SubsampledFFT(8.0, [0]), "shape must be an integer"),
        (lambda: ops.SubsampledFFT((0, 2), [0]), "positive sizes"),
        (lambda: ops.SubsampledHadamard(12, [0]), "powers of two"),
        (lambda: ops.Wavelet(16, "morl"), "wavelet 'morl'"),
        (lambda: ops.Wavelet(16, "haar", 5), "level must lie between 0 and 4"),
        (lambda: ops.Wavelet(16, "haar", 1.5), "level must be an integer"),
        (lambda: ops.Convolution(4, np.ones(5)), "kernel has shape"),
        (lambda: ops.Convolution((4, 4), np.ones(3)), "kernel has shape"),
        (lambda: ops.Diagonal([1, np.inf]), "values must be finite"),
        (lambda: ops.hstack([np.eye(2), np.eye(3)]), "equally many rows"),
        (lambda: ops.vstack([]), "one or more"),
        (lambda: ops.vstack(ops.Wavelet(8)), "a list"),
        (lambda: ops.Wavelet(8) @ ops.Wavelet(16), r"\(8, 8\) and \(16, 16\)"),
        (lambda: ops.Wavelet((4, 4)) @ np.ones((4, 4)), "ravel"),
        (lambda: np.nan * ops.Wavelet(8), "factor must be finite"),
        (lambda: ops.as_operator(scipy.sparse.coo_array([[0, 1], [np.nan, 0]])), r"A\[1, 0\] is NaN"),
    ],
)
def test_bad_arguments_are_named(build, message):
    with pytest.raises((ValueError, TypeError), match=message):
        build()


@pytest.mark.parametrize("form", ["coo", "csr", "csc", "lil", "dok", "dia", "bsr"])
@pytest.mark.parametrize("dtype", [bool, np.int8, np.float32, complex])
def test_sparse_formats(form, dtype):
    matrix = np.array([[100, 0, 100], [0, 0, 1]]).astype(dtype)
    A = ops.as_operator(scipy.sparse.coo_matrix(matrix).asformat(form))
    assert A.matrix.format == "csr"
    assert np.array_equal(A @ np.ones(3), matrix.astype(complex).sum(axis=1))
    assert np.array_equal(A.columns(np.array([2, 1])), matrix.T[[2, 1]])
