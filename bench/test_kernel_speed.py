"""The kernels alone: `pytest bench/test_kernel_speed.py`."""

import numpy as np
import pytest

from fastamp.kernels.denoise import denoise
from fastamp.kernels.histogram import histogram
from fastamp.kernels.layout import Chunks
from fastamp.operators.narrow import read

N = 2**20
TAU = np.array([[0.01]])


def values(dtype):
    return np.random.default_rng(0).standard_normal((1, N)).astype(dtype)


@pytest.mark.parametrize("components", [1, 3])
@pytest.mark.parametrize("dtype", ["float32", "float64", "complex64"])
def test_denoise(benchmark, dtype, components):
    r, x = values(dtype), np.zeros((1, N), dtype)
    theta = np.array([[[[0.9, 0, 0, 0]] + [[0.1 / components, 0, 0, 10.0**k] for k in range(components)]]])
    assert benchmark(denoise, Chunks(0, N), r, TAU, theta, x)[..., 0].sum() == pytest.approx(N)


def test_histogram(benchmark):
    assert benchmark(histogram, Chunks(0, N).coarse, np.arange(1), values("float32"), TAU)[..., 0].sum() == N


def test_sweep(benchmark):
    A = np.random.default_rng(0).standard_normal((2500, 5000))
    x, z = np.zeros((1, 5000), np.float32), np.ones((1, 2500), np.float32)
    benchmark(read(A, narrow=True)[1].sweep, x, z, out := np.empty_like(x))
    assert out[0] == pytest.approx(A.sum(0), abs=0.02)
