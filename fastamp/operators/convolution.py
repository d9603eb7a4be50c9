"""Circular convolution."""

__lazy_modules__ = ["scipy.fft"]

import math
from functools import cached_property
from typing import Any

import numpy as np
import scipy.fft

from fastamp import checks
from fastamp.operators import arguments, tiled
from fastamp.operators.base import Array, Gram, filled, suits_kernels
from fastamp.operators.implicit import Implicit
from fastamp.operators.subsampled import SubsampledFFT, options


class Convolution(Implicit):
    """Circular convolution with a kernel whose origin is index 0.

    Parameters
    ----------
    shape : int or tuple of int
        The signal's shape.
    kernel : array
        Real or complex, with the signal's number of axes. If it is shorter, zeros are appended. For a
        centred kernel of the signal's shape, pass ``numpy.fft.ifftshift(kernel)``.

    Examples
    --------
    >>> (Convolution(4, [2, 1]) @ [1, 0, 0, 3]).round(3) + 0
    array([5., 1., 0., 6.])
    """

    def __init__(self, shape: Any, kernel: Any) -> None:
        self.signal_shape = arguments.signal_shape(shape)
        size = math.prod(self.signal_shape)
        taps = checks.numeric(kernel, "kernel")
        if taps.shape == (size,):
            taps = taps.reshape(self.signal_shape)
        if taps.ndim != len(self.signal_shape) or np.greater(taps.shape, self.signal_shape).any():
            raise ValueError(
                f"kernel has shape {taps.shape}, which does not fit in the signal's shape {self.signal_shape}"
            )
        super().__init__((size, size), np.result_type(taps, np.float64))
        self.kernel = np.array(taps, self.dtype)

    def forward(self, x: Array, out: Array | None = None) -> Array:
        return self._convolve(x, self.output(x, self.shape[0], out), adjoint=False)

    def backward(self, s: Array, out: Array | None = None) -> Array:
        return self._convolve(s, self.output(s, self.shape[1], out), adjoint=True)

    def gram(self) -> Gram:
        """A = F^H diag(H) F for the unitary DFT F, so the basis is F^H."""
        return self._gram

    def frobenius_sq(self) -> float:
        return self.shape[0] * float(np.vdot(self.kernel, self.kernel).real)

    def columns(self, index: np.ndarray) -> Array:
        """The kernel, shifted to each place."""
        taps, shape = np.nonzero(self.kernel), self.signal_shape
        shifted = [
            place[:, None] + tap for place, tap in zip(np.unravel_index(index, shape), taps, strict=True)
        ]
        block = np.zeros((len(index), self.shape[0]), self.dtype)
        np.put_along_axis(block, np.ravel_multi_index(shifted, shape, "wrap"), self.kernel[taps], axis=1)
        return block

    def _convolve(self, x: Array, out: Array, adjoint: bool) -> Array:
        size, real = self.shape[0], x.real.dtype
        if x.size >= tiled.SMALLEST and suits_kernels((x, size), (out, size)) and self._transform:
            if real not in self._responses:
                kernel = self._padded(np.result_type(real, np.complex64) if self.dtype.kind == "c" else real)
                self._responses[real] = self._transform.response(kernel)
            self._transform.convolve(x, out, self._responses[real], adjoint)
            return out
        signals = x.reshape(len(x), *self.signal_shape)
        spectra = scipy.fft.fftn(signals, **options(signals))
        spectra *= self._spectrum.conj() if adjoint else self._spectrum
        result = scipy.fft.ifftn(spectra, **options(signals)).reshape(x.shape)
        return filled(out, result if out.dtype.kind == "c" else result.real)

    def _padded(self, dtype: np.dtype) -> np.ndarray:
        kernel = np.zeros(self.signal_shape, dtype)
        kernel[tuple(map(slice, self.kernel.shape))] = self.kernel
        return kernel.ravel()

    @cached_property
    def _spectrum(self) -> np.ndarray:
        return scipy.fft.fftn(self._padded(self.dtype).reshape(self.signal_shape))

    @cached_property
    def _gram(self) -> Gram:
        fourier = SubsampledFFT(self.signal_shape, np.arange(self.shape[0]))
        return Gram(np.abs(self._spectrum.ravel()) ** 2, fourier.H)

    @cached_property
    def _transform(self) -> tiled.Tiled | None:
        return tiled.suited("fft", self.signal_shape)

    @cached_property
    def _responses(self) -> dict[np.dtype, np.ndarray]:
        return {}
