"""The signs in an answer, or in A, that another method could do better."""

__lazy_modules__ = ["fastamp.solver"]

from itertools import pairwise

import numpy as np

from fastamp.device import to_host
from fastamp.priors import BernoulliGaussian, GaussianMixture
from fastamp.solver import coherent, likeness
from fastamp.solver.prepared import Prepared
from fastamp.solver.task import Answer, Task

_FEW_ROWS = 128  # with no more rows than this, the large-system limit behind message passing is a poor guide
_TWINS = 0.9  # the cosine of two columns beyond which it is none


def swift(answer: Answer) -> bool:
    """Whether a run on a regular matrix went straight to a sparse fit, as the theory says that it should."""
    steps = answer.history[:, 0].tolist()
    if not (answer.status == "converged" and answer.regular and steps[-1] < 0.05 and answer.load < 0.7):
        return False
    # Two columns that are alike pass their value to and fro: the residual rises, or the run lingers.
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


def few_spikes(answer: Answer, task: Task) -> bool:
    """Whether a few columns explain nearly all of y, with sizes so unlike that no prior could add much."""
    sizes = np.sort(abs(answer.x[answer.support_prob > 0.5]))
    few = answer.history[-1, 0] < 0.01 and 0 < 5 * len(sizes) < min(task.A.shape)
    return few and answer.status == "converged" and sizes[len(sizes) // 4] < 0.8 * sizes[-1 - len(sizes) // 4]


def doubtful(answer: Answer, task: Task) -> bool:
    """Whether VAMP, which is exact for more matrices, could improve on GAMP's answer."""
    if answer.status != "converged":
        return answer.status != "failed" or task.A.explicit
    if answer.method == "gamp" and task.A.factorisable and not task.A.regular:
        return not swift(answer)
    m, n = task.A.shape
    crowded = answer.load > 0.5 and m > 0.8 * n  # GAMP is slow to resolve the weakest directions
    residuals = answer.history[:, 0]
    astray = task.A.factorisable and (answer.load == 0 or residuals[-1] > 1.3 * residuals.min())
    suspect = answer.method == "gamp" and (crowded or astray or _too_small(answer, task))
    return suspect and not swift(answer) and answer.history[-1, 0] > 1e-10


def confusable(answer: Answer, task: Task) -> bool:
    """Whether a search over supports could improve on message passing."""
    A, settled = task.A, answer.status == "converged"
    if swift(answer) or answer.method == "sbl":
        return False
    if answer.status == "failed":
        return A.explicit
    # A sparse x that fits exactly is the only one, unless columns are alike.
    exact = settled and answer.history[-1, 0] < 1e-10 and answer.support_prob.sum() < 0.9 * A.shape[0]
    if not exact and (_too_small(answer, task) or not (settled or answer.regular)):
        return True
    return coherent.is_coherent(A, answer)


def among_twins(task: Task) -> bool:
    """Whether columns are so alike that VAMP would struggle, so that the search should come first."""
    if not coherent.worth_trying(task):
        return False
    matched = task.A.operator.backward(to_host(task.y[:1]))[0] / task.A.survey.energies.clip(1e-300)
    small = min(task.A.shape) <= _FEW_ROWS  # the search then costs less than a run of VAMP
    return likeness.typical(task.A, matched, balanced=True) > (0.75 if small else _TWINS)


def lost_among_twins(answer: Answer, task: Task) -> bool:
    """Whether message passing has picked a support where it cannot tell the columns apart."""
    if swift(answer) or not 0 < answer.support_prob.sum() < len(answer.x) / 2:
        return False
    own = getattr(task.A, "part", task.A)  # a rank looks among its own columns
    return likeness.typical(own, answer.x, balanced=True) > _TWINS


def ambiguous(answer: Answer, A: Prepared) -> bool:
    """Whether rival supports fit clean data, and leave much of a sparse x 10 dB less sure than y is."""
    if answer.method != "sbl" or answer.status != "converged" or A.for_prediction:
        return False
    prob, noise = answer.support_prob, answer.history[-1, 0]
    count = prob.sum()
    if not (noise < 0.03 and count < A.shape[0] / 4 and (abs(prob - 0.5) < 0.45).any()):
        return False
    energies = A.survey.energies if A.explicit else 1.0
    typical = (abs(answer.x.astype(complex)) ** 2 * energies).sum() / count
    contested = answer.x_var * energies > 10 * noise * typical
    return contested.sum() >= 0.3 * count and likeness.typical(A, answer.x_var**0.5, balanced=True) > _TWINS
