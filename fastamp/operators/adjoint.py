"""The test that an operator's two products belong to one matrix."""

from typing import Any

import numpy as np

from fastamp.operators.base import Operator
from fastamp.operators.convert import as_operator

# Gaps are relative to the usual size of <A x, s>, so they estimate |B - A^H|_F / |A|_F for rmatvec = B.
# A fault at the edges of a picture then shrinks only as the root of the edges' share.
_CLEARLY_RIGHT = 1e-6
_HARMLESS = 1e-4
_NEVER_ROUNDING = 1e-2


def check_adjoint(A: Any, name: str = "A") -> None:
    """Raise a ValueError unless `A.rmatvec` is the conjugate transpose of `A.matvec`.

    It compares <A x, s> with <x, A^H s> on seeded random vectors, and allows for the operator's own
    rounding errors. `fastamp.recover` runs it on every operator that it did not build itself.

    Parameters
    ----------
    A : operator
        Anything with `shape`, `matvec` and `rmatvec`.
    name : str
        What the message calls it.

    Examples
    --------
    >>> import numpy as np
    >>> from scipy.sparse.linalg import LinearOperator
    >>> check_adjoint(LinearOperator((8, 8), np.fft.fft, lambda s: 8 * np.fft.ifft(s), dtype=complex))
    >>> check_adjoint(LinearOperator((8, 8), np.fft.fft, np.fft.ifft, dtype=complex))  # doctest: +ELLIPSIS
    Traceback (most recent call last):
    ValueError: A.rmatvec is not the adjoint of A.matvec: it is the adjoint times 0.125. ...
    """
    A = as_operator(A, name)
    rng = np.random.default_rng(0)
    trials = [_trial(A, rng, name)]
    if abs(trials[0][0] - trials[0][1]) <= _CLEARLY_RIGHT * trials[0][2]:
        return
    trials += [_trial(A, rng, name) for _ in range(3)]
    left, right, usual = np.transpose(trials)
    left, right, usual = (part / np.abs(usual).max() for part in (left, right, usual))
    gap = np.linalg.norm(left - right) / np.linalg.norm(usual)
    if gap <= _HARMLESS or gap <= min(10 * _rounding(A, rng), _NEVER_ROUNDING):
        return
    ratio = (np.vdot(left, right) / np.vdot(left, left)).real if left.any() else 1.0
    if np.linalg.norm(right - ratio * left) <= _HARMLESS * np.linalg.norm(right):
        finding = f"it is the adjoint times {ratio:.4g}"
    else:
        finding = f"<A x, s> and <x, A^H s> differ by {gap:.2g} of their usual size"
    raise ValueError(
        f"{name}.rmatvec is not the adjoint of {name}.matvec: {finding}. The usual causes are an inverse in "
        'place of the adjoint (ifft has a factor 1/N unless both transforms use norm="ortho"; wavelets '
        'need mode="periodization" and an orthogonal family), a missing complex conjugate, and a kernel '
        "that is not flipped."
    )


def _trial(A: Operator, rng: np.random.Generator, name: str) -> tuple[complex, complex, float]:
    """<A x, s>, <x, A^H s> and their usual size."""
    x, s = _random(A, rng, A.shape[1]), _random(A, rng, A.shape[0])
    z, r = A.forward(x), A.backward(s)
    for method, result in ("matvec", z), ("rmatvec", r):
        if not np.isfinite(result).all():
            raise ValueError(f"{name}.{method} returned NaN or inf for a finite vector")
    wide = np.result_type(A.dtype, np.float64)
    x, s, z, r = (v.astype(wide, copy=False) for v in (x, s, z, r))
    usual = max(np.linalg.norm(z) * _rms(s), np.linalg.norm(r) * _rms(x))
    return np.vdot(s, z), np.vdot(r, x), float(usual)


def _rounding(A: Operator, rng: np.random.Generator) -> float:
    """The relative rounding error of the products, seen by scaling their input."""
    errors = []
    for product, size in (A.forward, A.shape[1]), (A.backward, A.shape[0]):
        v = _random(A, rng, size)
        once = product(v)
        if once.any():
            errors.append(_rms(product(0.7 * v) - 0.7 * once) / _rms(once))
    return max(errors, default=0.0)


def _random(A: Operator, rng: np.random.Generator, size: int) -> np.ndarray:
    parts = 2 if A.dtype.kind == "c" else 1
    return (rng.random((1, parts * size), np.finfo(A.dtype).dtype) - 0.5).view(A.dtype)


def _rms(v: np.ndarray) -> float:
    return float(np.linalg.norm(v.astype(np.result_type(v, np.float64), copy=False)) / np.sqrt(v.size))
