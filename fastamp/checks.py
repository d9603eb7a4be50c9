"""Checks on what users pass, each with an error that names the argument and the cause."""

from typing import Any

import numpy as np

from fastamp.device import adopted, on_gpu, to_host


def numeric(value: Any, name: str, finite: bool = True, gpu: bool = False) -> np.ndarray:
    """`value` as a native array of single or double precision, copied only if its type demands it. One that
    is on a GPU is fetched, unless `gpu` lets it stay."""
    value = adopted(value, name) if gpu else to_host(adopted(value, name))
    if hasattr(value, "mask") and isinstance(value, np.ma.MaskedArray):
        raise TypeError(
            f"{name} is a masked array, whose mask would be ignored: fill or drop the masked entries"
        )
    try:
        array = value if isinstance(value, np.memmap) or on_gpu(value) else np.asarray(value)
    except ValueError as error:
        raise ValueError(f"{name} is not a rectangular array: {error}") from None
    if array.dtype == object and all(
        isinstance(v, int | float | np.bool | np.floating | np.integer) for v in array.flat
    ):
        array = array.astype(float)  # a data frame with columns of several types
    kind, size = array.dtype.kind, array.dtype.itemsize
    if kind not in "biufc":
        held = "strings" if kind in "SUT" else f"values of type {array.dtype}"
        raise TypeError(f"{name} must hold numbers, but this {type(value).__name__} holds {held}")
    if array.size == 0:
        raise ValueError(f"{name} is empty: its shape is {array.shape}")
    if kind == "c":
        array = array.astype(np.complex64 if size == 8 else np.complex128, copy=False)
    else:
        array = array.astype(np.float32 if kind == "f" and size <= 4 else np.float64, copy=False)
    if finite:
        require_finite(array, name)
    return array


def require_finite(array: np.ndarray, name: str) -> None:
    """Raise at the first NaN or infinity. Rows are read in blocks, since a matrix may fill the memory."""
    array = np.atleast_1d(array)
    rows = max(2**22 * len(array) // array.size, 1)
    for start in range(0, len(array), rows):
        good = np.isfinite(array[start : start + rows])
        if not good.all():
            first, *rest = (int(i) for i in np.unravel_index(int(good.argmin()), good.shape))
            place = (start + first, *rest)
            what = "NaN" if np.isnan(array[place]) else "inf"
            raise ValueError(f"{name} must be finite, but {name}[{', '.join(map(str, place))}] is {what}")


def variances(value: Any, problems: int) -> np.ndarray:
    """`noise_var` as a column with one value per problem."""
    array = numeric(value, "noise_var")
    if array.shape not in ((), (problems,)):
        raise ValueError(
            f"noise_var must be one number or one per column of y ({problems}), not {array.shape}"
        )
    if array.dtype.kind == "c" or array.min() < 0:
        raise ValueError(f"noise_var must be real and not negative, not {value!r}")
    return np.full(problems, array, float)[:, None]


def signs(y: Any, weights: Any) -> np.ndarray:
    """One-bit measurements as -1 and +1."""
    y = numeric(y, "y")
    used = np.asarray(weights) != 0 if np.shape(weights) == y.shape[:1] else slice(None)
    values = np.unique(y[used] if y.ndim else y)
    if not (set(values.tolist()) <= {-1, 1} or set(values.tolist()) <= {0, 1}):
        shown = ", ".join(f"{value:g}" for value in values[:4]) + ", ..." * (len(values) > 4)
        raise ValueError(f"y must hold signs, -1 and 1 or 0 and 1, but it has {len(values)} values: {shown}")
    return np.where(y.real > 0, 1, -1).astype(y.real.dtype)
