"""Learning a mixture: the M step, and the contest in which mixtures of several shapes fit a summary of r."""

import math

import numpy as np

from fastamp.kernels.histogram import LEVELS, SECTORS
from fastamp.kernels.jit import inline, lean_kernel, stack
from fastamp.kernels.layout import (
    COUNT,
    FREE_MEANS,
    FREE_RATE,
    FREE_TAU,
    FREE_VARS,
    FREE_WEIGHTS,
    MEAN_IM,
    MEAN_RE,
    MEAN_WEIGHT,
    SHIFT_IM,
    SHIFT_RE,
    SPREAD,
    TIED,
    VAR,
    VAR_WEIGHT,
    WEIGHT,
)
from fastamp.kernels.scalar import abs2, as_number, component, decay, em_terms, log, log_height

MAX_POINTS = LEVELS * SECTORS
MAX_CONTESTED = 8  # components
_WEIGHTS = (MAX_CONTESTED + 1) * MAX_POINTS
_PROMISE = 1.5  # nats of likelihood that a parent shape must gain
_PSEUDO = 1e-2  # a count that every component is granted, so that none dies


@lean_kernel
def maximise(
    first: int, last: int, theta: np.ndarray, sums: np.ndarray, tau: np.ndarray, rules: np.ndarray
) -> None:
    """One M step, in place, for these of the T G mixtures.

    Only the labels count as hidden, not x. That has the fixed points of the usual EM step, and reaches
    them much sooner when a component is narrow.
    """
    for item in range(first, last):
        t, g = item // theta.shape[1], item % theta.shape[1]
        p, s, rule = theta[t, g], sums[t, g], rules[t, g]
        active = rate = turn_re = turn_im = power = spread = var_weight = 0.0
        for k in range(1, len(p)):
            weight, re, im = p[k, WEIGHT], p[k, MEAN_RE], p[k, MEAN_IM]
            if weight > 0:
                shift_re, shift_im = s[k, SHIFT_RE], s[k, SHIFT_IM]
                active += s[k, COUNT] + _PSEUDO
                rate += weight
                turn_re += re * shift_re + im * shift_im
                turn_im += re * shift_im - im * shift_re
                power += (re * re + im * im) * s[k, MEAN_WEIGHT]
                spread += s[k, SPREAD]
                var_weight += s[k, VAR_WEIGHT]
        new_rate = active / (active + s[0, COUNT] + _PSEUDO) if rule & FREE_RATE else rate
        p[0, WEIGHT] = 1 - new_rate
        for k in range(1, len(p)):
            weight, re, im = p[k, WEIGHT], p[k, MEAN_RE], p[k, MEAN_IM]
            if weight > 0:
                share = (s[k, COUNT] + _PSEUDO) / active if rule & FREE_WEIGHTS else weight / rate
                if rule & TIED:
                    n, excess, gain = var_weight, spread, 1 / power if power > 0 else 0.0
                    shift_re, shift_im = turn_re * re - turn_im * im, turn_re * im + turn_im * re
                else:
                    n, excess, shift_re, shift_im = (
                        s[k, VAR_WEIGHT],
                        s[k, SPREAD],
                        s[k, SHIFT_RE],
                        s[k, SHIFT_IM],
                    )
                    gain = 1 / s[k, MEAN_WEIGHT] if rule & FREE_MEANS and n > _PSEUDO else 0.0
                shift_re, shift_im = gain * shift_re, gain * shift_im
                p[k, WEIGHT], p[k, MEAN_RE], p[k, MEAN_IM] = new_rate * share, re + shift_re, im + shift_im
                if rule & FREE_VARS and n > _PSEUDO:
                    # No variance is below that of its own mean's estimate.
                    phi = excess / n - shift_re * shift_re - shift_im * shift_im
                    floor = tau[t, g] / (n if n > 1 else 1.0)
                    p[k, VAR] = phi if phi > floor else floor


@inline
def _start(p: np.ndarray, shape: np.ndarray, present: np.ndarray, rule: int, angle: float) -> None:
    rate, power = 1 - present[0, WEIGHT], 0.0
    for k in range(1, len(p)):
        power += present[k, WEIGHT] * (
            abs2(present[k, MEAN_RE]) + abs2(present[k, MEAN_IM]) + present[k, VAR]
        )
    if rule & FREE_RATE and rate > 0.5:
        rate = 0.5
    cos, sin = math.sqrt(power / rate) * math.cos(angle), math.sqrt(power / rate) * math.sin(angle)
    p[0, WEIGHT] = 1 - rate
    for k in range(1, len(p)):
        re, im = shape[k, MEAN_RE], shape[k, MEAN_IM]
        p[k, WEIGHT], p[k, VAR] = rate * shape[k, WEIGHT], power / rate * shape[k, VAR]
        p[k, MEAN_RE], p[k, MEAN_IM] = cos * re - sin * im, sin * re + cos * im


