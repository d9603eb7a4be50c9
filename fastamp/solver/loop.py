"""The one loop. It steps a batch, and lets each problem leave when the stopping rule says so."""

from functools import partial
from typing import Any

import numpy as np

from fastamp.solver import stopping
from fastamp.solver.iteration import Iteration
from fastamp.solver.stopping import ASTRAY, BEST_TAU, CONVERGED, KEPT_TAU, MAX_ITER, PAST_BEST, STOPPED
from fastamp.solver.task import Answer


def run(it: Iteration) -> list[Answer]:
    """One answer per problem: its last iterate if that is good, and else its best."""
    task, total = it.task, len(it.rows)
    answers: list[Any] = [None] * total
    memory, verdicts = stopping.fresh(total), np.empty(total, int)
    squares, power, steps = abs(it.unit[:, 0]) ** 2, it.power[0, 0], []

    def record(message: Any, rows: np.ndarray) -> None:
        if len(rows):
            found = it.answers(message, slice(None) if len(rows) == len(it.rows) else rows)
            for row, answer in zip(it.rows[rows].tolist(), found, strict=True):
                answers[row] = answer

    for count in range(1, task.max_iter + 1):
        previous = it.message
        it.step()
        psi, residual = it.message.psi, it.message.residual
        steps.append((it.rows, residual, psi))
        gravest = it.judge(memory, verdicts)
        if it.widen():  # a step that was limited by rounding proves nothing
            verdicts[verdicts == CONVERGED] = stopping.RUNNING
        if task.monitor is not None:
            x, noise = partial(it.estimate, it.x, it.unit), psi[:, 0] * squares[it.rows]
            if task.monitor(it.name, count, task.problems[it.rows], x, residual[:, 0] / power, noise):
                verdicts[verdicts < CONVERGED] = gravest = STOPPED
        if count == task.max_iter:
            verdicts[verdicts < CONVERGED] = gravest = MAX_ITER
        if not gravest:
            continue

        if gravest == CONVERGED == min(verdicts.flat):  # the usual end
            record(it.message, np.arange(len(it.rows)))
            break
        over = verdicts >= CONVERGED
        if task.shared_support and not over.all() and verdicts.max() <= CONVERGED:
            over[:] = False  # the problems inform each other, so they end together
        elif task.shared_support:
            verdicts[~over], over[:] = verdicts.max(), True
        lost = over & (verdicts != CONVERGED) & (memory[:, ASTRAY] > 0)
        unkept = memory[:, KEPT_TAU] > memory[:, BEST_TAU]
        record(previous, np.flatnonzero((verdicts == PAST_BEST) | (lost & (unkept | (count == 1)))))
        record(it.message, np.flatnonzero(over & ~lost))
        for row, verdict in zip(it.rows[over].tolist(), verdicts[over].tolist(), strict=True):
            answers[row].status = stopping.STATUS[verdict]
        if over.all():
            break
        if over.any():
            it.keep(going := np.flatnonzero(~over))
            memory, verdicts = memory[going], verdicts[going]

    it.outputs.finish()
    history, lengths = _history(steps, total)
    history[..., 0] /= power
    history[..., 1] *= squares[:, None]
    for answer, record_, length in zip(answers, history, lengths, strict=True):
        answer.history = record_[:length]
        if answer.status == "converged" and not it.trusts(answer):
            answer.status = "stalled"
    return answers


def _history(steps: list[Any], total: int) -> tuple[np.ndarray, list[int]]:
    """The (T, iterations, 2) residuals and noise variances, and how many of them each problem has."""
    rows, *values = zip(*steps, strict=True)
    if len(rows[-1]) == total:
        return np.array(values)[..., 0].T, [len(steps)] * total
    history, lengths = np.empty((total, len(steps), 2)), np.zeros(total, int)
    for count, (running, residual, psi) in enumerate(steps):
        history[running, count], lengths[running] = np.hstack([residual, psi]), count + 1
    return history, lengths.tolist()
