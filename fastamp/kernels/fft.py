# mypy: disable-error-code="no-untyped-def"
"""Fourier-like transforms in two passes over memory.

The signal is a matrix of n1 x n2. The first pass transforms its columns, a tile of adjacent ones at a time,
and leaves them transposed in a work array. The second transforms the tiles of that array and picks out the
wanted outputs. A row of a tile is one `lanes` value, so each butterfly acts on all its columns at once.

Each kernel also runs as its own adjoint: the same steps in reverse, with real and imaginary parts swapped,
which conjugates every factor. fastamp.operators.plan makes the tables.
"""

from typing import NamedTuple

import numpy as np

from fastamp.kernels import lanes
from fastamp.kernels.jit import inline, kernel
from fastamp.kernels.lanes import BYTES, load, store, times_i

# How the first pass reads the signal.
COMPLEX = 0
REAL = 1  # as complex values with no imaginary part; the adjoint keeps the real part
PACKED = 2  # real, with two adjacent columns in each complex value
SNAKING = 3  # packed, with every second row reversed

# A butterfly of prime radix p costs p steps a sample. Past this sum of radices, other methods are faster.
MOST_RADICES = 500

# How far prefetches run ahead of the strided and the scattered accesses.
ROWS_AHEAD = 8
AHEAD = 256
_CACHED = 2**16  # values that stay in cache anyway


class Butterflies(NamedTuple):
    """An FFT down a tile, in place and by decimation in frequency; then a mixing of pairs of rows."""

    size: int
    stages: np.ndarray  # radix, stride, start of its twiddles (-1 if all are 1), start of its roots of unity
    factors: np.ndarray
    pairs: np.ndarray
    mixers: np.ndarray  # a 2 x 2 matrix for each pair


class FirstPass(NamedTuple):
    butterflies: Butterflies
    columns: int
    bundle: int  # adjacent tiles go together, so that memory is touched in longer runs
    entry: np.ndarray  # the row of the tile for each row of the signal
    reads: np.ndarray  # [second tile, square, lane]: places in a tile of this pass
    writes: np.ndarray  # [first tile, square, lane]: places in a tile of the work array


class SecondPass(NamedTuple):
    """The twiddle between the passes is coarse[tile, row] * fine[row, lane], or 1 if they are empty."""

    butterflies: Butterflies
    coarse: np.ndarray
    fine: np.ndarray


class Selection(NamedTuple):
    """The outputs, by tile: entries starts[t] to starts[t + 1] take tile t's `slots` to `places`."""

    starts: np.ndarray
    slots: np.ndarray
    places: np.ndarray  # with AHEAD spare entries
    scales: np.ndarray  # of all outputs, and a further one for the very first slot


