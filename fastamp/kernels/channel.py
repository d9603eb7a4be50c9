"""The fused loops of the channels: the score s of each measurement, and the sums that EM needs."""

import math

import numpy as np

from fastamp.kernels.jit import lean_kernel
from fastamp.kernels.scalar import ONE, abs2, positive_part, times, weigh

PRECISION, SCORE, OUTLIERS, INLIER_PRECISION, INLIER_SCORE, OUTLIER_ENERGY = range(6)


@lean_kernel
def one_bit(
    first: int,
    last: int,
    spans: np.ndarray,
    y: np.ndarray,
    p: np.ndarray,
    v: np.ndarray,
    s: np.ndarray,
    sums: np.ndarray,
) -> None:
    """For y = sign(z + w), where z + w has mean p and variance v[t, 0]."""
    for item in range(first, last):
        t, chunk = item // len(spans), item % len(spans)
        inverse, precision, score = 1 / math.sqrt(v[t, 0]), 0.0, 0.0
        for i in range(np.uintp(spans[chunk, 1]), np.uintp(spans[chunk, 2])):
            sign = 1.0 if y[t, i] > 0 else -1.0
            margin = sign * p[t, i] * inverse
            _, _, mean, var = positive_part(margin)
            s[t, i] = sign * (mean - margin) * inverse
            precision += 1 - var
            score += abs2(mean - margin)
        sums[t, chunk, PRECISION], sums[t, chunk, SCORE] = precision / v[t, 0], score / v[t, 0]


@lean_kernel
def outliers(
    first: int,
    last: int,
    spans: np.ndarray,
    y: np.ndarray,
    p: np.ndarray,
    v: np.ndarray,
    s: np.ndarray,
    sums: np.ndarray,
) -> None:
    """For y - p of variance v[t, 1] with probability v[t, 2], and else v[t, 0]. v[t, 3] is c."""
    for item in range(first, last):
        t, chunk = item // len(spans), item % len(spans)
        k0, k1, c = 1 / v[t, 0], 1 / v[t, 1], v[t, 3]
        odds = math.log(v[t, 2] / (1 - v[t, 2])) + c * math.log(k1 / k0)
        precision = count = inlier_score = outlier_energy = 0.0
        for i in range(np.uintp(spans[chunk, 1]), np.uintp(spans[chunk, 2])):
            e = y[t, i] - p[t, i]
            power = np.float64(e.real) * e.real + np.float64(e.imag) * e.imag
            _, _, inlier, outlier = weigh(0.0, 1.0, odds + c * power * (k0 - k1), ONE)
            k = inlier * k0 + outlier * k1
            s[t, i] = times(k, e)
            precision += k - inlier * outlier * power * abs2(k0 - k1)
            count += outlier
            inlier_score += inlier * power * k0 * k0
            outlier_energy += outlier * power
        out, size = sums[t, chunk], spans[chunk, 2] - spans[chunk, 1]
        out[PRECISION], out[OUTLIERS], out[OUTLIER_ENERGY] = precision, count, outlier_energy
        out[INLIER_PRECISION], out[INLIER_SCORE] = (size - count) * k0, inlier_score
