"""Where the coefficients of each group show up among the rows of A, as found from a few products."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from fastamp.kernels.layout import Chunks
from fastamp.operators.algebra import RealPart
from fastamp.operators.base import Array, Operator
from fastamp.solver.krylov import random_signs

_PROBES = 8


class Repeats(NamedTuple):
    """Rows that are multiples of each other, as frequencies k and -k are to a real picture."""

    label: np.ndarray  # equal for such rows
    share: np.ndarray  # the row, in units of the unit vector that its set spans

    def projected(self, y: Array) -> Array:
        """The part of y that some x could explain. The rest is noise alone."""
        return (self.share * np.bincount(self.label, self.share * y)[self.label]).astype(y.dtype)


class Footprints:
    """`norm` is the root mean square of the columns' norms."""

    def __init__(self, A: Operator, chunks: Chunks, norm: float) -> None:
        self.A, self.offsets, self.sizes, self.norm = A, np.array(chunks.offsets), chunks.sizes, norm
        self.extremes = np.array([self.sizes.argmin(), len(self.sizes) - 1 - self.sizes[::-1].argmax()])
        real = np.float32 if A.trusted and 1e-13 < norm < 1e13 else np.float64
        self.dtype = np.result_type(real, np.complex64) if A.dtype.kind == "c" else np.dtype(real)
        self._sample = self._atoms(self.extremes, 0.3719)

    @property
    def spread(self) -> bool:
        """Whether a column of any group covers all rows as evenly as random numbers would."""
        power = self._sample.astype(float)
        return bool((np.mean(power**2, axis=1) < 4 * power.mean(1) ** 2).all())

    @cached_property
    def profile(self) -> tuple[np.ndarray, bool]:
        """S[b, j], the energy of row j within group b, over norm^2, and whether it is exact.

        A shift of a wavelet only turns its Fourier coefficients, so one column then stands for its subband.
        Repeated rows add up.
        """
        S = self._atoms(np.arange(len(self.sizes)), 0.6143)
        exact = bool((abs(S[self.extremes] - self._sample).sum(1) <= 0.1 * self._sample.sum(1)).all())
        if exact:
            S *= self.sizes[:, None].astype(S.dtype)
        else:
            for b, (start, size) in enumerate(zip(self.offsets, self.sizes.tolist(), strict=False)):
                probes = np.zeros((_PROBES, self.A.shape[1]), self.dtype)
                probes[:, start : start + size] = random_signs(_PROBES, size, self.dtype, b)
                S[b] = self._power(probes).mean(0)
        if self.repeats is not None:
            S *= (1 / np.maximum(self.repeats.share**2, 1e-6)).astype(S.dtype)
        return S, exact

    @cached_property
    def repeats(self) -> Repeats | None:
        """Such rows answer three random vectors in the same proportions."""
        if not isinstance(self.A, RealPart):
            return None
        echo = self.A.forward(np.random.default_rng(0).random((3, self.A.shape[1])) - 0.5) / self.norm
        length = np.copysign(np.sqrt(np.einsum("ij,ij->j", echo, echo)), echo[2])
        length[length == 0] = 1e-100
        first, second = echo[:2] / length
        order = first.argsort()
        same = (np.diff(first[order]) < 1e-9) & (abs(np.diff(second[order])) < 1e-9)
        if not same.any():
            return None
        label = np.empty_like(order)
        label[order] = np.append(0, np.cumsum(~same))
        return Repeats(label, length / np.sqrt(np.bincount(label, length**2))[label])

    def _atoms(self, groups: np.ndarray, place: float) -> Any:
        power = []
        for column in self.offsets[groups] + (place * self.sizes[groups]).astype(int):
            atom = np.zeros((1, self.A.shape[1]), self.dtype)
            atom[0, column] = 1
            power.append(self._power(atom))
        return np.concatenate(power)

    def _power(self, block: Array) -> Array:
        """|A x|^2 over the mean square of a column's norm."""
        power = np.square(abs(self.A.forward(block)) / self.norm)
        if isinstance(self.A, RealPart):  # a shift trades the real part for the imaginary one
            power[:, ::2] = power[:, 1::2] = (power[:, ::2] + power[:, 1::2]) / 2
        return power
