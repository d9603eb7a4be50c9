"""One single-threaded rank beside two, on the same two-product path: `python bench/mpi.py`.

Each run also streams its share of A once, which shows how far memory bandwidth itself scales.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

M, N, K = 6000, 12_000, 1200


def rank() -> None:
    from mpi4py import MPI

    import fastamp
    from fastamp.solver.prepared import Prepared
    from fastamp.solver.sharded import Sharded
    from fastamp.solver.world import ALONE

    comm = MPI.COMM_WORLD

    def problem(m: int, n: int) -> tuple[np.ndarray, ...]:
        rng = np.random.default_rng(comm.rank)
        A = rng.standard_normal((m, n // comm.size))
        x = rng.standard_normal(A.shape[1]) * (rng.random(A.shape[1]) < K / N)
        y = comm.allreduce(A @ x)
        return A, x, y + y.std() * 10 ** (-25 / 20) * np.random.default_rng(99).standard_normal(m)

    def solve(A: np.ndarray, y: np.ndarray) -> fastamp.Result:
        # Alone, the solver would switch to its one-sweep path, which is not what is being scaled.
        matrix = (
            Sharded(Prepared(fastamp.operators.as_operator(A), batch=True), ALONE) if comm.size == 1 else A
        )
        return fastamp.recover(matrix, y, comm=comm)

    def timed(job: object) -> float:
        times = []
        for _ in range(3):
            comm.Barrier()
            start = time.perf_counter()
            job()
            times.append(comm.allreduce(time.perf_counter() - start, MPI.MAX))
        return min(times)

    def megabytes() -> float:
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)

    solve(*problem(600, 1200)[::2])  # loads the kernels
    before = megabytes()
    A, x, y = problem(M, N)
    result = solve(A, y)
    error = comm.allreduce(np.sum((result.x - x) ** 2)) / comm.allreduce(x @ x)
    figures = {
        "seconds": timed(lambda: solve(A, y)),
        "iterations": result.n_iter,
        "error": 10 * np.log10(error),
    }
    figures |= {"stream": timed(lambda: A @ x), "memory": megabytes() - before}
    if comm.rank == 0:
        print(json.dumps(figures))


def main() -> None:
    environment = os.environ | dict.fromkeys(["OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS"], "1")
    environment["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    runs = []
    print("ranks  seconds  iterations  error dB  MB per rank  GB/s of A @ x")
    for ranks in 1, 2:
        command = ["mpiexec", "-n", str(ranks), sys.executable, __file__, "--rank"]
        runs.append(run := json.loads(subprocess.check_output(command, env=environment)))
        run["bandwidth"] = 8e-9 * M * N / run["stream"]
        row = "{:5} {seconds:8.2f} {iterations:11} {error:9.1f} {memory:12.0f} {bandwidth:14.1f}"
        print(row.format(ranks, **run))
    one, two = (run["seconds"] / run["iterations"] for run in runs)
    streaming = runs[0]["stream"] / runs[1]["stream"]
    print(f"speed-up per iteration {one / two:.2f} (target 1.6); of streaming alone {streaming:.2f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rank", action="store_true", help=argparse.SUPPRESS)
    rank() if parser.parse_args().rank else main()
