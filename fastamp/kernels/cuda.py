"""The loops for a GPU, and every import of CUDA.

They take and return what the CPU's do: blocks on the device, and coefficients and sums on the host. A group
of a problem is shared among `parts` blocks of threads, whose sums are added on the device in a fixed order.
"""

import math
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from types import FunctionType
from typing import Any

import cupy
import cupyx.scipy.fft
import cupyx.scipy.sparse
import numpy as np

from fastamp.device import kept_beside
from fastamp.kernels import histogram as histograms
from fastamp.kernels import scalar
from fastamp.kernels.histogram import LEVELS
from fastamp.kernels.layout import (
    CHANGE,
    COUNT,
    LOG_Z,
    MEAN_IM,
    MEAN_RE,
    MEAN_WEIGHT,
    SHIFT_IM,
    SHIFT_RE,
    SPREAD,
    SUMS,
    VAR,
    VAR_WEIGHT,
    WEIGHT,
    X_VAR,
    Chunks,
)
from fastamp.kernels.scalar import NEVER, ZERO

try:
    from numba_cuda_mlir import cuda
except ImportError:  # its predecessor, numba-cuda, takes the same kernels
    from numba import cuda

fft, sparse = cupyx.scipy.fft, cupyx.scipy.sparse

THREADS = 256  # in a block; a power of two
FEWEST_BLOCKS = 128  # Numba warns of a smaller grid


def _bare(function: Any, namespace: dict[str, Any]) -> Any:
    """A copy without annotations, which numba-cuda-mlir would take for a signature."""
    return FunctionType(function.__code__, namespace, function.__name__, None, function.__closure__)


def _kernel(function: Callable[..., None]) -> Any:
    return cuda.jit(_bare(function, globals()))


def _on_device(function: Any, namespace: dict[str, Any] | None = None) -> Any:
    # LLVM inlines it anyway. Done earlier, that would keep Numba from dropping the branches for None.
    return cuda.jit(_bare(function, namespace or globals()), device=True, inline="never")


@cache
def _shared(function: Any) -> Any:
    """A scalar function of the CPU's loops, with those that it calls, compiled for the device."""
    namespace = dict(function.__globals__)
    for name in function.__code__.co_names:
        if isinstance(namespace.get(name), FunctionType) or name == "reinterpret":
            namespace[name] = _ADAPTED.get(name) or _shared(namespace[name])
    return _on_device(function, namespace)


_NOTHING, _complex_abs2 = np.complex64(0), _shared(scalar.abs2)


@_on_device
def _complex(z: Any) -> Any:
    """z as a complex number of its precision. In numba-cuda-mlir a float has no `real` or `imag`."""
    return z - _NOTHING


@_on_device
def abs2(z: Any) -> Any:
    return _complex_abs2(_complex(z))


@_on_device
def _real_part(z: Any) -> Any:
    return _complex(z).real


@_on_device
def _bits_of(x: float) -> np.uint64:
    """In numba-cuda-mlir only an array has `view`."""
    cell = cuda.local.array(1, np.float64)
    cell[0] = x
    return cell.view(np.uint64)[0]


_ADAPTED = {"abs2": abs2, "reinterpret": _bits_of, "real_part": _real_part}
blend, component, em_terms = _shared(scalar.blend), _shared(scalar.component), _shared(scalar.em_terms)
log_height, times, weigh = _shared(scalar.log_height), _shared(scalar.times), _shared(scalar.weigh)
bin_of = _shared(histograms.bin_of)


@_on_device
def _share(offsets: Any, parts: int) -> tuple[int, ...]:
    """This thread's problem, group and part, and the range of its values. Neighbours read neighbours."""
    item, part, groups = cuda.blockIdx.x // parts, cuda.blockIdx.x % parts, len(offsets) - 1
    g = item % groups
    return item // groups, g, part, offsets[g] + part * THREADS + cuda.threadIdx.x, offsets[g + 1]


@_on_device
def _block_sum(shared: Any, value: float) -> float:
    """The sum over the block's threads, which all must call it. Only thread 0 gets the whole."""
    me, half = cuda.threadIdx.x, THREADS // 2
    shared[me] = value
    while half > 0:
        cuda.syncthreads()
        if me < half:
            shared[me] += shared[me + half]
        half //= 2
    total = shared[me]
    cuda.syncthreads()
    return total


@_on_device
def _wide_abs2(value: Any) -> float:
    return abs2(np.complex128(value))


@_kernel
def _combine(offsets: Any, out: Any, factors: Any, u: Any, v: Any, sums: Any) -> None:
    parts = sums.shape[2]
    t, g, part, first, stop = _share(offsets, parts)
    a, b, total = factors[0, t, g], factors[1, t, g], 0.0
    for i in range(first, stop, parts * THREADS):
        value = times(a, u[t, i]) + times(b, v[t, i])
        out[t, i] = value
        total += _wide_abs2(value)
    total = _block_sum(cuda.shared.array(THREADS, np.float64), total)
    if cuda.threadIdx.x == 0:
        sums[t, g, part] = total


