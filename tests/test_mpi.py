"""Real ranks, started by mpiexec."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import fastamp
from cases import explicit, nmse_db

ROOT = Path(__file__).parents[1]
MPIEXEC = shutil.which("mpiexec", path=os.pathsep.join([str(Path(sys.executable).parent), os.defpath]))
pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="the mpich wheel has no Windows build")


def launch(ranks, *arguments, cwd=None):
    path = os.pathsep.join(map(str, [ROOT, ROOT / "bench", ROOT / "tests"]))
    command = [MPIEXEC, "-n", str(ranks), sys.executable, "-m", *map(str, arguments)]
    environment = os.environ | {"PYTHONPATH": path, "MPIEXEC_TIMEOUT": "240"}
    return subprocess.run(command, env=environment, cwd=cwd, capture_output=True, text=True)


@pytest.mark.parametrize(("ranks", "job"), [(1, "solves"), (2, "solves"), (3, "solves"), (3, "failures")])
def test_ranks(ranks, job):
    done = launch(ranks, "mpi4py", ROOT / "tests" / "ranks.py", job)
    assert done.returncode == 0, done.stderr


def test_the_command_shares_the_columns(tmp_path):
    case = explicit(m=200, n=400, k=30)
    np.save(tmp_path / "A.npy", case.A)
    np.save(tmp_path / "y.npy", case.y)
    done = launch(2, "fastamp", "recover", "A.npy", "y.npy", "-o", "x.npy", cwd=tmp_path)
    assert done.returncode == 0 and done.stdout.count("converged") == 1, done.stderr
    assert nmse_db(np.load(tmp_path / "x.npy"), fastamp.recover(case.A, case.y).x) < -80

    case.A[3, 399] = np.nan
    np.save(tmp_path / "A.npy", case.A)
    done = launch(2, "fastamp", "recover", "A.npy", "y.npy", "-o", "z.npy", cwd=tmp_path)
    assert done.returncode == 2 and done.stderr.count("on rank 1: A must be finite") == 1
    assert not (tmp_path / "z.npy").exists()


def test_the_manual_example(tmp_path):
    (code,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "mpi.md").read_text(), re.DOTALL)
    (tmp_path / "example.py").write_text(code)
    done = launch(2, "mpi4py", "example.py", cwd=tmp_path)
    assert done.returncode == 0 and done.stdout.count("converged") == 2, done.stderr
