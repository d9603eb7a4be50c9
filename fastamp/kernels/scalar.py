"""Scalar maths: each formula once, for every loop.

It is plain arithmetic, so it vectorises, and compiles for CUDA unchanged. Constants are float32, which
takes the precision of whatever it meets. `c` is 1/2 for real data and 1 for complex.
"""

import math
from typing import Any

import numpy as np
from numba import types
from numba.extending import overload
from numpy import float32

from fastamp.kernels.jit import INLINED, inline, reinterpret

type Real = Any
type Number = Any  # real or complex

ZERO, HALF, ONE, TWO = float32(0), float32(0.5), float32(1), float32(2)
NEVER = float32(-1e30)  # the log of zero, but safe to subtract from itself


@inline
def real_part(z: Number) -> Real:
    """A function, since numba-cuda-mlir gives a float no `real`, and kernels/cuda.py must replace it."""
    return z.real


@inline
def abs2(z: Number) -> Real:
    return z.real * z.real + z.imag * z.imag


def times(g: Real, z: Number) -> Number:
    """g z for a real g. Numba would make g complex, and its complex product does not vectorise."""
    return g * z


@overload(times, jit_options=INLINED, strict=False)
def _times(g: Any, z: Any) -> Any:
    return (lambda g, z: complex(g * z.real, g * z.imag)) if isinstance(z, types.Complex) else times


def as_number(like: Number, re: float, im: float) -> Number:
    """re + i im in the type of `like`, which may be real."""
    return type(like)(complex(re, im) if np.iscomplexobj(like) else re)


@overload(as_number, jit_options=INLINED, strict=False)
def _as_number(like: Any, re: Any, im: Any) -> Any:
    kind = like
    return (
        (lambda like, re, im: kind(complex(re, im)))
        if isinstance(like, types.Complex)
        else lambda like, re, im: kind(re)
    )


@inline
def decay(x: Real) -> Real:
    """exp(-x) for x >= 0, as the 64th power of a Taylor series. A call to exp would block vectorisation.

    The absolute error is below 1e-9. Past 40 it returns 0, which keeps slow denormals out of the sums.
    """
    u = x * float32(-1 / 64)
    v = u * u
    e = float32(1 / 24) + u * float32(1 / 120) + v * float32(1 / 720)
    e = (ONE + u) + v * (HALF + u * float32(1 / 6)) + (v * v) * e
    e *= e
    e *= e
    e *= e
    e *= e
    e *= e
    return ZERO if x > float32(40) else e * e


@inline
def log(x: float) -> float:
    """log(x) to 1e-9 for a positive normal x, from its exponent and a series. For the CPU loops alone."""
    bits = reinterpret(np.float64(x))
    exponent = (bits - 0x3FE6A09E667F3BCD) >> 52  # leaves a mantissa between sqrt(1/2) and sqrt(2)
    mantissa = reinterpret(bits - (exponent << 52))
    u = (mantissa - 1) / (mantissa + 1)
    v = u * u
    return np.int32(exponent) * 0.6931471805599453 + u * (
        2 + v * (2 / 3 + v * (2 / 5 + v * (2 / 7 + v * (2 / 9))))
    )


@inline
def weigh(top: Real, total: Real, log_weight: Real, factor: Real) -> tuple[Real, Real, Real, Real]:
    """Add factor exp(log_weight) to the sum total exp(top). Also return the old and new parts' shares."""
    larger = log_weight > top
    e = decay(abs(log_weight - top))
    old, new = (total * e if larger else total), (factor if larger else factor * e)
    total = old + new
    inverse = ONE / total
    return (log_weight if larger else top), total, old * inverse, new * inverse


@inline
def blend(old: Real, mean: Number, var: Real, new: Real, m: Number, nu: Real) -> tuple[Number, Real]:
    """The mean and variance of a mixture of two parts. No term is negative, so nothing cancels."""
    return times(old, mean) + times(new, m), old * var + new * (nu + old * abs2(m - mean))


