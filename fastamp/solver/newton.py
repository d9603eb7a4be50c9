"""The LASSO where AMP and coordinate descent do not settle: proximal steps, each by Newton's method.

This is the dual augmented Lagrangian of Tomioka and Sugiyama, or SSNAL of Li, Sun and Toh. The proximal step
from x0 with lengths s is x(u) = soft(x0 + s A^H u, s alpha), at the u for which u - y + A x(u) = 0. That is
the gradient of a convex function, so the method converges for every A and alpha.
"""

from collections.abc import Callable, Iterator

import numpy as np

from fastamp.operators.base import Operator

_LARGEST_BLOCK = 2**25  # entries of the active columns, for a direct solve
_MOST_PROXIMAL_STEPS = 150
_MOST_NEWTON_STEPS = 50  # in one proximal step
_MOST_CG_STEPS = 2000


def proximal_steps(
    A: Operator,
    energies: np.ndarray,
    y: np.ndarray,
    alpha: float,
    x: np.ndarray,
    misfit: float,
    spend: Callable[[], bool],
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Yield ever better (x, u, A^H u), where u tends to the residual of a y of unit norm.

    No step is solved to better than `misfit`. `spend` is called for each pair of products, and False ends it.
    """
    u, sigma = y - A.forward(x[None])[0], 3.0
    g = A.backward(u[None])[0]
    for _ in range(_MOST_PROXIMAL_STEPS):
        s, start = sigma / energies, x
        v, threshold, steps = start + s * g, s * alpha, 0
        while True:
            x = soft_threshold(v, threshold)
            gradient = u - y + A.forward(x[None])[0]
            allowed = max(0.5 * np.linalg.norm((x - start) / np.sqrt(s)), misfit)
            if not spend():
                return
            if not np.linalg.norm(gradient) > allowed or steps == _MOST_NEWTON_STEPS:
                break
            d = _direction(A, s, v, threshold, gradient, allowed, spend)
            h = A.backward(d[None])[0]
            length = _line_search(v, x, s, h, threshold, _dot(d, gradient), _dot(d, d))
            u, v, steps = u + length * d, v + length * s * h, steps + 1
        g = A.backward(u[None])[0]
        yield x, u, g
        # Longer steps converge sooner, but are harder for Newton, and leave x fewer digits beside s alpha.
        sigma *= 8 if steps <= 2 else 3 if steps <= 6 else 1.5 if steps < _MOST_NEWTON_STEPS else 0.3
        sigma = min(sigma, 1e-2 * misfit / np.finfo(float).eps * np.sqrt(energies.min()) / alpha + 1e4)


def soft_threshold(v: np.ndarray, threshold: np.ndarray | float) -> np.ndarray:
    return np.sign(v) * np.maximum(abs(v) - threshold, 0)


def _dot(a: np.ndarray, b: np.ndarray) -> float:
    return np.vdot(a, b).real


def _direction(
    A: Operator,
    s: np.ndarray,
    v: np.ndarray,
    threshold: np.ndarray,
    gradient: np.ndarray,
    allowed: float,
    spend: Callable[[], bool],
) -> np.ndarray:
    """Solve (I + A J s A^H) d = -gradient. J is the derivative of the soft threshold: on the active entries
    1 along their phase, and `across` at right angles to it."""
    m, complex_ = len(gradient), v.dtype.kind == "c"
    active = np.flatnonzero(abs(v) > threshold)
    s, phase, across = s[active], np.sign(v[active]), 1 - threshold[active] / abs(v[active])

    if isinstance(getattr(A, "matrix", None), np.ndarray) and m * len(active) <= _LARGEST_BLOCK:
        B = A.columns(active) * (phase * np.sqrt(s))[:, None]
        if complex_:
            B = np.concatenate([B, B * (1j * np.sqrt(across))[:, None]]).view(float)
        b, wide = -gradient.view(float), len(B) >= B.shape[1]
        system = B.T @ B if wide else B @ B.T
        system.flat[:: len(system) + 1] += 1 + np.finfo(float).eps * system.diagonal()
        d = np.linalg.solve(system, b) if wide else b - np.linalg.solve(system, B @ b) @ B
        return d.view(v.dtype)

    d, left, spread = np.zeros_like(gradient), -gradient, np.zeros_like(v)
    direction, power = left, _dot(left, left)
    enough = max(0.01 * power, 0.25 * allowed**2)
    for _ in range(_MOST_CG_STEPS):
        h = A.backward(direction[None])[0][active]
        spread[active] = s * (across * h + (1 - across) * phase * (phase.conj() * h).real if complex_ else h)
        image = direction + A.forward(spread[None])[0]
        length = power / _dot(direction, image)
        d, left = d + length * direction, left - length * image
        before, power = power, _dot(left, left)
        if not (spend() and power > enough):
            break
        direction = left + power / before * direction
    return d


def _line_search(
    v: np.ndarray, x: np.ndarray, s: np.ndarray, h: np.ndarray, threshold: np.ndarray, slope: float, dd: float
) -> float:
    """The length in (0, 1] at which the slope has nearly vanished. Values of the function would cancel."""
    some = np.flatnonzero((x != 0) | (abs(v + s * h) > threshold))
    v, x, h, sh, threshold = v[some], x[some], h[some], s[some] * h[some], threshold[some]
    low, high, length = 0.0, 1.0, 1.0
    for _ in range(60):
        now = slope + length * dd + _dot(h, soft_threshold(v + length * sh, threshold) - x)
        if not abs(now) > 0.1 * abs(slope) or (now < 0 and length == 1):
            break
        low, high = (length, high) if now < 0 else (low, length)
        length = (low + high) / 2
    return length
