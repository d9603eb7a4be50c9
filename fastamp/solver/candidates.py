"""The best answer so far to each problem of a batch."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from fastamp.device import to_host
from fastamp.solver.gamp import UnfitMatrix
from fastamp.solver.task import Answer, Task, nothing


class Candidates:
    """`best` has an answer for each problem that some solver has taken, or whose y is zero."""

    def __init__(self, task: Task, method: str) -> None:
        self.task = task
        # The first values nearly always settle it, which spares a pass over y.
        heard = task.channel is not None or all(to_host(task.y[:, :64].any(1)).flat)
        self.silent = [False] * len(task.y) if heard else (~to_host(task.y.any(1))).tolist()
        self.best: list[Any] = [
            nothing(task, t, method) if zero else None for t, zero in enumerate(self.silent)
        ]

    def attempt(
        self, solver: Callable[[Task], list[Answer]], doubted: Callable[[Answer], bool] = lambda _: True
    ) -> None:
        """Run a solver on the problems that have no answer yet, or a doubted one."""
        best, silent = self.best, self.silent
        if any(answer is not None and answer.status == "stopped" for answer in best):
            return
        rows = [t for t, answer in enumerate(best) if answer is None or (not silent[t] and doubted(answer))]
        if rows and self.task.shared_support:
            rows = np.flatnonzero(np.logical_not(silent)).tolist()
        if rows:
            with suppress(UnfitMatrix):
                for t, answer in zip(rows, solver(self.task.take(rows)), strict=True):
                    best[t] = answer if best[t] is None else _better(best[t], answer)

    def forget(self, unwanted: Callable[[Answer], bool]) -> None:
        for t, answer in enumerate(self.best):
            if answer is not None and answer.status != "stopped" and not self.silent[t] and unwanted(answer):
                self.best[t] = None


def _better(old: Answer, new: Answer) -> Answer:
    """A run that settled beats one that did not, and the evidence decides between equals."""
    if new.status == "stopped":
        old.status = "stopped"
    return max(new, old, key=lambda a: (a.status == "converged", a.evidence, -a.history[:, 0].min()))
