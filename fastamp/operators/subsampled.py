"""Chosen rows of an orthonormal transform."""

__lazy_modules__ = ["scipy.fft"]

import math
from abc import abstractmethod
from typing import Any

import numpy as np
import scipy.fft

from fastamp.operators import arguments
from fastamp.operators.base import Array, Gram, Operator, filled


class Subsampled(Operator):
    """T(signs * x.reshape(shape)).ravel()[rows] for an orthonormal transform T."""

    dtype: np.dtype = np.dtype(np.float64)

    def __init__(self, shape: Any, rows: Any, signs: Any = None) -> None:
        self.signal_shape = arguments.signal_shape(shape)
        self.rows = arguments.row_indices(rows, self.signal_shape)
        self.shape = (len(self.rows), math.prod(self.signal_shape))
        self.signs: np.ndarray | None = None
        self._orthogonal = True
        if signs is not None:
            signs = arguments.per_sample(signs, self.signal_shape, "signs")
            self.dtype = np.result_type(self.dtype, signs)
            self._orthogonal = bool(np.abs(np.abs(signs) - 1).max() <= 4 * np.finfo(np.float64).eps)
            self.signs = signs.copy()

    @abstractmethod
    def transform(self, signals: Array, axes: tuple[int, ...]) -> Array:
        """T along the axes."""

    @abstractmethod
    def inverse(self, spectra: Array, axes: tuple[int, ...]) -> Array:
        """T^H along the axes."""

    def forward(self, x: Array, out: Array | None = None) -> Array:
        out = self.output(x, self.shape[0], out)
        if self.signs is not None:
            x = np.multiply(x, self.signs, out=self.output(x, self.shape[1]))
        spectra = self.transform(x.reshape(len(x), *self.signal_shape), self._axes)
        return filled(out, spectra.reshape(x.shape)[:, self.rows])

    def backward(self, s: Array, out: Array | None = None) -> Array:
        out = self.output(s, self.shape[1], out)
        spectra = np.zeros_like(out)
        spectra[:, self.rows] = s
        x = self.inverse(spectra.reshape(len(s), *self.signal_shape), self._axes).reshape(out.shape)
        return filled(out, x) if self.signs is None else np.multiply(x, self.signs.conj(), out=out)

    def gram(self) -> Gram | None:
        return Gram(1.0) if self._orthogonal else None

    @property
    def _axes(self) -> tuple[int, ...]:
        return tuple(range(1, len(self.signal_shape) + 1))


class SubsampledDCT(Subsampled):
    """Chosen rows of the orthonormal DCT-II: ``dctn(signs * x.reshape(shape), norm="ortho").ravel()[rows]``.

    Parameters
    ----------
    shape : int or tuple of int
        The signal's shape. The operator's own `shape` is (M, N), and its products are flat.
    rows : array
        Distinct flat indices, kept in their order, or a Boolean mask, flat or of the signal's shape.
    signs : array, optional
        A factor for each sample, usually +1 or -1 at random; flat or of the signal's shape.

    Examples
    --------
    >>> (SubsampledDCT(4, rows=[0, 2]) @ [1, 0, 0, 1]).round(3)
    array([1., 1.])
    """

    def transform(self, signals: Array, axes: tuple[int, ...]) -> Array:
        return scipy.fft.dctn(signals, axes=axes, norm="ortho")

    def inverse(self, spectra: Array, axes: tuple[int, ...]) -> Array:
        return scipy.fft.idctn(spectra, axes=axes, norm="ortho")


class SubsampledFFT(Subsampled):
    """Chosen rows of the unitary DFT: ``fftn(signs * x.reshape(shape), norm="ortho").ravel()[rows]``.

    The parameters are those of `SubsampledDCT`. Frequencies are unshifted, so pass a centred mask through
    `numpy.fft.ifftshift`.

    Examples
    --------
    >>> (SubsampledFFT((2, 2), rows=[[True, False], [False, True]]) @ [1, 2, 3, 5]).real.round(3)
    array([5.5, 0.5])
    """

    dtype: np.dtype = np.dtype(np.complex128)

    def transform(self, signals: Array, axes: tuple[int, ...]) -> Array:
        return scipy.fft.fftn(signals, axes=axes, norm="ortho")

    def inverse(self, spectra: Array, axes: tuple[int, ...]) -> Array:
        return scipy.fft.ifftn(spectra, axes=axes, norm="ortho")
