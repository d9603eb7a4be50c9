"""Time and memory from 2^20 to 2^26 unknowns, beside SciPy's own transform: `python bench/scaling.py`."""

import time

import numpy as np
import scipy.fft

import fastamp
from cases import nmse_db, observe, signal
from fastamp import operators as ops
from measure import traced


def seconds(job, *arguments):
    start = time.perf_counter()
    job(*arguments)
    return time.perf_counter() - start


def main():
    print("     N   solve  SciPy's DCT  ratio  error dB  vectors of N")
    for power in 20, 22, 24, 26:
        rng, n, repeats = np.random.default_rng(0), 2**power, range(3 if power < 26 else 1)
        A = ops.SubsampledDCT(n, rng.random(n) < 0.5, rng.choice(np.int8([-1, 1]), n))
        case = observe(rng, A, signal(rng, "bg", n, n // 10), 25)
        result, peak = traced(lambda A=A, y=case.y: fastamp.recover(A, y))
        ours = min(seconds(fastamp.recover, A, case.y) for _ in repeats)
        bare = min(seconds(scipy.fft.dct, case.x) for _ in repeats)
        error = nmse_db(result.x, case.x)
        print(
            f"  2^{power} {ours:6.2f} s {bare:10.3f} s {ours / bare:6.1f} {error:9.1f} {peak / (8 * n):13.1f}"
        )


if __name__ == "__main__":
    main()
