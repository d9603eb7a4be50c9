"""The progress bar and the user's callback."""

__lazy_modules__ = ["tqdm"]

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from tqdm import tqdm

from fastamp.operators.base import Array
from fastamp.solver.posing import Posed
from fastamp.solver.task import Monitor


@dataclass(frozen=True)
class Step:
    """What a callback is told after each iteration.

    Attributes
    ----------
    method : str
        The method that is running. The automatic choice may try several, and each counts from 1.
    n_iter : int
        Its iterations so far.
    residual, noise_var : float
        As in `Result.history`. For a batch they are arrays over `columns`.
    columns : ndarray
        The columns of a batch that are still running.
    x : ndarray
        The present estimate of those. It is computed when read, so read it inside the callback.
        It is None for "sbl", which has no estimate until its search is over.

    Examples
    --------
    >>> import fastamp
    >>> A = np.random.default_rng(0).standard_normal((60, 100))
    >>> result = fastamp.recover(A, A[:, 7], callback=lambda step: step.residual < 1e-4)
    >>> result.status
    'stopped'
    """

    method: str
    n_iter: int
    residual: Any
    noise_var: Any
    columns: np.ndarray
    _estimate: Callable[[], Array] | None = field(repr=False)

    @property
    def x(self) -> Array:
        return self._estimate and self._estimate()


@contextmanager
def watching(
    posed: Posed, callback: Callable[[Step], Any] | None, progress: bool
) -> Iterator[Monitor | None]:
    if callback is None and not progress:
        yield None
        return
    caller_errors = np.geterr()
    with tqdm(disable=not progress or posed.A.world.rank > 0, leave=False, unit=" iterations") as bar:

        def monitor(method: str, count: int, columns: Any, x: Any, residual: Any, noise: Any) -> bool:
            bar.set_postfix_str(f"{method}, residual {10 * np.log10(residual.max()):.1f} dB", refresh=False)
            bar.update()
            if callback is None:
                return False
            pick = slice(None) if posed.batch else 0
            scalars = residual[pick], noise[pick] * posed.noise_factor
            step = Step(
                method, count, *scalars, columns, x and (lambda: posed.estimate(x(), columns)[pick].T)
            )
            with np.errstate(**caller_errors):
                return any(posed.A.world.gather(bool(callback(step))))

        yield monitor