@_kernel
def _energy(offsets: Any, v: Any, sums: Any) -> None:
    parts, total = sums.shape[2], 0.0
    t, g, part, first, stop = _share(offsets, parts)
    for i in range(first, stop, parts * THREADS):
        total += _wide_abs2(v[t, i])
    total = _block_sum(cuda.shared.array(THREADS, np.float64), total)
    if cuda.threadIdx.x == 0:
        sums[t, g, part] = total


@cache
def _denoiser(dtype: np.dtype, components: int, scaled: bool, biased: bool, cut: bool | None) -> Any:
    """The fused loop. With the number of components fixed, a thread's sums can stay in registers."""
    real, terms_per_thread = np.finfo(dtype).dtype.type, components * SUMS
    c, is_cut = real(1 if dtype.kind == "c" else 0.5), cut is not None

    @_kernel
    def _denoise(
        offsets: Any,
        r: Any,
        taus: Any,
        theta: Any,
        means: Any,
        scale: Any,
        bias: Any,
        x: Any,
        detail: Any,
        sums: Any,
    ) -> None:
        parts = sums.shape[2]
        t, g, part, first, stop = _share(offsets, parts)
        height, phi = cuda.local.array(components, real), cuda.local.array(components, real)
        old, new = cuda.local.array(components, real), cuda.local.array(components, real)
        own = cuda.local.array(terms_per_thread, real)
        tau, detailed = real(taus[t, g]), detail.shape[0] == 2
        for k in range(components):
            weight, spread = theta[t, g, k, WEIGHT], theta[t, g, k, VAR] if k > 0 else 0.0
            height[k] = log_height(weight, theta[t, g, k, MEAN_RE], spread, taus[t, g], c, is_cut)
            phi[k] = spread
        for j in range(terms_per_thread):
            own[j] = ZERO

        for i in range(first, stop, parts * THREADS):
            value = r[t, i]
            size = real(scale[i]) if scaled else None
            top, total, left = height[0] - c / tau * abs2(value), real(1), real(1)
            mean, var = means[t, g, 0], real(0)
            if biased:
                top -= bias[t, i]
            for k in range(1, components):
                if height[k] != NEVER:
                    exponent, factor, m, nu = component(value, tau, means[t, g, k], phi[k], c, size, cut)
                    top, total, old[k], new[k] = weigh(top, total, height[k] + exponent, factor)
                    mean, var = blend(old[k], mean, var, new[k], m, nu)

            # A component's weight is its share on arrival, times the share that each later one left.
            for k in range(components - 1, 0, -1):
                if height[k] != NEVER:
                    w = left * new[k]
                    left *= old[k]
                    terms = em_terms(w, value, tau, means[t, g, k], phi[k], size)
                    own[k * SUMS + COUNT] += w
                    own[k * SUMS + MEAN_WEIGHT] += terms[0]
                    own[k * SUMS + SHIFT_RE] += _real_part(terms[1])
                    own[k * SUMS + SHIFT_IM] += _complex(terms[1]).imag
                    own[k * SUMS + VAR_WEIGHT] += terms[2]
                    own[k * SUMS + SPREAD] += terms[3]
            own[COUNT] += left
            own[X_VAR] += var
            own[CHANGE] += abs2(mean - x[t, i])
            x[t, i] = mean
            if detailed:
                detail[0, t, i], detail[1, t, i] = var, left
                own[LOG_Z] += top + math.log(total)

        shared = cuda.shared.array(THREADS, np.float64)
        for j in range(terms_per_thread):
            whole = _block_sum(shared, np.float64(own[j]))
            if cuda.threadIdx.x == 0:
                sums[t, g, part, j] = whole

    return _denoise


@_kernel
def _histogram(offsets: Any, rows: Any, r: Any, taus: Any, table: Any) -> None:
    parts, sectors = table.shape[2], table.shape[3] // LEVELS
    row, g, part, first, stop = _share(offsets, parts)
    t = rows[row]
    precision = 1 / taus[t, g]
    for i in range(first, stop, parts * THREADS):
        value = _complex(r[t, i])
        j = bin_of(value, precision, sectors)
        cuda.atomic.add(table, (row, g, part, j, 0), 1.0)
        cuda.atomic.add(table, (row, g, part, j, 1), np.float64(value.real))
        cuda.atomic.add(table, (row, g, part, j, 2), np.float64(value.imag))
        cuda.atomic.add(table, (row, g, part, j, 3), _wide_abs2(value))


