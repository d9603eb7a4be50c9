"""Chosen rows of an orthonormal transform."""

__lazy_modules__ = ["fastamp.operators.chirp", "fastamp.operators.sparse", "scipy.fft"]

import math
from abc import abstractmethod
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np
import scipy.fft
import scipy.sparse

from fastamp.device import ANYWHERE, cuda, kept_beside, on_gpu
from fastamp.kernels import threads
from fastamp.operators import arguments, plan, tiled
from fastamp.operators.base import Array, Gram, by_parts, filled, suits_kernels
from fastamp.operators.chirp import Chirp
from fastamp.operators.implicit import Implicit
from fastamp.operators.sparse import Sparse


class Subsampled(Implicit):
    """T(signs * x.reshape(shape)).ravel()[rows] for an orthonormal transform T."""

    kind: plan.Kind
    places = ANYWHERE

    def __init__(self, shape: Any, rows: Any, signs: Any = None) -> None:
        self.signal_shape = arguments.signal_shape(shape)
        self.rows = arguments.row_indices(rows, self.signal_shape)
        self.signs = None if signs is None else arguments.per_sample(signs, self.signal_shape, "signs")
        is_complex = self.kind == "fft" or (self.signs is not None and self.signs.dtype.kind == "c")
        super().__init__((len(self.rows), math.prod(self.signal_shape)), complex if is_complex else float)
        # The kernels flip signs themselves; any other factors are applied before them.
        self._factors = None if self.signs is None or self.signs.dtype == np.int8 else self.signs
        self._orthogonal = self._factors is None or arguments.has_one_modulus(self._factors, 1)

    @abstractmethod
    def transform(self, signals: Array) -> Array:
        """T along all axes but the first."""

    @abstractmethod
    def inverse(self, spectra: Array) -> Array:
        """T^H along all axes but the first."""

    def forward(self, x: Array, out: Array | None = None) -> Array:
        out = self.output(x, self.shape[0], out)
        if fast := self._fast_for(x, out):
            return fast(x if self._factors is None else self._signed(x), out, False)
        spectra = self.transform(self._signed(x.reshape(len(x), *self.signal_shape)))
        return filled(out, spectra.reshape(x.shape).take(kept_beside(x, self.rows), axis=1))

    def backward(self, s: Array, out: Array | None = None) -> Array:
        out = self.output(s, self.shape[1], out)
        if fast := self._fast_for(out, s):
            fast(s, out, True)
            return out if self._factors is None else np.multiply(out, self._factors.conj(), out=out)
        spectra = np.zeros_like(out, order="C", shape=(len(s), *self.signal_shape))  # CuPy would copy a view
        spectra.reshape(out.shape)[:, kept_beside(s, self.rows)] = s
        x, signs = self.inverse(spectra).reshape(out.shape), kept_beside(s, self.signs)
        return filled(out, x) if signs is None else np.multiply(x, signs.conj(), out=out)

    def backward_real(self, s: Array, out: Array) -> Array:
        if self.kind == "fft" and self._factors is None and (fast := self._fast_for(out, s)):
            return fast(s, out, True)
        return super().backward_real(s, out)

    def gram(self) -> Gram | None:
        return Gram(1.0) if self._orthogonal else None

    def _signed(self, x: Array) -> Array:
        if self.signs is None:
            return x
        signs = kept_beside(x, self.signs).reshape(x.shape[1:])
        return np.multiply(x, signs, out=np.empty_like(x, self.product_type(x), "C"))

    def _fast_for(self, x: Array, s: Array) -> Callable[[Array, Array, bool], Array] | None:
        if x.size >= tiled.SMALLEST and suits_kernels((x, self.shape[1]), (s, self.shape[0])) and self._rows:
            return self._compiled
        return None

    def _compiled(self, block: Array, out: Array | None, adjoint: bool) -> Array:
        """A product without `_factors`. The kernels take complex spectra for the FFT alone."""
        assert self._rows is not None
        if out is None:
            out = np.empty((len(block), self.shape[adjoint]), block.dtype)
        if self.kind != "fft" and out.dtype.kind == "c":
            if block.dtype.kind != "c":
                return filled(out, self._compiled(block, None, adjoint))
            return by_parts(partial(self._compiled, out=None, adjoint=adjoint), block, out)
        if adjoint:
            spectrum = np.result_type(block, np.complex64) if self.kind == "fft" else block.dtype
            self._rows.backward(block.astype(spectrum, copy=False), out)
        else:
            self._rows.forward(block, out)
        return out

    @cached_property
    def _rows(self) -> "tiled.Rows | Chirp | None":
        signs = self.signs if self._factors is None else None
        if transform := tiled.suited(self.kind, self.signal_shape):
            return tiled.Rows(transform, self.rows, signs)
        size = self.shape[1]
        if self.kind != "hadamard" and max(self.signal_shape) == size and tiled.SMALLEST <= size < 2**29:
            return Chirp(self.kind, size, self.rows, signs)
        return None


