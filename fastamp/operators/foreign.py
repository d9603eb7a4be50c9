"""A user's own operator, about which nothing is taken on trust."""

import threading
import warnings
import weakref
from typing import Any

import numpy as np

from fastamp.operators.base import Array, Operator

# An operator may keep work space between calls, so all its wrappers take turns.
_locks: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()


class Foreign(Operator):
    """Any object with `shape`, `matvec` and `rmatvec`.

    It is only ever given a flat vector of its own type, which it may overwrite, and its answer is copied at
    once. A declared dtype is often wrong, so trial products tell whether the entries are complex.
    """

    trusted = False

    def __init__(self, A: Any, name: str = "A") -> None:
        shape = getattr(A, "shape", None)
        if shape is None or np.shape(shape) != (2,) or min(shape) < 1:
            raise ValueError(f"{name}.shape must be (M, N) with rows and columns, but is {shape}")
        self.A, self.name, self.shape = A, name, (int(shape[0]), int(shape[1]))
        self._lock = _locks.setdefault(id(A), threading.RLock())
        declared = np.dtype(getattr(A, "dtype", None))
        real: np.dtype = np.dtype(np.float32 if declared in (np.float32, np.complex64) else np.float64)
        complex_ = np.result_type(real, np.complex64)
        self._x_type = self._s_type = complex_ if declared.kind == "c" else real

        rng = np.random.default_rng(0)
        x, s = (rng.random(size, real) - 0.5 for size in self.shape[::-1])
        if declared.kind == "c":  # this may describe the measurements alone, as it does for rfft
            r = self._call("rmatvec", s)
            self._x_type = complex_ if r.dtype.kind == "c" else real
            z = self._call("matvec", x)
        else:
            z = self._call("matvec", x)
            self._s_type = complex_ if z.dtype.kind == "c" else real
            r = self._call("rmatvec", s)
        self.dtype = complex_ if _has_imaginary_part(z) else real
        if self.dtype.kind == "c" and r.dtype.kind == "c" and _has_imaginary_part(r):
            self._x_type = complex_
        elif self.dtype.kind == "c":
            self.real_domain = True  # rmatvec keeps the real part alone
        elif _has_imaginary_part(r) and z.dtype.kind != "c" and self._sees_imaginary_part(x, z, complex_):
            raise ValueError(
                f"{name}.matvec turns complex vectors into real ones, which no matrix does. Write it for a "
                "real x that holds the real and imaginary parts side by side."
            )

    def __reduce__(self) -> tuple[Any, ...]:
        return Foreign, (self.A, self.name)  # a lock cannot be pickled

    def forward(self, x: Array, out: Array | None = None) -> Array:
        out = self.output(x, self.shape[0], out)
        for row, vector in zip(out, x, strict=True):
            self._apply("matvec", vector, row, whole=self.dtype.kind == "c" and not self.real_domain)
        return out

    def backward(self, s: Array, out: Array | None = None) -> Array:
        out = self.output(s, self.shape[1], out)
        for row, vector in zip(out, s, strict=True):
            if self.real_domain:  # Im(A^H s) = Re(A^H (-i s))
                row.real = self._call("rmatvec", vector).real
                row.imag = self._call("rmatvec", -1j * vector).real
            else:
                self._apply("rmatvec", vector, row, whole=self.dtype.kind == "c")
        return out

    def _apply(self, method: str, vector: np.ndarray, out: np.ndarray, whole: bool) -> None:
        """One product. A complex vector goes in `whole`, or else as its two real parts."""
        if whole or vector.dtype.kind != "c":
            with self._lock:
                result = self._call(method, vector, copy=False)
                with np.errstate(all="ignore"):
                    out[...] = result if self.dtype.kind == "c" else result.real
        else:
            first, second = self._call(method, vector.real), self._call(method, vector.imag)
            with np.errstate(all="ignore"):
                out[...] = first + 1j * second

    def _call(self, method: str, vector: np.ndarray, copy: bool = True) -> np.ndarray:
        dtype, size = (self._x_type, self.shape[0]) if method == "matvec" else (self._s_type, self.shape[1])
        missing = f"{self.name} has no {method}; fastamp needs both A x (matvec) and A^H s (rmatvec)"
        if not callable(product := getattr(self.A, method, None)):
            raise TypeError(missing)
        with self._lock, np.errstate(all="ignore"):
            try:
                result = np.asarray(product(vector.astype(dtype))).reshape(-1)
            except NotImplementedError as error:
                raise TypeError(missing) from error
            if result.dtype.kind not in "biufc":
                raise TypeError(f"{self.name}.{method} must return numbers, but returned {result.dtype}")
            if result.size != size:
                raise ValueError(
                    f"{self.name}.{method} returned {result.size} values, but the shape {self.shape} "
                    f"calls for {size}"
                )
            return result.copy() if copy else result

    def _sees_imaginary_part(self, x: np.ndarray, z: np.ndarray, complex_: np.dtype) -> bool:
        with self._lock, warnings.catch_warnings(action="ignore", category=np.exceptions.ComplexWarning):
            turned = np.asarray(self.A.matvec((1j * x).astype(complex_)))
        return turned.dtype.kind != "c" and bool(np.abs(turned).max() > 1e-4 * np.abs(z).max())


def _has_imaginary_part(v: np.ndarray) -> bool:
    """Whether there is more of one than the rounding errors of a transform and its inverse leave."""
    if v.dtype.kind != "c":
        return False
    return not np.abs(v.imag).max() <= 30 * np.finfo(v.dtype).eps * np.abs(v.real).max()
