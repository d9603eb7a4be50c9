"""Wavelet synthesis."""

__lazy_modules__ = ["fastamp.kernels.wavelet"]

import math
import operator
from itertools import pairwise
from typing import Any

import numpy as np

from fastamp.kernels.threads import parallel
from fastamp.kernels.wavelet import SEGMENT, across_rows, along_rows
from fastamp.operators import arguments
from fastamp.operators.base import Array, Gram, by_parts, filled, suits_kernels
from fastamp.operators.implicit import Implicit
from fastamp.operators.workspace import Workspace

# PyWavelets is imported where it is used, since a GPU solve must also run on CUDA images that lack it.

_SMALLEST = 20_000  # fewer samples than this in a block are not worth a compilation


class Wavelet(Implicit):
    """From wavelet coefficients to a signal with any number of axes.

    The coefficients are PyWavelets' in "periodization" mode, in the order of `pywt.ravel_coeffs`. Where a
    level meets an odd size it rounds up, as PyWavelets does, so there may be a few more coefficients than
    samples. For an orthogonal wavelet, ``W.H @ signal`` gives coefficients that `W` turns back into the
    signal. For a biorthogonal one, `W.H` is still the exact adjoint, but no longer an inverse.

    Parameters
    ----------
    shape : int or tuple of int
        The signal's shape.
    wavelet : str or pywt.Wavelet
        Any discrete wavelet of PyWavelets.
    level : int, optional
        How many times the signal is halved. The default is as often as the filter fits, and at most 4.

    Examples
    --------
    >>> W = Wavelet(4, "haar", level=2)
    >>> (W @ [2, 0, 0, 0]).round(3), W.subbands()
    (array([1., 1., 1., 1.]), array([0, 1, 2, 4]))
    """

    def __init__(self, shape: Any, wavelet: Any = "db4", level: int | None = None) -> None:
        self.signal_shape = arguments.signal_shape(shape)
        self._filters = _synthesis_filters(wavelet)
        self.level = _checked_level(level, self.signal_shape, self._filters.shape[1])
        # The shape of the signal, then of the subbands of each level.
        self._shapes = [tuple(-(-n // 2**j) for n in self.signal_shape) for j in range(self.level + 1)]
        details = [math.prod(s) for s in self._shapes[:0:-1] for _ in range(2 ** len(s) - 1)]
        self._offsets = np.cumsum([0, math.prod(self._shapes[-1]), *details])
        super().__init__((math.prod(self.signal_shape), int(self._offsets[-1])), float)
        self._workspace = Workspace()

        # Tap t of coefficient k lands on sample 2 k + t + 1 - length / 2; the padding makes that offset even.
        offset = 1 - self._filters.shape[1] // 2
        taps = np.pad(self._filters, [(0, 0), (offset % 2, offset % 2)])
        self._shift = offset // 2
        self._weights = (taps[:, ::2] + 1j * taps[:, 1::2]).T.ravel(), taps[0] + 1j * taps[1]
        overlaps = [np.correlate(f, g, "full")[1::2] for f in self._filters for g in self._filters]
        self._orthogonal = np.allclose(
            overlaps, np.outer([1, 0, 0, 1], np.eye(len(overlaps[0]))[-offset]), 0, 1e-9
        )

    def forward(self, x: Array, out: Array | None = None) -> Array:
        return self._product(x, self.output(x, self.shape[0], out), adjoint=False)

    def backward(self, s: Array, out: Array | None = None) -> Array:
        return self._product(s, self.output(s, self.shape[1], out), adjoint=True)

    def gram(self) -> Gram | None:
        return Gram(1.0) if self._orthogonal else None

    def subbands(self) -> np.ndarray:
        return self._offsets.copy()

    def _product(self, block: Array, out: Array, adjoint: bool) -> Array:
        if block.dtype.kind == "c":
            return by_parts(self.backward if adjoint else self.forward, block, out)
        x, signal = (out, block) if adjoint else (block, out)
        if self.level == 0:
            return filled(out, block)
        compiled = x.size >= _SMALLEST and suits_kernels((x, self.shape[1]), (signal, self.shape[0]))
        step = self._compiled_step if compiled and x.dtype == signal.dtype else self._plain_step
        longest = 2 ** len(self.signal_shape) * math.prod(self._shapes[1])
        with self._workspace.lend((2, len(x), longest), out.dtype) as (bands, spare):
            (self._analyse if adjoint else self._synthesise)(x, signal, bands, spare, step)
        return out

    # Splitting the last axis first, each time with the band as the new leading index, leaves the 2^d subbands
    # of a level one after another in PyWavelets' order. They stand at the start of a row of work space.

    def _synthesise(self, x: Array, signal: Array, bands: Array, spare: Array, step: Any) -> None:
        used = self._offsets[1]
        bands[:, :used] = x[:, :used]
        for fine, coarse in reversed(list(pairwise(self._shapes))):
            size = math.prod(coarse)
            details = (2 ** len(fine) - 1) * size
            bands[:, size : size + details] = x[:, used : used + details]
            used += details
            for axis in range(len(fine)):
                last = used == x.shape[1] and axis == len(fine) - 1
                step(signal if last else spare, bands, *_extents(fine, coarse, axis), False)
                bands, spare = spare, bands

    def _analyse(self, x: Array, signal: Array, bands: Array, spare: Array, step: Any) -> None:
        free = x.shape[1]
        for fine, coarse in pairwise(self._shapes):
            for axis in reversed(range(len(fine))):
                step(signal, spare, *_extents(fine, coarse, axis), True)
                signal, spare, bands = spare, bands, spare
            size = math.prod(coarse)
            details = (2 ** len(fine) - 1) * size
            x[:, free - details : free] = signal[:, size : size + details]
            free -= details
        x[:, :free] = signal[:, :free]

    def _compiled_step(
        self, signal: Array, bands: Array, outer: int, n: int, inner: int, adjoint: bool
    ) -> None:
        m = (n + 1) // 2
        loop, chunks = (across_rows, m) if inner > 1 else (along_rows, -(-m // SEGMENT))
        weights = self._weights[adjoint].astype(np.result_type(signal, np.complex64))
        lines = len(signal) * outer
        work = lines * n * inner * weights.nbytes // 48
        parallel(loop, lines * chunks, work, signal, bands, outer, n, inner, weights, self._shift, adjoint)

    def _plain_step(self, signal: Array, bands: Array, outer: int, n: int, inner: int, adjoint: bool) -> None:
        import pywt

        count, m = len(signal), (n + 1) // 2
        bank = pywt.Wavelet(filter_bank=[*self._filters[:, ::-1], *self._filters])
        if adjoint:
            padded = np.zeros((count, outer, 2 * m, inner), signal.dtype)
            padded[:, :, :n] = signal[:, : outer * n * inner].reshape(count, outer, n, inner)
            halves = np.stack(pywt.dwt(padded, bank, "periodization", axis=2), axis=1)
            bands[:, : 2 * outer * m * inner] = halves.reshape(count, -1)
        else:
            halves = bands[:, : 2 * outer * m * inner].reshape(count, 2, outer, m, inner)
            padded = pywt.idwt(halves[:, 0], halves[:, 1], bank, "periodization", axis=2)
            signal[:, : outer * n * inner] = padded[:, :, :n].reshape(count, -1)


def _extents(fine: tuple[int, ...], coarse: tuple[int, ...], axis: int) -> tuple[int, int, int]:
    """(outer, n, inner) for an axis, when the later ones are split into bands."""
    return 2 ** len(fine[axis + 1 :]) * math.prod(fine[:axis]), fine[axis], math.prod(coarse[axis + 1 :])


def _synthesis_filters(wavelet: Any) -> np.ndarray:
    import pywt

    if isinstance(wavelet, str):
        if wavelet.lower() not in pywt.wavelist(kind="discrete"):
            raise ValueError(
                f"wavelet {wavelet!r} is not among pywt.wavelist(kind='discrete'), such as 'db4'"
            )
        wavelet = pywt.Wavelet(wavelet)
    if not isinstance(wavelet, pywt.Wavelet):
        raise TypeError(f"wavelet must be a name such as 'db4' or a pywt.Wavelet, not {wavelet!r}")
    return np.array([wavelet.rec_lo, wavelet.rec_hi])


def _checked_level(level: Any, shape: tuple[int, ...], length: int) -> int:
    import pywt

    if level is None:
        return min(max(pywt.dwt_max_level(min(shape), length), 1), 4)
    try:
        level = operator.index(level)
    except TypeError:
        raise TypeError(f"level must be an integer, not {level!r}") from None
    most = (max(shape) - 1).bit_length()
    if not 0 <= level <= most:
        raise ValueError(f"level must lie between 0 and {most} for the shape {shape}, but is {level}")
    return level
