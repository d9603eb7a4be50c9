"""A matrix that is stored in full."""

from typing import Any

import numpy as np

from fastamp.device import beside, contiguous, on_gpu, place, to_host
from fastamp.operators.base import Array, Operator


class Dense(Operator):
    """An array as an operator. Its products cast the vectors, never the matrix."""

    def __init__(self, matrix: np.ndarray) -> None:
        if matrix.ndim != 2:
            raise ValueError(f"A must be a matrix, but its shape is {matrix.shape}")
        step, stride = sorted(matrix.strides)
        regular = step == matrix.itemsize and stride % step == 0 and not on_gpu(matrix)  # a block of columns
        if not (
            regular or matrix.flags.c_contiguous or matrix.flags.f_contiguous or isinstance(matrix, np.memmap)
        ):
            matrix = matrix.copy()  # BLAS would otherwise do so at every product
        self.matrix, self.shape, self.dtype = matrix, matrix.shape, matrix.dtype
        self.places = place(matrix)

    def forward(self, x: Array, out: Array | None = None) -> Array:
        return _product(x, self.matrix.T, out)

    def backward(self, s: Array, out: Array | None = None) -> Array:
        if self.dtype.kind != "c":
            return _product(s, self.matrix, out)
        out = _product(s.conj(), self.matrix, out)
        return np.conjugate(out, out=out)

    def columns(self, index: np.ndarray) -> Array:
        return beside(index, contiguous(self.matrix.T[index]))


def _product(block: Array, matrix: Any, out: Array | None) -> Array:
    if out is None:
        dtype = np.result_type(block.dtype, np.complex64 if matrix.dtype.kind == "c" else np.float32)
        out = np.empty_like(block, dtype, shape=(len(block), matrix.shape[1]), order="C")
    if type(block) is not type(matrix) and on_gpu(matrix):  # a probe from the host
        out[...] = to_host(_product(beside(matrix, block), matrix, None))
    elif block.dtype == matrix.dtype:
        np.matmul(block, matrix, out=out)
    elif block.dtype.kind == "c" and matrix.dtype.kind != "c":
        parts = np.concatenate([block.real, block.imag]).astype(matrix.dtype, copy=False) @ matrix
        out.real, out.imag = parts[: len(block)], parts[len(block) :]
    else:
        out[...] = block.astype(matrix.dtype) @ matrix
    return out
