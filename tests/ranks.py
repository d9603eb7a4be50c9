"""What each rank runs for test_mpi.py. Any failed assertion aborts them all."""

import sys

import numpy as np
import pytest
import scipy.sparse
import threadpoolctl
from mpi4py import MPI
from scipy.sparse.linalg import LinearOperator

import fastamp
from cases import CASES, explicit, nmse_db
from fastamp import recover
from fastamp.kernels import threads
from problems import foreign

comm = MPI.COMM_WORLD
SIZE = {"m": 200, "n": 400, "k": 30, "snr_db": 30}


def own(n, cuts=(0.17, 0.7)):
    """An uneven split."""
    edges = [0, *(int(n * cut) for cut in cuts[: comm.size - 1]), n]
    return slice(*edges[comm.rank : comm.rank + 2])


def compare(case, form=np.asarray, cuts=(0.17, 0.7), y=None, groups=None, **options):
    y, part = case.y if y is None else y, own(len(case.x), cuts)
    alone = recover(form(case.A), y, groups=groups, **options)
    shared = recover(
        form(case.A[:, part]), y, groups=None if groups is None else groups[part], comm=comm, **options
    )
    assert len(shared.x) == part.stop - part.start and np.all(shared.method == alone.method), (shared, alone)
    x = np.concatenate(comm.allgather(shared.x))
    assert abs(nmse_db(x, case.x) - nmse_db(alone.x, case.x)) < 0.1, (options, nmse_db(x, case.x))


def solves():
    for kind in "iid", "mean", "cond-1e1", "column-scaled":
        compare(explicit(a=kind, **SIZE))
    compare(explicit(a="complex", x="complex", **SIZE))
    compare(explicit(a="complex", x="complex", **SIZE), method="vamp")
    compare(explicit(a="complex", **SIZE), real=True)
    compare(explicit(x="br", columns=3, **SIZE))
    compare(explicit(**SIZE | {"m": 500}), method="vamp")
    compare(explicit(**SIZE), cuts=(0, 0.5))
    compare(explicit(**SIZE), form=scipy.sparse.csr_array)
    compare(explicit(a="cond-1e1", **SIZE), form=foreign)
    compare(explicit(**SIZE), groups=np.arange(400) // 150, weights=np.arange(200) > 5)
    case = explicit(**SIZE)
    compare(case, y=case.y + 5 * (np.arange(200) % 25 == 0), channel=fastamp.Outliers())


def failures():
    case, last = explicit(**SIZE), comm.rank == comm.size - 1
    A, calls = case.A[:, own(400)], iter(range(1000))

    def breaks(x):
        if last and next(calls) == 8:
            raise KeyError("the disk is gone")
        return A @ x

    for arguments, error, message in [
        ({"A": A * np.nan if last else A}, ValueError, "on rank .: A must be finite"),
        ({"A": A[1:] if last else A}, ValueError, "on rank .: y has 200 rows"),
        ({"y": case.y + last}, ValueError, "y must be the same on every rank"),
        ({"prior": fastamp.BernoulliGaussian(0.1 + 1e-9 * last)}, ValueError, "prior must be the same"),
        ({"method": "sbl"}, ValueError, "cannot be combined with comm"),
        ({"A": LinearOperator(A.shape, breaks, A.T.dot, dtype=float)}, RuntimeError, "the disk is gone"),
        ({"callback": lambda step: step.n_iter == 3 and last and 1 / 0}, RuntimeError, "ZeroDivisionError"),
    ]:
        with pytest.raises(error, match=message):
            recover(**{"A": A, "y": case.y} | arguments, comm=comm)

    blur = CASES["blur"]()
    with pytest.warns(fastamp.ConvergenceWarning):  # the search that it needs cannot be sharded
        assert not recover(blur.A[:, own(200)], blur.y, comm=comm).converged

    def stop(step):
        used = max(threads.limit.get(), *(pool["num_threads"] for pool in threadpoolctl.threadpool_info()))
        assert used == 1 or used * comm.size <= threads.os.cpu_count()
        return last and step.n_iter == 2

    result = recover(A, case.y, callback=stop, comm=comm)
    assert (result.status, result.n_iter) == ("stopped", 2)
    assert recover(A, case.y, comm=comm).converged


{"solves": solves, "failures": failures}[sys.argv[1]]()
