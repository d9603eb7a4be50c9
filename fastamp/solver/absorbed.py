"""Noise that has passed for small entries of x, under nearly square orthogonal rows.

A spike plus noise then gives the same y as a narrow Gaussian with less noise, and EM may drift to the latter.
The sparse reading is tried with the noise held at the width of the peak around zero.
"""

from dataclasses import replace

import numpy as np

from fastamp.device import to_host
from fastamp.priors import BernoulliGaussian, GaussianMixture
from fastamp.solver.linear import Orthogonal
from fastamp.solver.loop import run
from fastamp.solver.task import Answer, Task
from fastamp.solver.vamp import VAMP

_SAMPLE = 2**16  # values, which give the width to 1 %
_MARGIN = 0.006  # nats per measurement: the cost of a noise variance that is 15 % off


def retry(task: Task, answers: list[Answer]) -> list[Answer]:
    """Replace each answer that a sparse x with more noise explains as well."""
    step, (m, n) = task.A.linear_step, task.A.shape
    plain = task.noise_var is None and task.channel is None and len(task.chunks.sizes) == 1
    learned = isinstance(task.prior, BernoulliGaussian | GaussianMixture) and task.prior.rate is None
    if not (m > 0.75 * n and plain and learned and isinstance(step, Orthogonal)) or task.shared_support:
        return answers
    noises = {t: _hidden_noise(task, t, a, step.d) for t, a in enumerate(answers) if _crowded(a)}
    rows = [t for t, psi in noises.items() if psi > 1.15 * answers[t].noise_var]
    if not rows or any(answer.status == "stopped" for answer in answers):
        return answers
    held = replace(task.take(rows), noise_var=np.array([[noises[t]] for t in rows]))
    for t, new in zip(rows, run(VAMP(held)), strict=True):
        as_good = new.evidence > answers[t].evidence - _MARGIN * m
        if new.status == "stopped":
            answers[t].status = "stopped"
        elif new.status == "converged" and as_good and _stands_clear(new, noises[t] / step.d):
            answers[t] = new
    return answers


def _crowded(answer: Answer) -> bool:
    return answer.priors[0].rate > 0.2 and answer.history[-1, 0] > 1e-10


def _stands_clear(answer: Answer, noise: float) -> bool:
    """Whether a gap parts x's entries from the noise. Heavy tails have small ones of every size."""
    prior = answer.priors[0]
    gap = 12 + 800 / (prior.rate * answer.unknowns)  # a few entries leave one by chance
    sizes = ((abs(mean) ** 2 + var) / noise for mean, var in zip(prior.means, prior.vars, strict=True))
    return not any(0.3 < size < gap for size in sizes)


def _hidden_noise(task: Task, t: int, answer: Answer, d: float) -> float:
    """The noise variance that the peak implies, or 0 if the peak holds too much of the energy."""
    A, (m, n), x = task.A.operator, task.A.shape, answer.x[None]
    consistent = (x + A.backward(task.y[t : t + 1] - A.forward(x)) / d)[0]
    # An odd stride keeps clear of the periods of a power of two.
    sample = np.concatenate(task.A.world.gather(to_host(consistent[:: n // _SAMPLE | 1])))
    squares = abs(sample.astype(complex)) ** 2
    width = power = squares.mean()
    for _ in range(50):  # a Gaussian window as wide as the peak halves its variance
        window = np.exp(-task.c / width * squares)
        width = 2 * (window * squares).sum() / window.sum()
    # Too little noise would bring the narrow Gaussian back, while a little too much costs nothing.
    return float(1.03 * width * d * n / m) if width < 0.4 * power else 0.0
