"""Checks of the arguments that several operators share."""

import math
import operator
from typing import Any

import numpy as np

from fastamp import checks
from fastamp.device import adopted, to_host


def signal_shape(shape: Any) -> tuple[int, ...]:
    """An int or a sequence of ints, as a tuple."""
    try:
        sizes = tuple(map(operator.index, shape if np.iterable(shape) else [shape]))
    except TypeError:
        raise TypeError(f"shape must be an integer or a tuple of integers, not {shape!r}") from None
    if not sizes or min(sizes) < 1:
        raise ValueError(f"shape must hold positive sizes, but is {shape!r}")
    return sizes


def per_sample(values: Any, shape: tuple[int, ...], name: str) -> np.ndarray:
    """One finite number for each sample of the signal, as a new flat array: of int8 if all are +1 or -1."""
    array = checks.numeric(values, name, finite=False)
    _check_fit(array, shape, name)
    signs = (array == 1).view(np.int8)
    signs -= (array == -1).view(np.int8)
    if np.count_nonzero(signs) == signs.size:
        return np.asarray(signs).ravel()
    checks.require_finite(array, name)
    return np.array(array, order="C").ravel()


def has_one_modulus(values: np.ndarray, modulus: float) -> bool:
    """Whether all the values have this absolute value, to within their own rounding."""
    return bool(np.abs(np.abs(values) - modulus).max() <= 4 * np.finfo(values.dtype).eps * modulus)


def row_indices(rows: Any, shape: tuple[int, ...]) -> np.ndarray:
    """Flat indices or a Boolean mask, as a new array of distinct flat indices."""
    if np.ma.is_masked(rows):
        raise ValueError("rows has masked entries")
    array, size = np.asarray(to_host(adopted(rows, "rows"))), math.prod(shape)
    if array.dtype == bool:
        _check_fit(array, shape, "the mask in rows")
        array = np.flatnonzero(array)
    if array.size == 0:
        raise ValueError("rows is empty: it selects no measurement")
    if array.dtype.kind not in "iu":
        raise TypeError(f"rows must be integer indices or a Boolean mask, not {array.dtype}")
    if array.ndim != 1:
        raise ValueError(f"rows must be flat indices or a Boolean mask, but is {array.shape} integers")
    ascending = bool((array[1:] > array[:-1]).all())
    for extreme in array[[0, -1]] if ascending else (array.min(), array.max()):
        if not 0 <= extreme < size:
            raise ValueError(f"rows must lie between 0 and {size - 1}, but holds {extreme}")
    if not ascending:
        seen = np.zeros(size, bool)
        seen[array] = True
        if np.count_nonzero(seen) < array.size:
            values, counts = np.unique(array, return_counts=True)
            raise ValueError(
                f"rows holds {values[counts.argmax()]} more than once. Average repeated measurements, or "
                "pass a mask as Booleans."
            )
    return array.astype(np.int32 if size < 2**31 else np.int64)


def _check_fit(array: np.ndarray, shape: tuple[int, ...], name: str) -> None:
    if array.shape not in (shape, (math.prod(shape),)):
        raise ValueError(f"{name} has shape {array.shape}, but the signal has shape {shape}")
