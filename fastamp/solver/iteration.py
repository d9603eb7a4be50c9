"""What GAMP and VAMP have in common: units, precision, and the way that a message becomes an answer."""

__lazy_modules__ = ["fastamp.solver.custom", "fastamp.solver.likelihood"]

import math
from typing import Any, NamedTuple

import numpy as np

from fastamp.channels import OneBit, Outliers
from fastamp.device import beside, to_host, zeros
from fastamp.kernels.layout import Chunks, chunked
from fastamp.kernels.vector import combine, energy
from fastamp.operators.base import Array
from fastamp.priors import BernoulliGaussian, GaussianMixture
from fastamp.solver import stopping
from fastamp.solver.custom import CustomPrior
from fastamp.solver.level import Level
from fastamp.solver.likelihood import start_channel, typical_size
from fastamp.solver.mixture import Family, Mixture
from fastamp.solver.outputs import Outputs, rescale
from fastamp.solver.task import Answer, Task

_SCRATCH = {"spare", "spare_z"}  # their contents do not outlast a step


class Message(NamedTuple):
    """r = x + noise of variance tau, and all else that an answer is made from. Scalars are (T, 1)."""

    r: Array
    tau: np.ndarray
    prior: Any
    psi: np.ndarray
    channel: Any
    residual: np.ndarray


