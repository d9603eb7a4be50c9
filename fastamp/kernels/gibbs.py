"""A collapsed Gibbs sampler over supports, working from the Gram matrix of unit-norm columns.

A chain has slots, each empty or holding a column. With the amplitudes integrated out, one slot is
emptied and drawn again from all columns and "none", which adds, removes or swaps in one move. The slab
is Student's t, as a Gaussian with one variance per slot. Draws take the largest log weight plus Gumbel
noise, which needs few logarithms and is not upset by ties.
"""

import math
from typing import NamedTuple

import numpy as np

from fastamp.kernels.jit import inline, lean_kernel

# Entries of Chain.state.
NOISE, SCALE, UNITS, FAVOUR, WORK = range(5)
# The slab's degrees of freedom.
TAIL = 3.0
# With more than this share of y's power in the noise, single moves reach every plausible support.
NOISY = 0.03
# Otherwise, the share of moves that are made in pairs.
_PAIRS = 0.3
# The mean of the exponential prior on the slab's scale, for |y| = 1. It keeps the slab apart from the spike.
_TYPICAL = 0.1
# Smaller squared entries are skipped, so that distant columns of a convolution cost nothing.
_TINY = 1e-28


class Model(NamedTuple):
    """P candidate columns and the prior. A fixed parameter is positive, and one to be learned is 0."""

    gram: np.ndarray  # (P, P + 1): A^H [A y], with |y| = 1
    near: np.ndarray  # (P, L): the columns most like each
    shapes: np.ndarray  # (U, P): each column's relative slab variance, under each choice of units
    favour: np.ndarray  # (V, P): each column's relative log odds of being active, under each choice
    mean: np.ndarray  # (P,)
    odds: np.ndarray  # odds[k]: log prior ratio of a support of k + 1 columns to one of k
    rows: int
    c: float  # 1/2 for real data, 1 for complex
    exact: float  # below this noise variance, the Gram matrix's rounding would steer the draws
    noise: float
    scale: float
    nonnegative: bool


class Chain(NamedTuple):
    """K slots, and the QR factorisation of [A_S; diag(sqrt(ridge))] carried across all P columns and y."""

    column: np.ndarray  # (K,): -1 for an empty slot
    var: np.ndarray  # (K,): slab variance, before the column's shape
    order: np.ndarray  # (K + 1,): the filled slots in the factor's order; the last entry counts them
    factor: np.ndarray  # (K, P + 1): Q^H [A y], one row per slot
    s: np.ndarray  # (P,): a_n^H (I - Q Q^H) a_n, or -1 for a column in the support
    q: np.ndarray  # (P,): a_n^H (y - A m)
    bound: np.ndarray  # (P,): scratch
    state: np.ndarray


class Draws(NamedTuple):
    """The random numbers for T passes."""

    gumbel: np.ndarray  # a long table, read from a random place for each move
    uniform: np.ndarray  # (T, K, 2)
    white: np.ndarray  # (T + 1, K): unit noise, with a spare row
    gammas: np.ndarray  # (T, K, 2): of shapes TAIL/2 and TAIL/2 + c
    noise: np.ndarray  # (T,): gamma of shape c M
    exponential: np.ndarray  # (T, U + V + 1)


@inline
def _abs2(z: complex) -> float:
    return z.real * z.real + z.imag * z.imag


@inline
def _ridge(model: Model, chain: Chain, slot: int, n: int) -> float:
    return chain.state[NOISE] / (chain.var[slot] * model.shapes[int(chain.state[UNITS]), n])


@inline
def _fit(model: Model, noise: float, s: float, q: complex, ridge: float, mean: complex) -> float:
    """The part of a column's log Bayes factor that needs no logarithm. It bounds the whole, to log 2."""
    return model.c / noise * (_abs2(q + ridge * mean) / (s + ridge) - ridge * _abs2(mean))


@inline
def _volume(model: Model, noise: float, s: float, q: complex, ridge: float, mean: complex) -> float:
    """The rest of the log Bayes factor."""
    gain, q = 0.0, q + ridge * mean
    if model.nonnegative:  # twice the share of the amplitude's posterior that lies above zero
        t = -q.real / math.sqrt(2 * noise * (s + ridge))
        gain += math.log(math.erfc(t)) if t < 5 else -t * t - math.log(1.8 * t)
    return gain - model.c * math.log(1 + s / ridge)