@_kernel
def _survey(matrix: Any, copy: Any, live: Any, sums: Any) -> None:
    """A thread walks down one column of a band of rows. It fills `copy` if that has the same width."""
    (m, n), bands = matrix.shape, sums.shape[0]
    band, j = cuda.blockIdx.x % bands, cuda.blockIdx.x // bands * THREADS + cuda.threadIdx.x
    if j < n:
        re = im = power = 0.0
        for i in range(m * band // bands, m * (band + 1) // bands):
            value = np.complex128(matrix[i, j])
            re += value.real
            im += value.imag
            power += abs2(value)
            if copy.shape[1] == n:
                copy[i, j] = matrix[i, j]
            if live[i] == 0 and (value.real != 0 or value.imag != 0):
                live[i] = 1
        sums[band, 0, j], sums[band, 1, j], sums[band, 2, j] = re, im, power


def _launch(kernel: Any, blocks: int, *arguments: Any) -> None:
    """On CuPy's stream, so that it runs in order with CuPy's own work."""
    stream = cupy.cuda.get_current_stream().ptr
    kernel[blocks, THREADS, cuda.external_stream(stream) if stream else 0](*arguments)


def _parts(items: int, length: int, most_blocks: int = 4096) -> int:
    """Blocks for each item: enough to fill the device, with many values for each thread."""
    return max(min(length // (64 * THREADS), most_blocks // items), -(-FEWEST_BLOCKS // items))


def _reduce(
    kernel: Any, chunks: Chunks, problems: int, shape: tuple[int, ...], *arguments: Any, **limit: int
) -> Any:
    """Run a kernel over each problem and group, and return its (problems, groups, *shape) sums."""
    groups = len(chunks.sizes)
    parts = _parts(problems * groups, int(chunks.sizes.max()), **limit)
    sums = cupy.zeros((problems, groups, parts, *shape))
    _launch(kernel, problems * groups * parts, kept_beside(sums, chunks.edges), *arguments, sums)
    return sums.sum(2)


def combine(chunks: Chunks, a: np.ndarray, u: Any, b: np.ndarray, v: Any, start: Any, measure: bool) -> Any:
    factors = cupy.asarray(np.array([a, b], u.real.dtype))
    sums = _reduce(_combine, chunks, len(u), (), u, factors, u if start is None else start, v)
    return sums.get() if measure else None  # a fetch waits for the device


def energy(chunks: Chunks, v: Any) -> np.ndarray:
    return _reduce(_energy, chunks, len(v), (), v).get()


def denoise(
    chunks: Chunks,
    r: Any,
    tau: np.ndarray,
    theta: np.ndarray,
    x: Any,
    scale: Any,
    bias: Any,
    cut: bool,
    detail: Any,
) -> np.ndarray:
    components = theta.shape[2]
    kernel = _denoiser(r.dtype, components, scale is not None, bias is not None, cut or None)
    means = theta[..., MEAN_RE] + 1j * theta[..., MEAN_IM] if r.dtype.kind == "c" else theta[..., MEAN_RE]
    prior = (cupy.asarray(values, order="C") for values in (tau, theta, means.astype(r.dtype)))
    unused = cupy.empty((1, 1, 1), r.real.dtype)
    scale = unused[0, 0] if scale is None else kept_beside(r, scale)
    bias, detail = unused[0] if bias is None else bias, unused if detail is None else detail
    sums = _reduce(kernel, chunks, len(r), (components * SUMS,), r, *prior, scale, bias, x, detail)
    return sums.get().reshape(*theta.shape[:3], SUMS)


def histogram(chunks: Chunks, rows: np.ndarray, r: Any, tau: np.ndarray, size: int) -> np.ndarray:
    arguments = cupy.asarray(rows), r, cupy.asarray(tau, order="C")
    return _reduce(_histogram, chunks, len(rows), (size, 4), *arguments, most_blocks=512).get()


def survey(matrix: Any, narrow: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray, Any]:
    """The columns' sums and energies, the rows that are not zero and, if `narrow` and there is room, the
    matrix in single precision: all from one pass."""
    (m, n), single = matrix.shape, np.complex64 if matrix.dtype.kind == "c" else np.float32
    strips = -(-n // THREADS)
    bands = _parts(strips, m * THREADS)
    sums, live, copy = cupy.empty((bands, 3, n)), cupy.zeros(m, np.int32), None
    if narrow and matrix.dtype != single:
        with suppress(MemoryError):
            copy = cupy.empty((m, n), single)
    target = cupy.empty((1, n + 1), single) if copy is None else copy
    _launch(_survey, strips * bands, matrix, target, live, sums)
    re, im, energies = sums.sum(0).get()
    copy = matrix if narrow and matrix.dtype == single else copy
    return re + 1j * im if matrix.dtype.kind == "c" else re, energies, live.get() != 0, copy


def adopt(value: Any, name: str) -> Any:
    """A CUDA array of any library as CuPy's, on the same memory."""
    try:
        array = value if type(value) is cupy.ndarray else cupy.from_dlpack(value)
    except (BufferError, RuntimeError) as error:
        raise TypeError(f"{name} cannot be shared through DLPack: {error}") from error
    if array.device.id != (current := cupy.cuda.Device().id):
        raise ValueError(
            f"{name} is on GPU {array.device.id}, but GPU {current} is the current one: move it, or call "
            f"inside `with cupy.cuda.Device({array.device.id}):`"
        )
    return array
