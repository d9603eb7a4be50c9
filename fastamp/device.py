"""Where arrays live. Vectors may be on a GPU, while the scalars that steer a solve stay on the host."""

import weakref
from typing import Any

import numpy as np

from fastamp.extras import require

HOST, GPU, ANYWHERE = frozenset({"host"}), frozenset({"gpu"}), frozenset({"host", "gpu"})

_DLPACK_CUDA = 2, 13  # ordinary and managed memory
_copies: dict[tuple[int, int], Any] = {}


def cuda() -> Any:
    """fastamp.kernels.cuda, which nothing imports before an array on a GPU has been seen."""
    return require("fastamp.kernels.cuda", "gpu")


def on_gpu(value: Any) -> bool:
    """Whether it is one of CuPy's arrays or sparse matrices."""
    return type(value) is not np.ndarray and type(value).__module__.startswith("cupy")


def place(value: Any) -> frozenset[str]:
    return GPU if on_gpu(value) else HOST


def adopted(value: Any, name: str) -> Any:
    """Any library's CUDA array as CuPy's, without a copy. Other values are left as they are."""
    if type(value) is np.ndarray or not hasattr(value, "__dlpack_device__"):
        return value
    return cuda().adopt(value, name) if value.__dlpack_device__()[0] in _DLPACK_CUDA else value


def to_host(values: Any) -> Any:
    return values.get() if on_gpu(values) else values


def beside(block: Any, values: Any) -> Any:
    """`values` where `block` is, so that the two can meet in arithmetic."""
    return cuda().cupy.asarray(values) if on_gpu(block) else to_host(values)


def kept_beside(block: Any, table: Any) -> Any:
    """The same for a host table that never changes. It crosses once, and its copy lasts as long as it."""
    if table is None or not on_gpu(block):
        return table
    key = id(table), block.device.id
    if key not in _copies:
        _copies[key] = beside(block, table)
        weakref.finalize(table, _copies.pop, key, None)
    return _copies[key]


def zeros(block: Any, length: int | None = None) -> Any:
    """A block like this one, with rows of the same or another length. On the host it is not touched yet."""
    shape = len(block), block.shape[1] if length is None else length
    return (cuda().cupy if on_gpu(block) else np).zeros(shape, block.dtype)


def row_sums(block: Any) -> Any:
    """A column of each row's sum. CuPy gives a row one block of threads, but a whole array all of them."""
    if on_gpu(block) and block.shape[1] > 2**14 * len(block):
        return np.stack([row.sum() for row in block])[:, None]
    return block.sum(1, keepdims=True)


def contiguous(block: Any, dtype: Any = None) -> Any:
    """numpy.ascontiguousarray, which does not pass CuPy's arrays on to CuPy."""
    return (cuda().cupy if on_gpu(block) else np).ascontiguousarray(block, dtype)


def refuse(what: str) -> ValueError:
    return ValueError(f"{what} does not run on a GPU: pass A and y as host arrays, with .get() or .cpu()")
