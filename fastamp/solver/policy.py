"""Which method solves which problem: the cheapest first, and the next only where the data object."""

__lazy_modules__ = ["fastamp.solver"]

from collections.abc import Callable

from fastamp.device import on_gpu
from fastamp.solver import absorbed, bottleneck, coherent, doubts, joint, likeness, pictures, tails
from fastamp.solver.candidates import Candidates
from fastamp.solver.gamp import GAMP
from fastamp.solver.loop import run
from fastamp.solver.task import Answer, Task
from fastamp.solver.vamp import VAMP

_HOST_TRANSFORM = 2**20  # the look for twins runs on the host, where a longer one would dwarf a GPU solve


def solve(task: Task, method: str) -> list[Answer]:
    """The best answer to each problem."""
    A, auto, mix, candidates = task.A, method == "auto", task.channel is None, Candidates(task, method)
    attempt, best, host = candidates.attempt, candidates.best, not on_gpu(task.y)

    def search(part: Task) -> list[Answer]:
        return coherent.search(part, [best[t] for t in part.problems])

    if method == "gamp":
        attempt(lambda part: run(GAMP(part)))
    elif method == "sbl":
        coherent.require_support(task)
        attempt(search)
    elif len(task.chunks.sizes) > 1 and host and pictures.suits(task):
        attempt(pictures.solve)
        return best
    elif A.gram is not None:
        attempt(lambda part: tails.credit(part, absorbed.solve(part)))
    else:
        if auto and A.regular and not A.on_a_grid:
            attempt(lambda part: run(GAMP(part, picky=True)))
        elif auto and not A.regular and not A.balanced(mix)[1]:
            attempt(lambda part: run(GAMP(part.balanced(prior_on_x=True), picky=True)))
        if auto and None in best and doubts.among_twins(task):
            attempt(search)
            if A.factorisable:  # VAMP is then affordable, and gives the search a better start
                candidates.forget(lambda a: a.method == "sbl" and not doubts.few_spikes(a, task))
        attempt(
            lambda part: absorbed.solve(part.balanced(prior_on_x=True)), lambda a: doubts.doubtful(a, task)
        )
        if any(a.method == "vamp" for a in best) and A.balanced(mix)[1] and not task.prior_has_units:
            attempt(lambda part: run(VAMP(part.balanced(prior_on_x=False))), lambda a: a.method == "vamp")
    if auto and not all(map(doubts.swift, best)):
        _second_opinions(candidates, search)
    for answer in best:
        if doubts.ambiguous(answer, A):
            answer.status = "ambiguous"
    return best


def _second_opinions(candidates: Candidates, search: Callable[[Task], list[Answer]]) -> None:
    """What may still help where message passing had a hard time."""
    task, best, A, host = candidates.task, candidates.best, candidates.task.A, not on_gpu(candidates.task.y)
    bottleneck.retry(task, best)
    if coherent.worth_trying(task):
        candidates.attempt(search, lambda a: doubts.confusable(a, task))
    elif host and joint.applies(task):
        candidates.attempt(
            joint.search, lambda a: not doubts.swift(a) and likeness.typical(A, a.x, balanced=True) > 0.7
        )
    elif host or A.explicit or A.shape[1] <= _HOST_TRANSFORM:
        for answer in best:
            if answer.status == "converged" and any(A.world.gather(doubts.lost_among_twins(answer, task))):
                answer.status = "stalled"
