"""From the user's arguments to a task, and from its answers back to a result."""

__lazy_modules__ = ["fastamp.operators.algebra", "fastamp.operators.restricted", "fastamp.solver.sharded"]

from dataclasses import dataclass
from typing import Any

import numpy as np

from fastamp import checks
from fastamp.device import adopted, beside, contiguous, on_gpu, refuse, to_host
from fastamp.kernels.layout import Chunks, chunked
from fastamp.operators.algebra import RealPart
from fastamp.operators.base import Array, Operator
from fastamp.operators.dense import Dense
from fastamp.operators.restricted import Restricted
from fastamp.priors import unchecked
from fastamp.result import Result
from fastamp.solver.prepared import Prepared
from fastamp.solver.sharded import Sharded, ShardedChunks, require_agreement
from fastamp.solver.task import Answer
from fastamp.solver.world import ALONE, World


@dataclass
class Posed:
    """A and the rows of y, with the weights applied, the groups sorted, and what is all zero left out."""

    A: Prepared
    y: Array
    batch: bool
    size: int  # the user's N
    offsets: tuple[int, ...]
    labels: list[Any] | None  # of the groups
    kept: np.ndarray | None = None  # the user's coefficient behind each column
    group_of: np.ndarray | None = None  # of each of the user's coefficients, if some are left out
    noise_factor: float = 1.0  # the user's noise variance over ours
    phases: np.ndarray | None = None  # (T,): the user's y and x are these times ours

    def straighten(self) -> None:
        """Make real the problems that are so but for their type or a phase. The complex model would expect
        half of the noise in a direction where there is none."""
        A, y, matrix = self.A, self.y, getattr(self.A.operator, "matrix", None)
        if A.operator.dtype.kind == "c":
            if type(matrix) is not np.ndarray or matrix[0].imag.any() or matrix.imag.any():
                return
            A = Prepared(Dense(np.ascontiguousarray(matrix.real)), batch=len(y) > 1)
        phases = np.exp(1j * np.angle(y[np.arange(len(y)), abs(y).argmax(1)]))
        y = y * phases.conj()[:, None].astype(y.dtype)
        if (abs(y.imag).max(1) <= 100 * np.finfo(y.dtype).eps * y.real.max(1)).all():
            self.A, self.y, self.phases = A, np.ascontiguousarray(y.real), phases

    def estimate(self, x: Array, problems: Any) -> Array:
        """A block of our x as the user's."""
        x = self.restore(x)
        return x if self.phases is None else x * self.phases[problems, None].astype(np.result_type(x, 1j))

    @property
    def chunks(self) -> Chunks:
        world = self.A.world
        return chunked(*self.offsets) if world.size == 1 else ShardedChunks(self.offsets, world)

    def restore(self, values: Array, fill: Any = 0) -> Array:
        """A vector or block over our columns, as one over the user's."""
        if self.kept is None:
            return values
        full = np.empty_like(values, shape=(*values.shape[:-1], self.size))
        full[...] = beside(full, fill)
        full[..., self.kept] = values
        return full

    def result(self, answers: list[Answer]) -> Result:
        arrays = zip(*map(self._restored, answers), strict=True)
        x, x_var, support_prob = (_stacked(rows).T if self.batch else rows[0] for rows in arrays)
        if self.phases is not None:
            x = x * self.phases.astype(np.result_type(x, 1j))
            for answer, phase in zip(answers, self.phases.tolist(), strict=True):
                answer.priors = [_turned(prior, phase) for prior in answer.priors]
        priors = [
            a.priors[0] if self.labels is None else dict(zip(self.labels, a.priors, strict=True))
            for a in answers
        ]
        lengths = [len(a.history) for a in answers]
        history = np.full((2, max(lengths), len(answers)), np.nan)
        for t, answer in enumerate(answers):
            history[:, : lengths[t], t] = answer.history.T
        history[1] *= self.noise_factor
        scalars = zip(
            *(
                (a.noise_var * self.noise_factor, a.status == "converged", a.status, a.method)
                for a in answers
            ),
            strict=True,
        )
        channels = [a.channel for a in answers]
        if self.batch:
            noise_var, converged, status, method, n_iter = map(np.array, (*scalars, lengths))
            prior, channel = priors, None if channels[0] is None else channels
        else:
            noise_var, converged, status, method, n_iter, prior, channel = (
                v[0] for v in (*scalars, lengths, priors, channels)
            )
            history = history[..., 0]
        traces = {"residual": history[0], "noise_var": history[1]}
        return Result(
            x, x_var, support_prob, prior, noise_var, converged, status, method, n_iter, traces, channel
        )

    def _restored(self, answer: Answer) -> tuple[Array, Array, Array]:
        """A coefficient that was not measured gets its prior's mean, variance and rate."""
        if self.kept is None and type(answer.x) is type(self.y):
            return answer.x, answer.x_var, answer.support_prob
        fills: Any = (0, 0, 0)
        if self.group_of is not None:
            mean, var, rate = np.array([_moments(prior) for prior in answer.priors])[self.group_of].T
            fills = mean if answer.x.dtype.kind == "c" else mean.real, var.real, rate.real
        arrays: Any = answer.x, answer.x_var, answer.support_prob
        if type(answer.x) is not type(self.y):  # from the search, which runs on the host
            arrays = tuple(beside(self.y, array) for array in arrays)
        x, x_var, support_prob = map(self.restore, arrays, fills)
        return x, x_var, support_prob


