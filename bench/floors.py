"""The least time that a solve's products could take here, from the library calls that bound them."""

import math
from functools import partial

import numpy as np
import scipy.fft
import scipy.sparse

from measure import burst


def floor(case, threads):
    """Seconds once, seconds per iteration in single precision, and what sets them."""
    single = np.complex64 if np.iscomplexobj(case.y) else np.float32
    (m, n), columns = case.A.shape, case.y.size // len(case.y)
    if "transform" in case.structure:
        # Splitting one long transform into a grid of short ones is the fastest that SciPy offers.
        side = max(d for d in range(1, math.isqrt(n) + 1) if n % d == 0)
        fft = scipy.fft.fftn if single is np.complex64 else scipy.fft.rfftn
        blocks = np.ones((columns, n), single), np.ones((columns, side, n // side), single)
        times = [
            burst(partial(fft, block, axes=range(1, block.ndim), workers=workers))
            for block in blocks
            for workers in {1, threads}
        ]
        return 0, 2 * min(times), "bare FFTs"
    A, x, s = case.A.astype(single), np.ones((n, columns), single), np.ones((m, columns), single)
    if columns > 1 or scipy.sparse.issparse(A):
        return 0, burst(lambda: (A @ x, A.T @ s)), "GEMM" if columns > 1 else "SciPy's products"
    # One pass to narrow A, then both products in one sweep per iteration.
    first = burst(partial(np.dot, case.A, np.ones(n, case.A.dtype)))
    return first, burst(partial(np.dot, A, x[:, 0])), "memory bandwidth"