@lean_kernel
def _fill(model: Model, chain: Chain, slot: int, n: int) -> None:
    """Put column n into an empty slot: one step of Cholesky's method."""
    k, row, s, q = chain.order[-1], chain.factor[slot], chain.s, chain.q
    ridge, source = _ridge(model, chain, slot, n), model.gram[n]
    for m in range(len(row)):
        row[m] = source[m]
    for i in range(k):
        other = chain.factor[chain.order[i]]
        weight = other[n].conjugate()
        if _abs2(weight) > _TINY:
            chain.state[WORK] += 2 * len(row)
            for m in range(len(row)):
                row[m] -= weight * other[m]
    row[-1] += ridge * model.mean[n]
    pivot = math.sqrt(s[n] + ridge)
    z = row[-1] = row[-1] * (1 / pivot)
    for m in range(len(s)):
        entry = row[m] = row[m] * (0 if s[m] < 0 else 1 / pivot)
        q[m] -= entry.conjugate() * z
        s[m] = s[m] if s[m] < 0 else max(s[m] - _abs2(entry), 0)
    row[n], s[n], q[n] = pivot, -1, 0
    chain.column[slot], chain.order[k], chain.order[-1] = n, slot, k + 1


@lean_kernel
def _empty(model: Model, chain: Chain, slot: int) -> None:
    """Empty a slot: Givens rotations carry its row to the foot of the factor, where it is dropped."""
    n, order, row, s, q = chain.column[slot], chain.order, chain.factor[slot], chain.s, chain.q
    if n < 0:
        return
    order[-1] -= 1
    for i in range(order[-1]):
        if order[i] == slot:
            order[i], order[i + 1] = order[i + 1], slot
            other, pivot = chain.factor[order[i]], chain.column[order[i]]
            if _abs2(row[pivot]) > _TINY:
                length = 1 / math.sqrt(_abs2(row[pivot]) + _abs2(other[pivot]))
                sin, cos = row[pivot] * length, other[pivot].real * length
                for m in range(len(row)):
                    row[m], other[m] = (
                        cos * row[m] - sin * other[m],
                        sin.conjugate() * row[m] + cos * other[m],
                    )
    z, ridge = row[-1], _ridge(model, chain, slot, n)
    for m in range(len(s)):
        q[m] += row[m].conjugate() * z
        s[m] = s[m] if s[m] < 0 else s[m] + _abs2(row[m])
    s[n] = max(_abs2(row[n]) - ridge, 0)
    q[n] -= ridge * model.mean[n]
    chain.column[slot] = -1


@lean_kernel
def _redraw(model: Model, chain: Chain, slot: int, gumbel: np.ndarray) -> None:
    """Draw an empty slot from its conditional distribution."""
    k, s, q, noise = chain.order[-1], chain.s, chain.q, chain.state[NOISE]
    ridge, shape = noise / chain.var[slot], model.shapes[int(chain.state[UNITS])]
    best, choice = gumbel[len(s)] + math.log(len(chain.column) - k) - model.odds[k], -1
    mean, bound, favour = model.mean, chain.bound, model.favour[int(chain.state[FAVOUR])]
    for n in range(len(s)):
        bound[n] = gumbel[n] + favour[n] + _fit(model, noise, abs(s[n]), q[n], ridge / shape[n], mean[n])
    for n in range(len(s)):
        if bound[n] + 0.7 > best and s[n] >= 0:
            weight = bound[n] + _volume(model, noise, s[n], q[n], ridge / shape[n], mean[n])
            if weight > best:
                best, choice = weight, n
    if choice >= 0:
        _fill(model, chain, slot, choice)


