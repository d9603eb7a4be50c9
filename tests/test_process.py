"""Living in a host process: threads, forks, caches, interrupts and repeatability."""

import os
import pickle
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import fastamp
from cases import CASES, explicit
from fastamp import operators as ops
from fastamp.kernels import threads

ROOT = Path(__file__).parents[1]


def transform_case(n=2**18):
    case = CASES["dct-1m"](n=n)
    return ops.SubsampledDCT(n, case.structure["rows"], case.structure["signs"]), case.y


def python(code, path=ROOT, **environment):
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, [path, ROOT / "bench"]))} | environment
    command = [sys.executable, "-P", "-c", code]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=240)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_threads_that_share_a_matrix_get_the_serial_answers():
    dense = explicit(m=1000, n=2000, k=200)
    for A, y in transform_case(), (fastamp.prepare(dense.A), dense.y):
        problems = [y * (1 + t) + y.std() * 0.02 * np.sin(t * np.arange(len(y))) for t in range(8)]
        with ThreadPoolExecutor(4) as pool:
            together = list(pool.map(fastamp.recover, [A] * 8, problems))
        assert all(
            np.array_equal(r.x, fastamp.recover(A, y).x) for r, y in zip(together, problems, strict=True)
        )


def test_the_thread_count_and_the_global_random_state_do_not_matter():
    state, dense = pickle.dumps(np.random.get_state()), explicit(m=1000, n=2000, k=200)  # noqa: NPY002
    for A, y in transform_case(), (dense.A, dense.y):
        answers = []
        for count in 1, 3:
            token = threads.limit.set(count)
            answers.append(fastamp.recover(A, y).x)
            threads.limit.reset(token)
        assert np.array_equal(*answers)
    assert pickle.dumps(np.random.get_state()) == state  # noqa: NPY002


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_pool_after_a_large_solve():
    code = """
import multiprocessing, sys, numpy as np, fastamp
from cases import CASES
case = CASES["dct-1m"](n=2**18)
A = fastamp.operators.SubsampledDCT(2**18, case.structure["rows"], case.structure["signs"])
first = fastamp.recover(A, case.y)
with multiprocessing.get_context("fork").Pool(2) as pool:
    for result in pool.starmap(fastamp.recover, [(A, case.y), (fastamp.prepare(A), case.y)]):
        assert np.array_equal(result.x, first.x) and result.prior == first.prior
assert not {"sklearn", "matplotlib", "mpi4py", "cupy", "pyfive", "tqdm"} & set(sys.modules)
"""
    python(code, NUMBA_THREADING_LAYER="workqueue")


SOLVE = """
import numpy as np, fastamp
A = np.random.default_rng(0).standard_normal((200, 300))
print(fastamp.recover(A, A[:, 7], prior=fastamp.BernoulliGaussian()).x.argmax())
"""


def test_an_unwritable_or_damaged_cache(tmp_path):
    shutil.copytree(ROOT / "fastamp", tmp_path / "fastamp", ignore=shutil.ignore_patterns("__pycache__"))
    cache = tmp_path / "cache"
    assert python(SOLVE, tmp_path, NUMBA_CACHE_DIR=str(cache), PYTHONDONTWRITEBYTECODE="1") == "7\n"
    for pattern in "*energy*.nbi", "*combine*.nbc":
        (path,) = cache.rglob(pattern)
        path.write_bytes(path.read_bytes()[:50])
    assert python(SOLVE, tmp_path, NUMBA_CACHE_DIR=str(cache), PYTHONDONTWRITEBYTECODE="1") == "7\n"

    # A file in the place of each cache folder stops even root from writing there.
    for package in list(tmp_path.rglob("__init__.py")):
        (package.parent / "__pycache__").touch()
    nowhere = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(path / "below"))
    assert python(SOLVE, tmp_path, **nowhere) == "7\n"


def test_ctrl_c_ends_a_solve_and_the_next_one_works():
    (A, y), steps = transform_case(), []

    def interrupt(step):
        steps.append(step.n_iter)
        if step.n_iter == 2:
            signal.raise_signal(signal.SIGINT)

    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        fastamp.recover(A, y, callback=interrupt)
    signal.signal(signal.SIGINT, handler)
    assert steps == [1, 2] and fastamp.recover(A, y).converged
