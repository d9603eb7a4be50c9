"""Time and memory of competing solvers."""

import gc
import os
import subprocess
import sys
import tempfile
import time
import tracemalloc
from statistics import median

from fastamp.operators import narrow

_FIRST_SOLVE = """
import numpy as np, fastamp
A = np.random.default_rng(0).standard_normal((100, 200))
fastamp.recover(A, A[:, :15].sum(axis=1) + 0.04 * np.random.default_rng(1).standard_normal(100))
"""


def settle():
    """Wait until the process is idle: after a BLAS call its threads spin, and would slow the next solver."""
    for _ in range(100):
        start = time.process_time()
        time.sleep(0.02)
        if time.process_time() - start < 0.002:
            return


def burst(run, at_least=0.05):
    """Seconds per call. A quick call is repeated, since the first after a pause finds the processor cold."""
    gc.collect()
    settle()
    times = []
    while sum(times) < at_least:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return median(times)


def interleaved(runs, repeats):
    """Each run's median time over rounds in which all take a turn, so that a drift hits all alike."""
    rounds = [{name: burst(run) for name, run in runs.items()} for _ in range(repeats)]
    return {name: median(times[name] for times in rounds) for name in runs}


def traced(run):
    """A call's value, and the peak of what it allocates in Python, NumPy and Numba.

    The scratch space inside BLAS and SciPy's FFT is not seen.
    """
    narrow._kept.clear()  # or the last solve's 16-bit copy would lend its memory unseen
    tracemalloc.start()
    try:
        return run(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def start_up(repeats):
    """Seconds for a new process to import and solve a small problem, with an empty and a warm cache."""
    with tempfile.TemporaryDirectory() as cache:
        times, env = [], os.environ | {"NUMBA_CACHE_DIR": cache}
        for _ in range(1 + repeats):
            start = time.perf_counter()
            subprocess.run([sys.executable, "-c", _FIRST_SOLVE], env=env, check=True)
            times.append(time.perf_counter() - start)
    return times[0], median(times[1:])
