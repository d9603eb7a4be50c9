"""Wavelet synthesis."""

import math
from typing import Any

import numpy as np
import pywt

from fastamp.operators import arguments
from fastamp.operators.base import Array, Gram, Operator


class Wavelet(Operator):
    """From wavelet coefficients to a signal.

    Examples
    --------
    >>> (Wavelet(4, "haar", level=2) @ [2, 0, 0, 0]).round(3)
    array([1., 1., 1., 1.])
    """

    dtype = np.dtype(np.float64)

    def __init__(self, shape: Any, wavelet: str = "db4", level: int = 4) -> None:
        self.signal_shape, self.wavelet, self.level = arguments.signal_shape(shape), wavelet, level
        if any(size % 2**level for size in self.signal_shape) or not pywt.Wavelet(wavelet).orthogonal:
            raise ValueError("wavelet must be orthogonal, and shape must hold multiples of 2^level")
        self.shape = (math.prod(self.signal_shape),) * 2  # type: ignore[assignment]
        _, self._slices, self._shapes = self._analyse(np.zeros(self.signal_shape))

    def _analyse(self, signal: np.ndarray) -> Any:
        return pywt.ravel_coeffs(pywt.wavedecn(signal, self.wavelet, "periodization", self.level))

    def forward(self, x: Array, out: Array | None = None) -> Array:
        out = self.output(x, self.shape[0], out)
        for row, vector in zip(out, x, strict=True):
            tree = pywt.unravel_coeffs(vector, self._slices, self._shapes)
            row[:] = pywt.waverecn(tree, self.wavelet, "periodization").ravel()
        return out

    def backward(self, s: Array, out: Array | None = None) -> Array:
        out = self.output(s, self.shape[1], out)
        for row, vector in zip(out, s, strict=True):
            row[:] = self._analyse(vector.reshape(self.signal_shape))[0]
        return out

    def gram(self) -> Gram | None:
        return Gram(1.0)

    def subbands(self) -> np.ndarray:
        details = sorted(part.stop for level in self._slices[1:] for part in level.values())
        return np.array([0, self._slices[0].stop, *details])
