"""Which method solves which problem: the cheapest first, and the next only where the data object."""

__lazy_modules__ = ["fastamp.solver.bottleneck", "fastamp.solver.coherent", "fastamp.solver.pictures"]

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from fastamp.device import on_gpu, to_host
from fastamp.solver import bottleneck, coherent, pictures
from fastamp.solver.gamp import GAMP, UnfitMatrix
from fastamp.solver.loop import run
from fastamp.solver.task import Answer, Task, nothing
from fastamp.solver.vamp import VAMP

_FEW_ROWS = 128  # with no more rows than this, the large-system limit behind message passing is a poor guide


def solve(task: Task, method: str) -> list[Answer]:
    """The best answer to each problem."""
    if method == "sbl":
        coherent.require_support(task)
    silent = ~to_host(task.y.any(1)) if task.channel is None else np.zeros(len(task.y), bool)
    best: list[Any] = [nothing(task, t, method) if zero else None for t, zero in enumerate(silent.tolist())]

    def attempt(
        solver: Callable[[Task], list[Answer]], wanted: Callable[[Answer], bool] = lambda _: True
    ) -> None:
        """Run a solver on the problems that have no answer yet, or one that `wanted` doubts."""
        if any(answer is not None and answer.status == "stopped" for answer in best):
            return
        rows = [t for t, answer in enumerate(best) if answer is None or (not silent[t] and wanted(answer))]
        if rows and task.shared_support:
            rows = np.flatnonzero(~silent).tolist()
        if rows:
            with suppress(UnfitMatrix):
                for t, answer in zip(rows, solver(task.take(rows)), strict=True):
                    best[t] = answer if best[t] is None else _better(best[t], answer)

    def search(part: Task) -> list[Answer]:
        return coherent.search(part, [best[t] for t in part.problems])

    A, auto, host = task.A, method == "auto", not on_gpu(task.y)
    if method == "gamp":
        attempt(lambda part: run(GAMP(part)))
    elif method == "sbl":
        attempt(search)
    elif len(task.chunks.sizes) > 1 and host and pictures.suits(task):
        attempt(pictures.solve)
        return best
    elif A.gram is not None:
        attempt(lambda part: run(VAMP(part)))
    else:
        if auto and A.regular:
            attempt(lambda part: run(GAMP(part, picky=True)))
        elif auto and not A.factorisable and not A.balanced(task.channel is None)[1]:
            attempt(lambda part: run(GAMP(part.balanced(prior_on_x=True), picky=True)))
        attempt(lambda part: run(VAMP(part.balanced(prior_on_x=True))), lambda a: _doubtful(a, task))
        if (
            any(a.method == "vamp" for a in best)
            and A.balanced(task.channel is None)[1]
            and not task.prior_has_units
        ):
            attempt(lambda part: run(VAMP(part.balanced(prior_on_x=False))), lambda a: a.method == "vamp")
    if auto and not all(map(_swift, best)):
        bottleneck.retry(task, best)
    if auto and host and not all(map(_swift, best)) and coherent.worth_trying(task):
        attempt(search, lambda a: not _swift(a) and _confusable(a, task))
    return best


def _swift(answer: Answer) -> bool:
    """Whether a run on a regular matrix went straight to a sparse fit, as the theory says that it should."""
    explained = len(answer.history) and answer.history[-1, 0] < 0.05
    return (
        answer.status == "converged"
        and answer.regular
        and bool(explained)
        and answer.load < 0.7
        and len(answer.history) <= (25 if answer.method == "gamp" else 12)
    )


def _doubtful(answer: Answer, task: Task) -> bool:
    """Whether VAMP, which is exact for more matrices, could improve on GAMP's answer."""
    if answer.status != "converged":
        return answer.status != "failed" or task.A.explicit
    m, n = task.A.shape
    crowded = answer.load > 0.5 and m > 0.8 * n  # GAMP is slow to resolve the weakest directions
    return not _swift(answer) and answer.history[-1, 0] > 1e-10 and (crowded or min(m, n) <= _FEW_ROWS)


def _confusable(answer: Answer, task: Task) -> bool:
    """Whether a search over supports could improve on message passing."""
    if answer.status == "failed":
        return task.A.explicit
    if (
        answer.status == "converged"
        and answer.history[-1, 0] < 1e-10
        and answer.support_prob.sum() < 0.9 * task.A.shape[0]
    ):
        return False  # a sparse x that fits exactly is the only one
    if min(task.A.shape) <= _FEW_ROWS or (answer.status != "converged" and not answer.regular):
        return True
    return coherent.is_coherent(task.A, answer.x)


def _better(old: Answer, new: Answer) -> Answer:
    """A run that settled beats one that did not, and the evidence decides between equals."""
    if new.status == "stopped":
        old.status = "stopped"
    return max(
        new,
        old,
        key=lambda answer: (answer.status == "converged", answer.evidence, -answer.history[:, 0].min()),
    )