@inline
def gaussian(r: Number, tau: Real, mu: Number, phi: Real, c: Real) -> tuple[Real, Number, Real]:
    """For x ~ G(mu, phi) and r = x + G(0, tau): the exponent of r's density, and x's mean and variance."""
    d, precision = r - mu, ONE / (phi + tau)
    g = phi * precision
    return -(c * precision) * abs2(d), mu + times(g, d), g * tau


@inline
def density_ratio(variance_ratio: Real, c: Real) -> Real:
    """variance_ratio ** c, the ratio of two Gaussians' heights."""
    return variance_ratio if c == ONE else math.sqrt(variance_ratio)


@inline
def positive_part(t: Real) -> tuple[Real, Real, Real, Real]:
    """G(t, 1) cut to x >= 0: its mass as an exponent and a factor, then its mean and variance.

    The hazard rate at a = |t| is a + 1/(a + f), with f the tail of Laplace's continued fraction. A
    Chebyshev fit gives f to 5e-7 on all of [0, inf), and the moments follow without cancellation.
    """
    a = abs(t)
    w = ONE / (a + float32(3))
    u = ONE - float32(6) * w
    f = float32(0.032031536) + u * (float32(-0.0020217796) + u * float32(-0.0064407972))
    f = float32(-0.086138273) + u * (float32(-0.083227874) + u * (float32(0.018794986) + u * f))
    f = float32(-0.42938283) + u * (float32(0.3011329) + u * (float32(0.17296621) + u * f))
    f = w * (float32(3.1940239) + u * (float32(-1.1117385) + u * f))
    excess = ONE / (a + f)
    height = float32(0.3989422804014327)
    tail = height / (a + excess)  # erfcx(a / sqrt 2) / 2
    bell = decay(HALF * a * a)
    mass = ONE - tail * bell
    h = height * bell / mass
    if t < ZERO:
        return -HALF * a * a, tail, excess, excess * (f - excess)
    return ZERO, mass, t + h, ONE - h * (t + h)


@inline
def component(
    r: Number, tau: Real, mu: Number, phi: Real, c: Real, scale: Real | None, cut: bool | None
) -> tuple[Real, Real, Number, Real]:
    """One component's posterior: its weight as an exponent and a factor, its mean and its variance.

    The weight leaves out what `log_height` holds. With `scale` the component is scale * G(mu, phi), and
    with `cut` it is cut to x >= 0.
    """
    factor = ONE
    if scale is not None:
        factor = density_ratio((phi + tau) / (phi * scale * scale + tau), c)
        mu, phi = times(scale, mu), phi * scale * scale
    exponent, m, nu = gaussian(r, tau, mu, phi, c)
    if cut is not None:
        deviation = math.sqrt(nu)
        t = real_part(m) / deviation if nu > ZERO else float32(40)
        log_mass, mass, mean, var = positive_part(t)
        return exponent + log_mass, factor * mass, (deviation * mean if nu > ZERO else m), nu * var
    return exponent, factor, m, nu


@inline
def log_height(weight: float, mu: float, phi: float, tau: float, c: float, cut: bool) -> float:
    """The part of a component's log weight that does not depend on r, less c log(c / (pi tau))."""
    if weight <= 0:
        return float(NEVER)
    if cut and phi > 0:
        weight /= 0.5 * math.erfc(-mu / math.sqrt(2 * phi))
    return math.log(weight) - c * math.log(1 + phi / tau)


@inline
def em_terms(w: Real, r: Number, tau: Real, mu: Number, phi: Real, scale: Real | None) -> tuple[Any, ...]:
    """One value's terms in a component's EM sums: two weights for the mean, and two for the variance."""
    if scale is None:
        return w, times(w, r - mu), w, w * (abs2(r - mu) - tau)
    # Weigh each value by its precision, relative to that of a value with scale 1.
    d, h = r - times(scale, mu), scale * (phi + tau) / (phi * scale * scale + tau)
    return w * h * scale, times(w * h, d), w * (h * scale) * (h * scale), w * h * h * (abs2(d) - tau)