@lean_kernel
def _redraw_pair(model: Model, chain: Chain, slot: int, gumbel: np.ndarray) -> None:
    """Draw a filled slot jointly with its most coherent partner, or with an empty one, among nearby columns.

    Two close spikes hold each other in a wrong place, which no move of one at a time can leave.
    """
    own, partner, best = chain.column[slot], -1, -np.inf
    for other, n in enumerate(chain.column):
        like = _abs2(model.gram[own, n]) if n >= 0 else 0.1 / len(chain.column)
        if other != slot and math.log(like + 1e-9) + gumbel[other] > best:
            partner, best = other, math.log(like + 1e-9) + gumbel[other]
    if partner < 0:
        return
    firsts, seconds = model.near[own], model.near[own if chain.column[partner] < 0 else chain.column[partner]]
    _empty(model, chain, slot)
    _empty(model, chain, partner)
    k, s, q, noise = chain.order[-1], chain.s, chain.q, chain.state[NOISE]
    vacant, favour = len(chain.column) - k, model.favour[int(chain.state[FAVOUR])]
    one = model.odds[k] - math.log(vacant)
    two = model.odds[k + 1] - math.log(vacant - 1)
    best, choice, draw, cross = -np.inf, -1, len(chain.column), chain.factor[slot]  # a row that is free
    for i in range(-1, len(firsts)):  # -1 leaves the slot empty
        n, first, prior, pivot, z = firsts[i], 0.0, one, np.inf, q[0]
        if i >= 0:
            if s[n] < 0:
                continue
            ridge, mean = _ridge(model, chain, slot, n), model.mean[n]
            first = _fit(model, noise, s[n], q[n], ridge, mean) + _volume(
                model, noise, s[n], q[n], ridge, mean
            )
            first, prior, pivot, z = first + one + favour[n], two, s[n] + ridge, q[n] + ridge * mean
        for j, m in enumerate(seconds):
            cross[j] = model.gram[n, m]
        for other in chain.order[:k]:
            row = chain.factor[other]
            overlap = row[n].conjugate()
            if _abs2(overlap) > _TINY:
                for j, m in enumerate(seconds):
                    cross[j] -= overlap * row[m]
        top = gumbel[draw]
        for j, m in enumerate(seconds):
            draw += 1
            if s[m] < 0 or (m == n and i >= 0):
                continue
            sm, qm = max(s[m] - _abs2(cross[j]) / pivot, 0), q[m] - cross[j].conjugate() * z * (1 / pivot)
            ridge, mean = _ridge(model, chain, partner, m), model.mean[m]
            weight = prior + favour[m] + gumbel[draw] + _fit(model, noise, sm, qm, ridge, mean)
            if weight + 0.7 > max(top, best - first):
                top = max(top, weight + _volume(model, noise, sm, qm, ridge, mean))
        draw += 1
        if first + top > best:
            best, choice = first + top, n if i >= 0 else -1
    if choice >= 0:
        _fill(model, chain, slot, choice)
    _redraw(model, chain, partner, gumbel[draw:])


@lean_kernel
def _back_substitute(chain: Chain, x: np.ndarray) -> None:
    """Solve R x = x in place."""
    k, order, column = chain.order[-1], chain.order, chain.column
    for i in range(k - 1, -1, -1):
        row, total = chain.factor[order[i]], x[i]
        for j in range(i + 1, k):
            total -= row[column[order[j]]] * x[j]
        x[i] = total * (1 / row[column[order[i]]].real)


@lean_kernel
def _record(chain: Chain, work: np.ndarray, first: np.ndarray, sums: np.ndarray) -> None:
    """Add the support's exact posterior moments to the sums of x, and of 1, |x|^2 and the variance."""
    k, order, column = chain.order[-1], chain.order, chain.column
    for i in range(k):
        work[i] = chain.factor[order[i], -1]
    _back_substitute(chain, work)
    for i in range(k):
        n = column[order[i]]
        first[n] += work[i]
        sums[0, n] += 1
        sums[1, n] += _abs2(work[i])
    for i in range(k):  # the variance is the squared norm of a row of R^-1
        for j in range(i, k):
            work[j] = i == j
        for j in range(i, k):
            if _abs2(work[j]) > _TINY:
                row = chain.factor[order[j]]
                entry = work[j] * (1 / row[column[order[j]]].real)
                sums[2, column[order[i]]] += chain.state[NOISE] * _abs2(entry)
                for later in range(j + 1, k):
                    work[later] -= entry * row[column[order[later]]]


