"""The processes that share a solve. One process is the case where sums need no exchange."""

import os
import socket
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import numpy as np

from fastamp.extras import require
from fastamp.kernels import threads


class World:
    """A single process."""

    rank, size = 0, 1

    def sum(self, array: np.ndarray) -> np.ndarray:
        """The sum of a contiguous array over the ranks, which may overwrite it."""
        return array

    def gather(self, value: Any) -> list[Any]:
        """Every rank's value, in rank order."""
        return [value]

    def together(self) -> AbstractContextManager[None]:
        """A block in which an exception on any rank is raised on all."""
        return nullcontext()


ALONE = World()

_PAYLOAD = 64  # numbers that travel with a header


class _Elsewhere(BaseException):
    """Another rank has failed."""


class Ranks(World):
    """The ranks of an mpi4py communicator.

    Every exchange opens with a header of fixed size. A rank that has failed sends one too, marked so, which
    is how the others learn of it wherever they are waiting.
    """

    def __init__(self, comm: Any) -> None:
        self.mpi = require("mpi4py.MPI", "mpi")
        if not isinstance(comm, self.mpi.Intracomm):
            raise TypeError(f"comm must be an mpi4py communicator such as MPI.COMM_WORLD, not {comm!r}")
        self.comm, self.rank, self.size = comm, comm.rank, comm.size

    def sum(self, array: np.ndarray) -> np.ndarray:
        flat = array.reshape(-1).view(array.real.dtype)
        if flat.size <= _PAYLOAD:
            flat[:] = self._header(flat.size, flat)[: flat.size]
        else:
            self._header(flat.size)
            self.comm.Allreduce(self.mpi.IN_PLACE, flat)
        return flat.view(array.dtype).reshape(array.shape)

    def gather(self, value: Any) -> list[Any]:
        self._header(-1)
        return self.comm.allgather(value)

    @contextmanager
    def together(self) -> Iterator[None]:
        try:
            with self._own_cores():
                yield
            self._header(-2)
            return
        except _Elsewhere:
            own = None
        except BaseException as error:
            own = error
            self.comm.Allreduce(self.mpi.IN_PLACE, np.append(1.0, np.zeros(_PAYLOAD + 2)))
        # Only built-in types are sure to be known, and to be made from a message, on every rank.
        kind = next(kind for kind in (*_PLAIN, RuntimeError) if isinstance(own, kind) or kind is RuntimeError)
        text = str(own) if type(own) in _PLAIN else f"{type(own).__name__}: {own}"
        reports = self.comm.allgather(own and (kind, text))
        rank, (kind, text) = next((rank, report) for rank, report in enumerate(reports) if report)
        raise kind(text if reports.count(reports[0]) == self.size else f"on rank {rank}: {text}") from own

    def _header(self, label: int, payload: Any = ()) -> np.ndarray:
        header = np.zeros(_PAYLOAD + 3)
        header[1:3], header[3 : 3 + len(payload)] = (label, label**2), payload
        self.comm.Allreduce(self.mpi.IN_PLACE, header)
        failures, total, squares = header[:3]
        if failures:
            raise _Elsewhere
        if self.size * squares - total**2 > 1e-14 * total**2:
            raise RuntimeError("the ranks have fallen out of step: do they all make the same calls?")
        return header[3:]

    @contextmanager
    def _own_cores(self) -> Iterator[None]:
        """Share each node's cores among its ranks, for the kernels and for BLAS."""
        pools = require("threadpoolctl", "mpi").ThreadpoolController()
        affinity = getattr(os, "sched_getaffinity", lambda _: range(os.cpu_count() or 1))
        host, cores = socket.gethostname(), set(affinity(0))
        rivals = sum(other == host and bool(theirs & cores) for other, theirs in self.gather((host, cores)))
        share = max(len(cores) // rivals, 1)
        token = threads.limit.set(min(share, threads.limit.get()))
        try:
            with pools.limit(
                limits={pool["prefix"]: min(share, pool["num_threads"]) for pool in pools.info()}
            ):
                yield
        finally:
            threads.limit.reset(token)


_PLAIN = (ValueError, TypeError, MemoryError, ImportError, OSError, KeyboardInterrupt)
