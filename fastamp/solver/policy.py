"""Which method solves which problem: the cheapest first, and the next only where the data object."""

__lazy_modules__ = ["fastamp.solver"]

from itertools import pairwise

from fastamp.device import on_gpu, to_host
from fastamp.priors import BernoulliGaussian, GaussianMixture
from fastamp.solver import bottleneck, coherent, joint, likeness, pictures, tails
from fastamp.solver.candidates import Candidates
from fastamp.solver.gamp import GAMP
from fastamp.solver.loop import run
from fastamp.solver.task import Answer, Task
from fastamp.solver.vamp import VAMP

_FEW_ROWS = 128  # with no more rows than this, the large-system limit behind message passing is a poor guide
_TWINS = 0.9  # the cosine of two columns beyond which it is none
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
        attempt(lambda part: tails.credit(part, run(VAMP(part))))
    else:
        if auto and A.regular:
            attempt(lambda part: run(GAMP(part, picky=True)))
        elif auto and not A.factorisable and not A.balanced(mix)[1]:
            attempt(lambda part: run(GAMP(part.balanced(prior_on_x=True), picky=True)))
        if auto and None in best and _defeats_conjugate_gradients(task):
            attempt(search)
        attempt(lambda part: run(VAMP(part.balanced(prior_on_x=True))), lambda a: _doubtful(a, task))
        if any(a.method == "vamp" for a in best) and A.balanced(mix)[1] and not task.prior_has_units:
            attempt(lambda part: run(VAMP(part.balanced(prior_on_x=False))), lambda a: a.method == "vamp")
    if not auto or all(map(_swift, best)):
        return best

    bottleneck.retry(task, best)
    if coherent.worth_trying(task):
        attempt(search, lambda a: _confusable(a, task))
    elif host and joint.applies(task):
        attempt(joint.search, lambda a: not _swift(a) and likeness.typical(A, a.x, balanced=True) > 0.7)
    elif host or A.explicit or A.shape[1] <= _HOST_TRANSFORM:
        for answer in best:
            if answer.status == "converged" and any(A.world.gather(_lost_among_twins(answer, task))):
                answer.status = "stalled"
    return best


def _swift(answer: Answer) -> bool:
    """Whether a run on a regular matrix went straight to a sparse fit, as the theory says that it should."""
    residuals = answer.history[:, 0]
    if not (answer.status == "converged" and answer.regular and residuals[-1] < 0.05 and answer.load < 0.7):
        return False
    # Two columns that are alike pass their value to and fro: the residual rises, or the run lingers.
    steps = residuals.tolist()
    rose = any(new > 1.1 * old for old, new in pairwise(steps))
    lingered = len(steps) > 10 and steps[-10] < 3 * steps[-1]
    return len(steps) <= (25 if answer.method == "gamp" else 12) and not (
        rose or lingered or _by_chance(answer)
    )


def _by_chance(answer: Answer) -> bool:
    """Whether the prior rests on a few entries, while narrow peaks or the noise may hide smaller ones."""
    few = (getattr(answer.priors[0], "rate", None) or 1) * answer.unknowns <= 12
    return few and (_narrow(answer) or answer.history[-1, 0] > 1e-3)


def _narrow(answer: Answer) -> bool:
    """Whether the prior has a peak well away from zero."""
    if not isinstance(prior := answer.priors[0], BernoulliGaussian | GaussianMixture):
        return False
    peaks = zip(prior.means or (), prior.vars or (), strict=True)
    return any(var < 0.5 * abs(mean) ** 2 for mean, var in peaks)


def _too_small(answer: Answer, task: Task) -> bool:
    """Whether A has few rows or columns. A light load on many regular columns needs only half as many."""
    m, n = task.A.shape
    easy = answer.regular and answer.load < 0.4 and n > 4 * _FEW_ROWS
    return min(m, n) <= (_FEW_ROWS // 2 if easy else _FEW_ROWS)


def _doubtful(answer: Answer, task: Task) -> bool:
    """Whether VAMP, which is exact for more matrices, could improve on GAMP's answer."""
    if answer.status != "converged":
        return answer.status != "failed" or task.A.explicit
    m, n = task.A.shape
    crowded = answer.load > 0.5 and m > 0.8 * n  # GAMP is slow to resolve the weakest directions
    unsure = answer.method == "gamp" and not _swift(answer) and answer.history[-1, 0] > 1e-10
    return unsure and (crowded or _too_small(answer, task))


def _confusable(answer: Answer, task: Task) -> bool:
    """Whether a search over supports could improve on message passing."""
    A, settled = task.A, answer.status == "converged"
    if _swift(answer) or answer.method == "sbl":
        return False
    if answer.status == "failed":
        return A.explicit
    # A sparse x that fits exactly is the only one, unless columns are alike.
    exact = settled and answer.history[-1, 0] < 1e-10 and answer.support_prob.sum() < 0.9 * A.shape[0]
    if not exact and (_too_small(answer, task) or not (settled or answer.regular)):
        return True
    return coherent.is_coherent(A, answer)


def _defeats_conjugate_gradients(task: Task) -> bool:
    """Whether columns are so alike that each step of VAMP would take hundreds of products."""
    if task.A.factorisable or not coherent.worth_trying(task):
        return False
    return (
        likeness.typical(
            task.A,
            task.A.operator.backward(to_host(task.y[:1]))[0] / task.A.survey.energies.clip(1e-300),
            balanced=True,
        )
        > _TWINS
    )


def _lost_among_twins(answer: Answer, task: Task) -> bool:
    """Whether message passing has picked a support where it cannot tell the columns apart."""
    if _swift(answer) or not 0 < answer.support_prob.sum() < len(answer.x) / 2:
        return False
    own = getattr(task.A, "part", task.A)  # a rank looks among its own columns
    return likeness.typical(own, answer.x, balanced=True) > _TWINS
