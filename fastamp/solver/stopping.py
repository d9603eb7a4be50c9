"""When a run is over. Every test is a ratio, so none depends on the data's units."""

import math

import numpy as np

from fastamp.kernels.jit import lean_kernel

RUNNING, PAST_BEST, CONVERGED, STALLED, DIVERGED, FAILED, MAX_ITER, STOPPED = range(8)
STATUS = ("running", "running", "converged", "stalled", "diverged", "failed", "max_iter", "stopped")

# What is remembered of each problem.
BEST_TAU, KEPT_TAU, LAST_TAU, MARK, LEAST_MOVE, LAST_CHANGE, LAST_RATIO, PATIENCE, ASTRAY, TURNS = range(10)

_PATIENCE = 40


def fresh(problems: int) -> np.ndarray:
    memory = np.zeros((problems, 10))
    memory[:, :LAST_RATIO] = math.inf
    return memory


@lean_kernel
def judge(
    tau: np.ndarray,
    residual: np.ndarray,
    x_var: np.ndarray,
    change: np.ndarray,
    floor: np.ndarray,
    m: int,
    tolerance: float,
    damping: np.ndarray,
    memory: np.ndarray,
    verdicts: np.ndarray,
) -> tuple[int, bool]:
    """Give each problem its verdict after a step, and more damping if it oscillates.

    Returns the gravest verdict, and whether any problem is damped.

    PAST_BEST means that the run goes on, but that the step before this one should be kept as the best so far.
    """
    gravest, damped = RUNNING, False
    for t in range(len(memory)):
        past, noise, pace, variance = memory[t], tau[t, 0], damping[t, 0], x_var[t, 0]
        best, last_tau, last_change, last_ratio = (
            past[BEST_TAU],
            past[LAST_TAU],
            past[LAST_CHANGE],
            past[LAST_RATIO],
        )
        moved, left, least = change[t, 0] / (pace * pace), residual[t, 0], floor[t, 0]
        error = variance + noise  # never below one coefficient's, so an empty x can settle too
        # Squared steps shrink by a steady ratio, and their sum to come is the error still to be removed.
        ratio = moved / last_change if moved < 0.98 * last_change else 0.98
        slowest = ratio if ratio > last_ratio else (ratio + last_ratio) / 2
        to_come = moved * (slowest / (1 - slowest) if slowest > 0.2 else 0.25)
        # A fit that uses most degrees of freedom may be creeping through a bottleneck, so it gets longer.
        spare = 1 - variance / (noise * m)
        allowed = tolerance * error * (1.0 if spare > 0.4 else 0.01 + 6.2 * spare * spare * (spare > 0))

        waited = past[PATIENCE] + 1
        if noise < 0.97 * past[MARK]:
            past[MARK], past[LEAST_MOVE], waited = noise, math.inf, 0.0
        elif moved < 0.7 * past[LEAST_MOVE] * error:
            past[LEAST_MOVE], waited = moved / error, 0.0
        astray, verdict = not noise < 1.2 * best, RUNNING

        if not error + moved + left < math.inf:
            verdict = FAILED
        elif noise > 1e4 * best and left > 1e6 * least:
            verdict = DIVERGED
        elif left <= least or (noise > 0.75 * last_tau and to_come <= allowed):
            verdict = CONVERGED
        elif waited > _PATIENCE:  # jitter is harmless if it is rounding, or small beside the error
            harmless = left < 400 * least or (moved < 0.015 * error and not astray)
            verdict = CONVERGED if harmless else STALLED
        elif astray and not past[ASTRAY] and best < past[KEPT_TAU]:
            verdict, past[KEPT_TAU] = PAST_BEST, best

        # Steps that grow while tau does not fall are an oscillation, and so is a lasting zigzag in tau.
        rose, turns = noise > last_tau, past[TURNS]  # their number, negative after a fall
        turns = (abs(turns) + 1 if rose == (turns < 0) else 1.0) * (1 if rose else -1)
        if ((turns >= 3 and ratio > 0.6) or (moved > last_change and noise > 0.97 * last_tau)) and pace > 0.3:
            damping[t, 0] = pace = 0.85 * pace
        past[BEST_TAU], past[PATIENCE], past[TURNS] = noise if noise < best else best, waited, turns
        past[LAST_TAU], past[LAST_CHANGE], past[LAST_RATIO] = noise, moved, ratio
        past[ASTRAY] = 1.0 * (astray or verdict == FAILED)
        verdicts[t], gravest, damped = verdict, verdict if verdict > gravest else gravest, damped | (pace < 1)
    return gravest, damped
