"""The LASSO's loops: the soft threshold of AMP, and coordinate descent."""

import math

import numpy as np

from fastamp.kernels.jit import inline, lean_kernel
from fastamp.kernels.scalar import ONE, ZERO, Number, Real, abs2, times

# The last axis of a problem's state in AMP.
THRESHOLD, MOVED, SIZE = range(3)

_RELAXATION = 1.3  # overshooting each coordinate saves passes, and any value below 2 converges


@inline
def soft(r: Number, threshold: Real) -> Number:
    size = math.sqrt(abs2(r))
    return times(ONE - threshold / size if size > threshold else ZERO, r)


@lean_kernel
def shrink(
    first: int, last: int, r: np.ndarray, alpha: np.ndarray, m: int, x: np.ndarray, state: np.ndarray
) -> None:
    """x <- soft(r, theta), where theta (1 - b) = alpha and b is the threshold's summed derivative over M.

    b jumps whenever an entry crosses theta, so a theta that nearly fits is kept and the iteration can settle.
    """
    real, n = r.real.dtype.type, r.shape[1]
    turning = real(r.itemsize / r.real.itemsize - 1) / 2  # a complex entry also shrinks across its phase
    for t in range(first, last):
        row, out, theta = r[t], x[t], state[t, THRESHOLD]
        low, high = alpha[t, 0], math.inf
        while high > 1.001 * low:
            level, derivative = real(theta), real(0)
            for i in range(n):
                size = math.sqrt(abs2(row[i]))
                derivative += ONE - turning * level / size if size > level else ZERO
            excess = theta * (1 - derivative / m) - alpha[t, 0]
            if not abs(excess) > 0.02 * alpha[t, 0] + theta / m:
                break
            low, high = (low, theta) if excess > 0 else (theta, high)
            theta = math.sqrt(low * high) if high < math.inf else 2 * theta
        level, moved, energy = real(theta), real(0), real(0)
        for i in range(n):
            value = soft(row[i], level)
            moved += abs2(value - out[i])
            energy += abs2(value)
            out[i] = value
        state[t, THRESHOLD], state[t, MOVED], state[t, SIZE] = theta, moved, energy


@lean_kernel
def gather(first: int, last: int, a: np.ndarray, index: np.ndarray, out: np.ndarray) -> None:
    """Copy columns of a into rows of out, in strips of 16 rows of a, which stay in cache."""
    for top in range(16 * first, 16 * last, 16):
        for k in range(len(index)):
            j = np.uintp(index[k])
            for i in range(top, top + 16 if top + 16 < len(a) else len(a)):
                out[k, np.uintp(i)] = a[np.uintp(i), j]


@lean_kernel
def descend(
    first: int,
    last: int,
    entries: np.ndarray,
    starts: np.ndarray,
    rows: np.ndarray | None,
    energies: np.ndarray,
    alpha: np.ndarray,
    aim: np.ndarray,
    passes: int,
    orders: np.ndarray,
    x: np.ndarray,
    u: np.ndarray,
    violation: np.ndarray,
    last_x: np.ndarray,
    last_u: np.ndarray,
) -> None:
    """Coordinate descent on the problems whose violation of optimality is above their aim.

    The columns are stored as in SciPy's CSC, with no `rows` if they are dense. u is y - A x. Most passes
    visit only the non-zeros, but the one that ends a problem visits every column. They take the `orders` in
    turn. With more than one they have Nesterov's momentum, which restarts when a pass turns against it.
    """
    shuffled = len(orders) > 1
    for t in range(first, last):
        whole, streak = True, 0
        for count in range(passes if violation[t] > aim[t] else 0):
            worst, agreement, momentum = 0.0, 0.0, (streak - 1) / (streak + 2) if streak else 0.0
            for j in range(len(energies)):
                x[t, j], last_x[t, j] = x[t, j] + times(momentum, x[t, j] - last_x[t, j]), x[t, j]
            for i in range(u.shape[1]):
                u[t, i], last_u[t, i] = u[t, i] + times(momentum, u[t, i] - last_u[t, i]), u[t, i]
            for j in orders[count % len(orders)]:
                if x[t, j] == 0 and not whole:
                    continue
                start, stop, gradient = np.uintp(starts[j]), np.uintp(starts[j + 1]), x.dtype.type(0)
                for k in range(start, stop):
                    at = np.uintp(k) - start if rows is None else np.uintp(rows[k])
                    gradient += entries[k].conjugate() * u[t, at]
                length = (1.0 if shuffled or count < 2 else _RELAXATION) / energies[j]
                new = soft(x[t, j] + times(length, gradient), length * alpha[t])
                change, x[t, j] = new - x[t, j], new
                if change != 0:
                    for k in range(start, stop):
                        at = np.uintp(k) - start if rows is None else np.uintp(rows[k])
                        u[t, at] -= change * entries[k]
                agreement += energies[j] * (change.conjugate() * (new - last_x[t, j])).real
                size = math.sqrt(abs2(change)) / length
                worst = size if size > worst else worst
            violation[t], streak = worst, streak + 1 if shuffled and agreement > 0 else 0
            if whole and worst <= aim[t]:
                break
            whole = worst <= aim[t] or count % 8 == 3
