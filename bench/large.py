"""The default call on hard matrices that are too large to factorise.

    python bench/large.py             # both cases at full size
    python bench/large.py --shrink 8  # with an eighth of the unknowns

"sparse" is the case of cases.py with N = 10^6. "cond-1e2" is a SciPy LinearOperator with N = 2^18 whose
singular values fall by a factor of 100. Each must end within 1 dB of its small namesake's target in 30 s.
"""

import argparse
import time

import numpy as np
import scipy.fft
import scipy.sparse
from scipy.sparse.linalg import LinearOperator

import fastamp
from accuracy import PEERS
from cases import nmse_db, observe, signal
from measure import traced


def sparse(rng, n):
    """Ten ones in each column, of which one falls in each tenth of the rows."""
    band = n // 20
    rows = rng.permutation(10 * band).astype(np.int32)[
        rng.integers(band, size=(n, 10)) + band * np.arange(10)
    ]
    starts = np.arange(0, 10 * n + 1, 10, dtype=np.int32)
    return scipy.sparse.csc_array((np.ones(10 * n), rows.ravel(), starts), (10 * band, n)).tocsr()


def conditioned(rng, n, condition=100):
    """U diag(sv) V^H, where U is a DCT, and V^H is random rows of a DCT after random signs."""
    rows, signs = rng.permutation(n)[: n // 2], rng.choice([-1.0, 1.0], n)
    sv = np.geomspace(1, 1 / condition, n // 2)

    def forward(x):
        return scipy.fft.dct(sv * scipy.fft.dct(signs * x.ravel(), norm="ortho")[rows], norm="ortho")

    def backward(s):
        full = np.zeros(n)
        full[rows] = sv * scipy.fft.idct(s.ravel(), norm="ortho")
        return signs * scipy.fft.idct(full, norm="ortho")

    return LinearOperator((n // 2, n), forward, backward, dtype=float)


LARGE = {"sparse": (sparse, 10**6), "cond-1e2": (conditioned, 2**18)}


def problem(name, n, seed=0):
    rng = np.random.default_rng(seed)
    return observe(rng, LARGE[name][0](rng, n), signal(rng, "bg", n, n // 10), 40)


def main(argv=None):
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("names", nargs="*", choices=LARGE, metavar="CASE", help=", ".join(LARGE))
    parser.add_argument("--shrink", type=int, default=1, help="divide N by this")
    args = parser.parse_args(argv)
    print(f"{'case':10}{'N':>9}{'target':>8}{'fastamp':>9}{'seconds':>9}{'peak MB':>9}  result")
    for name in args.names or LARGE:
        n, target = LARGE[name][1] // args.shrink, float(PEERS[name]["target"]) + 1
        case, start = problem(name, n), time.perf_counter()
        result, peak = traced(lambda case=case: fastamp.recover(case.A, case.y))
        seconds, error = time.perf_counter() - start, nmse_db(result.x, case.x)
        print(
            f"{name:10}{n:9}{target:8.1f}{error:9.1f}{seconds:9.1f}{peak / 1e6:9.0f}  {result!r}"
            f"{'  MISSED' * (error > target or seconds > 30)}"
        )


if __name__ == "__main__":
    main()
