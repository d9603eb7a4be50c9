"""`AMPRegressor` beside scikit-learn's `LassoCV`, by five-fold cross-validated R^2.

    python bench/tables.py            # the bundled tables, with polynomial features, raw and standardised
    python bench/tables.py --wide     # wide sparse problems, with the time of one fit

R^2 is the mean over eight shuffles of the rows, and the range of the lead over them shows how much is chance.
The target on the tables is to be no more than 0.01 below LassoCV. On wide problems it is to be above it,
and five times faster.
"""

import argparse
import itertools
import time
import warnings

import numpy as np
from sklearn import datasets
from sklearn.linear_model import LassoCV
from sklearn.model_selection import KFold, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler

from fastamp.sklearn import AMPRegressor


def first_column(load):
    """A classification table, as the regression of its first measurement on the others."""
    X = load().data
    return X[:, 1:], X[:, 0]


def linnerud(target):
    X, Y = datasets.load_linnerud(return_X_y=True)
    return X, Y[:, target]


TABLES = {
    "diabetes": (lambda: datasets.load_diabetes(return_X_y=True), 3),
    "diabetes-unscaled": (lambda: datasets.load_diabetes(return_X_y=True, scaled=False), 3),
    "linnerud-weight": (lambda: linnerud(0), 3),
    "linnerud-waist": (lambda: linnerud(1), 3),
    "linnerud-pulse": (lambda: linnerud(2), 3),
    "iris": (lambda: first_column(datasets.load_iris), 3),
    "wine": (lambda: first_column(datasets.load_wine), 2),
}
WIDE = [(100, 1000, 10), (200, 2000, 20), (500, 5000, 50)]


def score(model, X, y, degree=1, standardise=False, seed=0):
    """The mean R^2 over the folds, and the seconds of one fit."""
    steps = [PolynomialFeatures(degree, include_bias=False), *[StandardScaler()] * standardise, model]
    folds = cross_validate(make_pipeline(*steps), X, y, cv=KFold(5, shuffle=True, random_state=seed))
    return folds["test_score"].mean(), np.median(folds["fit_time"])


def tables(names, shuffles):
    print(
        f"{'table':19}{'degree':>7}{'features':>14}{'LassoCV':>9}{'fastamp':>9}{'range of the lead':>20}"
        f"{'times faster':>14}"
    )
    for name in names:
        load, highest = TABLES[name]
        for degree, standardise in itertools.product(range(1, highest + 1), (False, True)):
            (theirs, slow), (ours, fast) = (
                np.transpose([score(model, *load(), degree, standardise, seed) for seed in range(shuffles)])
                for model in (LassoCV(), AMPRegressor())
            )
            lead = ours - theirs
            print(
                f"{name:19}{degree:7}{'standardised' if standardise else 'raw':>14}{theirs.mean():9.3f}"
                f"{ours.mean():9.3f}{lead.min():+11.3f}{lead.max():+9.3f}{np.median(slow / fast):14.1f}"
                f"{'  MISSED' * bool(lead.mean() < -0.01)}"
            )


def wide():
    print(
        f"{'samples':>8}{'features':>9}{'active':>7}{'LassoCV':>9}{'fastamp':>9}{'seconds':>16}{'ratio':>7}"
    )
    for m, n, k in WIDE:
        X, y = datasets.make_regression(m + 1000, n, n_informative=k, noise=30, bias=100, random_state=0)
        AMPRegressor().fit(X[:m], y[:m])  # loads the compiled loops
        scores, seconds = [], []
        for model in LassoCV(), AMPRegressor():
            start = time.perf_counter()
            model.fit(X[:m], y[:m])
            seconds.append(time.perf_counter() - start)
            scores.append(model.score(X[m:], y[m:]))
        missed = scores[1] <= scores[0] or seconds[0] < 5 * seconds[1]
        print(
            f"{m:8}{n:9}{k:7}{scores[0]:9.3f}{scores[1]:9.3f}{seconds[0]:8.3f}{seconds[1]:8.3f}"
            f"{seconds[0] / seconds[1]:7.0f}{'  MISSED' * bool(missed)}"
        )


def main(argv=None):
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("names", nargs="*", choices=TABLES, metavar="TABLE", help=", ".join(TABLES))
    parser.add_argument("--wide", action="store_true", help="the wide problems, scored on 1000 new samples")
    parser.add_argument("--shuffles", type=int, default=8, help="of the rows, for the tables (default: 8)")
    args = parser.parse_args(argv)
    with warnings.catch_warnings(action="ignore"):  # LassoCV seldom converges on polynomial features
        wide() if args.wide else tables(args.names or TABLES, args.shuffles)


if __name__ == "__main__":
    main()
