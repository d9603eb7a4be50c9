"""The search over supports, and the average over the plausible ones."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from fastamp.kernels import gibbs
from fastamp.kernels.gibbs import NOISE, NOISY, SCALE, TAIL, WORK, Chain, Draws, Model

# The noise variance may fall by this factor in one pass: a quick descent freezes wrong supports in.
_COOLING = 0.5
_PASSES, _MAX_ROUNDS = 8, 40
_CHAINS, _AGREE = 16, 3
_SMALL = 400  # columns
_LEAST_AVERAGED, _MOST_AVERAGED = 24, 200
# Multiplications: what may go on extra chains, on a longer average, on one compiled call, and on one chain.
_CHAINS_WORK, _AVERAGE_WORK, _CALL_WORK, _MAX_WORK = 3e8, 4e8, 1e9, 5e10

type Tick = Callable[[float, float], bool]


class Average(NamedTuple):
    """Means over passes, for |y| = 1 and unit-norm columns."""

    x: np.ndarray
    x_var: np.ndarray
    support_prob: np.ndarray
    residual: float  # squared norm
    score: float  # log p(y, support)
    noise_var: float
    entropy: float  # of the support, as if its members were independent

    @property
    def evidence(self) -> float:
        return self.score + self.entropy


def _entropy(prob: np.ndarray) -> float:
    prob = prob[(prob > 0) & (prob < 1)]
    return -float(prob @ np.log(prob) + (1 - prob) @ np.log1p(-prob))


def _merge(parts: Sequence[Average], weights: Sequence[float]) -> Average:
    shares = np.divide(weights, sum(weights))
    mean = Average(*(shares @ np.array(values) for values in zip(*parts, strict=True)))
    between = shares @ [abs(part.x - mean.x) ** 2 for part in parts]
    return mean._replace(x_var=mean.x_var + between, entropy=_entropy(mean.support_prob))


class Walker:
    """One seeded chain, which gains slots as its support grows."""

    def __init__(self, model: Model, seed: int, support: np.ndarray) -> None:
        self.model, self.rng, self.settled = model, np.random.default_rng(seed), False
        k, b = len(support), model.gram[support, -1]
        fit = np.linalg.solve(model.gram[np.ix_(support, support)] + 1e-6 * np.eye(k), b)
        self.floor = max((1 - np.vdot(b, fit).real) / max(model.rows - k, 1), model.noise, model.exact)
        scale = model.scale or 1 / (k + 1)
        var = np.full(k, scale) if model.scale else scale + abs(fit) ** 2
        self._seat(support, var, np.array([self.floor, scale, 0, 0, 0]))

    def _seat(self, support: np.ndarray, var: np.ndarray, state: np.ndarray) -> None:
        k, p, dtype = len(support), len(self.model.gram), self.model.gram.dtype
        slots = min(k + k // 2 + 8, len(self.model.odds))
        self.chain = Chain(
            column=np.concatenate([support, np.full(slots - k, -1)]),
            var=np.concatenate([var, np.full(slots - k, state[SCALE])]),
            order=np.zeros(slots + 1, np.intp),
            factor=np.empty((slots, p + 1), dtype),
            s=np.empty(p),
            q=np.empty(p, dtype),
            bound=np.empty(p),
            state=state,
        )
        self.gumbel = self.rng.gumbel(size=4 * p + 4096)

    @property
    def support(self) -> np.ndarray:
        return self.chain.column[self.chain.column >= 0]

    @property
    def noisy(self) -> bool:
        return bool(self.model.rows * self.chain.state[NOISE] > NOISY)

    @property
    def cost(self) -> int:
        """Multiplications in one pass, at most."""
        return (len(self.support) + 10) ** 2 * len(self.chain.s)

    def _sweep(self, passes: int) -> Average:
        model, column, p, dtype = self.model, self.chain.column, len(self.chain.s), self.chain.q.dtype
        if len(column) < min(1.2 * len(self.support) + 4, len(model.odds)):
            self._seat(self.support, self.chain.var[column >= 0], self.chain.state)
        rng, slots = self.rng, len(self.chain.column)
        draws = Draws(
            self.gumbel,
            rng.random((passes, slots, 2)),
            rng.normal(0, (2 * model.c) ** -0.5, (passes + 1, slots * dtype.itemsize // 8)).view(dtype),
            rng.standard_gamma([TAIL / 2, TAIL / 2 + model.c], (passes, slots, 2)),
            rng.standard_gamma(model.c * model.rows, passes),
            rng.standard_exponential((passes, len(model.shapes) + len(model.favour) + 1)),
        )
        floors = np.maximum(self.floor * _COOLING ** np.arange(1, passes + 1), model.exact)
        self.floor = floors[-1]
        x, sums, trace = np.zeros(p, dtype), np.zeros((3, p)), np.empty((passes, 3))
        gibbs.sweep(model, self.chain, draws, floors, x, sums, trace)
        x, (prob, square, var) = x / passes, sums / passes
        x_var, (residual, score, noise) = np.maximum(square - abs(x) ** 2, 0) + var, trace.sum(0) / passes
        return Average(x, x_var, prob, residual, score, noise, _entropy(prob))

    def run(self, passes: int) -> Average:
        """Average over some passes, made in calls short enough for Ctrl-C and for slots to keep up."""
        parts, counts = [], []
        while passes:
            vacant = len(self.chain.column) >= min(len(self.support) + 3, len(self.model.odds))
            counts.append(min(passes, 50 if vacant else 4, 1 + int(_CALL_WORK // self.cost)))
            parts.append(self._sweep(counts[-1]))
            passes -= counts[-1]
        return _merge(parts, counts) if len(parts) > 1 else parts[0]

    def settle(self, tick: Tick) -> Average:
        """Cool the chain, and run it until its score has stopped rising."""
        best = -np.inf
        for _ in range(_MAX_ROUNDS):
            now, state = self.run(_PASSES), self.chain.state
            cold = self.floor < state[NOISE] or self.floor == self.model.exact
            self.settled = cold and now.evidence < best + 1
            if tick(now.residual, now.noise_var) or self.settled or state[WORK] > _MAX_WORK:
                break
            best = max(best, now.evidence)
        return now


def _leaders(found: Sequence[tuple[Walker, Average]]) -> list[tuple[Walker, Average]]:
    """The chains whose evidence is within its scatter of the best."""
    best = max((now for _, now in found), key=lambda now: now.evidence)
    return [(walker, now) for walker, now in found if now.evidence >= best.evidence - 2 - best.entropy**0.5]


def _crowded(model: Model) -> np.ndarray:
    """The largest entries of a close fit. Columns that nearly cancel in y cannot be found one at a time."""
    p = len(model.gram)
    size = abs(np.linalg.solve(model.gram[:, :-1] + 1e-4 * np.eye(p), model.gram[:, -1]))
    return np.sort(np.argsort(-size * np.linspace(1, 1.0001, p))[: min(model.rows // 2, p // 2, 40)])


def search(model: Model, starts: Sequence[np.ndarray], tick: Tick) -> list[tuple[Walker, Average]]:
    """Settle a chain from each start, and more from nothing until the best agree. Returns those.

    Where chains are dear, one that stays at its start is enough.
    """
    found: list[tuple[Walker, Average]] = []
    spent = 0
    for seed, start in enumerate([*starts, *[np.empty(0, np.intp)] * _CHAINS]):
        if seed == len(starts) and len(model.gram) <= _SMALL and all(walker.noisy for walker, _ in found):
            start = _crowded(model)
        walker = Walker(model, seed, start)
        found.append((walker, walker.settle(tick)))
        spent, leaders = spent + 5 * _PASSES * walker.cost, _leaders(found)
        agreed = len(leaders) >= 2 and seed >= len(starts) if leaders[0][0].noisy else len(leaders) >= _AGREE
        enough = spent > _CHAINS_WORK or agreed
        confirmed = len(np.setxor1d(start, walker.support)) < 0.15 * len(start) and spent > _CHAINS_WORK
        if not walker.settled or confirmed or (enough and seed + 1 >= len(starts)):
            break
    return leaders


def average(walkers: Sequence[Walker]) -> Average:
    """The posterior moments from some settled chains."""
    most = _MOST_AVERAGED // 3 if walkers[0].noisy else _MOST_AVERAGED
    passes = np.clip(_AVERAGE_WORK // walkers[0].cost, _LEAST_AVERAGED, most) // len(walkers)
    return _merge([walker.run(int(passes)) for walker in walkers], [1] * len(walkers))
