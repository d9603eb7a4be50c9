"""Time whole solves beside baseline.py and the packaged LASSO solvers.

    python bench/speed.py                          # the six main cases, and start-up
    python bench/speed.py dct-64k --neighbours     # one case, and the sizes around it
    python bench/speed.py wide --threads 1         # other types, layouts, operators and hard matrices

Peak memory leaves out the scratch space of BLAS and SciPy's FFT. The floor is the products alone, in single
precision, for the iterations taken. The ratio is the reference's time over the solver's. A target is met at
that ratio or more, with an error at most 0.2 dB above the reference's.
"""

__lazy_modules__ = ["lasso_peers"]

import argparse
import os
import platform
import warnings
from functools import partial

import numpy as np
import scipy.sparse
from scipy.sparse.linalg import aslinearoperator
from threadpoolctl import threadpool_limits

import fastamp
import lasso_peers
from baseline import em_bg_amp
from cases import nmse_db
from fastamp.kernels import threads
from floors import floor
from measure import interleaved, start_up, traced
from workloads import MAIN, NEIGHBOURS, WIDE

OURS = ("fastamp, BG prior", "fastamp, default")


def peers(case, reference, lasso):
    """The reference first, then the LASSO solvers that take this kind of problem."""
    A, y = case.A, case.y
    if reference == "LassoCV":
        if scipy.sparse.issparse(A):
            A = scipy.sparse.csc_array(scipy.sparse.csc_matrix(A.toarray()))  # with 32-bit indices
        return {reference: partial(lasso_peers.with_cross_validation, A, y)}
    if isinstance(A, np.ndarray):
        frobenius_sq = np.vdot(A, A).real
        runs = {reference: partial(em_bg_amp, A, y)}
    else:
        frobenius_sq = A.power(2).sum() if scipy.sparse.issparse(A) else len(y)  # orthonormal rows
        runs = {reference: partial(em_bg_amp, aslinearoperator(A), y, frobenius_sq)}
    if not lasso:
        return runs
    penalty = lasso_peers.good_penalty(case, frobenius_sq)
    if case.structure and y.ndim == 1:
        runs["PyLops FISTA"] = partial(lasso_peers.with_pylops, A, y, penalty)
    elif not case.structure and not np.iscomplexobj(y):
        columns = A.tocsc() if scipy.sparse.issparse(A) else np.asfortranarray(A)  # their fast layout
        runs["scikit-learn Lasso"] = partial(lasso_peers.with_sklearn, columns, y, penalty)
        if y.ndim == 1:
            runs["skglm Lasso"] = partial(lasso_peers.with_skglm, columns, y, penalty)
    return runs


def compare(name, workload, args):
    """Print one case's rows, and return the targets that it misses."""
    case = workload.build()
    A, y = workload.inputs(case)
    runs = peers(case, workload.reference, not args.no_lasso)
    runs[OURS[0]] = partial(fastamp.recover, A, y, prior=fastamp.BernoulliGaussian())
    runs[OURS[1]] = partial(fastamp.recover, A, y)
    for run in runs.values():
        run()  # compiles, and plans the transforms
    first = {solver: traced(run) for solver, run in runs.items()}
    seconds = interleaved(runs, args.repeats)
    once, each, cause = floor(case, args.threads)

    print(f"\n{name:22}{'time':>11}{'ratio':>9}{'error':>11}{'peak memory':>14}  target")
    allowed = nmse_db(first[workload.reference][0], case.x) + 0.2
    missed = []
    for solver, (value, peak) in first.items():
        ratio = seconds[workload.reference] / seconds[solver]
        error = nmse_db(value.x if solver in OURS else value, case.x)
        row = f"  {solver:20}{1e3 * seconds[solver]:8.2f} ms{ratio:8.2f}x{error:8.2f} dB{peak / 1e6:11.1f} MB"
        if solver in OURS:
            target = workload.targets[OURS.index(solver)]
            faults = ["time"] * (ratio < target) + ["error"] * (error > allowed)
            faults += ["convergence"] * (not np.all(value.converged))
            verdict = f"MISSED on {' and '.join(faults)}" if faults else "met"
            missed += [f"{name} ({solver})"] * bool(faults)
            iterations = np.mean(value.n_iter)
            row += (
                f"  {target:g}x {verdict}; {'+'.join(np.unique(value.method))}, {iterations:.3g} iterations"
            )
            if workload.reference != "LassoCV":
                least = once + iterations * each
                row += f"; {seconds[solver] / least:.1f}x the floor of {1e3 * least:.3g} ms ({cause})"
        print(row, flush=True)
    return missed


def main(argv=None):
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    sets = {"main": MAIN, "wide": WIDE}
    known = MAIN | WIDE | {name: w for nearby in NEIGHBOURS.values() for name, w in nearby.items()}
    names = [*sets, "start-up", *known]
    parser.add_argument("names", nargs="*", choices=names, metavar="NAME", help=", ".join(names))
    parser.add_argument("--neighbours", action="store_true", help="add the sizes around each main case")
    parser.add_argument("--no-lasso", action="store_true", help="skip the LASSO solvers, unless as reference")
    parser.add_argument("--repeats", type=int, default=5, help="rounds of timing (default: 5)")
    parser.add_argument("--threads", type=int, default=threads.limit.get(), help="for BLAS and the kernels")
    args = parser.parse_args(argv)

    names = [name for given in args.names or ["main", "start-up"] for name in sets.get(given, [given])]
    if args.neighbours:
        names = [name for given in names for name in (given, *NEIGHBOURS.get(given, ()))]
    print(
        f"{platform.machine()}, {args.threads} threads on {os.cpu_count()} cores; "
        f"Python {platform.python_version()}, NumPy {np.__version__}, SciPy {scipy.__version__}"
    )
    missed = []
    token = threads.limit.set(args.threads)
    # A peer that does not converge shows in its error, and fastamp in its row.
    with threadpool_limits(args.threads), warnings.catch_warnings(action="ignore"):
        for name in names:
            if name != "start-up":
                missed += compare(name, known[name], args)
                continue
            print("\nimport and a first small solve")
            for cache, seconds, target in zip(("empty", "warm"), start_up(args.repeats), (5, 1), strict=True):
                verdict = "met" if seconds <= target else "MISSED"
                print(f"  {cache + ' cache':20}{seconds:9.2f} s  {target} s {verdict}")
                missed += [f"start-up ({cache} cache)"] * (seconds > target)
    threads.limit.reset(token)
    print(f"\nMissed: {', '.join(missed)}" if missed else "\nEvery target is met.")


if __name__ == "__main__":
    main()
