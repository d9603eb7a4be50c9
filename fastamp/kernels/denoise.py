"""The fused loop: a mixture's posterior and all its EM sums, in one pass over r."""

import numpy as np

from fastamp.device import cuda
from fastamp.kernels.jit import lean_kernel, stack
from fastamp.kernels.layout import (
    CHANGE,
    COUNT,
    LOG_Z,
    MAX_COMPONENTS,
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
from fastamp.kernels.scalar import (
    ONE,
    ZERO,
    abs2,
    as_number,
    blend,
    component,
    em_terms,
    log,
    log_height,
    weigh,
)
from fastamp.kernels.threads import parallel

# Components are taken one at a time over a block that stays in L1, so one compilation serves any order.
_BLOCK = 256
_SHARES = _BLOCK * MAX_COMPONENTS
_NO_DETAIL = {char: np.empty((0, 0, 0), char.lower()) for char in "fdFD"}


@lean_kernel
def _denoise(
    first: int,
    last: int,
    spans: np.ndarray,
    r: np.ndarray,
    taus: np.ndarray,
    theta: np.ndarray,
    scale: np.ndarray | None,
    bias: np.ndarray | None,
    cut: bool | None,
    x: np.ndarray,
    detail: np.ndarray,
    sums: np.ndarray,
) -> None:
    real, components = detail.dtype.type, theta.shape[2]
    c = real(r.itemsize / detail.itemsize / 2)
    top, total, left = stack(detail, _BLOCK), stack(detail, _BLOCK), stack(detail, _BLOCK)
    mean, var, higher = stack(r, _BLOCK), stack(detail, _BLOCK), stack(detail, _BLOCK)
    old, new, heights = stack(detail, _SHARES), stack(detail, _SHARES), stack(detail, _BLOCK)
    for item in range(first, last):
        t, chunk = item // len(spans), item % len(spans)
        g, stop = spans[chunk, 0], spans[chunk, 2]
        p, tau, out = theta[t, g], real(taus[t, g]), sums[t, chunk]
        for k in range(components):
            heights[k] = log_height(p[k, WEIGHT], p[k, MEAN_RE], p[k, VAR], taus[t, g], c, cut is not None)
        for start in range(spans[chunk, 1], stop, _BLOCK):
            n, at = _BLOCK if start + _BLOCK < stop else stop - start, np.uintp(start)

            height = heights[0]
            for i in range(n):
                top[i] = (
                    height
                    - c / tau * abs2(r[t, at + np.uintp(i)])
                    - (ZERO if bias is None else bias[t, at + np.uintp(i)])
                )
                total[i], left[i], mean[i], var[i] = ONE, ONE, ZERO, ZERO

            for k in range(1, components):
                if p[k, WEIGHT] > 0:
                    mu, phi = as_number(r[t, at], p[k, MEAN_RE], p[k, MEAN_IM]), real(p[k, VAR])
                    height, own = heights[k], (k - 1) * _BLOCK
                    for i in range(n):
                        size = None if scale is None else real(scale[at + np.uintp(i)])
                        exponent, factor, m, nu = component(
                            r[t, at + np.uintp(i)], tau, mu, phi, c, size, cut
                        )
                        higher[i], total[i], old[own + i], new[own + i] = weigh(
                            top[i], total[i], height + exponent, factor
                        )
                        mean[i], var[i] = blend(old[own + i], mean[i], var[i], new[own + i], m, nu)
                    for i in range(n):  # done in place, it would be a masked store, which is slow on AVX2
                        top[i] = higher[i]

            # A component's weight is its share on arrival, times the share that each later one left.
            for k in range(components - 1, 0, -1):
                if p[k, WEIGHT] > 0:
                    mu, phi = as_number(r[t, at], p[k, MEAN_RE], p[k, MEAN_IM]), real(p[k, VAR])
                    own = (k - 1) * _BLOCK
                    count = mean_weight = shift_re = shift_im = var_weight = spread = real(0)
                    for i in range(n):
                        w = left[i] * new[own + i]
                        left[i] *= old[own + i]
                        size = None if scale is None else real(scale[at + np.uintp(i)])
                        terms = em_terms(w, r[t, at + np.uintp(i)], tau, mu, phi, size)
                        count += w
                        mean_weight += terms[0]
                        shift_re += terms[1].real
                        shift_im += terms[1].imag
                        var_weight += terms[2]
                        spread += terms[3]
                    out[k, COUNT] += count
                    out[k, MEAN_WEIGHT] += mean_weight
                    out[k, SHIFT_RE] += shift_re
                    out[k, SHIFT_IM] += shift_im
                    out[k, VAR_WEIGHT] += var_weight
                    out[k, SPREAD] += spread

            count = x_var = change = real(0)
            for i in range(n):
                count += left[i]
                x_var += var[i]
                change += abs2(mean[i] - x[t, at + np.uintp(i)])
                x[t, at + np.uintp(i)] = mean[i]
            out[0, COUNT] += count
            out[0, X_VAR] += x_var
            out[0, CHANGE] += change

            if detail.size:
                log_z = 0.0
                for i in range(n):
                    detail[0, t, at + np.uintp(i)] = var[i]
                    log_z += top[i] + log(total[i])
                for i in range(n):
                    detail[1, t, at + np.uintp(i)] = left[i]
                out[0, LOG_Z] += log_z


def denoise(
    chunks: Chunks,
    r: np.ndarray,
    tau: np.ndarray,
    theta: np.ndarray,
    x: np.ndarray,
    scale: np.ndarray | None = None,
    bias: np.ndarray | None = None,
    cut: bool = False,
    detail: np.ndarray | None = None,
) -> np.ndarray:
    """Overwrite x with the posterior mean given r, and return the (T, G, components, SUMS) sums.

    `scale` stretches each coefficient's prior, `bias` adds to its log odds of being active, and `cut`
    confines it to x >= 0. A (2, T, N) `detail` receives the posterior variance and the spike's probability,
    and switches on the sum of log Z, which leaves out c log(c / (pi tau)) per value.
    """
    if not isinstance(r, np.ndarray):
        return cuda().denoise(chunks, r, tau, theta, x, scale, bias, cut, detail)
    sums = np.zeros((len(r), len(chunks.spans), theta.shape[2], SUMS))
    if detail is None:
        detail = _NO_DETAIL[r.dtype.char]
    inputs = chunks.spans, r, tau, theta, scale, bias, cut or None
    parallel(_denoise, len(r) * len(chunks.spans), r.nbytes, *inputs, x, detail, sums)
    return chunks.by_group(sums)
