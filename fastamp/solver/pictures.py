"""Which problems are pictures, and which iteration suits each."""

__lazy_modules__ = ["fastamp.operators.wavelet", "fastamp.solver.subbands"]

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from fastamp.operators.wavelet import Wavelet
from fastamp.priors import BernoulliGaussian, GaussianMixture
from fastamp.solver.context import Shape
from fastamp.solver.footprints import Footprints
from fastamp.solver.loop import run
from fastamp.solver.subbands import Coloured, Scrambled
from fastamp.solver.task import Answer, Task

_MOST_GROUPS = 64  # each costs a few products and a vector of M values


def suits(task: Task) -> bool:
    """Whether the groups are a wavelet's subbands, or like them in their sizes and in how A sees them."""
    sizes = task.chunks.sizes
    if (
        task.A.world.size > 1
        or task.A.explicit
        or task.channel is not None
        or task.nonnegative
        or task.shared_support
    ):
        return False
    if len(sizes) > _MOST_GROUPS or not isinstance(task.prior, BernoulliGaussian | GaussianMixture):
        return False
    scales = task.grouped_by_user and len(sizes) > 2 and 4 <= sizes.min() <= sizes.max() / 4
    return bool(_layouts(task) or (scales and not _footprints(task).spread))


def solve(task: Task) -> list[Answer]:
    """One picture is large enough for the kernels, and has its own scales, so a batch goes one by one."""
    footprints, layouts, answers = _footprints(task), None, []
    if task.prior == GaussianMixture():
        task, layouts = replace(task, prior=GaussianMixture(components=3)), _layouts(task)
    scrambled = footprints.spread and task.A.gram is not None
    for t in range(len(task.y)):
        part = task.take([t])
        answers += run(Scrambled(part, layouts) if scrambled else Coloured(part, layouts, footprints))
        if answers[-1].status == "stopped":
            task = replace(task, monitor=lambda *_: True)
    return answers


def basis(A: Any) -> Wavelet | None:
    """The wavelet that A applies first, if there is one."""
    if A is None or isinstance(A, Wavelet):
        return A
    return basis(getattr(A, "right", None) or getattr(A, "A", None) or getattr(A, "parts", [None])[0])


def _layouts(task: Task) -> list[list[Shape]]:
    """The shapes that the groups may have as subbands. A user's own operator shows only their sizes."""
    sizes, W = task.chunks.sizes.tolist(), basis(task.A.operator)
    if W is not None:
        finest = [tuple(-(-n // 2) for n in W.signal_shape)]
    else:
        finest = [shape for axes in (1, 2, 3) if len(sizes) > 3 for shape in _shapes(sizes[-1], axes)]
    layouts = []
    for shape in finest:
        brood = 2 ** len(shape) - 1
        levels = [tuple(-(-n // 2**j) for n in shape) for j in reversed(range((len(sizes) - 1) // brood))]
        layout = levels[:1] + [level for level in levels for _ in range(brood)]
        if list(map(math.prod, layout)) == sizes and (W is not None or len(levels) > 1):
            layouts.append(layout)
    return layouts


def _shapes(size: int, axes: int) -> Iterator[Shape]:
    """The ways to write `size` as a product of sides of at least 8."""
    if axes == 1:
        yield (size,)
        return
    low = [n for n in range(8, math.isqrt(size) + 1) if size % n == 0]
    for n in sorted({*low, *(size // n for n in low)}):
        yield from ((n, *rest) for rest in _shapes(size // n, axes - 1))


def _footprints(task: Task) -> Footprints:
    A, key = task.A, ("footprints", task.chunks.offsets)
    if key not in A.derived:
        A.derived[key] = Footprints(A.operator, task.chunks, (A.frobenius_sq / A.shape[1]) ** 0.5)
    return A.derived[key]
