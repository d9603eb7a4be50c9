"""How to tell that columns can be mistaken for each other, and the hand-over to the solver for that case."""

from typing import Any

import numpy as np

from fastamp.priors import BernoulliGaussian, GaussianMixture, unchecked
from fastamp.solver import sbl
from fastamp.solver.prepared import Prepared
from fastamp.solver.task import Answer, Task


def is_coherent(A: Prepared, x: np.ndarray) -> bool:
    """Whether most of the columns with x's largest entries have a close neighbour."""
    norms = np.sqrt(A.survey.energies) if A.gram is None or A.explicit else np.ones(A.shape[1])
    count = min(5 if A.explicit else 3, len(x))
    index = np.argpartition(abs(x) * norms, -count)[-count:]
    products = abs(A.operator.backward(np.ascontiguousarray(A.operator.columns(index))))
    own = products[np.arange(count), index]
    products[np.arange(count), index] = 0
    return bool(np.median((products / norms).max(1) * norms[index] / own) > 0.6)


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
    return unsupported(task) is None and sbl.affordable(task.A.operator)


def search(task: Task, earlier: list[Answer | None]) -> list[Answer]:
    """Solve each problem by sparse Bayesian learning, with any earlier answer's support as one more start."""
    answers = []
    for t, answer in enumerate(earlier):
        answers.append(
            _search(task, t, [] if answer is None else [np.flatnonzero(answer.support_prob > 0.5)])
        )
        if answer is not None:
            # Both estimates of the evidence err by some nats, each least on the columns that it is made for.
            answers[-1].evidence += (
                10 if is_coherent(task.A, answer.x) else -6 * (task.A.shape[0] < task.A.shape[1])
            )
        if answers[-1].status == "stopped" and answer is not None:
            return answers + earlier[t + 1 :]  # type: ignore[operator]
    return answers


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
    found = sbl.solve(
        task.A.operator,
        y,
        starts=starts,
        noise_var=noise_var,
        nonnegative=task.nonnegative,
        tick=tick,
        **given,
    )

    if isinstance(prior, BernoulliGaussian):
        learned: Any = unchecked(BernoulliGaussian, rate=found.rate, mean=found.mean, var=found.var)
    else:
        slab = {"weights": (1.0,), "means": (found.mean,), "vars": (found.var,)}
        learned = unchecked(GaussianMixture, components=1, rate=found.rate, **slab)
    real = task.y.real.dtype
    x_var = np.minimum(found.x_var, np.finfo(real).max).astype(real)
    return Answer(
        found.x.astype(task.y.dtype),
        x_var,
        found.support_prob.astype(real),
        [learned] * len(task.chunks.sizes),
        float(found.noise_var),
        status="converged" if found.converged else status,
        method="sbl",
        history=np.array(found.history or [(power, found.noise_var)]) / (power, 1),
        evidence=found.evidence,
    )
