"""Second tries for a run that stops just short of the phase transition.

There r is so noisy that it cannot tell priors apart, yet a bolder guess may carry the run through. A guess is
kept only if the residual, which is measured out of sample, then collapses.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from fastamp.priors import GaussianMixture
from fastamp.solver.gamp import GAMP
from fastamp.solver.iteration import Iteration
from fastamp.solver.loop import run
from fastamp.solver.task import Answer, Task
from fastamp.solver.vamp import VAMP

_SIGNS = GaussianMixture(weights=[1, 1], vars=[0, 0])
_LARGE = 1500  # rows; beyond this GAMP and VAMP pass the same bottlenecks


def retry(task: Task, answers: list[Answer]) -> None:
    """Replace each answer that is stuck, if a guess breaks through."""
    if task.channel is not None or task.shared_support or len(task.chunks.sizes) > 1:
        return
    for guess in _guesses(task):
        rows = [t for t, answer in enumerate(answers) if _stuck(answer)]
        if not rows or any(answer.status == "stopped" for answer in answers):
            return
        iteration = guess(task.take(rows))
        for t, new in zip(rows, run(iteration), strict=True):
            # Told that there is no noise, a run can fit anything with as many coefficients as rows.
            needed = 0.1 * answers[t].history[-1, 0] if iteration.learn_noise else 1e-10
            sparse = (
                new.priors[0].rate * task.A.shape[1] < 0.95 * task.A.shape[0]
                or iteration.task.prior is _SIGNS
            )
            if new.status == "stopped":
                answers[t].status = "stopped"
            elif new.status == "converged" and new.history[-1, 0] < needed and sparse:
                new.regular, answers[t] = True, new


def _stuck(answer: Answer) -> bool:
    """Whether the fit spends nearly all degrees of freedom, and not on account of heavy tails."""
    if answer.load < 0.8 or not answer.regular or answer.history[-1, 0] < 1e-3:
        return False
    spreads = getattr(answer.priors[0], "vars", None)
    return spreads is not None and max(spreads) <= 3 * min(spreads)


def _guesses(task: Task) -> Iterator[Callable[[Task], Iteration]]:
    m, n = task.A.shape
    if m >= n:
        return
    if task.prior == GaussianMixture() and not task.nonnegative:
        yield lambda part: (GAMP if task.A.gram is None else VAMP)(replace(part, prior=_SIGNS))
    if task.A.explicit and task.A.gram is None and m <= _LARGE and task.A.factorisable:
        yield lambda part: VAMP(part.balanced(prior_on_x=True))
        if task.noise_var is None:
            yield lambda part: VAMP(
                replace(part.balanced(prior_on_x=True), noise_var=np.zeros((len(part.y), 1)))
            )
