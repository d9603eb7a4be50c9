# mypy: disable-error-code="no-untyped-def"
"""One level of a periodic two-band filter bank, along one axis.

Each row of `signal` starts with an array (outer, n, inner), and each row of `bands` with one of
(2, outer, m, inner), where m = ceil(n / 2). In polyphase form, synthesis and its adjoint are the same sum:

    (x[2k], x[2k + 1]) = sum over j of P[j]   (low[k - j - shift], high[k - j - shift])
    (low[k], high[k])  = sum over j of P[j]^T (x[2 (k + j + shift)], x[2 (k + j + shift) + 1])

with indices modulo m. When n is odd, x[n] is dropped by the one and is zero in the other.
"""

import numpy as np

from fastamp.kernels import lanes
from fastamp.kernels.jit import inline, kernel
from fastamp.kernels.lanes import BYTES

SEGMENT = 1024  # pairs of samples in a chunk along the last axis


@inline
def _mix(u, v, count, source, firsts, seconds, weights):
    """u + i v = sum over j of source[firsts[j]:] * weights[j, 0] + source[seconds[j]:] * weights[j, 1]."""
    step = BYTES // u.itemsize
    if count < step:
        for i in range(count):
            u[i] = v[i] = 0
            for j in range(len(firsts)):
                a, b = source[firsts[j] + i], source[seconds[j] + i]
                u[i] += a * weights[j, 0].real + b * weights[j, 1].real
                v[i] += a * weights[j, 0].imag + b * weights[j, 1].imag
        return
    for start in range(0, count, step):
        i = min(start, count - step)
        one = other = lanes.zeros(u)
        for j in range(len(firsts)):
            one = one + lanes.load_times(source, firsts[j] + i, weights[j, 0])
            other = other + lanes.load_times(source, seconds[j] + i, weights[j, 1])
        lanes.store_real(u, i, one + other)
        lanes.store_imag(v, i, one + other)


@kernel
def across_rows(first, last, signal, bands, outer, n, inner, weights, shift, adjoint):
    """For inner > 1, where whole rows are combined. A chunk is one k. `weights` is as in `_mix`."""
    m, taps = (n + 1) // 2, len(weights)
    firsts, seconds = np.empty(taps, np.int64), np.empty(taps, np.int64)
    own, dropped = np.empty_like(weights), np.empty(inner, signal.dtype)
    for chunk in range(first, last):
        line, k = divmod(chunk, m)
        t, o = divmod(line, outer)
        x, low, high = o * n * inner, o * m * inner, (outer + o) * m * inner
        for j in range(taps):
            own[j, 0], own[j, 1] = weights[j, 0], weights[j, 1]
            if adjoint:
                even = 2 * ((k + j + shift) % m)
                firsts[j], seconds[j] = x + even * inner, x + min(even + 1, n - 1) * inner
                if even + 1 == n:
                    own[j, 1] = 0
            else:
                row = (k - j - shift) % m
                firsts[j], seconds[j] = low + row * inner, high + row * inner
        if adjoint:
            source, u, v = signal[t], bands[t, low + k * inner :], bands[t, high + k * inner :]
        else:
            source, u = bands[t], signal[t, x + 2 * k * inner :]
            v = u[inner:] if 2 * k + 1 < n else dropped
        _mix(u, v, inner, source, firsts, seconds, own)


@kernel
def along_rows(first, last, signal, bands, outer, n, _, weights, shift, adjoint):
    """For inner = 1. A chunk is a segment of a line, whose inputs are first unwrapped into a buffer."""
    m, taps = (n + 1) // 2, len(weights)
    segments, span = (m + SEGMENT - 1) // SEGMENT, SEGMENT + taps
    buffer, even, odd = (
        np.empty(2 * span, signal.dtype),
        np.empty(span, signal.dtype),
        np.empty(span, signal.dtype),
    )
    firsts, seconds = np.empty(taps, np.int64), np.empty(taps, np.int64)
    for j in range(taps):
        firsts[j] = j if adjoint else taps - 1 - j
        seconds[j] = span + firsts[j]
    for chunk in range(first, last):
        line, segment = divmod(chunk, segments)
        t, o = divmod(line, outer)
        k = segment * SEGMENT
        count = min(SEGMENT, m - k)
        x, low, high = signal[t, o * n :], bands[t, o * m :], bands[t, (outer + o) * m :]

        done, start = 0, (k + shift if adjoint else k - shift - taps + 1) % m
        while done < count + taps - 1:
            run = min(count + taps - 1 - done, m - start)
            a, b = buffer[done:], buffer[span + done :]
            if adjoint:
                whole = min(run, n // 2 - start)
                _unzip(x[2 * start :], a, b, whole)
                if whole < run:
                    a[whole], b[whole] = x[n - 1], 0
            else:
                _copy(low[start:], a, run)
                _copy(high[start:], b, run)
            done, start = done + run, 0

        u, v = (low[k:], high[k:]) if adjoint else (even, odd)
        _mix(u, v, count, buffer, firsts, seconds, weights)
        if not adjoint:
            whole = min(count, n // 2 - k)
            _zip(even, odd, x[2 * k :], whole)
            if whole < count:
                x[n - 1] = even[whole]


@inline
def _copy(source, target, count):
    for i in range(count):
        target[i] = source[i]


@inline
def _unzip(pairs, even, odd, count):
    for i in range(count):
        even[i], odd[i] = pairs[2 * i], pairs[2 * i + 1]


@inline
def _zip(even, odd, pairs, count):
    for i in range(count):
        pairs[2 * i], pairs[2 * i + 1] = even[i], odd[i]
