"""How to tell that columns can be mistaken for each other, and the hand-over to the solver for that case."""

from dataclasses import replace

import numpy as np

from fastamp.device import on_gpu, to_host
from fastamp.priors import BernoulliGaussian, GaussianMixture, one_gaussian
from fastamp.solver import likeness, sbl, windows
from fastamp.solver.prepared import Prepared
from fastamp.solver.task import Answer, Task


def is_coherent(A: Prepared, answer: Answer) -> bool:
    """Whether most of the answer's main columns have a close neighbour, or any column a closer one."""
    sketched = A.explicit or A.gram is None  # a fast transform's columns are all much the same
    if sketched and likeness.greatest(A, answer.x, answer.support_prob > 0.3) > 0.7:
        return True
    if A.explicit and A.regular:
        return likeness.typical(A, answer.x) > 0.6
    # A part that all rows share makes every cosine about 0.5, and does message passing no harm.
    return likeness.typical(A, answer.x, balanced=True) > 0.6 or likeness.typical(A, answer.x) > 0.8


def unsupported(task: Task) -> str | None:
    """The option, if any, that sparse Bayesian learning cannot honour."""
    if task.A.world.size > 1:
        return "comm"
    if task.channel is not None:
        return "a channel"
    if task.shared_support:
        return "shared_support"
    if not isinstance(task.prior, BernoulliGaussian | GaussianMixture):
        return "a prior of your own"
    return "a mixture of several components" if (getattr(task.prior, "components", 1) or 1) > 1 else None


def require_support(task: Task) -> None:
    if option := unsupported(task) or ("groups" if task.grouped_by_user else None):
        raise ValueError(f'method="sbl" cannot be combined with {option}; use "vamp" or "auto"')


def worth_trying(task: Task) -> bool:
    dense = (getattr(task.prior, "rate", None) or 0) > 0.5  # there is then no support to search for
    return unsupported(task) is None and not dense and sbl.affordable(task.A.operator)


def search(task: Task, earlier: list[Answer | None]) -> list[Answer]:
    """Solve each problem by sparse Bayesian learning, with any earlier answer's support as one more start."""
    if on_gpu(task.y):  # the search runs on the host, which gets A's products and columns from the device
        task, earlier = replace(task, y=to_host(task.y)), [answer and answer.fetched() for answer in earlier]
    answers = []
    for t, answer in enumerate(earlier):
        found = _search(task, t, [] if answer is None else [np.flatnonzero(answer.support_prob > 0.5)])
        found, real = found if answer is None else _weighed(found, answer, task.A), task.y.real.dtype
        found.x, found.support_prob = found.x.astype(task.y.dtype), found.support_prob.astype(real)
        found.x_var = np.minimum(found.x_var, np.finfo(real).max).astype(real)
        answers.append(found)
        if answers[-1].status == "stopped" and answer is not None:
            return answers + earlier[t + 1 :]  # type: ignore[operator]
    return answers


def _weighed(found: Answer, earlier: Answer, A: Prepared) -> Answer:
    """The search's answer, made ready for comparison with that of message passing."""
    # Both estimates of the evidence err by some nats, each least on the columns that it is made for.
    coherent, noisy = is_coherent(A, earlier), found.history[-1, 0] > 0.05
    found.evidence += 10 if coherent else 0 if noisy or A.shape[0] >= A.shape[1] else -6
    # Where both methods hold and they differ by no more than the error, their mean is better than either.
    gap = abs(found.x - earlier.x) ** 2
    settled = found.status == earlier.status == "converged"
    if settled and gap.sum() < 2 * found.x_var.sum() and likeness.typical(A, found.x, balanced=True) < 0.6:
        found.x, found.x_var = (found.x + earlier.x) / 2, (found.x_var + earlier.x_var) / 2 + gap / 4
        found.support_prob = (found.support_prob + earlier.support_prob) / 2
    return found


def _search(task: Task, t: int, starts: list[np.ndarray]) -> Answer:
    prior, y, rounds, status = task.prior, task.y[t].astype(np.result_type(task.y, float)), 0, "stalled"
    power = np.vdot(y, y).real / len(y)

    def tick(residual: float, noise_var: float) -> bool:
        nonlocal rounds, status
        rounds += 1
        scalars = np.array([[residual / power], [noise_var]])
        if task.monitor is not None and task.monitor("sbl", rounds, task.problems[t : t + 1], None, *scalars):
            status = "stopped"
        elif rounds >= task.max_iter:
            status = "max_iter"
        return status != "stalled"

    given = {"rate": prior.rate, "mean": prior.means and prior.means[0], "var": prior.vars and prior.vars[0]}
    noise_var = None if task.noise_var is None else task.noise_var[t, 0]
    given |= {"noise_var": noise_var, "nonnegative": task.nonnegative}
    few = bool(starts) and len(starts[0]) < windows.CROWD
    if few or (lags := windows.reach(task.A.operator)) is None:
        found = sbl.solve(task.A.operator, y, starts=starts, tick=tick, **given)
    else:
        found = windows.solve(task.A.operator, y, lags, tick, **given)

    return Answer(
        found.x,
        found.x_var,
        found.support_prob,
        [one_gaussian(prior, found.rate, found.mean, found.var)] * len(task.chunks.sizes),
        float(found.noise_var),
        status="converged" if found.converged else status,
        method="sbl",
        history=np.array(found.history or [(power, found.noise_var)]) / (power, 1),
        evidence=found.evidence,
    )
