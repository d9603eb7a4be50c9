"""The talk's experiments, cut into small seeded jobs."""

import itertools
import time
import warnings
from typing import NamedTuple

import numpy as np

from cases import explicit, nmse_db, observe, signal
from fastamp import operators as ops
from rivals import SOLVERS

N = 1000
SIGNALS = {"bg": "Bernoulli-Gaussian", "br": "Bernoulli-Rademacher", "bernoulli": "Bernoulli"}
LARGEST_MATRIX = 2**13  # an operator takes over above this N
RECOVERED = -40  # dB
STAIRS = 20  # trials in one search for the transition
RATES = [("bg", 0.3, 0.5), ("bg", 0.5, 0.61), ("bg", 0.7, 0.715), ("br", 0.5, 0.43), ("bernoulli", 0.7, 0.9)]


class Job(NamedTuple):
    figure: str
    solver: str
    signal: str
    n: int
    m: int
    k: int
    seed: int


def jobs(figure, full):
    """A quick run's jobs are among those of a full one."""

    def at(kind, delta, k, seeds):
        return [(kind, N, round(delta * N), round(k), seed) for seed in range(seeds)]

    step = 1 if full else 2
    match figure:
        case "transitions":
            deltas = np.arange(1, 20) / 20 if full else np.arange(1, 10) / 10
            points = [at(kind, delta, 0, 20 if full else 1) for kind in SIGNALS for delta in deltas]
        case "bernoulli":
            grid = itertools.product((np.arange(14, 20) / 20)[::step], (np.arange(2, 20) / 20)[::step])
            points = [at("bernoulli", delta, rho * delta * N, 100 if full else 10) for delta, rho in grid]
        case "rates":
            points = [at(kind, delta, rho * delta * N, 200) for kind, delta, rho in RATES]
        case "error":
            deltas = (np.arange(10, 21) / 40)[::step]
            points = [at(kind, delta, 100, 100 if full else 5) for kind in SIGNALS for delta in deltas]
        case "tails":
            points = [
                at("student", delta, 0, 100 if full else 7) for delta in (np.arange(6, 13) / 20)[::step]
            ]
        case "size":
            sizes = [2**power for power in (*range(7, 14), *range(14, 25, step))]
            points = [
                [("br", n, n // 2, n // 10, seed) for seed in range(20 if full else 5 if n <= 2**10 else 1)]
                for n in sizes
            ]
    return [
        Job(figure, name, *point)
        for point in itertools.chain(*points)
        for name, solver in SOLVERS.items()
        if figure in solver.figures
        and point[1] <= (solver.largest_matrix if point[1] <= LARGEST_MATRIX else solver.largest_operator)
    ]


def perform(job):
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # failures are what is measured
        return job, {"transition": transition(job)} if job.figure == "transitions" else trial(job)


def problem(job, seed):
    if job.n <= LARGEST_MATRIX:
        noiseless = job.figure in ("transitions", "bernoulli", "rates")
        return explicit(seed, m=job.m, n=job.n, k=job.k, x=job.signal, snr_db=np.inf if noiseless else 25)
    rng = np.random.default_rng(seed)
    rows, signs = np.sort(rng.choice(job.n, job.m, replace=False)), rng.choice([-1.0, 1.0], job.n)
    return observe(rng, ops.SubsampledDCT(job.n, rows, signs), signal(rng, job.signal, job.n, job.k), 25)


def trial(job, seed=None):
    case, solve = problem(job, job.seed if seed is None else seed), SOLVERS[job.solver].solve
    seconds, found = _timed(lambda: solve(case))
    tuned = callable(found)
    run = found if tuned else lambda: solve(case)
    if tuned:
        seconds, found = _timed(run)
    if job.figure == "size" and (seconds < 0.5 or not tuned):  # a first call may have compiled code
        seconds = min(_timed(run)[0] for _ in range(3 if seconds < 0.1 else 1))
    error = nmse_db(getattr(found, "x", found), case.x)
    return {"error": error, "seconds": seconds, "iterations": getattr(found, "n_iter", np.nan)}


def transition(job):
    """The K/M at which half of the problems are recovered, by a staircase: up after a success and down after
    a failure. The steps shrink to 0.01, and the levels of the last two thirds are averaged."""
    level, levels = 0.5, []
    for count in range(STAIRS):
        attempt = job._replace(k=max(round(level * job.m), 1))
        recovered = trial(attempt, [job.seed, job.m, count])["error"] < RECOVERED
        level = float(np.clip(level + (1 if recovered else -1) * max(0.2 * 0.62**count, 0.01), 0, 1))
        levels.append(level)
    return np.mean(levels[STAIRS // 3 :])


def _timed(run):
    start = time.perf_counter()
    value = run()
    return time.perf_counter() - start, value
