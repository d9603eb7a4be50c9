"""GPU kernels and solves against the CPU's.

Each test runs on a stand-in for CuPy with Numba's simulator, and again on a device if there is one.
"""

import subprocess
import sys
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
import scipy.sparse
from scipy.sparse.linalg import aslinearoperator

import fastamp
import standin
from cases import CASES, explicit, nmse_db, observe, signal, subsampled
from fastamp import BernoulliGaussian, GaussianMixture
from fastamp import operators as ops
from fastamp.device import cuda, on_gpu
from fastamp.kernels.denoise import denoise
from fastamp.kernels.histogram import histogram
from fastamp.kernels.layout import Chunks
from fastamp.kernels.vector import combine, energy
from fastamp.operators.narrow import read
from fastamp.solver import prepared

DTYPES = ["float32", "float64", "complex64", "complex128"]


@pytest.fixture(params=["simulator", "device"])
def gpu(request):
    """fastamp.kernels.cuda, on either."""
    return request.getfixturevalue(request.param)


@pytest.fixture
def device():
    if not pytest.importorskip("cupy", reason="needs CuPy and a GPU").cuda.is_available():
        pytest.skip("needs a GPU")
    return cuda()


@pytest.fixture
def simulator():
    with standin.simulated() as kernels:
        yield kernels


@pytest.fixture
def quick_gpu(gpu, monkeypatch):
    if gpu.cupy.ndarray is standin.ndarray:
        standin.use_cpu_loops(gpu, monkeypatch)
    return gpu


@pytest.fixture
def grid(gpu):
    """Several blocks of several threads, also in the simulator."""
    if gpu.cupy.ndarray is standin.ndarray:
        gpu.THREADS, gpu.FEWEST_BLOCKS = 4, 7
    return gpu


def moved(value):
    if scipy.sparse.issparse(value):
        return cuda().sparse.csr_array(value)
    return cuda().cupy.asarray(value) if isinstance(value, np.ndarray) else value


def block(rng, shape, dtype):
    values = rng.standard_normal(shape) + 1j * rng.standard_normal(shape)
    return (values if np.dtype(dtype).kind == "c" else values.real).astype(dtype)


def assert_close(found, expected, dtype):
    found, error = found.get() if on_gpu(found) else found, 2e-4 if np.finfo(dtype).bits == 32 else 1e-8
    assert found.dtype == expected.dtype
    np.testing.assert_allclose(found, expected, error, error)


@pytest.mark.parametrize("dtype", DTYPES)
def test_gpu_combine_and_energy(grid, dtype):
    rng, chunks = np.random.default_rng(0), Chunks(0, 2, 45)
    (u, v, start), (a, b) = block(rng, (3, 2, 45), dtype), rng.standard_normal((2, 2, 2))
    for source in (None, start):
        out = moved(u)
        assert_close(
            combine(chunks, a, out, b, moved(v), moved(source), True),
            combine(chunks, a, u, b, v, source, True),
            dtype,
        )
        assert_close(out, u, dtype)
    assert_close(energy(chunks, moved(1e30 * u)), energy(chunks, 1e30 * u), dtype)


@pytest.mark.parametrize(
    ("dtype", "options"),
    [(dtype, "") for dtype in DTYPES]
    + [("complex64", "scale bias"), ("float32", "cut"), ("float64", "scale cut")],
)
def test_gpu_denoiser(gpu, dtype, options):
    rng, chunks = np.random.default_rng(1), Chunks(0, 9, 50)
    (r, x), real = 3 * block(rng, (2, 2, 50), dtype), np.finfo(dtype).dtype
    tau, theta = rng.uniform(0.05, 1, (2, 2)), rng.uniform(0.1, 2, (2, 2, 4, 4))
    theta[:, :, 0, 1:] = theta[0, 1, 2, 0] = theta[1, 0, 1, 3] = (
        0  # the spike, an unused slab and a point mass
    )
    theta[..., 2] *= r.dtype.kind == "c"
    scale = rng.uniform(0.3, 3, 50) if "scale" in options else None
    bias = rng.standard_normal(r.shape).astype(real) if "bias" in options else None
    for detail in (None, np.zeros((2, *r.shape), real)):
        x_there, detail_there = moved(x), moved(detail)
        found = denoise(
            chunks, moved(r), tau, theta, x_there, scale, moved(bias), "cut" in options, detail_there
        )
        assert_close(found, denoise(chunks, r, tau, theta, x, scale, bias, "cut" in options, detail), dtype)
        assert_close(x_there, x, dtype)
    assert_close(detail_there, detail, dtype)


