"""The error of `fastamp.recover(A, y)`, with no options, on the problems of cases.py.

    python bench/accuracy.py                  # medians over seeds 0 to 9, beside the peers
    python bench/accuracy.py --bg             # with prior=BernoulliGaussian(), beside the toolbox's EM-BG
    python bench/accuracy.py --outliers       # 100 fresh seeds: runs 10 dB or more above the median
    python bench/accuracy.py --calibration    # 50 seeds: are x_var and support_prob right?

Errors are 10 log10(|estimate - x|^2 / |x|^2). peers.csv holds the peers' medians over seeds 0 to 9.
"Oracle" is least squares on the true support. "LASSO" has the penalty with the lowest true error. "Toolbox"
is GAMPmatlab in Octave 7.3, in each of its modes: EM-BG, EM-GM, EM-GM for heavy tails, and EM-VAMP.
"""

__lazy_modules__ = ["lasso_peers"]

import argparse
import csv
import time
import warnings
from pathlib import Path

import numpy as np
from scipy.stats import binomtest

import fastamp
import lasso_peers
from cases import CASES, nmse_db

with Path(__file__).with_name("peers.csv").open() as file:
    PEERS = {row["case"]: row for row in csv.DictReader(file)}
SPARSE = [name for name, row in PEERS.items() if row["oracle"]]
NOISY_GAUSSIAN = [
    name
    for name in SPARSE
    if PEERS[name]["table"] == "general" and not name.startswith(("br-", "bernoulli-", "noiseless"))
]


def solves(name, seeds, **options):
    for seed in seeds:
        case = CASES[name](seed=seed)
        start = time.perf_counter()
        result = fastamp.recover(case.A, case.y, **options)
        yield case, result, time.perf_counter() - start


def table(names, seeds):
    print(
        f"{'case':15}{'oracle':>7}{'LASSO':>7}  {'toolbox: BG / GM / heavy / VAMP':32}{'target':>7}"
        f"{'fastamp':>9}{'worst':>8}{'converged':>11}{'ms':>7}  method"
    )
    for name in names:
        row = PEERS[name]
        runs = [(nmse_db(r.x, c.x), r.converged, s, r.method) for c, r, s in solves(name, seeds)]
        errors, converged, seconds, methods = zip(*runs, strict=True)
        modes = [row[f"toolbox_{mode}"] for mode in ("bg", "gm", "heavy", "vamp")]
        toolbox = " / ".join(modes) if all(modes) else f"{row['toolbox_best']} at best"
        missed = np.median(errors) > float(row["target"])
        print(
            f"{name:15}{row['oracle']:>7}{row['lasso']:>7}  {toolbox:32}{row['target']:>7}"
            f"{np.median(errors):9.2f}{max(errors):8.1f}{f'{sum(converged)}/{len(seeds)}':>11}"
            f"{1e3 * np.median(seconds):7.1f}  {'+'.join(np.unique(methods))}{'  MISSED' * bool(missed)}"
        )
        yield missed


def bg(names, seeds):
    """The Bernoulli-Gaussian prior must come within 0.5 dB of the toolbox's EM-BG mode."""
    print(f"{'case':15}{'toolbox':>8}{'fastamp':>9}")
    for name in names:
        runs, theirs = solves(name, seeds, prior=fastamp.BernoulliGaussian()), PEERS[name]["toolbox_bg"]
        ours = np.median([nmse_db(r.x, c.x) for c, r, _ in runs])
        missed = bool(theirs and ours > float(theirs) + 0.5)
        print(f"{name:15}{theirs:>8}{ours:9.2f}{'  MISSED' * missed}")
        yield missed