class Iteration:
    """A start and a step. Everything is scaled so that x has about unit mean square."""

    name: str
    tolerance = 0.015  # the share of the error, 0.06 dB, that further iterations may still have removed
    regular: Any  # see `Answer`
    # The attributes with a row per problem, which shrink as problems finish.
    per_problem: tuple[str, ...] = (
        "message",
        "y",
        "x",
        "spare",
        "unit",
        "power",
        "floor",
        "rows",
        "x_var",
        "one",
        "damping",
        "_length",
        "level",
    )
    level: Level | None = None
    change: np.ndarray  # |x - previous x|^2

    def __init__(self, task: Task, narrow: bool) -> None:
        self.task, self.m, self.n = task, task.A.shape[0], task.chunks.size
        self.world = task.A.world
        self.m_chunks, self.n_chunks = chunked(0, self.m), task.chunks.whole
        self.rows, self.frobenius_sq = np.arange(len(task.y)), task.A.frobenius_sq
        self.unit = _units(task) / math.sqrt(self.frobenius_sq)
        self.outputs, self.one = Outputs(task, self.unit), np.ones(self.unit.shape)
        self.power = self.one * (self.frobenius_sq / self.m)  # y's mean square
        self.damping = self.one.copy()
        self.damped = False  # `judge` lowers `damping` where a problem oscillates

        cheap = task.A.narrow(len(task.y) > 1) if narrow else None
        self.A, self.rounding = cheap or (task.A.full, 0.0)
        self.y = self._scaled(task.y, single=cheap is not None)
        self.x = zeros(self.y, task.A.operator.shape[1])
        self.spare = np.empty_like(self.x)
        self.x_var = self.one * (self.n * 100 / 101)  # summed
        eps = max(np.finfo(task.y.dtype).eps, task.A.eps)
        self.floor = (12 * eps) ** 2 * self.power

        self._length = 0 * self.one if isinstance(task.channel, OneBit) else None
        if task.channel is not None:  # a channel learns slowly, which small steps would hide
            self.tolerance /= 10
        self.learn_noise = task.noise_var is None
        psi = self.power / 101 if task.noise_var is None else task.noise_var / abs(self.unit) ** 2
        channel = None if task.channel is None else start_channel(task.channel, task.y, self.unit)
        self.message = Message(zeros(self.x), self.x_var, self._prior(), psi, channel, self.power)

    def step(self) -> None:
        """Replace `message`, `x`, `x_var` and `change`, leaving the last message as it was."""
        raise NotImplementedError

    def judge(self, memory: np.ndarray, verdicts: np.ndarray) -> int:
        """Give each problem its verdict on the last step, and return the gravest."""
        tau, residual = self.message.tau, self.message.residual
        if self._length is not None:  # signs leave the length of x free to drift, so only its turning counts
            before, self._length = self._length, np.sqrt(self.world.sum(energy(self.n_chunks, self.x)))
            self.change = np.maximum(self.change - (self._length - before) ** 2, 0)
        progress = tau, residual, self.x_var, self.change, self.floor, self.m, self.tolerance
        gravest, self.damped = stopping.judge(*progress, self.damping, memory, verdicts)
        return gravest

    def evidence(self, rows: Any, log_z: np.ndarray) -> np.ndarray | None:
        """log p(y) at the present message, from the prior's part of it, if the method can tell."""
        return None

    def trusts(self, answer: Answer) -> bool:
        """Whether a fixed point counts as converged."""
        return True

    def recentre(self, r: Array, tau: np.ndarray) -> bool:
        """Look at the first r for a wrong mean. True if the step must be taken again, from a new x."""
        if self.level is not None or not isinstance(self.task.channel, Outliers | None):
            return False
        self.level = level = Level.of(self.task, self.A, self.y, r, tau)
        if level is None or not level.start.any():
            return False
        self.x += beside(self.x, level.start.astype(self.x.dtype))
        left = energy(self.m_chunks, self.y - self.A.forward(self.x)) / self.m
        share, (_, _, prior, psi, *_) = np.clip(left, self.floor, self.power) / self.power, self.message
        self.x_var = self.x_var * share
        prior = prior.recentred(level.start, share) if isinstance(prior, Mixture) else prior
        self.message = self.message._replace(prior=prior, psi=psi * share if self.learn_noise else psi)
        return True

    def damp(self, chunks: Chunks, new: Array, old: Array) -> None:
        combine(chunks, self.damping, new, 1 - self.damping, old)

    def keep(self, rows: np.ndarray) -> None:
        for name in self.per_problem:
            value = getattr(self, name)
            setattr(self, name, value[: len(rows)] if name in _SCRATCH else take(value, rows))

    def widen(self) -> bool:
        """Move to the caller's precision once rounding is within 30 dB of a residual. True if it did."""
        limit = 1e3 * self.rounding * self.frobenius_sq / self.m
        if not (limit and min(self.message.residual.ravel().tolist()) < limit):
            return False
        self.A, self.rounding = self.task.A.full, 0.0
        self.y = self._scaled(self.task.y[self.rows], single=False)
        for name in self.per_problem:
            value = getattr(self, name)
            if name == "message":
                self.message = value._replace(r=value.r.astype(self.y.dtype, copy=False))
            elif getattr(value, "dtype", None) in (np.float32, np.complex64):
                setattr(self, name, value.astype(self.y.dtype, copy=False))
        return True

    def estimate(self, x: Array, unit: np.ndarray) -> Array:
        """x in the user's units and precision."""
        return rescale(x.astype(self.task.y.dtype), unit, self.task.norms)

    def answers(self, message: Message, rows: Any) -> list[Answer]:
        """Denoise these rows of a message once more, with every output. The loop adds status and history."""
        task, unit, current = self.task, self.unit[rows], message is self.message
        r, tau, prior, psi, channel, _ = take(message, rows)
        x, x_var, off, log_z = prior.posterior(r, tau)
        tau, square, channels = tau[:, 0], abs(unit) ** 2, [None] * len(r)
        loads = (self.x_var[rows, 0] / (tau * self.m)).tolist() if current else [1.0] * len(r)
        evidence = self.evidence(rows, log_z) if current else None
        if evidence is None:
            scores, beyond_noise = [-np.inf] * len(r), -np.inf
        else:
            beyond_noise = evidence + task.c * self.m * math.log(math.e * math.pi / task.c * self.power[0, 0])
            evidence += task.log_jacobian - task.c * self.m * np.log(square[:, 0])
            scores = (evidence - prior.parameters() / 2 * np.log(self.n)).tolist()

        if channel is not None:
            channels = channel.describe(len(r))
        elif not current:  # a run that went wrong at once has nothing better than zero
            left = energy(self.m_chunks, self.y[rows] - self.A.forward(x)) / self.m
            x[(left > self.power[rows])[:, 0]] = 0
        elif prior.may_be_empty:
            gains = log_z + task.c * self.world.sum(energy(self.n_chunks, r))[:, 0] / tau
            gains = np.fmax(gains, beyond_noise)  # A's spectrum may show in y where no entry of r stands out
            if self.level is not None:  # its mean has already shown that x is not zero
                gains[self.level.excess[rows, 0] > 0] = np.inf
            for t in (gains < math.log(self.n)).nonzero()[0]:  # r is as likely to be noise alone
                x[t], off[t], loads[t] = 0, 1, 0.0
                if self.learn_noise:
                    psi = psi.copy()
                    psi[t] = self.power[0]

        arrays = self.outputs.store(self.rows[rows], x, x_var, off)
        learned = prior.describe(x.dtype.kind == "c"), (psi * square)[:, 0].tolist(), channels
        common: dict[str, Any] = {"method": self.name, "regular": self.regular, "unknowns": self.n}
        return [
            Answer(*own, *values, load=load, evidence=score, **common)  # type: ignore[misc]
            for own, *values, load, score in zip(arrays, *learned, loads, scores, strict=True)
        ]

    def _scaled(self, y: Array, single: bool) -> Array:
        dtype = (np.complex64 if y.dtype.kind == "c" else np.float32) if single else y.dtype
        return np.multiply(y, beside(y, 1 / self.unit), out=np.empty_like(y, dtype))

    def _prior(self) -> Any:
        task, unit, scale = self.task, self.unit, None
        if task.norms is not None:
            mean, square = self.world.sum(np.array([task.norms.sum(), (task.norms**2).sum()])) / self.n
            unit = unit / np.sqrt(square)
            scale = (
                task.norms / np.sqrt(square) if task.prior_on_x and mean**2 < (1 - 1e-12) * square else None
            )
        if not isinstance(task.prior, BernoulliGaussian | GaussianMixture):
            return CustomPrior.start(task.prior, task.chunks, self.world, unit, scale)
        family = Family(task, scale)
        return Mixture.start(family, unit, self.m / self.n)


def _units(task: Task) -> np.ndarray:
    """|y|, turned by the phase of complex data so that the answer turns with it exactly."""
    y = task.y
    if task.channel is not None:
        return typical_size(task.channel, y) * np.sqrt(y.shape[1])
    size = np.sqrt(energy(chunked(0, y.shape[1]), y))
    if not (min(size.flat) > 1e-130 and max(size.flat) < 1e130):
        raise ValueError(
            "y is too large or too small to square: rescale it so that its norm is within 1e±130"
        )
    if y.dtype.kind != "c":
        return size
    head = to_host(y[:, :64])
    return size * np.exp(1j * np.angle(head @ np.sqrt(np.arange(1, head.shape[1] + 1))))[:, None]


def summed(by_group: np.ndarray) -> np.ndarray:
    return by_group if by_group.shape[1] == 1 else by_group.sum(1, keepdims=True)


def take(value: Any, rows: Any) -> Any:
    """The chosen problems of an array with a row per problem, or of a tuple of such arrays."""
    if isinstance(rows, slice):
        return value
    if isinstance(value, tuple):
        parts = (take(part, rows) for part in value)
        return value._make(parts) if hasattr(value, "_make") else tuple(parts)
    return value[rows] if hasattr(value, "dtype") else value