def test_gpu_denoiser_adds_up_threads_and_blocks(grid):
    rng, chunks, tau = np.random.default_rng(2), Chunks(0, 70), np.ones((1, 1))
    r, theta = 2 * rng.standard_normal((1, 70)), np.array([[[[0.8, 0, 0, 0], [0.2, 0.5, 0, 4]]]])
    assert_close(
        denoise(chunks, moved(r), tau, theta, moved(0 * r)), denoise(chunks, r, tau, theta, 0 * r), float
    )


@pytest.mark.parametrize("dtype", DTYPES)
def test_gpu_histogram(grid, dtype):
    rng, chunks, rows = np.random.default_rng(3), Chunks(0, 30, 80), np.array([2, 0])
    r, tau = block(rng, (3, 80), dtype), rng.uniform(0.001, 1, (3, 2))
    r[0, :3] = 0, 1e15, -1e3
    assert_close(histogram(chunks, rows, moved(r), tau), histogram(chunks, rows, r, tau), dtype)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("kind", [ops.SubsampledDCT, ops.SubsampledFFT, ops.SubsampledHadamard])
def test_gpu_transforms(grid, kind, dtype):
    rng = np.random.default_rng(8)
    for shape, signs in ((32, None), ((4, 8), rng.choice([-1, 1], 32)), (32, block(rng, 32, complex))):
        A = kind(shape, rng.permutation(32)[:19], signs)
        for product, size in ((A.matvec, 32), (A.rmatvec, 19)):
            vectors = block(rng, (size, 2), dtype)
            assert_close(product(there := moved(vectors)), product(vectors), dtype)
            assert np.array_equal(there.get(), vectors)


@pytest.mark.parametrize(("dtype", "order"), list(zip(DTYPES, "CFFC", strict=True)))
def test_gpu_survey(grid, dtype, order):
    matrix = np.asarray(block(np.random.default_rng(4), (11, 10), dtype), order=order)
    matrix[3] = matrix[:, 7] = 0
    found, single = read(moved(matrix), narrow=True)
    for part, expected in zip(found, read(matrix, narrow=False)[0], strict=True):
        assert_close(part, expected, float)
    assert_close(single.matrix, matrix.astype("F" if matrix.dtype.kind == "c" else "f"), "f")


def native(case):
    parts = case.structure
    kind = ops.SubsampledDCT if parts["transform"] == "dct" else ops.SubsampledFFT
    return kind(len(case.x), parts["rows"], parts["signs"])


def assert_same_solve(A, y, x, **options):
    """The project's promise is 0.1 dB."""
    expected, found = fastamp.recover(A, y, **options), fastamp.recover(moved(A), moved(y), **options)
    for name in ("x", "x_var", "support_prob"):
        there, here = getattr(found, name), getattr(expected, name)
        assert on_gpu(there) and (there.shape, there.dtype) == (here.shape, here.dtype)
        assert np.linalg.norm(there.get() - here) <= (0.01 if name == "x" else 0.1) * np.linalg.norm(here)
    assert nmse_db(expected.x, x) < -8
    assert nmse_db(found.x.get(), x) == pytest.approx(nmse_db(expected.x, x), abs=0.1)
    assert np.all(found.converged) and np.array_equal(found.method, expected.method)
    assert found.noise_var == pytest.approx(expected.noise_var, rel=0.05)
    return found


SMALL = {"m": 50, "n": 80, "k": 6, "snr_db": 30}