def pose(
    A: Any, y: Any, weights: Any = None, groups: Any = None, real: bool = False, world: World = ALONE
) -> Posed:
    y = checks.numeric(y, "y", finite=weights is None, gpu=True)
    if on_gpu(y) and hasattr(A, "matvec") and not isinstance(A, Operator):
        raise refuse(f"A, an operator of another library or of your own ({type(A).__name__}),")
    if y.ndim not in (1, 2):
        raise ValueError(
            f"y must be a vector, or a matrix with one column per problem, but has shape {y.shape}"
        )
    if world.size > 1 and isinstance(A, np.ndarray) and A.shape[1:] == (0,):  # a rank with no columns
        A = Prepared(Dense(A.astype(np.float32)))
    A = Prepared.of(A, batch=y.size > len(y) or world.size > 1)
    (m, n), operator, batch = A.shape, A.operator, y.ndim == 2
    operator.require_beside(y, "y")
    if len(y) != m:
        hint = "; a batch has one problem per column, so transpose y" if batch and y.shape[1] == m else ""
        raise ValueError(f"y has {len(y)} rows (shape {y.shape}), but A has {m} (shape {A.shape}){hint}")
    # A matrix that is only applied has no precision of its own.
    dtype = np.result_type(
        y, operator.dtype if A.explicit else np.complex64 if operator.dtype.kind == "c" else np.float32
    )
    dtype = np.result_type(*world.gather(dtype))
    y = contiguous(y.T if batch else y[None], dtype)
    offsets, labels, order = _groups(groups, operator, n, world)
    posed = Posed(A, y, batch, n, offsets, labels, order)

    rows = roots = None
    if weights is not None:
        rows, roots = _weights(weights, m)
        if not on_gpu(y):  # a measurement that is dropped may be missing
            used = np.where(np.asarray(weights) > 0, y, 0)
            checks.require_finite(used.T if batch else used[0], "y")
    if rows is not None or roots is not None or order is not None:
        _restrict(posed, rows, roots, order)
    if dtype.kind == "c" and (real or operator.real_domain):
        _stack_parts(posed)
    if all(world.gather(posed.A.explicit)):
        _drop_zeros(posed, world)
    if world.size > 1:
        posed.A = Sharded(posed.A, world)
        require_agreement(world, y=posed.y)
    if not posed.A.frobenius_sq:
        raise ValueError("A is all zero, or so small that its squares are, so y says nothing about x")
    return posed


def _restrict(posed: Posed, rows: Any, roots: Any, columns: Any) -> None:
    restricted = Restricted(posed.A.operator, rows, roots, columns)
    if posed.A.explicit:
        _ = posed.A.survey  # so that a NaN is reported at its place in the user's A
    posed.A, posed.y = Prepared(restricted.stored(), batch=len(posed.y) > 1), restricted.measured(posed.y)


def _stack_parts(posed: Posed) -> None:
    """A real x sees the real and imaginary parts as twice the measurements, with half the noise in each."""
    A = posed.A
    if A.operator.dtype.kind != "c":  # the imaginary parts are then noise alone
        posed.y = contiguous(posed.y.real)
    else:
        if "real" not in A.derived:
            matrix: Any = getattr(A.operator, "matrix", None)
            if dense := isinstance(A.operator, Dense) and not isinstance(matrix, np.memmap):
                _ = A.survey
                stacked = Dense(np.stack([matrix.real, matrix.imag], axis=1).reshape(-1, A.shape[1]))
            A.derived["real"] = Prepared(stacked if dense else RealPart(A.operator))
        posed.A, posed.y = A.derived["real"], posed.y.view(posed.y.real.dtype)
    posed.noise_factor = 2.0


