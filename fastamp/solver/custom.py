"""A user's own prior, in the form that the iterations use."""

from typing import Any, NamedTuple

import numpy as np

from fastamp.kernels.layout import Chunks
from fastamp.solver.world import World


class CustomPrior(NamedTuple):
    """One of the user's objects per problem and group. They see r and tau in the user's units."""

    chunks: Chunks
    world: World
    scale: Any  # in a list, since it has no row per problem
    unit: np.ndarray
    priors: np.ndarray
    may_be_empty: bool = False

    @classmethod
    def start(
        cls, prior: Any, chunks: Chunks, world: World, unit: np.ndarray, scale: np.ndarray | None
    ) -> "CustomPrior":
        priors = np.empty((len(unit), len(chunks.sizes)), object)
        priors.fill(prior)
        return cls(chunks, world, [scale], unit, priors)

    def denoise(self, r: np.ndarray, tau: np.ndarray, x: np.ndarray) -> tuple[np.ndarray, np.ndarray, Any]:
        learned = self._replace(priors=self.priors.copy())
        mean, var, _ = learned._apply(r, tau, learn=True)
        change, x[...] = np.square(abs(mean - x)), mean
        x_var, change = self.world.sum(np.array([var.sum(1, float), change.sum(1, float)]))[..., None]
        return x_var, change, learned

    def posterior(self, r: np.ndarray, tau: np.ndarray) -> tuple[np.ndarray, ...]:
        return *self._apply(r, tau, learn=False), np.full(len(r), -np.inf)

    def parameters(self) -> np.ndarray:
        return np.zeros(len(self.priors))

    def describe(self, complex_: bool) -> list[list[Any]]:
        return self.priors.tolist()

    def _apply(
        self, r: np.ndarray, tau: np.ndarray, learn: bool
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        x, var, off = np.empty_like(r), np.empty(r.shape, r.real.dtype), np.zeros(r.shape, r.real.dtype)
        (scale,), tau = self.scale, np.broadcast_to(tau, self.priors.shape)
        for t, g in np.ndindex(self.priors.shape):
            span = slice(*self.chunks.offsets[g : g + 2])
            unit = self.unit[t, 0] if scale is None else self.unit[t, 0] / scale[span]
            message = r[t, span] * unit, tau[t, g] * abs(unit) ** 2
            prior: Any = self.priors[t, g]
            if learn and hasattr(prior, "learn"):
                prior = self.priors[t, g] = prior.learn(*message)
            mean, variance, *active = prior.denoise(*message)
            if np.shape(mean) != message[0].shape:
                raise ValueError(
                    f"prior.denoise returned shape {np.shape(mean)} for r of shape {message[0].shape}"
                )
            x[t, span], var[t, span] = mean / unit, variance / abs(unit) ** 2
            if active:
                off[t, span] = 1 - active[0]
        return x, var, off
