"""VAMP's linear step from products alone: conjugate gradients, with Lanczos quadrature for the traces."""

from typing import Any

import numpy as np

from fastamp.device import to_host
from fastamp.kernels.layout import chunked
from fastamp.kernels.vector import combine, energy
from fastamp.operators.base import Array, Operator
from fastamp.solver.linear import Linear
from fastamp.solver.world import World

_MOST_STEPS = 400


def random_signs(count: int, size: int, dtype: np.dtype, seed: int = 0) -> np.ndarray:
    return np.array([-1, 1], dtype)[
        np.random.default_rng(seed).integers(2, size=(count, size), dtype=np.uint8)
    ]


class Krylov:
    """Solves (psi + v A A^H) m = z. Quadrature nodes `d` and weights `counts` stand for the spectrum."""

    damping, tolerance = 0.8, 1.0

    def __init__(self, A: Operator, shape: tuple[int, int], world: World) -> None:
        self.shape, self.world, m = shape, world, shape[0]
        # A probe's error falls as 1 / sqrt(M), so a large matrix needs only one.
        probes = [_lanczos(A, seed) for seed in range(np.clip(2**13 // m, 1, 16))]
        self.d, weights = np.concatenate(probes, axis=1)
        self.counts = weights * m / len(probes)

    def __call__(
        self, A: Operator, z: Array, psi: np.ndarray, v: np.ndarray, learn: bool, out: Array, memory: Any
    ) -> Linear:
        (m, n), d, counts = self.shape, self.d, self.counts
        rows, columns = chunked(0, m), chunked(0, A.shape[1])
        residual = energy(rows, z) / m
        ratio = np.maximum(psi / v, 1e3 * np.finfo(z.dtype).eps * d.max())  # keeps the system definite
        k = 1 / (ratio + d)
        share = np.clip((k @ (counts * d))[:, None] / n, 1e-3, 1 - 1e-3)  # v Gamma
        # An error of this size in the energy norm adds a thousandth to tau.
        tolerance = 1e-3 * n * share * (1 - share) * residual / (ratio + counts @ d / m)
        solution, _ = memory = _conjugate_gradients(A, z, ratio, tolerance, memory, out)

        u_energy = self.world.sum(energy(columns, A.backward(solution, out)))
        m_energy = energy(rows, solution)
        reached = (k @ (counts * d))[:, None]
        v = u_energy / reached
        if learn:
            psi = ratio * m_energy / (k @ counts)[:, None]
        # The noise in r for the filter that was used, under the variances that z has just shown.
        gain = n / reached
        leak = (np.square(gain * d * k - 1) @ counts)[:, None] + (n - m)
        tau = (v * np.maximum(leak, 0) + psi * gain**2 * (k * k @ (counts * d))[:, None]) / n
        fit = (u_energy + ratio * m_energy) / v + (np.log(v / k) @ counts)[:, None]
        return Linear(gain, tau, psi, v, residual, fit, memory)


def _conjugate_gradients(
    A: Operator, z: Array, ratio: np.ndarray, tolerance: np.ndarray, start: Any, scratch: Array
) -> tuple[Array, Array]:
    """m with (ratio + A A^H) m = z, and A A^H m. It starts from the best multiple of the last such pair."""
    rows, one = chunked(0, z.shape[1]), np.ones_like(ratio)

    def dot(a: Array, b: Array) -> np.ndarray:
        products = np.einsum("ti,ti->t", a.view(a.real.dtype), b.view(b.real.dtype), dtype=float)
        return to_host(products)[:, None]

    if start is None:
        m, image = np.zeros_like(z), np.zeros_like(z)
    else:
        m, image = (part.astype(z.dtype, copy=False) for part in start)
        factor = np.nan_to_num(dot(m, z) / (dot(m, image) + ratio * dot(m, m)))
        combine(rows, factor, m, 0 * one, m)
        combine(rows, factor, image, 0 * one, image)
    left = z - image
    power = combine(rows, one, left, -ratio, m, measure=True)
    direction, product, gains = left.copy(), np.empty_like(z), [np.zeros_like(ratio)]
    for step in range(1, _MOST_STEPS):
        A.forward(A.backward(direction, scratch), product)
        length = np.nan_to_num(power / (dot(direction, product) + ratio * energy(rows, direction)), posinf=0)
        combine(rows, one, m, length, direction)
        combine(rows, one, image, length, product)
        combine(rows, one, left, -length, product)
        before, power = power, combine(rows, one, left, -length * ratio, direction, measure=True)
        # What the last third of the steps gained estimates what is left (Hestenes and Stiefel).
        gains.append(gains[-1] + length * before)
        recent = gains[-1] - gains[max(2 * step // 3 - 1, 0)]
        if not (np.minimum(recent, power / ratio) > tolerance).any():
            break
        combine(rows, np.nan_to_num(power / before), direction, one, left)
    return m, image


def _lanczos(A: Operator, seed: int) -> np.ndarray:
    """Nodes and weights of the Gauss rule for the spectrum of A A^H, as a random vector sees it."""
    m = A.shape[0]
    q = random_signs(1, m, np.result_type(A.dtype, float), seed) / np.sqrt(m)
    previous, alphas, betas, trace = np.zeros_like(q), [], [0.0], np.inf
    for step in range(1, _MOST_STEPS):
        w = A.forward(A.backward(q)) - betas[-1] * previous
        alphas.append(np.vdot(q, w).real)
        w -= alphas[-1] * q
        betas.append(float(np.linalg.norm(w)))
        if not np.isfinite(betas[-1]):
            raise ValueError("A returned NaN or inf for a finite vector")
        exhausted = betas[-1] <= 1e-6 * alphas[0]
        if exhausted or step % 20 == 0 or step == _MOST_STEPS - 1:
            nodes, vectors = np.linalg.eigh(np.diag(alphas) + np.diag(betas[1:-1], -1))
            nodes, weights = np.maximum(nodes, 0), vectors[0] ** 2
            before, trace = trace, weights @ (nodes / (nodes + 1e-5 * alphas[0]))
            if exhausted or before - trace < 1e-3 * trace:
                break
        previous, q = q, w / betas[-1]
    return np.stack([nodes, weights])
