"""How loops are spread over cores.

Kernels release the GIL and run on ordinary threads. Numba's own threading layers are never started:
one kills forked children, and another aborts when two Python threads launch kernels.
"""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar
from itertools import pairwise
from typing import Any

import numba

# Waking a thread costs about as much as this many cheap element operations.
_WORK_PER_THREAD = 200_000

_THREADS: int = numba.config.NUMBA_NUM_THREADS  # type: ignore[attr-defined]

limit: ContextVar[int] = ContextVar("limit", default=_THREADS)
_pool: ThreadPoolExecutor


def _new_pool() -> None:
    global _pool
    _pool = ThreadPoolExecutor(max(_THREADS - 1, 1), "fastamp")


_new_pool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_new_pool)  # a child inherits the pool but not its threads


def parallel(loop: Callable[..., None], chunks: int, work: int, *args: Any) -> None:
    """Cover range(chunks) with calls of `loop(first, last, *args)`, on as many threads as `work` pays for.

    `work` counts element operations of about a quarter of a nanosecond. A loop that sums must keep
    one sum per chunk, so that its answer does not depend on the thread count.
    """
    if work < 2 * _WORK_PER_THREAD or (threads := min(limit.get(), chunks, work // _WORK_PER_THREAD)) < 2:
        loop(0, chunks, *args)
        return
    own, *others = pairwise(chunks * i // threads for i in range(threads + 1))
    futures = [_pool.submit(loop, *span, *args) for span in others]
    loop(*own, *args)
    for span, future in zip(others, futures, strict=True):
        if future.cancel():  # the pool is busy with another caller's work
            loop(*span, *args)
        else:
            future.result()
