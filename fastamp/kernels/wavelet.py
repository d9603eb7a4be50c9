# mypy: disable-error-code="no-untyped-def"
"""One level of a periodic two-band filter bank, along one axis.

Each row of `signal` starts with an array (outer, n, inner), and each row of `bands` with one of
(2, outer, m, inner), where m = ceil(n / 2). In polyphase form, synthesis and its adjoint are the same sum:

    (x[2k], x[2k + 1]) = sum over j of P[j]   (low[k - j - shift], high[k - j - shift])
    (low[k], high[k])  = sum over j of P[j]^T (x[2 (k + j + shift)], x[2 (k + j + shift) + 1])

with indices modulo m. When n is odd, x[n] is dropped by the one and is zero in the other. `weights` holds
the two columns of each matrix as complex numbers.
"""

import numpy as np

from fastamp.kernels import lanes
from fastamp.kernels.jit import inline, kernel
from fastamp.kernels.lanes import BYTES, times_i

SEGMENT = 1024  # pairs of samples in a chunk along the last axis


# The loops pass an array and a place in it, because slices cost more than the work on a short row.


@inline
def _mix(u, at_u, v, at_v, count, source, places, weights):
    """u + i v = sum over j of source[places[j]:] * weights[j]."""
    step = BYTES // u.itemsize
    if count < step:
        for i in range(count):
            total = source[places[0] + i] * weights[0]
            for j in range(1, len(places)):
                total += source[places[j] + i] * weights[j]
            u[at_u + i], v[at_v + i] = total.real, total.imag
        return
    for start in range(0, count, 2 * step):  # two sums at once hide the wait for each addition
        i, k = min(start, count - step), min(start + step, count - step)
        one = other = lanes.zeros(u)
        for j in range(len(places)):
            one = one + lanes.load_times(source, places[j] + i, weights[j])
            other = other + lanes.load_times(source, places[j] + k, weights[j])
        lanes.store_real(u, at_u + i, one)
        lanes.store_imag(v, at_v + i, one)
        lanes.store_real(u, at_u + k, other)
        lanes.store_imag(v, at_v + k, other)


@kernel
def across_rows(first, last, signal, bands, outer, n, inner, weights, shift, adjoint):
    """For inner > 1, where whole rows are combined. A chunk is one k."""
    m, taps = (n + 1) // 2, len(weights) // 2
    places, own = np.empty(2 * taps, np.int64), np.empty(2 * taps, weights.dtype)
    x, y, dropped = signal.ravel(), bands.ravel(), np.empty(inner, signal.dtype)
    for line in range(first // m, (last + m - 1) // m):
        t, o = divmod(line, outer)
        at, low = t * signal.shape[1] + o * n * inner, t * bands.shape[1] + o * m * inner
        high = low + outer * m * inner
        for k in range(max(first - line * m, 0), min(last - line * m, m)):
            row = (k + shift if adjoint else k - shift) % m
            for j in range(0, 2 * taps, 2):
                own[j], own[j + 1] = weights[j], weights[j + 1]
                if adjoint:
                    places[j], places[j + 1] = at + 2 * row * inner, at + min(2 * row + 1, n - 1) * inner
                    if 2 * row + 1 == n:
                        own[j + 1] = 0
                    row = row + 1 if row + 1 < m else 0
                else:
                    places[j], places[j + 1] = low + row * inner, high + row * inner
                    row = (row or m) - 1
            if adjoint:
                _mix(y, low + k * inner, y, high + k * inner, inner, x, places, own)
            elif 2 * k + 1 < n:
                _mix(x, at + 2 * k * inner, x, at + (2 * k + 1) * inner, inner, y, places, own)
            else:
                _mix(x, at + 2 * k * inner, dropped, 0, inner, y, places, own)


@kernel
def along_rows(first, last, signal, bands, outer, n, _, weights, shift, adjoint):
    """For inner = 1. A chunk is a segment of a line, whose inputs are first unwrapped into a buffer."""
    m, taps = (n + 1) // 2, len(weights) // 2
    segments, span, step = (m + SEGMENT - 1) // SEGMENT, SEGMENT + taps, BYTES // signal.itemsize
    x, y, buffer = signal.ravel(), bands.ravel(), np.empty(4 * span, signal.dtype)
    places = np.empty(2 * taps, np.int64)
    for j in range(2 * taps):
        places[j] = j % 2 * span + (j // 2 if adjoint else taps - 1 - j // 2)
    for chunk in range(first, last):
        line, segment = divmod(chunk, segments)
        t, o = divmod(line, outer)
        k = segment * SEGMENT
        count = min(SEGMENT, m - k)
        at, low = t * signal.shape[1] + o * n, t * bands.shape[1] + o * m
        high = low + outer * m

        done, start = 0, (k + shift if adjoint else k - shift - taps + 1) % m
        while done < count + taps - 1:
            run = min(count + taps - 1 - done, m - start)
            whole = min(run, n // 2 - start) if adjoint else run
            if whole < step:
                for i in range(whole):
                    j = start + i
                    pair = (x[at + 2 * j], x[at + 2 * j + 1]) if adjoint else (y[low + j], y[high + j])
                    buffer[done + i], buffer[span + done + i] = pair
            else:
                for place in range(0, whole, step):
                    i = min(place, whole - step)
                    if adjoint:
                        z = lanes.load_pairs(x, at + 2 * (start + i))
                    else:
                        z = lanes.load_real(y, low + start + i) + times_i(
                            lanes.load_real(y, high + start + i)
                        )
                    lanes.store_real(buffer, done + i, z)
                    lanes.store_imag(buffer, span + done + i, z)
            if whole < run:
                buffer[done + whole], buffer[span + done + whole] = x[at + n - 1], 0
            done, start = done + run, 0

        if adjoint:
            _mix(y, low + k, y, high + k, count, buffer, places, weights)
            continue
        even, odd, whole = 2 * span, 3 * span, min(count, n // 2 - k)
        _mix(buffer, even, buffer, odd, count, buffer, places, weights)
        for i in range(0, whole - step + 1, step):
            z = lanes.load_real(buffer, even + i) + times_i(lanes.load_real(buffer, odd + i))
            lanes.store_pairs(x, at + 2 * (k + i), z)
        for i in range(whole - whole % step, whole):
            x[at + 2 * (k + i)], x[at + 2 * (k + i) + 1] = buffer[even + i], buffer[odd + i]
        if whole < count:
            x[at + n - 1] = buffer[even + whole]
