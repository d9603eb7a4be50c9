"""Order selection: the shapes are fitted afresh to a summary of r, and compete with the present prior."""

from itertools import pairwise
from typing import Any

import numpy as np

from fastamp.device import to_host
from fastamp.kernels.fit import MAX_POINTS, contest
from fastamp.kernels.histogram import histogram
from fastamp.kernels.layout import FREE_MEANS, SUMS, VAR, WEIGHT
from fastamp.kernels.threads import parallel
from fastamp.operators.base import Array

_STEPS = 20
_SAMPLED_RANKS = 32
_LOYALTY = 1.0  # nats by which the present prior must be beaten, so that near ties do not keep x moving
_TABLE_ROWS = 64  # mixtures fitted at a time, so that their tables stay in cache


def select(
    family: Any,
    rows: np.ndarray,
    r: Array,
    tau: np.ndarray,
    theta: np.ndarray,
    rules: np.ndarray,
    bias: Array | None,
) -> tuple[np.ndarray, np.ndarray]:
    """The winning parameters and rules for these rows of r, in place of `theta` and `rules`."""
    step = max(_TABLE_ROWS // rules.shape[1], 1)
    for part in (slice(start, start + step) for start in range(0, len(rows), step)):
        if family.scale is None and bias is None:
            points = [family.world.sum(histogram(family.chunks.coarse, rows[part], r, tau)), None, None]
        else:
            samples = family.world.gather(_sample(family, rows[part], r, bias))[:_SAMPLED_RANKS]
            points = [None if a[0] is None else np.concatenate(a, axis=2) for a in zip(*samples, strict=True)]
        present, shapes = theta[part].reshape(-1, *theta.shape[2:]), family.shapes
        flat = [None if a is None else a.reshape(len(present), *a.shape[2:]) for a in points]
        noise, own = tau[rows[part]].ravel(), rules[part].ravel()
        entries, entry_rules, taus, scores = _fit(family, flat, r, noise, present, own, len(shapes.rules))
        scores[:, 0] += _LOYALTY
        winners = np.arange(len(present)), np.fmax(scores, -np.inf).argmax(1)
        present[...], own[:] = entries[winners], entry_rules[winners]
        noise, best = taus[winners], scores[winners]

        # Every shape starts at the size of the levels, so none would find fainter values beside them.
        if family.any_order and (at := [i for i in levelled(present, noise) if not present[i, -1, WEIGHT]]):
            flat, grown = [a if a is None else a[at] for a in flat], _with_faint(present[at], noise[at])
            entries, *_, scores = _fit(family, flat, r, noise[at], grown, shapes.rules[:1] | FREE_MEANS, 0)
            for i, fitted, score in zip(at, entries[:, 0], scores[:, 0], strict=True):
                if score > best[i] + _LOYALTY and fitted[1, VAR] > 3 * noise[i]:
                    present[i], own[i] = fitted, shapes.rules[0] | FREE_MEANS
    return theta, rules


def levelled(theta: np.ndarray, tau: np.ndarray) -> list[int]:
    """Which of these mixtures have nothing but narrow peaks, well clear of the noise around zero."""
    return [
        i
        for i, (slabs, noise) in enumerate(zip(theta[:, 1:].tolist(), tau.tolist(), strict=True))
        if all(not w or re * re + im * im > 5 * max(var, 3 * noise) for w, re, im, var in slabs)
    ]


def _with_faint(theta: np.ndarray, tau: np.ndarray) -> np.ndarray:
    """Each mixture with a new first Gaussian, just clear of the noise."""
    grown = np.concatenate([theta[:, :1], 0 * theta[:, :1], theta[:, 1:-1]], axis=1)
    grown[:, 1, WEIGHT], grown[:, 1, VAR] = 0.03 * theta[:, 0, WEIGHT], 10 * tau
    grown[:, 0, WEIGHT] *= 0.97
    return grown


def _fit(
    family: Any, points: list[Any], r: Array, tau: np.ndarray, theta: np.ndarray, rules: Any, rivals: int
) -> tuple[np.ndarray, ...]:
    """Fit each mixture, then so many of the shapes. Returns their parameters, rules, taus and scores."""
    shapes, entries = family.shapes, np.zeros((len(theta), rivals + 1, *theta.shape[1:]))
    entry_rules, sums = np.empty(entries.shape[:2], int), np.empty((*entries.shape[:3], SUMS))
    noise, scores = np.empty((2, *entry_rules.shape))
    entries[:, 0], noise[:] = theta, tau[:, None]
    entry_rules[:, 0], entry_rules[:, 1:] = rules, shapes.rules[:rivals]
    like = 0j if r.dtype.kind == "c" else 0.0
    model = family.cut or None, like, noise, shapes.theta, shapes.symmetry, shapes.parent
    work = 6000 * scores.size
    parallel(contest, len(theta), work, *points, *model, entries, entry_rules, sums, scores, _STEPS)
    return entries, entry_rules, noise, scores


def _sample(family: Any, rows: np.ndarray, r: Array, bias: Array | None) -> tuple[Any, Any, Any]:
    """Single values in place of bins, since each has its own scale or bias. Of a long group it takes the
    largest, and evenly spaced others that count for the rest."""
    groups = list(pairwise(family.chunks.offsets))
    most = MAX_POINTS // min(family.world.size, _SAMPLED_RANKS) & ~1
    width = min(max(stop - start for start, stop in groups), most)
    table, place = (
        np.zeros((len(rows), len(groups), width, 4)),
        np.zeros((len(rows), len(groups), width), int),
    )
    for g, (start, stop) in enumerate(groups):
        size = stop - start
        index, counts = np.broadcast_to(np.arange(size), (len(rows), size)), np.ones(min(size, width))
        if size > width:
            rest = size - width // 2
            ranks = np.append((np.arange(width // 2) + 0.5) * rest / (width // 2), np.arange(rest, size))
            index, counts[: width // 2] = (
                to_host(abs(r[rows, start:stop]).argsort(1)[:, ranks.astype(int)]),
                rest / (width // 2),
            )
        place[:, g, : len(counts)] = start + index
        values = to_host(r[rows[:, None], start + index]).astype(complex)
        terms = np.ones(values.shape), values.real, values.imag, abs(values) ** 2
        table[:, g, : len(counts)] = counts[:, None] * np.stack(terms, axis=-1)
    scale = None if family.scale is None else family.scale[place]
    return table, scale, None if bias is None else to_host(bias[rows[:, None, None], place]).astype(float)