@pytest.mark.parametrize(
    ("problem", "single", "options"),
    [
        (partial(explicit, **SMALL), False, {"method": "gamp"}),
        (partial(explicit, **SMALL, a="complex", x="complex"), True, {"method": "vamp"}),
        (partial(explicit, **SMALL, columns=2), True, {"method": "gamp", "prior": BernoulliGaussian()}),
        (partial(subsampled, n=300, transform="dct"), True, {"prior": BernoulliGaussian()}),
        (partial(subsampled, n=300, transform="fft"), False, {}),
    ],
    ids=["real gamp", "complex vamp", "batch", "dct", "fft"],
)
def test_gpu_whole_solves_on_the_cuda_kernels(gpu, problem, single, options):
    case = problem()
    dtype = case.y.dtype.char.replace("d", "f").replace("D", "F") if single else case.y.dtype
    A = native(case) if case.structure else case.A.astype(dtype)
    assert "converged" in repr(assert_same_solve(A, case.y.astype(dtype), case.x, **options))


@pytest.mark.parametrize("matrix", ["dense", "fft", "weighted fft"])
def test_gpu_iterations_pass_only_a_few_scalars(simulator, matrix):
    case = explicit(**SMALL) if matrix == "dense" else subsampled(n=200, transform="fft")
    options = {"weights": np.linspace(1, 2, 100)} if matrix == "weighted fft" else {}
    traffic = []

    def count(step):
        traffic.append((sum(standin.fetched), sum(standin.sent)))
        return step.n_iter == 4

    A = moved(case.A) if matrix == "dense" else native(case)
    fastamp.recover(A, moved(case.y), prior=BernoulliGaussian(), callback=count, **options)
    assert np.diff(traffic[1:], axis=0).max() <= (40 if options else 20)


@pytest.mark.parametrize(
    "name",
    [
        "bg-m400",
        "br-m300",
        "student-m500",
        "complex-m400",
        "mean",
        "column-scaled",
        "sparse",
        "cond-1e2",
        "tall",
    ],
)
def test_gpu_policy(quick_gpu, name):
    case = CASES[name](seed=1)
    assert_same_solve(case.A, case.y, case.x)


@pytest.mark.parametrize("storage", [np.asfortranarray, scipy.sparse.csc_array])
@pytest.mark.parametrize(
    "options",
    [
        {"method": "vamp", "prior": GaussianMixture(components=3)},
        {"noise_var": 1e-4, "prior": BernoulliGaussian(rate=0.1)},
        {"groups": np.arange(400) % 3},
        {"weights": np.arange(200) % 9 * 0.01 + (np.arange(200) % 9 > 0)},
        {"nonnegative": True},
        {"shared_support": True},
    ],
    ids=lambda options: "+".join(options),
)
def test_gpu_options_on_a_batch_with_an_empty_row_and_column(quick_gpu, storage, options):
    rng = np.random.default_rng(5)
    A = rng.standard_normal((200, 400)) * (rng.random((200, 400)) < 0.3) / 8
    x = abs(signal(rng, "bg", 400, 30))[:, None] * rng.uniform(0.5, 2, (400, 3))
    A[17] = A[:, 5] = x[5] = 0
    assert_same_solve(storage(A), A @ x + 0.01 * rng.standard_normal((200, 3)), x, **options)


@pytest.mark.parametrize("real", [False, True])
@pytest.mark.parametrize(
    "kind", ["dense", "sparse", "real sparse", "dct", "fft", "hadamard", "scaled", "factors"]
)
def test_gpu_operators_with_complex_data(quick_gpu, kind, real):
    rng, shape = np.random.default_rng(6), (16, 32)
    mask, signs = rng.random(shape) < 0.5, rng.choice([-1, 1], shape)
    matrix = block(rng, (256, 512), complex) * (rng.random((256, 512)) < 0.2)
    A = {
        "dense": matrix,
        "sparse": scipy.sparse.csr_array(matrix),
        "real sparse": scipy.sparse.csr_array(matrix.real),
        "dct": ops.SubsampledDCT(shape, moved(mask), moved(signs)),
        "fft": ops.SubsampledFFT(shape, mask),
        "hadamard": ops.SubsampledHadamard(shape, mask, signs),
        "scaled": 3j * ops.SubsampledFFT(shape, mask, signs),
        "factors": ops.SubsampledFFT(shape, mask, signs * rng.uniform(1, 2, shape)),
    }[kind]
    case = observe(rng, A, signal(rng, "bg" if real else "complex", 512, 30) + 0j, 30)
    assert_close(ops.as_operator(moved(A)) @ moved(case.x), A @ case.x, complex)
    assert_same_solve(A, case.y, case.x, real=real)


