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
        past, noise, moved, verdict = (
            memory[t],
            tau[t, 0],
            change[t, 0] / (damping[t, 0] * damping[t, 0]),
            RUNNING,
        )
        error = x_var[t, 0] + noise  # never below one coefficient's, so an empty x can settle too
        # Squared steps shrink by a steady ratio, and their sum to come is the error still to be removed.
        ratio = moved / past[LAST_CHANGE] if moved < 0.98 * past[LAST_CHANGE] else 0.98
        slowest = ratio if ratio > past[LAST_RATIO] else (ratio + past[LAST_RATIO]) / 2
        to_come = moved * (slowest / (1 - slowest) if slowest > 0.2 else 0.25)
        # A fit that uses most degrees of freedom may be creeping through a bottleneck, so it gets longer.
        spare = 1 - x_var[t, 0] / (noise * m)
        allowed = tolerance * error * (1.0 if spare > 0.4 else 0.01 + 6.2 * spare * spare * (spare > 0))

        past[PATIENCE] += 1
        if noise < 0.97 * past[MARK]:
            past[MARK], past[PATIENCE], past[LEAST_MOVE] = noise, 0, math.inf
        elif moved < 0.7 * past[LEAST_MOVE] * error:
            past[LEAST_MOVE], past[PATIENCE] = moved / error, 0
        astray = not noise < 1.2 * past[BEST_TAU]

        if not error + moved + residual[t, 0] < math.inf:
            verdict = FAILED
        elif noise > 1e4 * past[BEST_TAU] and residual[t, 0] > 1e6 * floor[t, 0]:
            verdict = DIVERGED
        elif residual[t, 0] <= floor[t, 0] or (noise > 0.75 * past[LAST_TAU] and to_come <= allowed):
            verdict = CONVERGED
        elif past[PATIENCE] > _PATIENCE:  # jitter is harmless if it is rounding, or small beside the error
            harmless = residual[t, 0] < 400 * floor[t, 0] or (moved < 0.015 * error and not astray)
            verdict = CONVERGED if harmless else STALLED
        elif astray and not past[ASTRAY] and past[BEST_TAU] < past[KEPT_TAU]:
            verdict, past[KEPT_TAU] = PAST_BEST, past[BEST_TAU]

        past[BEST_TAU] = noise if noise < past[BEST_TAU] else past[BEST_TAU]
        # Steps that grow while tau does not fall are an oscillation, and so is a lasting zigzag in tau.
        rose, turns = noise > past[LAST_TAU], past[TURNS]
        past[TURNS] = (abs(turns) + 1 if rose == (turns < 0) else 1.0) * (1 if rose else -1)
        zigzag = past[TURNS] >= 3 and ratio > 0.6
        if (zigzag or (moved > past[LAST_CHANGE] and noise > 0.97 * past[LAST_TAU])) and damping[t, 0] > 0.3:
            damping[t, 0] *= 0.85
        damped |= damping[t, 0] < 1
        past[LAST_TAU], past[LAST_CHANGE], past[LAST_RATIO] = noise, moved, ratio
        past[ASTRAY] = 1.0 * (astray or verdict == FAILED)
        verdicts[t], gravest = verdict, verdict if verdict > gravest else gravest
    return gravest, damped
