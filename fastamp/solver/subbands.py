"""VAMP for one picture, with one error variance per subband where A treats the subbands differently."""

from typing import Any, NamedTuple

import numpy as np

from fastamp.kernels.vector import combine, energy
from fastamp.operators.base import Array
from fastamp.solver.context import Contextual, Shape
from fastamp.solver.footprints import Footprints
from fastamp.solver.iteration import Iteration, Message, summed
from fastamp.solver.stopping import BEST_TAU, CONVERGED, RUNNING, STALLED
from fastamp.solver.task import Task
from fastamp.solver.twin import Twin
from fastamp.solver.vamp import VAMP

_PILOT_STEPS = 2
_FIRST_CAP, _LAST_CAP = 0.85, 0.98  # on alpha, since a v far above tau makes the linear system stiff
# Aliasing is not independent of the picture, as the theory has it, and can pass for detail. This power raises
# alpha, which keeps the iteration from growing sure of such detail.
_CAUTION = 0.85
_FAINT = 0.01  # a signal-to-noise ratio below which a subband's r says too little to learn its tails from


class Picture(Iteration):
    """The prior and the stopping rule. With `layouts` None, the prior is the task's as it stands."""

    layouts: list[list[Shape]] | None
    small: float  # a squared step, as a share of the error
    steps = calm = 0

    def judge(self, memory: np.ndarray, verdicts: np.ndarray) -> int:
        """A picture has no exact zeros, so the prior never quite stops drifting, and steps do not shrink at a
        steady rate. Two small ones in a row end the run."""
        verdict, self.steps = super().judge(memory, verdicts), self.steps + 1
        small = self.steps > 3 and (self.change * self.damping < self.small * self.x_var).item()
        self.calm = self.calm + 1 if small else 0
        if self.message.residual > 1e3 * self.floor:
            if verdict == CONVERGED and self.steps < 30:
                verdict = RUNNING
            if verdict <= CONVERGED and self.calm >= 2:
                verdict = CONVERGED if self.message.tau < 4 * memory[0, BEST_TAU] else STALLED
        verdicts[0] = verdict
        return verdict

    def _prior(self) -> Any:
        mixture = super()._prior()
        return mixture if self.layouts is None else Contextual(mixture, self.layouts)


class Scrambled(Picture, VAMP):
    """Plain VAMP, for an A that mixes all subbands alike."""

    small = 0.003

    def __init__(self, task: Task, layouts: Any) -> None:
        self.layouts = layouts
        super().__init__(task)


class Belief(NamedTuple):
    """A prior, with what else `Coloured` makes an answer from. Where the denoiser is trusted, the linear
    step's estimate comes to equal its posterior mean."""

    prior: Any
    tau: np.ndarray
    estimate: Array
    v: np.ndarray
    trust: np.ndarray
    may_be_empty: bool = False

    def posterior(self, r: Array, _: np.ndarray) -> tuple[Any, ...]:
        _, x_var, off, log_z = self.prior.posterior(r, self.tau)
        combine(self.prior.family.chunks, self.trust, x_var, (1 - self.trust) * self.v, np.ones_like(x_var))
        return self.estimate.copy(), x_var, off, log_z

    def __getattr__(self, name: str) -> Any:
        return getattr(self.prior, name)


class Coloured(Picture):
    """v, tau and alpha are (1, G). The message's own tau is their geometric mean, for the stopping rule."""

    name, regular, small = "vamp", False, 0.007
    per_problem = (*Iteration.per_problem, "r2", "last")

    def __init__(self, task: Task, layouts: Any, footprints: Footprints) -> None:
        self.layouts, self.footprints, self.groups = layouts, footprints, task.chunks
        super().__init__(task, narrow=True)
        self.linear, self.r2 = Twin(self.A, self.y, self.groups, footprints), np.zeros_like(self.x)
        self.prior, self.cap = self.message.prior, _FIRST_CAP
        self.v, psi = self.linear.guess()
        self.psi = psi if self.learn_noise else self.message.psi.item()
        # Gaussian priors first find each subband's power, of which v is as much as the cap allows.
        for _ in range(_PILOT_STEPS):
            self.last, _, tau, surprise, _, _ = self.linear(self.r2, self.v, self._noise())
            power = self.v * surprise + energy(self.groups, self.r2) / self.groups.sizes
            self.v = np.minimum(power, tau * np.minimum(surprise, 1) * self.cap / (1 - self.cap) + 1e-20)
            combine(self.groups, 1 - self.v / power, self.r2, 0 * power, self.last, start=self.last)

    def step(self) -> None:
        groups, sizes, r2, v, r = self.groups, self.groups.sizes, self.r2, self.v, np.empty_like(self.x)
        estimate, u, tau, surprise, psi, residual = self.linear(r2, v, self._noise())
        self.psi, one = psi if self.learn_noise else self.psi, np.ones_like(v)
        combine(groups, one, r, tau, u, start=estimate)
        # A surprise is blamed on v where A sees much of a subband, and on tau where it sees little.
        seen = v / (v + tau)
        tau = tau * np.maximum(surprise, 1) ** (1 - seen) + self.floor * (0.1 * self.n / self.frobenius_sq)
        x_var, _, self.prior = self.prior.denoise(r, tau, self.x)

        self.cap += (_LAST_CAP - self.cap) / 4
        alpha = np.clip((x_var / (sizes * tau)) ** _CAUTION, 1e-6, self.cap)
        v = np.where(alpha < self.cap, v * surprise**seen, v)
        trust = 1 / (1 + (_FAINT * tau / (v + energy(groups, r2) / sizes)) ** 2)
        # The linear step amplifies errors that line up with A's rows by 1 / seen, so this step is stable.
        pace = np.minimum(2 * seen, 0.9) * self.damping
        gain = pace * trust
        combine(groups, 1 - pace, r2, gain / (1 - alpha), self.x)
        combine(groups, one, r2, -gain * alpha / (1 - alpha), r)
        self.v = ((1 - gain) * np.sqrt(v) + gain * np.sqrt(tau * alpha / (1 - alpha))) ** 2

        self.x_var = summed(trust * x_var + (1 - trust) * self.v * sizes)
        self.change = combine(self.n_chunks, self.one, self.last, -self.one, estimate, measure=True)
        self.x[...] = self.last[...] = estimate
        belief, level = Belief(self.prior, tau, estimate, self.v, trust), np.exp(np.log(tau) @ sizes / self.n)
        self.message = Message(r, level[:, None], belief, self.psi * self.one, None, residual)

    def widen(self) -> bool:
        if widened := super().widen():
            error, self.linear = self.linear.error, Twin(self.A, self.y, self.groups, self.footprints)
            self.linear.error = error
        return widened

    def _noise(self) -> float:
        return max(self.psi, 0.1 * self.floor.item())
