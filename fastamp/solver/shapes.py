"""The shapes of mixture that compete to be the prior, and where each starts."""

import math
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from fastamp.kernels.fit import MAX_CONTESTED
from fastamp.kernels.layout import FREE_MEANS, FREE_RATE, FREE_TAU, FREE_VARS, FREE_WEIGHTS, TIED

_CENTRED, _FREE = FREE_WEIGHTS | FREE_VARS, FREE_WEIGHTS | FREE_MEANS | FREE_VARS
# Under orthogonal rows, noise can pass for narrow components near zero. Discrete shapes may then call it
# noise, or they would lose to any mixture that has such components.
_LEVELS = FREE_MEANS | FREE_VARS | TIED | FREE_TAU


class Shapes(NamedTuple):
    """S mixtures of up to L Gaussians, for active values of unit mean square.

    `symmetry` is the number of turns that leave a shape the same. That power of the active values shows
    which way to turn it. A shape with a `parent` is tried only if that simpler one beats the first.
    """

    theta: np.ndarray
    rules: np.ndarray
    symmetry: np.ndarray
    parent: np.ndarray  # 0 for none


def _scales(count: int, rule: int = _CENTRED) -> tuple[Any, ...]:
    """Ever wider and rarer Gaussians, for heavy tails."""
    weights, spread = 0.3 ** np.arange(count), 10.0 ** np.arange(count)
    return weights, np.zeros(count), spread * weights.sum() / (weights @ spread), rule, 1


def _one_sided(count: int) -> tuple[Any, ...]:
    weights, _, spread, _, _ = _scales(count)
    return weights, np.sqrt(0.7 * spread), 0.3 * spread, _FREE, 1


def _levels(values: Any, rule: int, symmetry: int) -> tuple[Any, ...]:
    """Narrow Gaussians around a few values."""
    values = np.array(values) / np.sqrt(np.mean(np.abs(values) ** 2))
    return np.ones(len(values)), values, np.full(len(values), 0.2 / len(values) ** 2), rule, symmetry


@lru_cache(64)
def shapes(count: int | None, given: int, alike: bool, complex_: bool, nonnegative: bool) -> Shapes:
    """The shapes with `count` Gaussians, or with any number. The first is the start; `given` bits stay fixed,
    and `alike` says that given means are equal."""
    parents: dict[int, int] = {}
    if count == 1:
        table = [_scales(1, _FREE)]
    elif count is not None and (given & _FREE or count > MAX_CONTESTED):
        # There will be no contest, so no two components may start alike.
        first = 1 if nonnegative else (1 - count) / 2
        table = [
            _scales(count) if given & FREE_MEANS and alike else _levels(first + np.arange(count), _FREE, 1)
        ]
    elif count is not None:
        table = [
            _scales(count),
            _scales(count, _FREE),
            _one_sided(count),
            _levels(np.arange(count) + 1, _FREE, 1),
        ]
        if not nonnegative:
            table.append(_levels(np.arange(count) - (count - 1) / 2, _FREE, 2))
    else:
        table = [_scales(1), _levels([1], _FREE | FREE_TAU, 1), _scales(2), _scales(3)]
        table += [_one_sided(2), _one_sided(3), _levels([1, 2, 3], _FREE, 1)]
        parents = {3: 2} if nonnegative else {3: 2, 4: 1, 5: 1, 6: 1}
        if not nonnegative:
            table += [_levels([-1, 1], _LEVELS, 2), _levels([-1, 1], _FREE, 2)]
            if complex_:
                table.append(_levels([1, 1j, -1, -1j], _LEVELS, 4))
            else:
                table.append(_levels([-2, -1, 1, 2], _FREE, 2))
                parents[9] = 8
    theta = np.zeros((len(table), max(len(row[0]) for row in table) + 1, 4))
    for slabs, (weights, means, spreads, _, _) in zip(theta[:, 1:], table, strict=True):
        slabs[: len(weights)] = np.transpose([weights / weights.sum(), means.real, means.imag, spreads])
    rules = np.array([(row[3] | FREE_RATE) & ~given for row in table])
    parent = np.array([parents.get(s, 0) for s in range(len(table))])
    return Shapes(theta, rules, np.array([row[4] for row in table]), parent)


@lru_cache(64)
def lasso_threshold(delta: float) -> float:
    """The largest K/M that l1 minimisation recovers at M/N = delta, from the curve's parametric form."""
    low, high = 0.0, 30.0
    for _ in range(40):
        z = (low + high) / 2
        density, tail = math.exp(-z * z / 2) / math.sqrt(2 * math.pi), math.erfc(z / math.sqrt(2)) / 2
        low, high = (z, high) if 2 * density / (z + 2 * (density - z * tail)) > delta else (low, z)
    return 1 - z * tail / density