@lean_kernel
def contest(
    first: int,
    last: int,
    table: np.ndarray,
    scale: np.ndarray | None,
    bias: np.ndarray | None,
    cut: bool | None,
    like: complex,
    tau: np.ndarray,
    shapes: np.ndarray,
    symmetry: np.ndarray,
    parent: np.ndarray,
    entries: np.ndarray,
    rules: np.ndarray,
    sums: np.ndarray,
    scores: np.ndarray,
    steps: int,
) -> None:
    """Fit each mixture entries[i, s] to the points of table[i] by EM, in place, and score its evidence.

    Entry 0 is the present prior. The others start as `shapes`, scaled to its rate and power and turned to
    face the data. The evidence is the log likelihood less an Occam factor for each learned parameter. An
    entry is dropped once it cannot catch up with those before it. `like` is real or complex, as r is.
    """
    count, re, im = stack(tau, MAX_POINTS), stack(tau, MAX_POINTS), stack(tau, MAX_POINTS)
    spread, top, total = stack(tau, MAX_POINTS), stack(tau, MAX_POINTS), stack(tau, MAX_POINTS)
    logs, factors, fits = stack(tau, _WEIGHTS), stack(tau, _WEIGHTS), stack(tau, MAX_POINTS)
    c = 0.5 + as_number(like, 0.0, 0.5).imag
    for i in range(first, last):
        n, bins = 0, table[i]
        for j in range(len(bins)):
            held = bins[j, 0]
            if held > 0:
                a, b = bins[j, 1] / held, bins[j, 2] / held
                count[n], re[n], im[n], spread[n] = held, a, b, bins[j, 3] / held - a * a - b * b
                n += 1
        while scale is None and bias is None and n & 7:  # empty points spare the loops a scalar remainder
            count[n] = re[n] = im[n] = spread[n] = 0.0
            n += 1
        best = -math.inf
        for s in range(entries.shape[1]):
            p, out, rule, item = entries[i, s], sums[i, s], rules[i, s], i * entries.shape[1] + s
            least = noise = tau[i, s]
            scores[i, s] = before = -math.inf
            if s:
                if parent[s - 1] and fits[parent[s - 1] + 1] < fits[1] + _PROMISE:
                    continue
                # The mean of r^symmetry, with the largest values weighing most, shows the direction.
                turns, along, across = symmetry[s - 1], 0.0, 0.0
                for j in range(n):
                    a, b = re[j], im[j]
                    weight = count[j] * (a * a + b * b) if turns < 4 else count[j]
                    for _ in range(turns >> 1):
                        a, b = a * a - b * b, 2 * a * b
                    along, across = along + weight * a, across + weight * b
                _start(p, shapes[s - 1], entries[i, 0], rule, math.atan2(across, along) / turns)
            for step in range(steps):
                for j in range(n):
                    top[j], total[j] = -math.inf, 0.0
                for k in range(len(p)):
                    if k == 0 or p[k, WEIGHT] > 0:
                        mu, phi, own = (
                            as_number(like, p[k, MEAN_RE], p[k, MEAN_IM]),
                            p[k, VAR],
                            k * MAX_POINTS,
                        )
                        height = log_height(p[k, WEIGHT], mu.real, phi, noise, c, cut is not None)
                        for j in range(n):
                            size = None if scale is None else scale[i, j]
                            exponent, factor, _, _ = component(
                                as_number(like, re[j], im[j]), noise, mu, phi, c, size, cut
                            )
                            exponent += height - c / (phi + noise) * spread[j]
                            if bias is not None:
                                exponent += bias[i, j] * (k > 0)
                            logs[own + j], factors[own + j] = exponent, factor
                            top[j] = exponent if exponent > top[j] else top[j]
                for k in range(len(p)):
                    if k == 0 or p[k, WEIGHT] > 0:
                        for j in range(n):
                            factors[k * MAX_POINTS + j] *= decay(top[j] - logs[k * MAX_POINTS + j])
                            total[j] += factors[k * MAX_POINTS + j]
                likelihood = 0.0
                for j in range(n):
                    likelihood += count[j] * (top[j] + log(total[j]))
                    total[j] = count[j] / total[j]

                occam = 3.0 * (rule & FREE_TAU > 0)
                for k in range(len(p)):
                    if k == 0 or p[k, WEIGHT] > 0:
                        mu, phi = as_number(like, p[k, MEAN_RE], p[k, MEAN_IM]), p[k, VAR]
                        held = mean_weight = shift_re = shift_im = var_weight = excess = 0.0
                        for j in range(n):
                            w = factors[k * MAX_POINTS + j] * total[j]
                            size = None if scale is None else scale[i, j]
                            terms = em_terms(w, as_number(like, re[j], im[j]), noise, mu, phi, size)
                            held += w
                            mean_weight += terms[0]
                            shift_re += terms[1].real
                            shift_im += terms[1].imag
                            var_weight += terms[2]
                            excess += terms[3] + w * spread[j]
                        out[k, COUNT], out[k, MEAN_WEIGHT], out[k, SHIFT_RE] = held, mean_weight, shift_re
                        out[k, SHIFT_IM], out[k, VAR_WEIGHT], out[k, SPREAD] = shift_im, var_weight, excess
                        if k == 1 or (k > 1 and not rule & TIED):
                            # Each parameter costs the log of its prior range over its posterior width.
                            g, reach = phi / (phi + noise), 1 + abs2(mu) / (phi + noise)
                            occam += (rule & FREE_MEANS > 0) * (0.5 + c * log(1 + held * reach))
                            occam += (rule & FREE_VARS > 0) * (0.5 + 0.5 * log(1 + held * g * g))
                            occam += (rule & FREE_WEIGHTS > 0 and k > 1) * (0.5 + 0.5 * log(1 + held))
                scores[i, s], gain, before = likelihood - occam, likelihood - before, likelihood
                if gain < 0.02 or (step > 1 and scores[i, s] + 6 * gain < best):
                    break
                maximise(item, item + 1, entries, sums, tau, rules)
                if rule & FREE_TAU and out[0, COUNT] > 1:  # only for as long as the values are discrete
                    wider = noise + out[0, SPREAD] / out[0, COUNT]
                    level = abs2(p[1, MEAN_RE]) + abs2(p[1, MEAN_IM])
                    tau[i, s] = noise = wider if wider > least and 9 * (p[1, VAR] + wider) < level else least
            fits[s], best = before, scores[i, s] if scores[i, s] > best else best
