"""`fastamp demo`: a real picture from 30 % of its measurements, then a million unknowns."""

import time
from typing import Any

import numpy as np
import pywt

import fastamp
from fastamp import operators as ops
from fastamp.result import Result


def run_demo() -> tuple[dict[str, np.ndarray], list[Result]]:
    """Solve and report both problems. Returns the titled pictures, and the two results."""
    rng = np.random.default_rng(0)
    picture = pywt.data.camera().astype(float)
    signs = rng.choice([-1.0, 1.0], picture.shape)
    camera = ops.SubsampledDCT(picture.shape, rng.random(picture.shape) < 0.3, signs)
    wavelets = ops.Wavelet(picture.shape, "db4", level=4)
    y = _add_noise(rng, camera @ picture.ravel(), snr_db=40)
    print(f"A 512 x 512 picture from {len(y):,} single-pixel measurements (30 %) at 40 dB SNR", flush=True)
    first, seconds = _solve(camera @ wavelets, y)
    recovered = (wavelets @ first.x).reshape(picture.shape)
    error = _report(first, seconds, recovered, picture)
    least_squares = camera.rmatvec(y).reshape(picture.shape)
    pictures = {
        "Original": picture,
        f"Least squares: {_error_db(least_squares, picture):.1f} dB": least_squares,
        f"fastamp: {error:.1f} dB": recovered,
    }

    unknowns = 2**20
    x = rng.standard_normal(unknowns) * (rng.random(unknowns) < 0.1)
    a = ops.SubsampledDCT(unknowns, rng.random(unknowns) < 0.5, rng.choice([-1.0, 1.0], unknowns))
    y = _add_noise(rng, a @ x, snr_db=25)
    print(f"\n{unknowns:,} unknowns, 10 % of them N(0, 1), from {len(y):,} DCT rows at 25 dB SNR", flush=True)
    second, seconds = _solve(a, y)
    _report(second, seconds, second.x, x)
    return pictures, [first, second]


def _add_noise(rng: np.random.Generator, z: np.ndarray, snr_db: float) -> np.ndarray:
    return z + np.sqrt(np.mean(z**2) * 10 ** (-snr_db / 10)) * rng.standard_normal(z.shape)


def _solve(a: Any, y: np.ndarray) -> tuple[Result, float]:
    fastamp.recover(a, y)  # compiles or loads the kernels, which would swamp the time
    start = time.perf_counter()
    result = fastamp.recover(a, y)
    return result, time.perf_counter() - start


def _error_db(estimate: np.ndarray, truth: np.ndarray) -> float:
    return float(20 * np.log10(np.linalg.norm(estimate - truth) / np.linalg.norm(truth)))


def _report(result: Result, seconds: float, estimate: np.ndarray, truth: np.ndarray) -> float:
    error = _error_db(estimate, truth)
    print(f"  error  {error:.1f} dB")
    print(f"  time   {seconds:.2f} s, once compiled")
    print(f"  run    {result.status} after {result.n_iter} iterations of {result.method}")
    print(f"  noise  variance {result.noise_var:.3g}")
    if isinstance(result.prior, dict):
        rates = " ".join(f"{prior.rate:.2f}" for prior in result.prior.values())
        print(f"  prior  one per wavelet subband, with rates {rates}")
    else:
        print(f"  prior  {result.prior}")
    return error