def test_gpu_signal_with_a_mean_under_a_dc_row(quick_gpu):
    rng = np.random.default_rng(9)
    A = ops.SubsampledDCT(2048, np.r_[0, 1 + rng.permutation(2047)[:700]])
    case = observe(rng, A, abs(signal(rng, "bg", 2048, 150)), 30)
    assert assert_same_solve(A, case.y, case.x).converged


def test_gpu_noise_under_a_square_transform(quick_gpu):
    rng = np.random.default_rng(10)
    case = observe(rng, ops.SubsampledDCT(2048, np.arange(2048)), signal(rng, "bg", 2048, 200), 10)
    result = assert_same_solve(case.A, case.y, case.x)
    assert result.noise_var == pytest.approx(case.noise_var, rel=0.25)


def test_gpu_gamp_on_a_sparse_matrix_of_signs(quick_gpu):
    rng = np.random.default_rng(7)
    A = scipy.sparse.coo_array(rng.integers(-1, 2, (200, 400)), dtype=float)  # CuPy has no sparse integers
    case = observe(rng, A, signal(rng, "bg", 400, 25), 30)
    assert assert_same_solve(case.A, case.y, case.x).method == "gamp"


def test_gpu_conjugate_gradients(quick_gpu, monkeypatch):
    monkeypatch.setattr(prepared, "_LARGEST_FACTOR", 0)
    case = explicit(m=200, n=400, k=30, a="cond-1e1", snr_db=40, columns=2)
    assert_same_solve(case.A, case.y, case.x, method="vamp")


@pytest.mark.parametrize("kind", ["dense", "dct"])
def test_gpu_iterates_in_single_precision_until_rounding_would_show(quick_gpu, monkeypatch, kind):
    case = explicit() if kind == "dense" else subsampled(n=2**12, transform="dct")
    seen, loop = [], quick_gpu.denoise
    monkeypatch.setattr(quick_gpu, "denoise", lambda *args: seen.append(args[1].dtype) or loop(*args))
    A = moved(case.A) if kind == "dense" else native(case)
    fastamp.recover(A, moved(case.y))
    assert set(seen) == {np.dtype("f")}
    exact = fastamp.recover(A, moved(case.A @ case.x))
    assert seen[-1] == "d" and nmse_db(exact.x.get(), case.x) < -200


def test_gpu_batch_with_a_zero_column_a_prepared_matrix_and_a_callback(quick_gpu):
    case, steps = explicit(columns=3), []
    case.y[:, 1] = case.x[:, 1] = 0
    result = fastamp.recover(
        fastamp.prepare(moved(case.A)), moved(case.y), callback=lambda s: steps.append(s.x)
    )
    assert nmse_db(result.x.get(), case.x) < -24 and not result.x.get()[:, 1].any()
    assert on_gpu(steps[0]) and steps[0].shape == (1000, 2)


def test_gpu_run_that_diverges_says_so(quick_gpu):
    case = CASES["mean"]()
    with pytest.warns(fastamp.ConvergenceWarning):
        result = fastamp.recover(moved(case.A), moved(case.y), method="gamp")
    assert not result.converged and np.isfinite(result.x.get()).all()


@pytest.mark.parametrize(
    ("name", "storage", "method"),
    [
        ("blur", np.asarray, "auto"),
        ("running-sum", scipy.sparse.csr_array, "auto"),
        ("small", np.asarray, "sbl"),
    ],
)
def test_gpu_hands_coherent_columns_to_the_search(quick_gpu, name, storage, method):
    case = CASES[name]()
    assert assert_same_solve(storage(case.A), case.y, case.x, method=method).method == "sbl"