@inline
def _aligned(scratch):
    """The part that starts at a cache line."""
    return scratch[-np.int64(scratch.ctypes.data) % BYTES // scratch.itemsize :]


@inline
def _get(tile, at, factors, i, twiddled):
    z = load(tile, at)
    return z * factors[np.uint64(i)] if twiddled else z


@inline
def _put(tile, at, z, factors, i, twiddled):
    store(tile, at, z * factors[np.uint64(i)] if twiddled else z)


@inline
def _radix2(tile, at, step, w, i, before, after):
    a, b = load(tile, at), _get(tile, at + step, w, i + 1, before)
    store(tile, at, a + b)
    _put(tile, at + step, a - b, w, i + 1, after)


@inline
def _radix3(tile, at, step, w, i, before, after, root):
    a = load(tile, at)
    b, c = _get(tile, at + step, w, i + 1, before), _get(tile, at + 2 * step, w, i + 2, before)
    cosines, sines = a + (b + c) * root.real, times_i(b - c) * root.imag
    store(tile, at, a + (b + c))
    _put(tile, at + step, cosines + sines, w, i + 1, after)
    _put(tile, at + 2 * step, cosines - sines, w, i + 2, after)


@inline
def _radix4(tile, at, step, w, i, before, after):
    a, b = load(tile, at), _get(tile, at + step, w, i + 1, before)
    c, d = _get(tile, at + 2 * step, w, i + 2, before), _get(tile, at + 3 * step, w, i + 3, before)
    even, odd, across, turned = a + c, b + d, a - c, times_i(b - d)
    store(tile, at, even + odd)
    _put(tile, at + step, across - turned, w, i + 1, after)
    _put(tile, at + 2 * step, even - odd, w, i + 2, after)
    _put(tile, at + 3 * step, across + turned, w, i + 3, after)


@inline
def _radix5(tile, at, step, w, i, before, after, root, square):
    a = load(tile, at)
    b, e = _get(tile, at + step, w, i + 1, before), _get(tile, at + 4 * step, w, i + 4, before)
    c, d = _get(tile, at + 2 * step, w, i + 2, before), _get(tile, at + 3 * step, w, i + 3, before)
    outer, inner, outer_gap, inner_gap = b + e, c + d, b - e, c - d
    store(tile, at, a + outer + inner)
    cosines = a + outer * root.real + inner * square.real
    sines = times_i(outer_gap * root.imag + inner_gap * square.imag)
    _put(tile, at + step, cosines + sines, w, i + 1, after)
    _put(tile, at + 4 * step, cosines - sines, w, i + 4, after)
    cosines = a + outer * square.real + inner * root.real
    sines = times_i(outer_gap * square.imag - inner_gap * root.imag)
    _put(tile, at + 2 * step, cosines + sines, w, i + 2, after)
    _put(tile, at + 3 * step, cosines - sines, w, i + 3, after)


@inline
def _radix_odd(tile, at, step, w, i, before, after, radix, roots, spare):
    """Inputs t and -t meet the same cosine and opposite sines, and so do outputs k and -k."""
    row = 2 * BYTES // tile.itemsize
    total = first = load(tile, at)
    for t in range(1, radix // 2 + 1):
        a = _get(tile, at + t * step, w, i + t, before)
        b = _get(tile, at + (radix - t) * step, w, i + radix - t, before)
        store(spare, t * row, a + b)
        store(spare, (radix - t) * row, a - b)
        total = total + (a + b)
    store(tile, at, total)
    for k in range(1, radix // 2 + 1):
        cosines, sines, turn = first, lanes.zeros(tile), 0
        for t in range(1, radix // 2 + 1):
            turn += k if turn + k < radix else k - radix
            root = w[np.uint64(roots + turn)]
            cosines = cosines + load(spare, t * row) * root.real
            sines = sines + load(spare, (radix - t) * row) * root.imag
        _put(tile, at + k * step, cosines + times_i(sines), w, i + k, after)
        _put(tile, at + (radix - k) * step, cosines - times_i(sines), w, i + radix - k, after)


@inline
def _mix(tile, pairs, mixers, adjoint):
    half = BYTES // tile.itemsize
    for n in range(len(pairs)):
        p = len(pairs) - 1 - n if adjoint else n
        first, second = (2 * pairs[p, 0] + adjoint) * half, (2 * pairs[p, 1] + adjoint) * half
        a, b = load(tile, first), load(tile, second)
        store(tile, first, a * mixers[p, 0] + b * mixers[p, 1 + adjoint])
        store(tile, second, a * mixers[p, 2 - adjoint] + b * mixers[p, 3])


@kernel
def _transform(tile, plan, spare, adjoint):
    size, stages, w, pairs, mixers = plan
    half = BYTES // tile.itemsize
    if adjoint:
        _mix(tile, pairs, mixers, 1)
    for n in range(len(stages)):
        s = len(stages) - 1 - n if adjoint else n
        radix, stride, start, roots = stages[s, 0], stages[s, 1], stages[s, 2], stages[s, 3]
        before, after = start >= 0 and adjoint, start >= 0 and not adjoint
        step = stride * 2 * half
        for block in range(size // (radix * stride)):
            at = block * radix * step + adjoint * half
            if radix == 4:
                for j in range(stride):
                    _radix4(tile, at + j * 2 * half, step, w, start + 4 * j, before, after)
            elif radix == 2:
                for j in range(stride):
                    _radix2(tile, at + j * 2 * half, step, w, start + 2 * j, before, after)
            elif radix == 3:
                root = w[roots + 1]
                for j in range(stride):
                    _radix3(tile, at + j * 2 * half, step, w, start + 3 * j, before, after, root)
            elif radix == 5:
                root, square = w[roots + 1], w[roots + 2]
                for j in range(stride):
                    _radix5(tile, at + j * 2 * half, step, w, start + 5 * j, before, after, root, square)
            else:
                for j in range(stride):
                    i = start + radix * j
                    _radix_odd(tile, at + j * 2 * half, step, w, i, before, after, radix, roots, spare)
    if not adjoint:
        _mix(tile, pairs, mixers, 0)


@inline
def _exchange(tiles, length, x, signs, layout, entry, n2, own, adjoint):
    """Fill the tiles `own`, each of this length, with their signed columns of x, or the reverse."""
    half, reals = BYTES // tiles.itemsize, 2 if layout == COMPLEX else 1
    width = 2 * half if layout >= PACKED else half
    for r in range(len(entry)):
        backwards = layout == SNAKING and r % 2 == 1
        for t in own:
            column = min(t * width, n2 - width)
            at = r * n2 + (n2 - width - column if backwards else column)
            row = (t - own.start) * length + entry[r] * 2 * half
            for line in range(2):
                lanes.prefetch(x, (at + ROWS_AHEAD * n2) * reals + (line + 1) * half - 1)
            if adjoint:
                z = lanes.mirrored(load(tiles, row)) if backwards else load(tiles, row)
            else:
                z = lanes.load_real(x, at) if layout == REAL else lanes.load_pairs(x, at * reals)
            if len(signs):
                lanes.prefetch(signs, at + ROWS_AHEAD * n2)
                z = lanes.signed_pairs(z, signs, at) if layout >= PACKED else lanes.signed(z, signs, at)
            if not adjoint:
                store(tiles, row, lanes.mirrored(z) if backwards else z)
            elif layout == REAL:
                lanes.store_real(x, at, z)
            else:
                lanes.store_pairs(x, at * reals, z)


@kernel
def first_pass(first, last, scratch, chunks, x, signs, layout, work, plan, adjoint):
    """From the signals x to work[signal, tile], or back. Each signal has `chunks` bundles of tiles.

    The columns that are left over form a tile that overlaps the one before it, in the same chunk.
    """
    butterflies, n2, bundle, entry, reads, writes = plan
    half, n1, scratch = BYTES // x.itemsize, len(entry), _aligned(scratch)
    length, tiles = (n1 + 2) * 2 * half, scratch[MOST_RADICES * 2 * half :]
    for chunk in range(first, last):
        signal, c = chunk // chunks, chunk % chunks
        own = range(c * bundle, len(writes) if c == chunks - 1 else (c + 1) * bundle)
        if not adjoint:
            _exchange(tiles, length, x[signal], signs, layout, entry, n2, own, adjoint)
        for t in own:
            tile = tiles[(t - own.start) * length :]
            if not adjoint:
                store(tile, n1 * 2 * half, lanes.zeros(tile))  # two rows of zeros that the tables may name
                store(tile, (n1 + 1) * 2 * half, lanes.zeros(tile))
                _transform(tile, butterflies, scratch, adjoint)
            for other in range(len(reads)):
                far = work[signal, other]
                for square in range(reads.shape[1]):
                    here, there = reads[other, square], writes[t, square]
                    for lane in range(half):
                        lanes.prefetch(far, there[lane] + len(far))
                    if adjoint:
                        lanes.transpose(far, there, tile, here)
                    else:
                        lanes.transpose(tile, here, far, there)
            if adjoint:
                _transform(tile, butterflies, scratch, adjoint)
        if adjoint:
            _exchange(tiles, length, x[signal], signs, layout, entry, n2, own, adjoint)


@inline
def _finish(tile, t, plan, spare, adjoint):
    half = BYTES // tile.itemsize
    if adjoint:
        _transform(tile, plan.butterflies, spare, adjoint)
    for r in range(plan.coarse.shape[1]):
        at = (2 * r + adjoint) * half
        store(tile, at, load(tile, at) * (load(plan.fine, 2 * r * half) * plan.coarse[t, r]))
    if not adjoint:
        _transform(tile, plan.butterflies, spare, adjoint)


@inline
def _select(tile, t, s, is_complex, selection, adjoint):
    """Copy the outputs that lie in tile t to s, or the reverse."""
    starts, slots, places, scales = selection
    half, one = np.uint64(BYTES // s.itemsize), np.uint64(1)
    scale, ahead = scales[0], places[AHEAD:]
    if t == 0 and not adjoint:
        tile[0] *= scales[1]
    far = s.size > _CACHED
    for e in range(starts[t], starts[t + 1]):
        slot, place = np.uint64(slots[e]), np.uint64(places[e])
        if far:
            lanes.prefetch(s, ahead[e] << np.uint64(is_complex))
        if is_complex:
            place <<= one
            if adjoint:
                tile[slot], tile[slot + half] = scale * s[place], scale * s[place + one]
            else:
                s[place], s[place + one] = scale * tile[slot], scale * tile[slot + half]
        elif adjoint:
            tile[slot] = scale * s[place]
        else:
            s[place] = scale * tile[slot]
    if t == 0 and adjoint:
        tile[0] *= scales[1]


@kernel
def second_pass(first, last, scratch, chunks, s, is_complex, work, plan, selection, adjoint):
    """From the work array to the chosen outputs s, or back. A chunk is a tile."""
    scratch = _aligned(scratch)
    for chunk in range(first, last):
        signal, t = chunk // chunks, chunk % chunks
        tile = work[signal, t]
        if adjoint:
            for at in range(0, len(tile), 2 * BYTES // s.itemsize):
                store(tile, at, lanes.zeros(tile))
        else:
            _finish(tile, t, plan, scratch, adjoint)
        _select(tile, t, s[signal], is_complex, selection, adjoint)
        if adjoint:
            _finish(tile, t, plan, scratch, adjoint)


@kernel
def filter_pass(first, last, scratch, chunks, response, work, plan, adjoint):
    """The second pass, a product with `response` (or its conjugate), and the second pass back.

    A chunk is a tile. With an empty response it stops after the first step, and leaves one in `work`.
    """
    half, scratch = BYTES // work.itemsize, _aligned(scratch)
    for chunk in range(first, last):
        signal, t = chunk // chunks, chunk % chunks
        tile = work[signal, t]
        for back in range(2 if len(response) else 1):
            if back:
                gains = response[t]
                for r in range(plan.butterflies.size):
                    at = (2 * r + adjoint) * half
                    store(tile, at, load(tile, at) * load(gains, 2 * r * half))
            _finish(tile, t, plan, scratch, back == 1)


@kernel
def group_outputs(first, last, rows, lane_major, tiles, lanes_at, rows_at, cursors, slots, places, fill):
    """A counting sort that makes a Selection. Chunk c counts its share of the rows in cursors[c, tile], or
    with `fill` writes them from there on.

    An output's flat index has two digits: one picks a tile and a lane, the other a row of that tile. A
    negative entry of `lanes_at` stands for its complement, with the rows counted from the end.
    """
    n1, n2 = np.uint32(len(tiles)), np.uint32(len(rows_at))
    for chunk in range(first, last):
        own = cursors[chunk].copy()
        for i in range(len(rows) * chunk // len(cursors), len(rows) * (chunk + 1) // len(cursors)):
            k = np.uint32(rows[np.uint64(i)])
            k1, k2 = (k // n2, k % n2) if lane_major else (k % n1, k // n1)
            lane, t = lanes_at[k1], np.uint32(tiles[k1])
            e = own[t]
            own[t] = e + np.uint64(1)
            if fill:
                slots[e] = (~lane if lane < 0 else lane) + rows_at[np.uint32(n2 - 1 - k2 if lane < 0 else k2)]
                places[e] = i
        for t in range(len(own)):
            cursors[chunk, t] = own[t]
