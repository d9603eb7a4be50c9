"""A matrix whose columns are spread over ranks."""

import hashlib
from functools import cached_property
from typing import Any

import numpy as np

from fastamp.kernels.layout import Chunks
from fastamp.operators.base import Array, Operator
from fastamp.operators.narrow import Survey
from fastamp.solver.prepared import Prepared
from fastamp.solver.world import World


class Shard(Operator):
    """One rank's columns. A x is summed over the ranks, and A^H s needs no exchange."""

    def __init__(self, A: Operator, world: World, dtype: np.dtype) -> None:
        self.A, self.world, self.shape, self.dtype = A, world, A.shape, dtype

    def forward(self, x: Array, out: Array | None = None) -> Array:
        return self.world.sum(self.A.forward(x, out))

    def backward(self, s: Array, out: Array | None = None) -> Array:
        return self.A.backward(s, out)

    def columns(self, index: np.ndarray) -> Array:
        return self.A.columns(index)


class Sharded(Prepared):
    """The whole matrix, of which this rank holds `part`. Every rank knows two sums for each column, so that
    all make the same choices."""

    def __init__(self, part: Prepared, world: World) -> None:
        facts = part.shape[1], part.entries, part.explicit, part.operator.dtype, part.eps
        widths, entries, explicit, dtypes, eps = zip(*world.gather(facts), strict=True)
        super().__init__(Shard(part.operator, world, np.result_type(*dtypes)), all(explicit))
        self.part, self.world, self.entries, self.eps = part, world, sum(entries), max(eps)
        self.shape = part.shape[0], sum(widths)
        self.own = slice(sum(widths[: world.rank]), sum(widths[: world.rank + 1]))

    @cached_property
    def survey(self) -> Survey:
        parts = self.world.gather(self.part.survey[:2])
        return Survey(*map(np.concatenate, zip(*parts, strict=True)))

    def narrow(self, batch: bool) -> None:
        """A narrow copy would take memory, which is what a cluster's user lacks."""


class ShardedChunks(Chunks):
    """This rank's chunks, with the sizes of the whole vector and of its groups."""

    def __init__(self, offsets: tuple[int, ...], world: World) -> None:
        super().__init__(*offsets)
        self.sizes = world.sum(self.sizes.astype(float)).astype(int)
        self.size = int(self.sizes.sum())


def check_shardable(world: World, prior: Any, **others: Any) -> None:
    if hasattr(prior, "learn"):
        raise ValueError(
            "comm cannot be combined with a prior of your own that learns: each rank sees only part of r"
        )
    require_agreement(world, prior=prior, **others)


def require_agreement(world: World, **arguments: Any) -> None:
    """Refuse arguments that differ between ranks."""
    digests = world.gather({name: _digest(value) for name, value in arguments.items()})
    for rank, theirs in enumerate(digests):
        for name in arguments:
            if theirs[name] != digests[0][name]:
                raise ValueError(
                    f"{name} must be the same on every rank, but differs between ranks 0 and {rank}"
                )


def _digest(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return f"{value.shape} {value.dtype} {hashlib.sha256(value.tobytes()).hexdigest()}"
    # The repr of a user's own object may hold its address, and ours round their values.
    if hasattr(value, "__dict__"):
        return f"{type(value)} {vars(value) if type(value).__module__.startswith('fastamp') else ''}"
    return repr(value)