def test_gpu_arrays_of_other_libraries_come_in_without_a_copy(simulator, monkeypatch):
    standin.use_cpu_loops(simulator, monkeypatch)
    case = explicit()
    A, y, weights = (standin.Tensor(moved(array)) for array in (case.A, case.y, np.ones(500)))
    assert np.shares_memory(fastamp.prepare(A).operator.matrix.memory, A.__dlpack__().memory)
    assert nmse_db(fastamp.recover(A, y, weights=weights).x.get(), case.x) < -24


def test_gpu_tensors_of_pytorch(device):
    torch, case = pytest.importorskip("torch"), explicit()
    A, y = (torch.as_tensor(array, device="cuda") for array in (case.A, case.y))
    assert fastamp.prepare(A).operator.matrix.data.ptr == A.data_ptr()
    assert nmse_db(torch.from_dlpack(fastamp.recover(A, y).x).cpu().numpy(), case.x) < -24


def test_gpu_benchmark_runs(device, capsys):
    import gpu as benchmark

    benchmark.main(["--shrink", "64", "--repeats", "1"])
    assert capsys.readouterr().out.count("ratio") == 4


def test_gpu_work_follows_the_current_stream(device):
    case = subsampled(n=2**20, transform="fft")
    with device.cupy.cuda.Stream(non_blocking=True):
        assert_same_solve(native(case), case.y, case.x)


def test_gpu_and_host_inputs_do_not_mix(quick_gpu):
    A, y = np.eye(8), np.ones(8)
    for host in (
        A,
        scipy.sparse.csr_array(A),
        ops.Diagonal(y),
        ops.vstack([ops.SubsampledDCT(8, y > 0)]),
    ):
        with pytest.raises(TypeError, match=r"y is on a GPU, but A .* is on the host"):
            fastamp.recover(host, moved(y))
    for there in (moved(A), moved(scipy.sparse.csr_array(A)), fastamp.prepare(moved(A))):
        with pytest.raises(TypeError, match="A is on a GPU, but y is on the host"):
            fastamp.recover(there, y)
    with pytest.raises(TypeError, match="one part on a GPU"):
        fastamp.recover(ops.as_operator(moved(A)) @ ops.Diagonal(y), y)
    with pytest.raises(TypeError, match="the operand is on a GPU"):
        ops.Diagonal(y) @ moved(y)


def test_gpu_refuses_what_it_cannot_run(quick_gpu):
    A, y = moved(np.eye(8)), moved(np.ones(8))
    for what, solve in {
        "channel": partial(fastamp.recover, A, channel=fastamp.OneBit()),
        "prior": partial(fastamp.recover, A, prior=SimpleNamespace(denoise=None)),
        "MatrixLinearOperator": partial(fastamp.recover, aslinearoperator(np.eye(8))),
        "lasso": partial(fastamp.lasso, A, alpha=1),
    }.items():
        with pytest.raises(ValueError, match=f"{what}.* does not run on a GPU"):
            solve(y)


def test_gpu_bad_values_are_named(gpu):
    A, y = np.eye(4), np.ones(4)
    A[2, 1] = np.nan
    for matrix in (A, scipy.sparse.csr_array(A)):
        with pytest.raises(ValueError, match=r"A\[2, 1\] is NaN"):
            fastamp.recover(moved(matrix), moved(y))
    with pytest.raises(ValueError, match=r"y\[3\] is inf"):
        fastamp.recover(moved(np.eye(4)), moved(np.array([1, 1, 1, np.inf])))


def test_gpu_other_than_the_current_one_is_refused(simulator):
    y = moved(np.ones(4))
    y.device = SimpleNamespace(id=1)
    with pytest.raises(ValueError, match="y is on GPU 1, but GPU 0"):
        fastamp.recover(moved(np.eye(4)), y)


def test_gpu_modules_stay_out_of_a_cpu_solve():
    script = """
import sys, numpy as np, fastamp
A = fastamp.operators.SubsampledDCT(200, np.arange(0, 200, 2))
fastamp.recover(A, A @ np.eye(200)[7])
assert not [name for name in sys.modules if "cupy" in name or name.endswith(".cuda")]
"""
    subprocess.run([sys.executable, "-c", script], check=True)
