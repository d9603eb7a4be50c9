"""Whatever a user calls a matrix, as an operator."""

__lazy_modules__ = ["fastamp.operators.algebra", "fastamp.operators.foreign", "fastamp.operators.sparse"]

import sys
from typing import Any

from fastamp import checks
from fastamp.operators.algebra import Product
from fastamp.operators.base import Operator
from fastamp.operators.dense import Dense
from fastamp.operators.foreign import Foreign
from fastamp.operators.sparse import Sparse


def as_operator(A: Any, name: str = "A") -> Operator:
    """Wrap an array, a SciPy sparse matrix, or any object with `shape`, `matvec` and `rmatvec`.

    Parameters
    ----------
    A : matrix or operator
        Returned as it is if it is one of fastamp's operators.
    name : str
        What error messages call it.

    Examples
    --------
    >>> as_operator([[1, 2], [3, 4]]) @ [1, 1]
    array([3., 7.])
    """
    if isinstance(A, Operator):
        return A
    if _is_sparse(A):
        return Sparse(A, name)
    if is_implicit(A):
        return Foreign(A, name)
    matrix = checks.numeric(A, name, finite=False)
    if matrix.ndim != 2:
        raise ValueError(f"{name} must be a matrix, but has shape {matrix.shape}")
    return Dense(matrix)


def compose(left: Any, right: Any) -> Operator:
    """left @ right, with neither made dense."""
    return Product(as_operator(left, "the left factor"), as_operator(right, "the right factor"))


def is_implicit(A: Any) -> bool:
    """Whether A is an operator or a sparse matrix, rather than an array."""
    return hasattr(A, "matvec") or _is_sparse(A)


def _is_sparse(A: Any) -> bool:
    # Only a caller that has imported scipy.sparse can hold such a matrix; the others are spared the import.
    return "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(A)
