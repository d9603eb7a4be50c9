"""The tables that turn the two passes of fastamp.kernels.fft into a DFT, a DCT or a Hadamard transform.

A signal with several axes is split between two of them, and each pass transforms its own axes. A single
axis of length n1 n2 is read as an n1 x n2 matrix; frequency k1 + n1 k2 then comes from transforms of
lengths n1 and n2 with a twiddle in between (the "four-step" FFT).
"""

import functools
import math
from itertools import pairwise
from typing import Literal, NamedTuple

import numpy as np

from fastamp.kernels import fft
from fastamp.kernels.lanes import BYTES

type Kind = Literal["fft", "dct", "hadamard"]
type Split = tuple[tuple[int, ...], tuple[int, ...]]

_LONGEST_TILE = 2**18


class Plan(NamedTuple):
    layout: int
    work_shape: tuple[int, int]
    first: fft.FirstPass
    second: fft.SecondPass
    outputs: tuple[bool, np.ndarray, np.ndarray, np.ndarray]  # the tables of fft.group_outputs
    scales: np.ndarray  # as in fft.Selection


@functools.lru_cache
def split(kind: Kind, shape: tuple[int, ...]) -> Split | None:
    """The axes for each pass, or None if the shape does not suit the kernels."""
    size = math.prod(shape)
    axes = (2,) * (size.bit_length() - 1) if kind == "hadamard" else tuple(n for n in shape if n > 1)
    if size >= 2**31 or sum(sum(_radices(n)) for n in axes) > fft.MOST_RADICES:
        return None
    options: list[Split] = [(axes[:i], axes[i:]) for i in range(1, len(axes))]
    if len(axes) == 1:
        small = np.arange(1, math.isqrt(size) + 1)
        divisors = small[size % small == 0].tolist()
        options = [((n,), (size // n,)) for n in divisors + [size // n for n in divisors]]
    width = 16 if kind == "fft" else 32

    def cost(option: Split) -> float:
        """The share of idle lanes, and a little for long tiles, which leave the cache."""
        n1, n2 = map(math.prod, option)
        if n1 < width // 2 or n2 < width or max(n1, n2) > _LONGEST_TILE:
            return math.inf
        used = n1 + 2 * (kind == "dct" and len(axes) == 1)
        return -used % width / n1 + -n2 % width / n2 + 0.1 * abs(math.log2(n1 / n2)) + 0.01 * (n1 > n2)

    best = min(options, key=cost, default=None)
    return best if best is not None and cost(best) < math.inf else None


def make(kind: Kind, axes: Split, one_axis: bool, real: np.dtype) -> Plan:
    """The plan for a split. `one_axis` says that its two sides are the digits of a single axis."""
    n1, n2 = map(math.prod, axes)
    half = BYTES // real.itemsize
    long_dct = one_axis and kind == "dct"
    down, entry1, exit1 = _butterflies(axes[0], cosine=kind == "dct")
    across, entry2, exit2 = _butterflies(axes[1], cosine=kind == "dct" and not long_dct)
    k1, u = np.arange(n1), np.arange(n2)
    swapped = np.zeros(n2, int)  # the columns whose two parts change places between the passes
    turns, phases = np.zeros(0), np.ones(0)  # column u meets phases[u] * exp(2 pi i turns[u] k1)

    if kind == "fft":
        layout, lane, part = fft.COMPLEX, k1, 0 * k1
        if one_axis:
            turns, phases = -u / (n1 * n2), np.ones(n2)
    elif not long_dct:
        layout, lane, part = fft.PACKED, k1 // 2, k1 % 2
    else:
        # Read in a snake, column u is every 2 n2-th sample of the signal's even extension. Its DCT C gives
        # C[k1] + i C[n1 - k1], which after a twiddle, an FFT along u in Makhoul's order and a last twiddle
        # is X[k] + i X[N - k]. Odd columns enter conjugated: their parts are swapped and turned by -i.
        part = (2 * k1 > n1).astype(int)
        layout, lane, swapped = fft.SNAKING, np.where(part, n1 - k1, k1), u % 2
        entry2 = -_makhoul(n2) % n2
        turns, phases = (1 - 2 * swapped) * (2 * u + 1 - n2) / (4 * n1 * n2), np.where(swapped, -1j, 1)
        down, across = _long_dct_mixers(down, across, exit1, exit2)

    # Each square is a transposition between half-rows of the two tiles; unused lanes get a row of zeros.
    tiles = int(lane.max()) // half + 1
    rows = np.full((2, tiles * half), n1 + 1)
    rows[part, lane] = exit1
    if long_dct and n1 % 2 == 0:
        rows[1, n1 // 2] = n1
    width = half if kind == "fft" else 2 * half
    columns = np.minimum(np.arange(0, n2, width), n2 - width)[:, None] + np.arange(width)
    if kind == "fft":
        reads = [2 * rows[0] + p for p in (0, 1)]
        writes = [2 * entry2[columns] + p for p in (0, 1)]
    else:
        reads = [2 * rows[p] + odd for odd in (0, 1) for p in (0, 1)]
        writes = [
            2 * entry2[c] + (p ^ swapped[c]) for c in (columns[:, ::2], columns[:, 1::2]) for p in (0, 1)
        ]
    reads = [places.reshape(tiles, half) for places in reads]

    complex_ = np.result_type(real, np.complex64)
    order = np.argsort(entry2)[: len(turns)]
    coarse, fine = _twiddles(turns[order], phases[order], tiles, half, complex_)
    bundle = 4 if n1 * n2 >= 2**18 and n2 >= 16 * width else 1
    tile_length = (n2 + 1) * 2 * half  # one idle row keeps tiles from competing for the same cache sets
    lanes_at = part * half + lane % half
    scale = math.sqrt((2 ** (1 if one_axis else len(axes[0] + axes[1])) if kind == "dct" else 1) / (n1 * n2))
    return Plan(
        layout,
        (tiles, tile_length),
        fft.FirstPass(
            _cast(down, complex_), n2, bundle, entry1, half * np.stack(reads, 1), half * np.stack(writes, 1)
        ),
        fft.SecondPass(_cast(across, complex_), coarse, fine),
        (not one_axis, lane // half, np.where(part & long_dct, ~lanes_at, lanes_at), 2 * half * exit2),
        np.array([scale, math.sqrt(0.5) if long_dct else 1], real),
    )


def _butterflies(axes: tuple[int, ...], cosine: bool) -> tuple[fft.Butterflies, np.ndarray, np.ndarray]:
    """An unscaled DFT or DCT over some axes, and the rows at which its inputs enter and its outputs leave."""
    size = math.prod(axes)
    stages: list[tuple[int, int, int, int]] = []
    factors, used = [], 0
    entry = exit_ = np.zeros(1, int)
    inner = size
    for n in axes:
        inner //= n
        length, place, k = n, np.zeros(n, int), np.arange(n)
        for radix in _radices(n):
            length //= radix
            k, digit = np.divmod(k, radix)
            place += digit * length
            turns = np.outer(np.arange(length), np.arange(radix)) / (length * radix)
            twiddles = _phase(-turns).repeat(inner if length > 1 else 0, axis=0).ravel()
            stages.append((radix, length * inner, used + radix if length > 1 else -1, used))
            factors += [_phase(-np.arange(radix) / radix), twiddles]
            used += radix + len(twiddles)
        entry = (n * entry[:, None] + (_makhoul(n) if cosine else np.arange(n))).ravel()
        exit_ = (n * exit_[:, None] + place).ravel()
    mixing = [_cosine_mixers(exit_.reshape(axes), axis) for axis in range(len(axes) if cosine else 0)]
    pairs, mixers = map(np.concatenate, zip((np.zeros((0, 2), int), np.zeros((0, 4))), *mixing, strict=True))
    return fft.Butterflies(size, np.array(stages), np.concatenate(factors), pairs, mixers), entry, exit_


def _cosine_mixers(exits: np.ndarray, axis: int) -> tuple[np.ndarray, np.ndarray]:
    """From the DFT Z of a signal in Makhoul's order to its DCT, (w^k Z[k] + w^-k Z[n - k]) / 2."""
    n = exits.shape[axis]
    rows, k = np.moveaxis(exits, axis, 0).reshape(n, -1), np.arange(n // 2 + 1)
    w = _phase(-k / (4 * n)) / 2
    mixers = np.stack([w, w.conj(), 1j * w, -1j * w.conj()], 1)
    mixers[k == -k % n] = math.sqrt(0.5) * np.eye(2).ravel()  # for k = 0, this is the orthonormal weight
    return np.stack([rows[k], rows[-k % n]], -1).reshape(-1, 2), mixers.repeat(rows.shape[1], axis=0)


def _long_dct_mixers(
    down: fft.Butterflies, across: fft.Butterflies, exit1: np.ndarray, exit2: np.ndarray
) -> tuple[fft.Butterflies, fft.Butterflies]:
    """Both passes, adapted to a DCT of one long axis."""
    n1, n2 = down.size, across.size
    down.mixers[0] = np.eye(2).ravel()  # only X[0] gets the orthonormal weight, at the very end
    if n1 % 2 == 0:  # C[n1 / 2] is needed twice, so a spare row gets a copy
        down.pairs[-1, 1], down.mixers[-1] = n1, math.sqrt(0.5) * np.array([1, 0, 1, 0])
    k2 = np.stack([np.arange((n2 + 1) // 2), np.arange(n2 - 1, n2 // 2 - 1, -1)], 1)
    mixers = np.zeros((len(k2), 4), complex)
    mixers[:, ::3] = _phase(k2 / (4 * n2))
    return down, across._replace(pairs=exit2[k2], mixers=mixers)


def _twiddles(
    turns: np.ndarray, phases: np.ndarray, tiles: int, half: int, complex_: np.dtype
) -> tuple[np.ndarray, np.ndarray]:
    """phases * exp(2 pi i turns k1) for all k1, as one factor for the tile and one for the lane."""
    fine = phases[:, None] * _phase(np.outer(turns, np.arange(half)))
    step = math.isqrt(tiles)  # products of two short tables spare most of the exponentials
    within = _phase(np.outer(half * np.arange(step), turns))
    coarse = np.empty((tiles, len(turns)), complex_)
    for start, stop in pairwise([*range(0, tiles, step), tiles]):
        coarse[start:stop] = within[: stop - start] * _phase(half * start * turns)
    return coarse, np.stack([fine.real, fine.imag], 1).astype(coarse.real.dtype).ravel()


def _cast(butterflies: fft.Butterflies, complex_: np.dtype) -> fft.Butterflies:
    factors, mixers = butterflies.factors.astype(complex_), butterflies.mixers.astype(complex_)
    return butterflies._replace(factors=factors, mixers=mixers)


def _makhoul(n: int) -> np.ndarray:
    """The place of each sample when the even ones come first and the odd ones follow in reverse."""
    j = np.arange(n)
    return np.where(j % 2, n - 1 - j // 2, j // 2)


def _phase(turns: np.ndarray) -> np.ndarray:
    return np.exp(2j * np.pi * turns)


def _radices(n: int) -> list[int]:
    radices = []
    for radix in (4, 2, *range(3, fft.MOST_RADICES, 2)):
        while n % radix == 0:
            radices.append(radix)
            n //= radix
        if n == 1:
            return radices
    return [*radices, n]
