"""The solvers in the talk's figures. To add one, write a function here:

    @solver("Mine", figures=("error", "size"))
    def mine(case):
        return my_solver(case.A, case.y)

It returns the estimate or a fastamp result. One that is tuned with the help of `case.x` returns its best run,
as a function of no arguments, so that the search is not timed.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

import fastamp
import lasso_peers
import plain_sbl
from cases import nmse_db

NOISY = ("error", "size", "tails")


@dataclass(frozen=True)
class Solver:
    solve: Callable
    figures: tuple[str, ...]
    largest_matrix: int  # N
    largest_operator: int


SOLVERS: dict[str, Solver] = {}


def solver(name, figures=NOISY, largest_matrix=2**13, largest_operator=0):
    def register(function):
        SOLVERS[name] = Solver(function, figures, largest_matrix, largest_operator)
        return function

    return register


@solver("fastamp default", ("transitions", "bernoulli", "rates", *NOISY), largest_operator=2**24)
def default(case):
    return fastamp.recover(case.A, case.y)


@solver("EM-BG-AMP", ("transitions", "bernoulli", *NOISY), largest_operator=2**24)
def em_bg_amp(case):
    return fastamp.recover(case.A, case.y, prior=fastamp.BernoulliGaussian(), method="gamp")


@solver("genie BG-AMP", ("transitions", "error"))
def genie(case):
    """Told the noise variance, and the rate, mean and variance of the non-zeros. Signs are not Gaussian, so
    for them this is not the true prior."""
    active = case.x[case.x != 0]
    prior = fastamp.BernoulliGaussian(len(active) / len(case.x), active.mean(), active.var())
    return fastamp.recover(case.A, case.y, prior=prior, noise_var=case.noise_var, method="gamp")


@solver("EM-GM-AMP", ("tails",))
def em_gm_amp(case):
    return fastamp.recover(case.A, case.y, prior=fastamp.GaussianMixture(components=3), method="gamp")


@solver("genie LASSO", largest_operator=2**20)
def lasso(case):
    """scikit-learn, or PyLops' FISTA on an operator, at the penalty with the lowest true error."""
    stored, prepared = isinstance(case.A, np.ndarray), fastamp.prepare(case.A)
    errors, penalties = [], abs(case.A.T @ case.y).max() * np.geomspace(0.5, 1e-3, 19)
    for penalty in penalties:
        errors.append(nmse_db(fastamp.lasso(prepared, case.y, penalty).x, case.x))
        if len(errors) > 1 and errors[-1] > errors[-2] - 0.01:
            break
    peer = lasso_peers.with_sklearn if stored else lasso_peers.with_pylops
    return partial(peer, case.A, case.y, penalties[np.argmin(errors)])


@solver("SBL", largest_matrix=2**11)
def sbl(case):
    return _with_best_noise(partial(plain_sbl.sbl, tol=3e-3), case)


@solver("BCS", largest_matrix=2**11)
def bcs(case):
    return _with_best_noise(partial(plain_sbl.bcs, tol=0.1), case)


def _with_best_noise(method, case):
    """Both overfit with the true noise variance or a learned one, so each gets a multiple."""
    runs = [partial(method, case.A, case.y, noise_var=factor * case.noise_var) for factor in (8, 40)]
    return min(runs, key=lambda run: nmse_db(run(), case.x))


@solver("SL0", largest_matrix=2**12, largest_operator=2**20)
def sl0(case):
    """Stopped at the width with the lowest true error."""
    errors = [nmse_db(x, case.x) for x in _smoothed_l0(case.A, case.y, 45)]

    def run():
        *_, x = _smoothed_l0(case.A, case.y, 1 + np.argmin(errors))
        return x

    return run


def _smoothed_l0(A, y, widths):
    """Mohimani, Babaie-Zadeh and Jutten: descend on a smoothed count of non-zeros, and project onto A x = y.

    Yields an estimate for each ever smaller width. Small entries only fit the noise, so they are faded out.
    An operator must have orthonormal rows.
    """
    inverse = A.T @ np.linalg.inv(A @ A.T) if isinstance(A, np.ndarray) else A.T
    x = inverse @ y
    for width in 2 * abs(x).max() * 0.85 ** np.arange(widths):
        for _ in range(3):
            x = x - 2 * x * np.exp(-0.5 * (x / width) ** 2)
            x -= inverse @ (A @ x - y)
        yield x * -np.expm1(-0.5 * (x / width) ** 2)
