"""Long transforms whose length has a large prime factor."""

import math

import numpy as np
import scipy.fft

from fastamp.operators import plan, tiled


class Chirp:
    """Bluestein's method for chosen outputs of the orthonormal DFT or DCT, used like `tiled.Rows`.

    As 2 j k = j^2 + k^2 - (k - j)^2, a sum over exp(-2 pi i j k / P) is a convolution between two products
    with c[j] = exp(-pi i j^2 / P), and the convolution may be padded to any length that is quick.
    """

    def __init__(self, kind: plan.Kind, size: int, rows: np.ndarray, signs: np.ndarray | None) -> None:
        self.kind, self.size, self.rows, self.signs = kind, size, rows, signs
        length = 1024 * scipy.fft.next_fast_len(math.ceil(2 * size / 1024), real=True)
        transform = tiled.suited("fft", (length,))
        assert transform is not None
        self.transform = transform
        self._tables: dict[np.dtype, tuple[np.ndarray, np.ndarray, np.ndarray]] = {}

    def forward(self, x: np.ndarray, s: np.ndarray) -> None:
        before, response, after = self._tables_for(x)
        padded = np.empty((1, self.transform.size), before.dtype)
        for signal, outputs in zip(x, s, strict=True):
            np.multiply(signal, before, out=padded[0, : self.size])
            padded[0, self.size :] = 0
            self.transform.convolve(padded, padded, response, False)
            chosen = padded[0].take(self.rows)
            chosen *= after
            outputs[:] = chosen if s.dtype.kind == "c" else chosen.real

    def backward(self, s: np.ndarray, x: np.ndarray) -> None:
        before, response, after = self._tables_for(x)
        padded = np.empty((1, self.transform.size), before.dtype)
        for outputs, signal in zip(s, x, strict=True):
            padded[:] = 0
            padded[0][self.rows] = outputs * after.conj()
            self.transform.convolve(padded, padded, response, True)
            head, spare = padded[0, : self.size], padded[0, -self.size :]
            head *= np.conjugate(before, out=spare)
            signal[:] = head if x.dtype.kind == "c" else head.real

    def _tables_for(self, block: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The factors before the convolution, its response, and the factors after it."""
        complex_ = np.result_type(block.dtype, np.complex64)
        if complex_ not in self._tables:
            n, j, k = self.size, np.arange(self.size), self.rows.astype(np.int64)
            if self.kind == "fft":
                chirp = _roots(j * j, 2 * n, complex_)
                after = chirp[k] * n**-0.5
            else:  # X[k] is the real part of exp(-pi i k / 2 N) times the sum with P = 2 N
                chirp = _roots(j * j, 4 * n, complex_)
                after = _roots(k * (k + 1), 4 * n, complex_) * (2 / n) ** 0.5
                after[k == 0] *= 0.5**0.5
            kernel = np.zeros(self.transform.size, complex_)
            np.conjugate(chirp, out=kernel[:n])
            kernel[:-n:-1] = kernel[1:n]
            if self.signs is not None:
                chirp *= self.signs
            self._tables[complex_] = chirp, self.transform.response(kernel), after
        return self._tables[complex_]


def _roots(powers: np.ndarray, order: int, complex_: np.dtype) -> np.ndarray:
    """exp(-2 pi i powers / order), from two short tables. Reducing the integers first keeps every digit."""
    powers = powers - powers // order * order
    bits = order.bit_length() // 2
    low, high = np.arange(1 << bits), np.arange(0, order, 1 << bits)
    low, high = (np.exp(-2j * np.pi / order * steps).astype(complex_) for steps in (low, high))
    roots = high.take(powers >> bits)
    roots *= low.take(powers & (len(low) - 1))
    return roots