@lean_kernel
def _learn(model: Model, chain: Chain, draws: Draws, t: int) -> tuple[float, float]:
    """Draw the amplitudes, then the variances given them.

    Returns the squared residual, and an estimate of log p(y, support) with the variances averaged out.
    """
    k, c, state, order, column = chain.order[-1], model.c, chain.state, chain.order, chain.column
    noise, shape, half = state[NOISE], model.shapes[int(state[UNITS])], TAIL / 2
    # The score is log p(y | x) + log p(x) less the log density of this draw of x.
    x, gammas, score, residual = draws.white[t], draws.gammas[t], 0.0, 1.0
    for i in range(k):
        score += c * _abs2(x[i]) + model.odds[i] + model.favour[int(state[FAVOUR]), column[order[i]]]
        score -= c * math.log(c * _abs2(chain.factor[order[i], column[order[i]]]) / (np.pi * noise))
        x[i] = chain.factor[order[i], -1] + math.sqrt(noise) * x[i]
    _back_substitute(chain, x)
    for i in range(k):
        row = model.gram[column[order[i]]]
        total = -2 * row[-1]
        for j in range(k):
            total += row[column[order[j]]] * x[j]
        residual += (x[i].conjugate() * total).real
    residual = max(residual, 0.0)
    score -= c * (residual / noise + model.rows * math.log(np.pi * noise / c))
    state[NOISE] = model.noise or c * residual / draws.noise[t]

    for i in range(k):
        n = column[order[i]]
        size, width = c * _abs2(x[i] - model.mean[n]) / shape[n], state[SCALE] * shape[n]
        score -= c * math.log(np.pi * width / c)
        if model.scale:
            score -= size / model.scale
        else:
            score += math.lgamma(half + c) - math.lgamma(half) - c * math.log(half)
            score -= (half + c) * math.log(1 + size / (half * state[SCALE]))
            chain.var[order[i]] = (half * state[SCALE] + size) / gammas[order[i], 1]
    best = -np.inf
    for u in range(len(model.favour)):
        weight = -math.log(draws.exponential[t, len(model.shapes) + u])
        for i in range(k):
            weight += model.favour[u, column[order[i]]]
        if weight > best:
            best, state[FAVOUR] = weight, u
    if model.scale:
        return residual, score

    # The units are drawn with the scale integrated out, and then the scale.
    best, units, rate = -np.inf, 0, 1.0
    for u in range(len(model.shapes)):
        weight, total_rate = -math.log(draws.exponential[t, u]), 1 / _TYPICAL
        for i in range(k):
            ratio = model.shapes[u, column[order[i]]] / shape[column[order[i]]]
            weight += half * math.log(ratio)
            total_rate += half * ratio / chain.var[order[i]]
        weight -= (1 + k * half) * math.log(total_rate)
        if weight > best:
            best, units, rate = weight, u, total_rate
    gamma = draws.exponential[t, -1]
    for i in range(k):
        gamma += gammas[order[i], 0]
    state[UNITS], state[SCALE] = units, gamma / rate
    for slot, n in enumerate(column):
        if n < 0:
            chain.var[slot] = half * state[SCALE] / gammas[slot, 0]
        else:
            chain.var[slot] *= shape[n] / model.shapes[units, n]
    return residual, score


@lean_kernel
def sweep(
    model: Model,
    chain: Chain,
    draws: Draws,
    floors: np.ndarray,
    first: np.ndarray,
    sums: np.ndarray,
    trace: np.ndarray,
) -> None:
    """Make one pass over the slots for each entry of `floors`, the least noise variance allowed after it.

    Moments are added to `first` and `sums`, and
    `trace` gets each pass's squared residual, score and noise variance.
    """
    column, order = chain.column, chain.order
    spare = len(draws.gumbel) - len(chain.s) - len(column) - (model.near.shape[1] + 1) ** 2 - 1
    for t in range(len(floors)):
        # The variances have changed, so factorise afresh; this also clears the rounding errors.
        for n in range(len(chain.s)):
            chain.s[n], chain.q[n] = model.gram[n, n].real, model.gram[n, -1]
        order[-1] = 0
        for slot in range(len(column) - 1, -1, -1):
            if column[slot] >= 0:
                _fill(model, chain, slot, column[slot])
        pairs = 0 if model.rows * chain.state[NOISE] > NOISY else _PAIRS
        for slot in range(len(column)):
            gumbel = draws.gumbel[int(draws.uniform[t, slot, 0] * spare) :]
            if draws.uniform[t, slot, 1] < pairs and column[slot] >= 0:
                _redraw_pair(model, chain, slot, gumbel)
            else:
                _empty(model, chain, slot)
                _redraw(model, chain, slot, gumbel)
        _record(chain, draws.white[-1], first, sums)
        trace[t, 0], trace[t, 1] = _learn(model, chain, draws, t)
        trace[t, 2] = chain.state[NOISE] = max(chain.state[NOISE], floors[t])
