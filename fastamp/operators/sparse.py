"""A sparse matrix of SciPy or CuPy."""

from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse

from fastamp import checks
from fastamp.device import GPU, beside, cuda, on_gpu, place, to_host
from fastamp.kernels import sparse
from fastamp.kernels.threads import parallel
from fastamp.operators.base import Array, Operator, filled, suits_kernels
from fastamp.operators.workspace import Workspace

_SMALLEST = 100_000  # fewer multiplications than this in a product are not worth a compilation
_WIDEST = 16  # vectors in one sweep over the matrix


class Sparse(Operator):
    """A sparse matrix of any format, held in `matrix` as CSR."""

    def __init__(self, A: Any, name: str = "A") -> None:
        if A.ndim != 2 or 0 in A.shape:
            raise ValueError(f"{name} must be a matrix with rows and columns, but has shape {A.shape}")
        # Integers are converted first, since entries that share a place are summed and could overflow.
        dtype = checks.numeric(np.zeros(1, A.dtype), name).dtype
        library, self.places = cuda().sparse if on_gpu(A) else scipy.sparse, place(A)
        matrix = library.csr_array(A if A.dtype == dtype else A.astype(dtype))
        if not matrix.has_canonical_format:
            matrix = matrix.copy()
            matrix.sum_duplicates()
        if not (finite := np.isfinite(matrix.data)).all():
            k = int(finite.argmin())
            row = np.searchsorted(to_host(matrix.indptr), k, side="right") - 1
            what = "NaN" if np.isnan(matrix.data[k]) else "inf"
            raise ValueError(f"{name} must be finite, but {name}[{row}, {matrix.indices[k]}] is {what}")
        self.matrix, self.shape, self.dtype = matrix, matrix.shape, dtype
        self._data: dict[np.dtype, np.ndarray] = {}
        self._on_gpu: dict[tuple[np.dtype, bool], Any] = {}
        self._workspace = Workspace()

    def forward(self, x: Array, out: Array | None = None) -> Array:
        out = self.output(x, self.shape[0], out)
        if on_gpu(x) or self.places == GPU:
            return self._gpu_product(x, out, False)
        if not self._is_large(x, out):
            return filled(out, (self.matrix @ x.T).T)
        for group in _groups(len(x)):
            block, result = np.ascontiguousarray(x[group].T, out.dtype), out[group].T
            target = result if result.flags.c_contiguous else np.empty(result.shape, out.dtype)
            self._run(sparse.gather, 64, block, target)
            if target is not result:
                result[...] = target
        return out

    def backward(self, s: Array, out: Array | None = None) -> Array:
        out = self.output(s, self.shape[1], out)
        if on_gpu(s) or self.places == GPU:
            return self._gpu_product(s, out, True)
        if not self._is_large(out, s):
            return filled(out, (self._transposed @ s.conj().T).T.conj())
        for group in _groups(len(s)):
            self._summed(sparse.scatter, np.ascontiguousarray(s[group].T, out.dtype), out[group])
        return out

    def sweep(self, x: Array, z: Array, out: Array) -> None:
        """z -= A x, then out = A^H z, for one problem."""
        if self._is_large(x, z):
            self._summed(sparse.sweep, (x[0], z[0]), out)
        else:
            z -= self.forward(x)
            self.backward(z, out)

    @cached_property
    def totals(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each column's sum and squared norm, and each row's squared norm."""
        matrix, (m, n), wide = self.matrix, self.shape, np.result_type(self.dtype, float)
        if on_gpu(matrix):
            matrix = matrix.astype(wide, copy=False)
            power = abs(matrix).power(2)
            return to_host(matrix.sum(0)), to_host(power.sum(0)), to_host(power.sum(1))
        totals = np.zeros(n, wide), np.zeros(n), np.zeros(m)
        sparse.survey(matrix.indptr, matrix.indices, matrix.data, *totals)
        return totals

    def frobenius_sq(self) -> float:
        return float(self.totals[2].sum())

    def columns(self, index: np.ndarray) -> Array:
        return beside(index, self._by_column[index].toarray())

    def _gpu_product(self, block: Array, out: Array, adjoint: bool) -> Array:
        """From a CSR copy in the product's type, which CuPy would otherwise make each time."""
        if (key := (out.dtype, adjoint)) not in self._on_gpu:
            matrix = self.matrix.conj().T if adjoint else self.matrix
            self._on_gpu[key] = cuda().sparse.csr_array(matrix).astype(out.dtype, copy=False)
        matrix = self._on_gpu[key]
        block = beside(matrix, block).astype(out.dtype, copy=False)
        return filled(out, beside(out, matrix @ block[0] if len(block) == 1 else (matrix @ block.T).T))

    def _is_large(self, x: Array, s: Array) -> bool:
        return self.matrix.nnz * len(x) >= _SMALLEST and suits_kernels((x, self.shape[1]), (s, self.shape[0]))

    def _summed(self, loop: Any, given: Any, out: np.ndarray) -> None:
        # Each chunk has a sum of its own to clear and to add, which its entries must outweigh.
        chunks = 2 ** min(max(self.matrix.nnz // (8 * self.shape[1]), 2).bit_length() - 1, 3)
        with self._workspace.lend((chunks, self.shape[1], len(out)), out.dtype) as sums:
            self._run(loop, chunks, given, sums)
            for part in sums[2:]:
                sums[0] += part
            np.add(sums[0].T, sums[1].T, out=out)

    def _run(self, loop: Any, chunks: int, given: Any, target: np.ndarray) -> None:
        matrix, dtype = self.matrix, target.dtype if self.dtype.kind == "c" else target.real.dtype
        if dtype not in self._data:
            self._data[dtype] = np.ascontiguousarray(matrix.data, dtype)
        edges = np.searchsorted(
            matrix.indptr, np.linspace(0, matrix.nnz, chunks + 1).astype(matrix.indptr.dtype)
        )
        edges[-1] = self.shape[0]
        starts, indices = (
            np.ascontiguousarray(a).view(f"u{a.itemsize}") for a in (matrix.indptr, matrix.indices)
        )
        work = matrix.nnz * (2 + target.shape[-1] // 2)
        parallel(loop, chunks, work, edges, starts, indices, self._data[dtype], given, target)

    @cached_property
    def _transposed(self) -> Any:
        return self.matrix.T

    @cached_property
    def _by_column(self) -> Any:
        return self._transposed.tocsr()


def _groups(count: int) -> list[slice]:
    """Runs of vectors to multiply together. A few go quicker one by one."""
    width = _WIDEST if count >= 4 else 1
    return [slice(start, start + width) for start in range(0, count, width)]
