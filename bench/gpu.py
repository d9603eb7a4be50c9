"""Time GPU solves beside baseline.py with CuPy in place of NumPy. It needs the gpu extra and a device.

    python bench/gpu.py                   # fft at N = 2^24, dense at 25,000 x 50,000, and fft at N = 2^28
    python bench/gpu.py dense --shrink 4  # one case, at a quarter of N

The data are drawn on the device as cases.py draws them, in double precision, and the operator is built
before the clock starts. The ratio is the baseline's time over the solver's.
"""

import argparse
import time
from functools import partial
from statistics import median
from types import FunctionType, SimpleNamespace

import cupy
import cupyx.scipy.fft
import cupyx.scipy.special
import numpy as np

import baseline
import fastamp
from fastamp.device import to_host

SIZES = {"fft": 2**24, "dense": 50_000, "largest": 2**28}
TARGETS = {"fft": 5, "dense": 2}
PRIORS = {"fastamp, BG prior": fastamp.BernoulliGaussian(), "fastamp, default": None}

# The same code with other globals. Its `lasso_threshold` is a scalar, and keeps NumPy.
em_bg_amp = FunctionType(
    baseline.em_bg_amp.__code__,
    vars(baseline) | {"np": cupy, "expit": cupyx.scipy.special.expit},
    argdefs=baseline.em_bg_amp.__defaults__,
)


class Product:
    """The least of a LinearOperator that the baseline needs."""

    def __init__(self, shape, apply, adjoint=None):
        self.shape, self.apply, self.H = shape, apply, adjoint

    def __matmul__(self, vector):
        return self.apply(vector)


def observed(rng, product, n, values):
    """x with N / 10 of these values, and y at 25 dB."""
    x = cupy.zeros(n, values.dtype)
    x[rng.permutation(n)[: len(values)]] = values
    z = product @ x
    noise = normal(rng, len(z), z.dtype.kind == "c")
    return x, z + noise * float(cupy.linalg.norm(z)) / len(z) ** 0.5 * 10 ** (-25 / 20)


def normal(rng, size, complex_):
    real = rng.standard_normal(size)
    return (real + 1j * rng.standard_normal(size)) / 2**0.5 if complex_ else real


def fft(rng, n):
    rows, signs = cupy.sort(rng.permutation(n)[: n // 2]), cupy.sign(rng.standard_normal(n))

    def adjoint(s):
        full = cupy.zeros(n, complex)
        full[rows] = s
        return signs * cupyx.scipy.fft.ifft(full, norm="ortho")

    def forward(x):
        return cupyx.scipy.fft.fft(signs * x, norm="ortho")[rows]

    plain = Product((n // 2, n), forward, Product((n, n // 2), adjoint))
    x, y = observed(rng, plain, n, normal(rng, n // 10, True))
    A = fastamp.operators.SubsampledFFT(n, rows, signs)
    return SimpleNamespace(A=A, y=y, x=x, baseline=partial(em_bg_amp, plain, y, n // 2))


def dense(rng, n):
    A = rng.standard_normal((n // 2, n))
    A /= (n // 2) ** 0.5
    x, y = observed(rng, A, n, cupy.sign(rng.standard_normal(n // 10)))
    return SimpleNamespace(A=A, y=y, x=x, baseline=partial(em_bg_amp, A, y))


def timed(run):
    cupy.cuda.Device().synchronize()
    start = time.perf_counter()
    x = run()
    cupy.cuda.Device().synchronize()
    return time.perf_counter() - start, x


def error_db(estimate, x):
    return 20 * np.log10(float(cupy.linalg.norm(cupy.asarray(estimate) - x) / cupy.linalg.norm(x)))


def solve(A, y, prior):
    return fastamp.recover(A, y, prior=prior).x


def compare(name, case, repeats):
    runs = {"baseline.py": case.baseline} | {
        label: partial(solve, case.A, case.y, prior) for label, prior in PRIORS.items()
    }
    errors = {label: error_db(run(), case.x) for label, run in runs.items()}  # this also compiles
    rounds = [{label: timed(run)[0] for label, run in runs.items()} for _ in range(repeats)]
    times = {label: median(seconds[label] for seconds in rounds) for label in runs}
    A, y = to_host(case.A), to_host(case.y)
    for label, seconds in times.items():
        line = f"  {label:18} {1e3 * seconds:9.1f} ms {errors[label]:7.2f} dB"
        if label in PRIORS:
            gap = errors[label] - error_db(solve(A, y, PRIORS[label]), case.x)
            line += f"  ratio {times['baseline.py'] / seconds:.1f} (target {TARGETS[name]})"
            line += f"  {gap:+.2f} dB from the CPU solve (target 0.1)"
        print(line)


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("cases", nargs="*", choices=list(SIZES))
    parser.add_argument("--shrink", type=int, default=1, help="divide N by this")
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args(arguments)
    print(cupy.cuda.runtime.getDeviceProperties(cupy.cuda.Device().id)["name"].decode())
    pool = cupy.get_default_memory_pool()
    for name in options.cases or SIZES:
        n = SIZES[name] // options.shrink
        print(f"{name}, N = {n:,}")
        case = (dense if name == "dense" else fft)(cupy.random.RandomState(0), n)
        if name in TARGETS:
            compare(name, case, options.repeats)
        else:
            del case.baseline
            cupy.fft.config.get_plan_cache().clear()
            pool.free_all_blocks()
            seconds, x = timed(partial(solve, case.A, case.y, None))
            held = pool.total_bytes() / 1e9
            print(f"  {seconds:.2f} s for a first call, {error_db(x, case.x):.2f} dB, {held:.1f} GB held")
        del case
        pool.free_all_blocks()


if __name__ == "__main__":
    main()
