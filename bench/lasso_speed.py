"""Time `fastamp.lasso` beside scikit-learn and skglm, on real dense cases.

    python bench/lasso_speed.py [CASE ...]

In brackets is each answer's distance from the exact minimiser. The peers run at loose, everyday tolerances.
"""

import sys
import warnings
from functools import partial

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import Lasso

import fastamp
from cases import CASES, nmse_db
from lasso_peers import good_penalty, with_skglm, with_sklearn
from measure import interleaved

SOLVERS = {
    "fastamp": lambda A, y, alpha: fastamp.lasso(A, y, alpha).x,
    "scikit-learn": with_sklearn,
    "skglm": lambda A, y, alpha: np.apply_along_axis(lambda column: with_skglm(A, column, alpha), 0, y),
}


def main(names):
    warnings.simplefilter("ignore", ConvergenceWarning)
    print(f"| Case | {' | '.join(SOLVERS)} |\n" + "|---" * (1 + len(SOLVERS)) + "|")
    for name in names:
        case = CASES[name](0)
        A, y, alpha = case.A, case.y, good_penalty(case, np.vdot(case.A, case.A))
        exact = Lasso(alpha / len(A), fit_intercept=False, tol=1e-11, max_iter=10**6).fit(A, y).coef_.T
        runs = {solver: partial(solve, A, y, alpha) for solver, solve in SOLVERS.items()}
        errors = {solver: nmse_db(run(), exact) for solver, run in runs.items()}
        times = interleaved(runs, repeats=3 if y.size < 5000 else 1)
        cells = [f"{1e3 * times[solver]:.1f} ms ({errors[solver]:.0f} dB)" for solver in runs]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:] or ["small", "dense-1k", "correlated", "mean", "batch-256", "dense-10k"])
