"""Redraw the figures of Vila and Schniter's EM-BG-AMP talk (Asilomar 2011), and print their numbers.

    python bench/talk.py                    # about ten minutes on two cores
    python bench/talk.py --full             # hours
    python bench/talk.py error tails        # some of the figures
    python bench/talk.py rates              # the default call's recovery rates near the limits, 200 seeds

Every finished trial is kept, so an interrupted run resumes. To add a solver, see rivals.py.
"""

import argparse
import shelve
from pathlib import Path

from joblib import Parallel, delayed
from tqdm import tqdm

import talk_figures
from rivals import SOLVERS
from talk_trials import jobs, perform

FIGURES = ["transitions", "error", "size", "tails", "bernoulli"]


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("figures", nargs="*", choices=[*FIGURES, "rates"], help="by default all but rates")
    parser.add_argument("--full", action="store_true", help="finer grids and 10 to 20 times the trials")
    parser.add_argument("--solvers", nargs="+", choices=SOLVERS, default=SOLVERS, help="run only these")
    parser.add_argument("--redo", action="store_true", help="run them again, as after a change to one")
    parser.add_argument("--jobs", type=int, default=-1, help="processes; by default one per core")
    parser.add_argument("--out", type=Path, default=Path(__file__).parent / "results", help="the folder")
    options = parser.parse_args(arguments)

    options.out.mkdir(parents=True, exist_ok=True)
    with shelve.open(options.out / "talk.db") as store:
        for figure in options.figures or FIGURES:
            every = jobs(figure, options.full)
            chosen = [job for job in every if job.solver in options.solvers]
            if options.redo:
                for job in chosen:
                    store.pop(repr(job), None)
            left = [job for job in chosen if repr(job) not in store]
            # A timing has the machine to itself.
            pool = Parallel(1 if figure == "size" else options.jobs, return_as="generator_unordered")
            finished = pool(delayed(perform)(job) for job in left)
            for job, measured in tqdm(finished, figure, len(chosen), initial=len(chosen) - len(left)):
                store[repr(job)] = measured

            results = {job: store[repr(job)] for job in every if repr(job) in store}
            if drawing := getattr(talk_figures, figure)(results):
                drawing.savefig(path := options.out / f"{figure}.png", dpi=90)
                print(f"\nWrote {path}")


if __name__ == "__main__":
    main()
