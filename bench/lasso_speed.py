"""Time `fastamp.lasso` beside scikit-learn and skglm.

    python bench/lasso_speed.py [CASE ...]

The peers run at their default tolerances. The error is the distance from the exact minimiser, in dB.
"""

import sys
import time
import warnings

import numpy as np
import skglm
import sklearn.linear_model

import fastamp
from cases import CASES, nmse_db

SOLVERS = {
    "fastamp": lambda A, y, alpha: fastamp.lasso(A, y, alpha).x,
    "scikit-learn": lambda A, y, alpha: fitted(sklearn.linear_model.Lasso, A, y, alpha),
    "skglm": lambda A, y, alpha: (
        fitted(skglm.Lasso, A, y, alpha)
        if y.ndim == 1
        else np.transpose([fitted(skglm.Lasso, A, column, alpha) for column in y.T])
    ),
}


def fitted(model, A, y, alpha, **options):
    return model(alpha / len(A), fit_intercept=False, **options).fit(A, y).coef_.T


def best_time(solver, *problem):
    """The shortest of the runs that fit into half a second, and at least of two."""
    times = []
    while len(times) < 2 or sum(times) < 0.5:
        start = time.perf_counter()
        x = solver(*problem)
        times.append(time.perf_counter() - start)
    return min(times), x


def main(names):
    warnings.simplefilter("ignore", sklearn.exceptions.ConvergenceWarning)
    print("| Case | " + " | ".join(SOLVERS) + " |\n|---" + "|---" * len(SOLVERS) + "|")
    for name in names:
        case = CASES[name](0)
        A, y = case.A, case.y
        alpha = 1.5 * np.sqrt(case.noise_var * np.mean(A[:100] ** 2) * len(A))  # near the best penalty
        exact = fitted(sklearn.linear_model.Lasso, A, y, alpha, tol=1e-12, max_iter=100_000)
        runs = [best_time(solver, A, y, alpha) for solver in SOLVERS.values()]
        cells = [f"{1e3 * seconds:.2f} ms ({nmse_db(x, exact):.0f} dB)" for seconds, x in runs]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:] or ["small", "dense-1k", "correlated", "batch-256", "dense-10k"])
