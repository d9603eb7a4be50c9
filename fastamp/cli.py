"""The `fastamp` command."""

__lazy_modules__ = ["fastamp.demo", "fastamp.plot"]

import argparse
import os
import sys
import time
import warnings
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

import fastamp
from fastamp.demo import run_demo
from fastamp.extras import require
from fastamp.files.read import Source, read_problem
from fastamp.files.write import FORMATS, check_output, replacing, write_result
from fastamp.plot import draw_recovery, has_screen
from fastamp.result import Result
from fastamp.solver.world import ALONE, Ranks, World

BAD_INPUT, NOT_CONVERGED, INTERRUPTED = 2, 3, 130
_PICTURES = (".png", ".pdf", ".svg")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise ValueError(f"{message} (see {self.prog} --help)")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="fastamp", description=fastamp.__doc__)
    commands = parser.add_subparsers(required=True, metavar="{recover,demo}")
    recover = commands.add_parser(
        "recover",
        help="recover x from A and y in files",
        description="Recover a sparse x from y = A x + noise. Reads .npy, .npz, .mat, Matrix Market and "
        "delimited text. FILE:NAME picks a variable.",
        epilog=f"exit codes: 0 converged, {BAD_INPUT} bad input, {NOT_CONVERGED} written but not converged",
    )
    recover.set_defaults(run=_recover)
    add = recover.add_argument
    add("A", type=Source.parse, help="the M x N matrix")
    add("y", type=Source.parse, nargs="?", help="M values, or M x T for a batch (default: y in A's file)")
    add("-o", "--output", type=Path, metavar="FILE", help="x as .npy or .csv, or everything as .npz or .mat")
    add("--decimal", choices=("point", "comma"), help="the decimal mark of text that does not show its own")
    add("--progress", action=argparse.BooleanOptionalAction, help="a progress bar (default: in a terminal)")
    add("-q", "--quiet", action="store_true", help="print no summary")
    add(
        "--mpi",
        action="store_true",
        help="share A's columns among ranks (default: if mpiexec started several)",
    )

    add = recover.add_argument_group("the model (all chosen from the data unless given)").add_argument
    add("--prior", choices=("bg", "gm"), help="Bernoulli-Gaussian, or Gaussian mixture (the default)")
    add("--components", type=int, metavar="L", help="the mixture's order")
    add("--rate", type=float, help="the share of x that is not zero")
    add("--noise-var", type=float, metavar="VAR", help="the noise variance, in the units of y")
    add("--nonnegative", action="store_true", help="x has no negative entry")
    add("--real", action="store_true", help="x is real, though A or y is complex")
    add("--shared-support", action="store_true", help="the columns of x share one support")
    add("--channel", choices=("one-bit", "outliers"), help="y holds only signs, or has gross errors")
    add("--method", choices=("auto", "gamp", "vamp", "sbl"), help="the algorithm")
    add("--max-iter", type=int, metavar="N", help="a limit on the iterations")

    demo = commands.add_parser("demo", help="recover a picture, then a million unknowns")
    demo.set_defaults(run=_demo)
    for command in (recover, demo):
        command.add_argument(
            "--plot",
            nargs="?",
            const="",
            metavar="FILE",
            help="show plots, or save them as .png, .pdf or .svg",
        )
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command with these arguments, or the process's own, and return its exit code."""
    try:
        args = _parser().parse_args(argv)
        return args.run(args)
    except (ValueError, TypeError, OSError, ImportError, MemoryError) as error:
        _complain("error", str(error) or type(error).__name__)
        return BAD_INPUT
    except KeyboardInterrupt:
        _complain("error", "interrupted")
        return INTERRUPTED


def _complain(kind: str, message: str) -> None:
    if _speaks():
        print(f"fastamp: {kind}: {' '.join(message.split())}", file=sys.stderr)


def _speaks() -> bool:
    """Ranks share their errors, so the first reports for all."""
    return "mpi4py.MPI" not in sys.modules or sys.modules["mpi4py.MPI"].COMM_WORLD.rank == 0


