"""The problems that speed.py times, with the ratios to reach."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import scipy.fft
import scipy.sparse
from scipy.sparse.linalg import LinearOperator

from cases import CASES, Case, explicit, observe, signal, subsampled
from fastamp import operators as ops


def native(case):
    """The case's matrix as fastamp's own operator, where it has one."""
    parts = case.structure
    if "transform" not in parts:
        return case.A
    kind = ops.SubsampledDCT if parts["transform"] == "dct" else ops.SubsampledFFT
    return kind(parts["signs"].shape, parts["rows"], parts["signs"])


@dataclass(frozen=True)
class Workload:
    build: Callable[[], Case]
    targets: tuple[float, float] = (
        2,
        2,
    )  # over the reference: with the Bernoulli-Gaussian prior, and by default
    reference: str = "baseline.py"
    inputs: Callable[[Case], tuple] = lambda case: (native(case), case.y)  # what fastamp is given


def dense(n, **options):
    return partial(explicit, m=n // 2, n=n, k=n // 10, **options)


def transform(name, n):
    return partial(subsampled, n=n, transform=name)


def on_grid(name, shape, columns=0):
    """`subsampled` in any number of dimensions, and for a batch."""
    rng, n = np.random.default_rng(0), int(np.prod(shape))
    rows, signs = np.sort(rng.choice(n, n // 2, replace=False)), rng.choice([-1.0, 1.0], shape)
    there, back, dtype, kind = {
        "dct": (scipy.fft.dctn, scipy.fft.idctn, float, "bg"),
        "fft": (scipy.fft.fftn, scipy.fft.ifftn, complex, "complex"),
    }[name]

    def forward(x):
        return there(signs * x.reshape(shape), norm="ortho").ravel()[rows]

    def adjoint(s):
        full = np.zeros(n, dtype)
        full[rows] = s.ravel()
        return (signs * back(full.reshape(shape), norm="ortho")).ravel()

    x = np.stack([signal(rng, kind, n, n // 10) for _ in range(columns or 1)], axis=1)
    A = LinearOperator((n // 2, n), forward, adjoint, dtype=dtype)
    return observe(rng, A, x if columns else x[:, 0], 25, transform=name, rows=rows, signs=signs)


def signed_sparse(n):
    """About 20 entries of +-1 in each column. Without a mean, it is a matrix that baseline.py can solve."""
    rng = np.random.default_rng(0)
    where = rng.integers(0, n // 2, 20 * n, np.int32), np.repeat(np.arange(n, dtype=np.int32), 20)
    A = scipy.sparse.csr_array((rng.choice([-1.0, 1.0], 20 * n), where), (n // 2, n))
    return observe(rng, A, signal(rng, "bg", n, n // 10), 25)


MAIN = {
    "dense-1k": Workload(CASES["dense-1k"], (2, 1)),
    "dense-10k": Workload(CASES["dense-10k"], (4, 2.7)),
    "batch-256": Workload(CASES["batch-256"], (3, 2)),
    "dct-64k": Workload(CASES["dct-64k"], (8, 5.3)),
    "dct-1m": Workload(CASES["dct-1m"], (10, 6.7)),
    "fft-1m": Workload(CASES["fft-1m"], (12, 8)),
}

_NEARBY = {
    "dense-1k": {f"dense-{n}": dense(n, x="br") for n in (800, 1300)},
    "dense-10k": {f"dense-{n}": dense(n, x="br") for n in (8000, 12_000)},
    "batch-256": {f"batch-{t}": dense(n, columns=t) for n, t in ((1200, 200), (900, 300))},
    "dct-64k": {f"dct-{n}": transform("dct", n) for n in (50_000, 3**10, 2**17)},
    "dct-1m": {f"dct-{n}": transform("dct", n) for n in (2**19, 10**6, 3 * 2**19)},
    "fft-1m": {f"fft-{n}": transform("fft", n) for n in (2**19, 10**6, 3 * 2**19)},
}
NEIGHBOURS = {
    parent: {name: replace(MAIN[parent], build=build) for name, build in builds.items()}
    for parent, builds in _NEARBY.items()
}

_HARD = ("mean", "binary", "correlated", "column-scaled", "low-rank", "sparse", "cond-1e2", "cond-1e4")
_COHERENT = ("blur", "running-sum", "low-pass", "fine-grid")
WIDE = {
    "small-200": Workload(dense(200)),
    "complex-4k": Workload(dense(4000, x="complex", a="complex")),
    # The peers keep the float64 copy: baseline.py would convert a float32 A at every product.
    "float32-4k": Workload(dense(4000), inputs=lambda case: (case.A.astype("f4"), case.y.astype("f4"))),
    "fortran-4k": Workload(dense(4000), inputs=lambda case: (np.asfortranarray(case.A), case.y)),
    "sparse-100k": Workload(partial(signed_sparse, 100_000)),
    "dct-2d": Workload(partial(on_grid, "dct", (512, 512))),
    "fft-2d": Workload(partial(on_grid, "fft", (512, 512))),
    "dct-prime": Workload(transform("dct", 100_003)),
    "fft-prime": Workload(transform("fft", 100_003)),
    "foreign-64k": Workload(CASES["dct-64k"], inputs=lambda case: (case.A, case.y)),
    "dct-batch": Workload(partial(on_grid, "dct", (4096,), columns=64)),
    **{name: Workload(CASES[name], reference="LassoCV") for name in _HARD + _COHERENT},
}
