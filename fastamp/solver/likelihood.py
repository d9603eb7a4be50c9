"""Channels while they are being learned.

`score(y, p, tp, psi, learn, out)` takes the belief that z = A x is G(p, tp). It writes s / ts into `out`,
where s is the derivative of log p(y) by p and ts the mean of -ds/dp. It returns ts, psi and the new channel.
"""

from typing import Any, NamedTuple

import numpy as np

from fastamp.channels import OneBit, Outliers
from fastamp.kernels import channel as loops
from fastamp.kernels.layout import chunked
from fastamp.kernels.threads import parallel


def start_channel(channel: Any, y: np.ndarray, unit: np.ndarray) -> Any:
    if isinstance(channel, OneBit):
        return _Signs(channel)
    if isinstance(channel, Outliers):
        var = (
            30 * np.mean(abs(y / unit) ** 2, 1, keepdims=True)
            if channel.var is None
            else channel.var / unit**2
        )
        return _Outliers(channel, unit, np.full(unit.shape, channel.rate or 0.1), var)
    channels = np.empty(len(unit), object)
    channels.fill(channel)
    return _Custom(unit, channels, y)


def typical_size(channel: Any, y: np.ndarray) -> np.ndarray:
    """The root mean square that A x is first taken to have."""
    size = abs(y).astype(float)
    rms = np.sqrt(np.mean(size**2, axis=1, keepdims=True))
    rms[rms == 0] = 1
    if not isinstance(channel, Outliers):
        return rms
    robust = np.quantile(size, 0.683, axis=1, keepdims=True)  # one deviation of a Gaussian
    return np.where(robust > 0, robust, rms)


def _sums(loop: Any, y: np.ndarray, p: np.ndarray, v: np.ndarray, out: np.ndarray) -> np.ndarray:
    spans = chunked(0, y.shape[1]).spans
    sums = np.zeros((len(y), len(spans), 6))
    parallel(loop, len(y) * len(spans), 8 * y.size, spans, y, p, v, out, sums)
    return sums.sum(1).T[:, :, None] / y.shape[1]


class _Signs(NamedTuple):
    public: OneBit

    def score(
        self, y: Any, p: Any, tp: np.ndarray, psi: np.ndarray, learn: bool, out: Any
    ) -> tuple[Any, ...]:
        means = _sums(loops.one_bit, y, p, tp + psi, out)
        ts = means[loops.PRECISION]
        out /= ts
        return ts, np.maximum((tp + psi) * means[loops.SCORE] / ts - tp, psi / 2) if learn else psi, self

    def describe(self, count: int) -> list[OneBit]:
        return [self.public] * count


class _Outliers(NamedTuple):
    public: Outliers
    unit: np.ndarray
    rate: np.ndarray
    var: np.ndarray

    def score(
        self, y: Any, p: Any, tp: np.ndarray, psi: np.ndarray, learn: bool, out: Any
    ) -> tuple[Any, ...]:
        c, m, total = np.full(tp.shape, 1.0 if y.dtype.kind == "c" else 0.5), y.shape[1], tp + psi
        means = _sums(loops.outliers, y, p, np.hstack([total, total + self.var, self.rate, c]), out)
        # Single terms of ts can be negative, and so could their mean in a poor fit.
        ts = np.maximum(
            means[loops.PRECISION], 0.3 * means[loops.INLIER_PRECISION] + 1e-3 / (total + self.var)
        )
        out /= ts
        share, rate, var = means[loops.OUTLIERS] + 0.01 / m, self.rate, self.var
        if learn:
            seen = (
                total
                * (means[loops.INLIER_SCORE] + 1 / (m * total))
                / (means[loops.INLIER_PRECISION] + 1 / (m * total))
            )
            psi = np.maximum(seen - tp, 0.01 * seen)
        if self.public.rate is None:
            rate = np.minimum(share, 0.5)
        if self.public.var is None:  # an outlier is well outside the noise, or the two would merge
            var = np.maximum(means[loops.OUTLIER_ENERGY] / share - total, 9 * total)
        return ts, psi, self._replace(rate=rate, var=var)

    def describe(self, count: int) -> list[Outliers]:
        rates, variances = self.rate[:, 0].tolist(), (self.var * self.unit**2)[:, 0].tolist()
        return [Outliers(rate, self.public.var or var) for rate, var in zip(rates, variances, strict=True)]


class _Custom(NamedTuple):
    """One of the user's objects per problem. They see y, p and tp in the user's units."""

    unit: np.ndarray
    channels: np.ndarray
    y: np.ndarray

    def score(
        self, y: Any, p: Any, tp: np.ndarray, psi: np.ndarray, learn: bool, out: Any
    ) -> tuple[Any, ...]:
        channels, ts = self.channels.copy(), np.empty_like(tp)
        for t, unit in enumerate(self.unit[:, 0]):
            measured, belief = self.y[t].copy(), (p[t] * unit, float(tp[t, 0] * unit**2))
            if hasattr(channels[t], "learn"):
                channels[t] = channels[t].learn(measured, *belief)
            mean, var = channels[t].posterior(measured, *belief)
            gained = max(1 - np.mean(var) / belief[1], 1e-12)
            out[t], ts[t] = (mean - belief[0]) / (unit * gained), gained / tp[t]
        return ts, np.zeros_like(psi), self._replace(channels=channels)

    def describe(self, count: int) -> list[Any]:
        return self.channels.tolist()
