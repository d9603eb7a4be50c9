"""A prior for wavelet coefficients, in which each one's scale follows from the sizes of those around it."""

import copy
import math
from typing import Any, NamedTuple

import numpy as np

from fastamp.kernels.layout import FREE_MEANS, MEAN_IM, MEAN_RE, VAR, WEIGHT
from fastamp.kernels.vector import energy
from fastamp.operators.base import Array
from fastamp.solver.mixture import Mixture

type Shape = tuple[int, ...]

_EM_STEPS = 3  # the narrowest Gaussian and the noise are hard to tell apart, so one step would be slow
_NOISE = 0.8  # deviations by which a size is lowered, so that noise predicts little
_SAMPLE = 4096


class Contextual(NamedTuple):
    """One problem's mixtures of three Gaussians, stretched coefficient by coefficient.

    `layouts` holds the shapes that the subbands may have. If there are several, r chooses.
    """

    mixture: Mixture
    layouts: list[list[Shape]]
    steps: int = 0

    def denoise(self, r: Array, tau: np.ndarray, x: Array) -> tuple[np.ndarray, np.ndarray, "Contextual"]:
        mixture, layouts, steps = self
        family = copy.copy(mixture.family)
        family.contested = False
        if len(layouts) > 1:
            layouts = sorted(layouts, key=lambda shapes: -_cohesion(r[0], shapes))[: 1 if steps > 6 else None]
        if layouts:
            family.scale = scales(r[0], np.broadcast_to(tau[0], len(layouts[0])), layouts[0])
        mixture = (mixture if steps else _fitted(mixture, r, tau))._replace(family=family)
        scratch = np.zeros_like(x)
        for _ in range(_EM_STEPS - 1 if steps else 2 * _EM_STEPS):
            mixture = mixture.denoise(r, tau, scratch)[2]
        x_var, change, mixture = mixture.denoise(r, tau, x)
        return x_var, change, Contextual(mixture, layouts, steps + 1)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.mixture, name)


def _fitted(mixture: Mixture, r: Array, tau: np.ndarray) -> Mixture:
    """A start at each subband's power. The first is a small copy of the picture, so it gets a
    Gaussian about its mean and a narrow one for a dark background.
    """
    sizes, theta, rules = mixture.family.chunks.sizes, mixture.theta.copy(), mixture.rules.copy()
    power, mean = energy(mixture.family.chunks, r) / sizes, r[0, : sizes[0]].mean()
    power[0, 0] -= abs(mean) ** 2
    theta[0, 0, :, WEIGHT], theta[0, 0, 1:, VAR] = (0.1, 0.2, 0.7, 0), (0.1, 1, 1)
    theta[0, 0, 2:, MEAN_RE], theta[0, 0, 2:, MEAN_IM] = mean.real, mean.imag
    theta[..., VAR] *= np.maximum(power - tau, 0.1 * tau)[:, :, None]
    rules[0, 0] |= FREE_MEANS
    return mixture._replace(theta=theta, rules=rules)


def _cohesion(r: Array, shapes: list[Shape]) -> float:
    """How much alike in size the neighbours in the finest subbands would be, if these were their shapes."""
    shape = shapes[-1]
    size = abs(r[-(2 ** len(shape) - 1) * math.prod(shape) :])
    return float((size - size.mean()) @ _box(size, shape))


def scales(r: Array, tau: np.ndarray, shapes: list[Shape]) -> Array:
    """Each coefficient's size as predicted from its neighbours, siblings and parent, with a mean square of 1
    in each subband. The predictor is fitted to r, so coefficients that are independent all get about 1.

    No coefficient enters its own prediction, so the denoiser's derivative is still its variance over tau.
    """
    scale, brood = np.ones(len(r), r.real.dtype), 2 ** len(shapes[0]) - 1
    cuts = np.cumsum([math.prod(shape) for shape in shapes])[:-1]
    sizes, outs = np.split(abs(r), cuts), np.split(scale, cuts)
    for own, noise in zip(sizes, tau.tolist(), strict=True):
        np.maximum(own - _NOISE * noise**0.5, 0, out=own)
    boxes = [_box(*band) for band in zip(sizes, shapes, strict=True)]
    for first in range(1, len(shapes), brood):
        level, shape = sum(boxes[first + 1 : first + brood], boxes[first]), shapes[first]
        if len(level) < 32 or min(shape) < 3:  # too little to learn from
            continue
        for b in range(first, first + brood):
            own, box = sizes[b], boxes[b]
            clues = [box - own, abs(_box(box, shape) - 3 ** len(shape) * own), level - box]
            if b > brood:
                clues.append(_doubled(boxes[b - brood].reshape(shapes[b - brood]), shape))
            _predict(own, clues, outs[b])
    return scale


def _box(values: Array, shape: Shape) -> Array:
    """Sums over 3 x 3 x ... neighbourhoods of a flattened array, whose rows simply run on into the next."""
    for axis in range(len(shape)):
        stride, total = math.prod(shape[axis + 1 :]), values.copy()
        total[stride:] += values[:-stride]
        total[:-stride] += values[stride:]
        values = total
    return values


def _doubled(parent: Array, shape: Shape) -> Array:
    for axis in reversed(range(len(shape))):
        parent = parent.repeat(2, axis)
    return parent[tuple(map(slice, shape))].ravel()


def _predict(target: Array, clues: list[Array], out: Array) -> None:
    """Least squares on a constant and the clues, from a sample. Clues with negative weights are dropped."""
    step = len(target) // _SAMPLE | 1
    table = np.array([np.ones(len(target[::step])), *(clue[::step] for clue in clues), target[::step]])
    means = table.mean(1)
    if not 0 < means[-1] <= means.sum() < np.inf:
        return
    means[means <= 0] = np.inf
    gram = table @ table.T / np.outer(means, means) / table.shape[1]
    normal, weights = gram[:-1, :-1] + 1e-6 * np.eye(len(gram) - 1), np.zeros(len(gram) - 1)
    used = np.arange(len(weights))
    while (fit := np.linalg.solve(normal[used][:, used], gram[used, -1])).min() < 0:
        used = np.delete(used, fit.argmin())
    weights[used] = fit
    weights[0] += 0.02 * fit.sum() + 1e-6  # no coefficient is ruled out
    weights /= means[:-1] * np.sqrt(weights @ normal @ weights)
    out[:] = weights[0]
    for weight, clue in zip(weights[1:].tolist(), clues, strict=True):
        if weight:
            out += weight * clue
