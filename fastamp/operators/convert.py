"""Whatever a user calls a matrix, as an operator."""

__lazy_modules__ = ["fastamp.operators.algebra", "fastamp.operators.foreign", "fastamp.operators.sparse"]

import sys
from typing import Any

from fastamp import checks
from fastamp.device import on_gpu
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
        return _unwrapped(A, name) or Foreign(A, name)
    matrix = checks.numeric(A, name, finite=False, gpu=True)
    if matrix.ndim != 2:
        raise ValueError(f"{name} must be a matrix, but has shape {matrix.shape}")
    return Dense(matrix)


def compose(left: Any, right: Any) -> Operator:
    """left @ right, with neither made dense."""
    return Product(as_operator(left, "the left factor"), as_operator(right, "the right factor"))


def is_implicit(A: Any) -> bool:
    """Whether A is an operator or a sparse matrix, rather than an array."""
    return hasattr(A, "matvec") or _is_sparse(A)


def _unwrapped(A: Any, name: str) -> Operator | None:
    """What a SciPy or PyLops operator merely wraps: a stored matrix, or a product with one of ours, whose
    structure would otherwise be lost."""
    if type(A).__module__.partition(".")[0] not in ("scipy", "pylops"):
        return None
    kind = type(A).__name__
    if kind in ("MatrixLinearOperator", "MatrixMult") and A.A.shape == A.shape:
        return as_operator(A.A, name)
    if kind == "_ProductLinearOperator" and _holds_ours(A):
        return Product(*(as_operator(factor, name) for factor in A.args))
    return A.Op if kind == "LinearOperator" and isinstance(getattr(A, "Op", None), Operator) else None


def _holds_ours(A: Any) -> bool:
    if type(A).__name__ == "_ProductLinearOperator":
        return any(map(_holds_ours, A.args))
    return isinstance(getattr(A, "Op", A), Operator)


def _is_sparse(A: Any) -> bool:
    # Only a caller that has imported scipy.sparse can hold such a matrix; the others are spared the import.
    library = sys.modules.get("cupyx.scipy.sparse" if on_gpu(A) else "scipy.sparse")
    return library is not None and library.issparse(A)
