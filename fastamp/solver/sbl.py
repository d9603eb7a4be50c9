"""Sparse Bayesian learning with a search over supports: the solver for coherent columns.

Each active coefficient has its own prior variance, as in Tipping's model, and a spike-and-slab prior
decides which are active. The answer is the posterior mean over the supports that a Gibbs sampler visits.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from fastamp.kernels.gibbs import Model
from fastamp.operators.base import Operator
from fastamp.operators.dense import Dense
from fastamp.solver.pool import WHOLE, Pool, Scout, gather
from fastamp.solver.ridge import halo, ridge
from fastamp.solver.support import Average, Tick, average, search

_MAX_SUPPORT = 1500
_MAX_POOLS = 20
_MAX_HALO = 1500  # rows
_MAX_SIDE = 2**22  # the scout holds some eighty vectors of each side's length
# Powers of the squared column norm. The slab's variance in (norm * x) may follow one: 0 is a signal that is
# alike in norm * x, and 1 in x. So may the odds of being active, as where a table mixes powers of features.
_SHAPES, _FAVOUR = np.array([[0], [0.5], [1]]), np.array([[0], [-1], [0.5], [1]])
# Both may also fall with the column's place, since bases and expansions list their coarse terms first.
_DECAY = np.array([[1], [2]])
_LEAST = 1e-300
_EXACT = 1e-8  # noise power, relative to that of y, below which least squares takes over


class Posterior(NamedTuple):
    """The posterior of x, and the prior and the noise behind it."""

    x: np.ndarray
    x_var: np.ndarray
    support_prob: np.ndarray
    rate: float
    mean: Any
    var: float
    noise_var: float
    evidence: float  # log p(y), less (log N)/2 for each learned parameter of the prior
    converged: bool
    history: list[tuple[float, float]]  # each round's mean squared residual and noise variance


def affordable(A: Operator) -> bool:
    """Whether a solve is cheap enough to try unasked."""
    m, n = A.shape
    return m * n <= 2**25 and max(m, n) <= _MAX_SIDE if isinstance(A, Dense) else max(m, n) <= 2**17


def solve(
    A: Operator,
    y: np.ndarray,
    *,
    starts: Sequence[np.ndarray] = (),
    noise_var: float | None = None,
    rate: float | None = None,
    mean: Any = None,
    var: float | None = None,
    nonnegative: bool = False,
    tick: Tick | None = None,
) -> Posterior:
    """The posterior of a sparse x given y = A x + noise.

    `starts` are supports worth trying. Parameters that are given are held fixed; without `mean` the slab is
    centred on zero, and without `var` it has heavy tails. `tick` gets each round's mean squared residual
    and noise variance, and stops the solve by returning True.
    """
    m, n = A.shape
    if max(m, n) > _MAX_SIDE:
        raise ValueError(f'A is {m} x {n}, but method="sbl" takes at most {_MAX_SIDE} rows and columns')
    y = y.astype(np.result_type(y, A.dtype))
    return _Problem(A, y, noise_var, rate, mean or 0.0, var, nonnegative, tick).solve(starts)


@dataclass
class _Problem:
    """Translates between the caller's units and the chains', where y and the columns have unit norm."""

    A: Operator
    y: np.ndarray
    noise_var: float | None
    rate: float | None
    mean: Any
    var: float | None
    nonnegative: bool
    tick: Tick | None
    history: list[tuple[float, float]] = field(default_factory=list)
    stopped: bool = False

    def __post_init__(self) -> None:
        self.m, self.n = self.A.shape
        self.real = self.nonnegative or self.y.dtype.kind != "c"
        self.dtype, self.c = np.dtype(float if self.real else complex), 0.5 if self.real else 1.0
        self.parts = 2 if self.real and self.y.dtype.kind == "c" else 1  # of a measurement of a real x
        self.rows, self.size = self.parts * self.m, float(np.linalg.norm(self.y))
        # A standard phase keeps the draws from depending on the caller's.
        lead = np.random.default_rng(0).standard_normal(self.n) @ self.A.backward(self.y[None])[0]
        self.unit = lead and (self.size if self.nonnegative else self.size * lead / abs(lead))

    def solve(self, starts: Sequence[np.ndarray]) -> Posterior:
        if not self.unit:
            return self._nothing()
        A, y, n = self.A, self.y / self.unit, self.n
        # Any start may be junk, so one chain starts empty. One that nearly interpolates y would be a trap.
        most = min(0.8 * self.m, _MAX_SUPPORT)
        starts = [*(np.unique(start) for start in starts if 0 < len(start) <= most), np.empty(0, np.intp)]
        scout = Scout(A, y, self.real) if n > WHOLE else None
        index = np.arange(n) if scout is None else scout.first()
        pool, more = gather(A, y, np.unique(np.concatenate([index, *starts])), self.real), False
        for turn in range(_MAX_POOLS + 1):
            model = self._model(pool)
            found = search(model, [np.flatnonzero(np.isin(pool.columns, s)) for s in starts], self._report)
            walker, now = found[0]
            if scout is None or self.stopped or not walker.settled:
                break
            # Noise alone rarely lets any of N columns gain more than log N.
            index, more = scout.next(pool, walker.support, now.x, 2.5 * np.log(n) * now.noise_var / self.c)
            if (turn and not more) or turn == _MAX_POOLS:  # the first pool was chosen without a support
                break
            starts, pool = [pool.columns[walker.support]], gather(A, y, index, self.real, pool)
        converged = walker.settled and not (self.stopped or more) and len(walker.support) < _MAX_SUPPORT
        if converged:
            now = average([walker for walker, _ in found])
        # The chains' prior on the support gives way to that of the rate returned.
        prior = np.interp(
            now.support_prob.sum(), range(len(model.odds) + 1), np.append(0, model.odds.cumsum())
        )
        result = self._posterior(pool, now._replace(score=now.score - prior), converged)
        if (
            converged
            and now.noise_var < max(1.5 * model.exact, _EXACT / self.rows)
            and 0 < len(walker.support) < self.rows
        ):
            result = self._polish(result, pool.columns[walker.support], now.noise_var)
        elif scout is None and not self.stopped:
            result = self._or_dense(self._with_halo(result, pool), pool, model)
        if scout is None:  # what the pool lacks is a zero column, which keeps its prior
            unseen, rate, mean = np.delete(np.arange(n), pool.columns), result.rate, result.mean
            result.x[unseen], result.support_prob[unseen] = rate * mean, rate
            result.x_var[unseen] = rate * (result.var + (1 - rate) * abs(mean) ** 2)
        return result._replace(x=np.maximum(result.x, 0)) if self.nonnegative else result

    def _report(self, residual: float, noise_var: float) -> bool:
        if not self.stopped:
            self.history.append((residual * self.size**2 / self.m, noise_var * self.parts * self.size**2))
            self.stopped = bool(self.tick and self.tick(*self.history[-1]))
        return self.stopped

    def _decay(self, pool: Pool) -> np.ndarray:
        return 1 / (pool.columns + self.n / 50)

    def _model(self, pool: Pool) -> Model:
        k, typical = np.arange(min(len(pool.columns), _MAX_SUPPORT)), np.mean(pool.norms**2)
        relative, power = pool.norms**2 / typical, self.size**2
        decay = self._decay(pool) ** _DECAY
        shapes = np.vstack([relative**_SHAPES, relative * decay / (relative * decay).mean(1, keepdims=True)])
        if self.rate is None:  # all sizes are alike, but for extra weight on y being pure noise
            odds, favour = (
                np.log((k + 1) / (self.n - k)) - 3 * (k == 0),
                np.vstack([relative**_FAVOUR, decay]),
            )
        else:
            odds = np.full(len(k), np.log(max(self.rate, _LEAST) / max(1 - self.rate, _LEAST)))
            favour = np.ones((1, len(relative)))
        return Model(
            gram=pool.gram,
            near=pool.near(),
            shapes=shapes if self.var is None else relative[None],
            favour=np.log(favour / favour.mean(1, keepdims=True)),
            mean=(self.mean * pool.norms / self.unit).astype(self.dtype),
            odds=odds,
            rows=self.rows,
            c=self.c,
            exact=max(1e-13, 10 * pool.rounding / self.rows),
            noise=0.0 if self.noise_var is None else max(self.noise_var / self.parts / power, _LEAST),
            scale=0.0 if self.var is None else max(self.var * typical / power, 1e-30),
            nonnegative=self.nonnegative,
        )

    def _posterior(self, pool: Pool, now: Average, converged: bool) -> Posterior:
        n, mean, k = self.n, self.mean, float(now.support_prob.sum())
        x, x_var, prob = np.zeros(n, self.dtype), np.zeros(n), np.zeros(n)
        x[pool.columns] = now.x * self.unit / pool.norms
        x_var[pool.columns], prob[pool.columns] = now.x_var * (self.size / pool.norms) ** 2, now.support_prob
        spread = np.sum(
            abs(x - prob * mean) ** 2 + x_var + (1 - prob) * (prob * mean - 2 * x) * np.conj(mean)
        )
        rate = min(k / n, 1) if self.rate is None else self.rate
        var = max(spread.real / (k or 1), 0) if self.var is None else self.var
        evidence = now.evidence + k * np.log(max(rate, _LEAST)) + (n - k) * np.log(max(1 - rate, 1e-16))
        evidence -= 2 * self.c * self.rows * np.log(self.size)
        evidence -= ((self.rate is None) + (self.var is None)) / 2 * np.log(n)
        noise_var = now.noise_var * self.parts * self.size**2 if self.noise_var is None else self.noise_var
        return Posterior(x, x_var, prob, rate, mean, var, noise_var, float(evidence), converged, self.history)

    def _with_halo(self, best: Posterior, pool: Pool) -> Posterior:
        """A compressible x has many small entries, which the chains take for noise."""
        strong, given = best.support_prob[pool.columns] > 0.5, (self.rate, self.var, self.noise_var)
        if given != (None, None, None) or self.mean or self.nonnegative:
            return best
        if not 0 < strong.sum() < self.m - 8 or self.m > min(len(pool.columns), _MAX_HALO):
            return best
        columns = self.A.columns(pool.columns).astype(self.dtype, copy=False)
        residual, roots = self.y - best.x[pool.columns] @ columns, np.ones(len(columns))
        if pool.columns[strong].mean() < self.n / 3:
            roots = self._decay(pool) ** 0.75
        if (found := halo(columns * roots[:, None], residual, strong, self.c)) is None:
            return best
        shift, spread, share, gain = found
        best.x[pool.columns] += shift * roots
        best.x_var[pool.columns] += spread * roots**2
        return best._replace(noise_var=best.noise_var * share, evidence=best.evidence + gain)

    def _or_dense(self, best: Posterior, pool: Pool, model: Model) -> Posterior:
        """The average with ridge regression, by their evidence, if the prior is free to be dense."""
        if self.rate is not None or self.var is not None or self.mean or self.nonnegative:
            return best
        count = best.support_prob.sum()
        room = 3 if (best.support_prob > 0.99).sum() > 0.8 * count else 8
        if room * count < min(self.A.shape) and 100 * self.m * best.noise_var < self.size**2:
            return best  # a few columns explain nearly all of y
        spare = self.m - len(pool.columns)
        columns = self.A.columns(pool.columns) / pool.norms[:, None] if spare < 0 else None
        shapes = model.shapes[[0, 2, 4] if np.ptp(model.shapes[2]) > 0.1 else [0, 4]]
        rivals = [
            best,
            *(self._posterior(pool, ridge(model, columns, shape), best.converged) for shape in shapes),
        ]
        logs = np.array([rival.evidence for rival in rivals])
        logs[1:] -= 3 * (spare < 0)  # ridge can mimic noise where A is wide
        if 0 <= spare <= 2:  # too few rows to measure the noise, so only clear evidence may overrule the data
            logs[0] = -np.inf if logs[0] < logs[1:].max() + 3 else logs[0]
        weights = np.exp(logs - np.logaddexp.reduce(logs))
        x, prob, noise_var = (
            weights @ np.array([getattr(rival, name) for rival in rivals])
            for name in ("x", "support_prob", "noise_var")
        )
        x_var = weights @ [rival.x_var + abs(rival.x - x) ** 2 for rival in rivals]
        noise_var = noise_var if self.noise_var is None else self.noise_var
        return rivals[logs.argmax()]._replace(
            x=x,
            x_var=x_var,
            support_prob=np.minimum(prob, 1),
            noise_var=noise_var,
            converged=best.converged or bool(logs.argmax()),
        )

    def _nothing(self) -> Posterior:
        """The answer where A explains no part of y."""
        power = self.size**2 / self.m
        noise_var = power if self.noise_var is None else self.noise_var
        noise = max(noise_var, _LEAST)
        evidence = -self.c * self.rows * (np.log(np.pi * noise / self.parts / self.c) + power / noise)
        moments = np.zeros(self.n, self.dtype), np.zeros(self.n), np.zeros(self.n)
        return Posterior(
            *moments, self.rate or 0.0, self.mean, self.var or 0.0, noise_var, evidence, True, []
        )

    def _polish(self, rough: Posterior, support: np.ndarray, assumed: float) -> Posterior:
        """Least squares on the support, for data more exact than the Gram matrix can tell."""
        A, y, part = self.A, self.y, np.real if self.real else np.asarray
        rounding = (np.finfo(A.dtype).eps * self.size) ** 2 / self.m
        for last in False, True:
            pool = gather(A, y, support, self.real)
            support, inverse = pool.columns, pool.inverse(np.arange(len(pool.columns)))
            x, residual = np.zeros(self.n, self.dtype), y
            for _ in range(4):  # refinement wins back the digits that the Gram matrix loses
                x[support] += inverse @ part(A.backward(residual[None])[0, support])
                residual = y - A.forward(x[None].astype(y.dtype))[0]
            noise = max(np.linalg.norm(residual) ** 2 / max(self.m - len(support) / self.parts, 1), rounding)
            if last or noise < 1e4 * rounding:
                break
            # Coefficients that were too faint to see beside y stand out in the residual.
            faint = solve(A, residual, starts=[support], noise_var=self.noise_var).support_prob > 0.5
            support = np.union1d(support, np.flatnonzero(faint))
        noise = max(self.noise_var or noise, rounding)
        x_var, prob = np.zeros(self.n), np.zeros(self.n)
        x_var[support], prob[support] = noise / self.parts * inverse.diagonal().real, 1
        gain = self.c * (self.rows - len(support)) * np.log(assumed * self.parts * self.size**2 / noise)
        noise_var = noise if self.noise_var is None else self.noise_var
        return rough._replace(
            x=x, x_var=x_var, support_prob=prob, noise_var=noise_var, evidence=rough.evidence + gain
        )