def outliers(names, seeds):
    """No outlier may be worse than the best LASSO and yet say that it converged."""
    print(f"{'case':15}{'median':>8}{'worst':>8}{'not converged':>15}{'outliers':>10}{'misleading':>12}")
    for name in names:
        runs = [(nmse_db(r.x, c.x), r.status, r.method) for c, r, _ in solves(name, seeds)]
        errors, statuses, _ = zip(*runs, strict=True)
        lines, misleading = [], 0
        for seed, (error, status, method) in zip(seeds, runs, strict=True):
            if error >= np.median(errors) + 10:
                lasso = lasso_peers.best_error(CASES[name](seed=seed))
                bad = error > lasso and status == "converged"
                misleading += bad
                lines.append(
                    f"    seed {seed}: {error:.1f}, LASSO {lasso:.1f}; {method}, {status}{'  MISSED' * bad}"
                )
        unsettled = len(seeds) - statuses.count("converged")
        print(
            f"{name:15}{np.median(errors):8.1f}{max(errors):8.1f}{unsettled:15}{len(lines):10}{misleading:12}"
        )
        print(*lines, sep="\n", end="\n" * bool(lines))
        yield misleading > 0


def calibration(names, seeds):
    """x_var must sum to within 1.5 dB of the squared error, and support_prob be within 0.1 of the truth."""
    print(
        f"{'case':15}{'x_var / error':>14}   by fifths of support_prob: its mean / the share active (count)"
    )
    pooled = []
    for name in names:
        runs = [
            (r.x_var, np.abs(r.x - c.x) ** 2, r.support_prob, c.x != 0) for c, r, _ in solves(name, seeds)
        ]
        variance, error, probability, active = map(np.concatenate, zip(*runs, strict=True))
        excess, (cells, chance) = 10 * np.log10(variance.sum() / error.sum()), fifths(probability, active)
        missed = chance is not None or not abs(excess) <= 1.5
        verdict = "MISSED" * missed + ("" if chance is None else f" (p = {chance:.2f})")
        print(f"{name:15}{excess:+11.2f} dB  ", *cells, verdict)
        pooled.append((probability, active))
        yield missed
    # One case has so few doubtful entries that chance alone can move their share by 0.1.
    print(f"{'all together':31}", *fifths(*map(np.concatenate, zip(*pooled, strict=True)))[0])


def fifths(probability, active):
    """A table's cells, and for the worst claim that is off by over 0.1, how often chance would do that."""
    cells, chances = [], []
    for inside in np.minimum(5 * probability, 4).astype(int) == np.arange(5)[:, None]:
        if not inside.any():
            cells.append("none")
            continue
        claimed, share = probability[inside].mean(), active[inside].mean()
        cells.append(f"{claimed:.2f}/{share:.2f} ({inside.sum()})")
        if abs(claimed - share) > 0.1:
            chances.append(binomtest(active[inside].sum(), inside.sum(), claimed).pvalue)
    return [f"{cell:18}" for cell in cells], min(chances, default=None)


def main(argv=None):
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("names", nargs="*", choices=PEERS, metavar="CASE", help=", ".join(PEERS))
    modes = parser.add_mutually_exclusive_group()
    modes.add_argument("--bg", action="store_true", help=bg.__doc__)
    modes.add_argument("--outliers", action="store_true", help=outliers.__doc__)
    modes.add_argument("--calibration", action="store_true", help=calibration.__doc__)
    parser.add_argument("--seeds", type=int, help="how many seeds, in place of the mode's own number")
    parser.add_argument("--first-seed", type=int, help="the first of them")
    args = parser.parse_args(argv)

    report, names, first, count = table, PEERS, 0, 10
    if args.bg:
        report, names = bg, [name for name, row in PEERS.items() if row["toolbox_bg"]]
    elif args.outliers:
        report, names, first, count = outliers, SPARSE, 1000, 100
    elif args.calibration:
        report, names, first, count = calibration, NOISY_GAUSSIAN, 0, 50
    names = args.names or names
    first = first if args.first_seed is None else args.first_seed
    with warnings.catch_warnings(action="ignore"):  # the tables count the runs that do not converge
        verdicts = list(report(names, range(first, first + (args.seeds or count))))
    missed = [name for name, verdict in zip(names, verdicts, strict=True) if verdict]
    print(f"\nMissed: {', '.join(missed)}" if missed else "\nEvery target is met.")


if __name__ == "__main__":
    main()