def _drop_zeros(posed: Posed, world: World) -> None:
    """Zero rows would bias the noise estimate, and zero columns the count of unknowns."""
    _, energies, live_rows = posed.A.survey
    if world.size > 1:
        live_rows = np.any(world.gather(live_rows), axis=0)
    rows = None if live_rows is None or live_rows.all() else np.flatnonzero(live_rows)
    columns = None if energies.all() else np.flatnonzero(energies)
    if (rows is None and columns is None) or (rows is not None and not len(rows)):
        return
    _restrict(posed, rows, None, columns)
    if columns is not None:
        order = np.arange(posed.size) if posed.kept is None else posed.kept
        posed.group_of = np.empty(posed.size, int)
        posed.group_of[order] = np.repeat(np.arange(len(posed.offsets) - 1), np.diff(posed.offsets))
        posed.kept, posed.offsets = order[columns], tuple(np.searchsorted(columns, posed.offsets).tolist())


def _groups(
    groups: Any, operator: Any, n: int, world: World
) -> tuple[tuple[int, ...], list[Any] | None, np.ndarray | None]:
    """The groups' offsets and labels, and the order that makes each group a run, unless each is one."""
    if groups is None:
        offsets = operator.subbands() if world.size == 1 else None
        if offsets is None or len(offsets) == 2:
            return (0, n), None, None
        return tuple(map(int, offsets)), list(range(len(offsets) - 1)), None
    groups = np.asarray(to_host(adopted(groups, "groups"))).ravel()
    if len(groups) != n:
        raise ValueError(f"groups must have one label per column of A, {n}, but has {len(groups)}")
    if groups.dtype.kind == "f":
        checks.require_finite(groups, "groups")
    try:
        labels = np.unique(np.concatenate(world.gather(np.unique(groups))))
    except TypeError as error:
        raise TypeError(f"groups must hold labels of one type: {error}") from None
    member = np.searchsorted(labels, groups)
    counts = np.bincount(member, minlength=len(labels))
    order = None if (np.diff(member) >= 0).all() else np.argsort(member, kind="stable")
    return (0, *counts.cumsum().tolist()), labels.tolist(), order


def _weights(weights: Any, m: int) -> tuple[np.ndarray | None, np.ndarray]:
    """The rows with any weight, unless all have, and the roots of their weights."""
    weights = checks.numeric(weights, "weights")
    if weights.shape != (m,):
        raise ValueError(
            f"weights must have one value per row of A, shape ({m},), but has shape {weights.shape}"
        )
    if weights.dtype.kind == "c":
        raise ValueError("weights must be real, but are complex")
    if weights.min() < 0:
        raise ValueError(
            f"weights must not be negative, but weights[{weights.argmin()}] is {weights.min():g}"
        )
    if not weights.any():
        raise ValueError("weights are all zero, which drops every measurement")
    rows = None if weights.all() else np.flatnonzero(weights)
    return rows, np.sqrt(weights if rows is None else weights[rows], dtype=float)


def _stacked(rows: tuple[Array, ...]) -> Array:
    """The rows as a block. If one run gave them all, they are one already."""
    if on_gpu(rows[0]):
        return np.stack(rows)
    block = rows[0].base
    whole = getattr(block, "shape", None) == (len(rows), len(rows[0]))
    return block if whole and all(row.base is block for row in rows) else np.array(rows)


def _turned(prior: Any, phase: complex) -> Any:
    fields = vars(prior).copy()
    if prior.means is not None:
        means = tuple(mean * phase for mean in prior.means)
        fields |= {"mean": means[0]} if "mean" in fields else {"means": means}
    return unchecked(type(prior), **fields)


def _moments(prior: Any) -> tuple[complex, float, float]:
    """A prior's mean, variance and rate."""
    if getattr(prior, "vars", None) is None:
        return 0, 0, 0
    weights, means = prior.rate * np.array(prior.weights), np.array(prior.means)
    return weights @ means, weights @ (abs(means) ** 2 + prior.vars) - abs(weights @ means) ** 2, prior.rate
