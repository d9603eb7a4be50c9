"""How the mixture kernels lay out their arrays.

A block of T problems is cut into chunks, which never straddle two groups. `spans[i]` is chunk i's group,
start and stop, and every sum is kept per chunk in float64. `theta[t, g, k]` holds the parameters of
component k in group g of problem t. Component 0 is the spike, and an unused one has weight 0.
"""

from functools import cached_property, lru_cache
from itertools import pairwise

import numpy as np

# The last axis of theta.
WEIGHT, MEAN_RE, MEAN_IM, VAR = range(4)
# The last axis of a component's EM sums; see `em_terms`.
COUNT, MEAN_WEIGHT, SHIFT_RE, SHIFT_IM, VAR_WEIGHT, SPREAD = range(6)
# The spike needs no sums but its count, so its row carries these totals.
X_VAR, CHANGE, LOG_Z = range(1, 4)
SUMS = 6
MAX_COMPONENTS = 32
# The bits of a mixture's rule, which say what EM may change. TIED components have one variance, and
# their means one factor. FREE_TAU lets a shape raise tau while it competes.
FREE_RATE, FREE_WEIGHTS, FREE_MEANS, FREE_VARS, TIED, FREE_TAU = 1, 2, 4, 8, 16, 32


class Chunks:
    """The chunks of a vector whose groups start at `offsets`, with its length as the last entry."""

    def __init__(self, *offsets: int, size: int = 2**14) -> None:
        spans: list[tuple[int, ...]] = []
        self.firsts = []
        for group, (start, stop) in enumerate(pairwise(offsets)):
            self.firsts.append(len(spans))
            count = max(-(-(stop - start) // size), 1)
            cuts = (start + (stop - start) * i // count for i in range(count + 1))
            spans += [(group, *span) for span in pairwise(cuts)]
        self.spans, self.offsets = np.array(spans), offsets
        self._split = len(spans) > len(self.firsts)
        self.edges = np.array(offsets)
        self.sizes, self.size = np.diff(self.edges), offsets[-1]

    @cached_property
    def coarse(self) -> "Chunks":
        """Longer chunks, for sums that take more room."""
        return Chunks(*self.offsets, size=max(2**15, self.size // 32))

    @cached_property
    def whole(self) -> "Chunks":
        """The same vector as one group."""
        return self if len(self.sizes) == 1 else Chunks(0, self.offsets[-1])

    def by_group(self, sums: np.ndarray) -> np.ndarray:
        """Add up sums of shape (T, chunks, ...) within each group."""
        return np.add.reduceat(sums, self.firsts, axis=1) if self._split else sums


chunked = lru_cache(64)(Chunks)