def options(block: Array) -> dict[str, Any]:
    """The arguments of scipy.fft for an orthonormal transform along all axes but the first."""
    workers = threads.limit.get() if block.size >= 2**17 else 1
    return {"axes": tuple(range(1, block.ndim)), "norm": "ortho"} | (
        {} if on_gpu(block) else {"workers": workers}
    )


def _fft(block: Array) -> Any:
    return cuda().fft if on_gpu(block) else scipy.fft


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

    kind = "dct"

    def transform(self, signals: Array) -> Array:
        return _fft(signals).dctn(signals, **options(signals))

    def inverse(self, spectra: Array) -> Array:
        return _fft(spectra).idctn(spectra, **options(spectra))


class SubsampledFFT(Subsampled):
    """Chosen rows of the unitary DFT: ``fftn(signs * x.reshape(shape), norm="ortho").ravel()[rows]``.

    The parameters are those of `SubsampledDCT`. Frequencies are unshifted, so pass a centred mask through
    `numpy.fft.ifftshift`.

    Examples
    --------
    >>> (SubsampledFFT((2, 2), rows=[[True, False], [False, True]]) @ [1, 2, 3, 5]).real.round(3)
    array([5.5, 0.5])
    """

    kind = "fft"

    def transform(self, signals: Array) -> Array:
        return _fft(signals).fftn(signals, **options(signals))

    def inverse(self, spectra: Array) -> Array:
        return _fft(spectra).ifftn(spectra, **options(spectra))

    def real_gram(self) -> Gram | None:
        """A real x gives frequency -k the conjugate of frequency k. Where both are sampled, the mean of
        the two readings has eigenvalue 1 and their difference 0; each part of a lone frequency has 1/2."""
        if self._factors is not None:
            return None
        own, shape = np.arange(self.shape[0]), self.signal_shape
        place = np.full(self.shape[1], -1, self.rows.dtype)
        place[self.rows] = own
        opposite = np.roll(np.flip(place.reshape(shape)), 1, tuple(range(len(shape)))).ravel()[self.rows]
        d = np.full((len(own), 2), 0.5)
        d[opposite > own], d[(opposite >= 0) & (opposite < own)], d[opposite == own] = 1, 0, (1, 0)
        if (opposite < 0).all():
            return Gram(0.5)
        # The earlier row of a pair holds the mean, and the later one the difference.
        paired, root = (opposite >= 0) & (opposite != own), 0.5**0.5
        diagonal = np.where(paired, np.where(opposite > own, root, -root), 1).repeat(2)
        first = (2 * own[paired, None] + [0, 1]).ravel()
        second = (2 * opposite[paired, None] + [0, 1]).ravel()
        crossed = scipy.sparse.coo_array(
            (np.tile([root, -root], len(first) // 2), (first, second)), (d.size,) * 2
        )
        return Gram(d.ravel(), Sparse(scipy.sparse.diags_array(diagonal) + crossed))


class SubsampledHadamard(Subsampled):
    """Chosen rows of the Hadamard matrix in Sylvester's order, divided by the root of N.

    The parameters are those of `SubsampledDCT`. Each size in `shape` must be a power of two.

    Examples
    --------
    >>> SubsampledHadamard(4, rows=[0, 1, 3]) @ [1, 2, 3, 5]
    array([ 5.5, -1.5,  0.5])
    """

    kind = "hadamard"

    def __init__(self, shape: Any, rows: Any, signs: Any = None) -> None:
        if any(size.bit_count() != 1 for size in arguments.signal_shape(shape)):
            raise ValueError(f"shape must hold powers of two for a Hadamard transform, but is {shape}")
        super().__init__(shape, rows, signs)

    def transform(self, signals: Array) -> Array:
        x = signals.reshape(len(signals), -1) * self.shape[1] ** -0.5
        for _ in range(self.shape[1].bit_length() - 1):
            even, odd = x[:, ::2], x[:, 1::2]
            x = np.concatenate([even + odd, even - odd], axis=1)
        return x.reshape(signals.shape)

    def inverse(self, spectra: Array) -> Array:
        return self.transform(spectra)