def _recover(args: argparse.Namespace) -> int:
    launched = any(os.environ.get(name, "1") != "1" for name in ("PMI_SIZE", "OMPI_COMM_WORLD_SIZE"))
    comm = require("mpi4py.MPI", "mpi").COMM_WORLD if args.mpi or launched else None
    world = ALONE if comm is None else Ranks(comm)
    with world.together():
        inputs = [source.path for source in (args.A, args.y) if source]
        if args.output and world.rank == 0:
            check_output(args.output, FORMATS, inputs)
        picture = _picture_path(args.plot, inputs) if world.rank == 0 else None
        options = _options(args)
        if world.size > 1 and args.A.path.suffix.lower() != ".npy":
            raise ValueError(
                f"{args.A}: under MPI, A must be a .npy file, so that each rank reads only its columns"
            )
        a, y = read_problem(args.A, args.y, {"point": ".", "comma": ","}.get(args.decimal))

    first, last = (a.shape[1] * rank // world.size for rank in (world.rank, world.rank + 1))
    start = time.perf_counter()
    with warnings.catch_warnings(record=True, action="always", category=fastamp.ConvergenceWarning) as caught:
        result = fastamp.recover(a[:, first:last] if world.size > 1 else a, y, comm=comm, **options)
    seconds = time.perf_counter() - start
    code = 0 if np.all(result.converged) else NOT_CONVERGED
    with world.together():
        result = _gathered(result, world)
        if args.output and world.rank == 0:
            write_result(args.output, result)
    if world.rank > 0:
        return code

    for warning in caught:
        _complain("warning", str(warning.message))
    if not args.quiet:
        print(_summary(a.shape, result, seconds))
        print(f"wrote    {args.output}" if args.output else "wrote    nothing; give -o FILE to keep x")
    if args.plot is not None:
        _present(result.plot(), picture)
    return code


def _gathered(result: Result, world: World) -> Result:
    """The whole of x, for the output file. The solve itself never assembles it."""
    parts = world.gather((result.x, result.x_var, result.support_prob))
    x, x_var, support_prob = map(np.concatenate, zip(*parts, strict=True))
    return replace(result, x=x, x_var=x_var, support_prob=support_prob)


def _demo(args: argparse.Namespace) -> int:
    picture = _picture_path(args.plot, [])
    pictures, results = run_demo()
    if args.plot is not None:
        _present(draw_recovery(pictures, results[0]), picture)
    return 0 if all(result.converged for result in results) else NOT_CONVERGED


def _options(args: argparse.Namespace) -> dict[str, Any]:
    """The keywords for `recover`; what was not asked for is left to its defaults."""
    names = ("noise_var", "method", "max_iter", "nonnegative", "real", "shared_support")
    options = {
        name: value for name in names if (value := getattr(args, name)) is not None and value is not False
    }
    options["progress"] = sys.stderr.isatty() and not args.quiet if args.progress is None else args.progress
    if args.prior == "bg":
        if args.components is not None:
            raise ValueError("--components is for a mixture, not for --prior bg")
        options["prior"] = fastamp.BernoulliGaussian(rate=args.rate)
    elif args.components is not None or args.rate is not None:
        options["prior"] = fastamp.GaussianMixture(components=args.components, rate=args.rate)
    if args.channel:
        options["channel"] = fastamp.OneBit() if args.channel == "one-bit" else fastamp.Outliers()
    return options


def _summary(shape: tuple[int, int], result: Result, seconds: float) -> str:
    def span(values: Any, spec: str) -> str:
        return " to ".join(dict.fromkeys(format(value, spec) for value in (np.min(values), np.max(values))))

    batch = result.x.ndim == 2
    status = (
        f"{np.sum(result.converged)} of {result.x.shape[1]} columns converged" if batch else result.status
    )
    lines = {
        "status": f"{status} ({'+'.join(np.unique(result.method))}, {span(result.n_iter, 'd')} iterations, "
        f"{seconds:.2f} s)",
        "A": f"{shape[0]} x {shape[1]}",
        "active": f"{span(np.sum(result.support_prob > 0.5, axis=0), 'd')} of {shape[1]}",
        "noise": f"variance {span(result.noise_var, '.3g')}",
    }
    if not batch:
        lines["prior"] = repr(result.prior)
    return "\n".join(f"{name:9}{text}" for name, text in lines.items())


def _picture_path(request: str | None, inputs: list[Path]) -> Path | None:
    """Where --plot saves, or None for a window. With no screen it takes a name that is not in use."""
    if request is None or (has_screen() and not request):
        return None
    path, number = Path(request or "fastamp.png"), 1
    while not request and path.exists():
        number += 1
        path = Path(f"fastamp-{number}.png")
    check_output(path, _PICTURES, inputs)
    return path


def _present(figure: Any, path: Path | None) -> None:
    pyplot = require("matplotlib.pyplot", "plot")
    if path is None:
        pyplot.show()
        return
    with replacing(path) as file:
        figure.savefig(file, format=path.suffix[1:].lower())
    pyplot.close(figure)
    print(f"plotted  {path}")
