"""What the solvers need to know about a matrix, found when first asked for and then kept."""

__lazy_modules__ = [
    "fastamp.operators.adjoint",
    "fastamp.operators.restricted",
    "fastamp.solver.krylov",
]

import math
from functools import cached_property
from typing import Any

import numpy as np

from fastamp import checks
from fastamp.device import to_host
from fastamp.operators.adjoint import check_adjoint
from fastamp.operators.base import Gram, Operator
from fastamp.operators.convert import as_operator
from fastamp.operators.dense import Dense
from fastamp.operators.narrow import SMALL, Survey, read, swept
from fastamp.operators.restricted import Balanced
from fastamp.solver.krylov import Krylov, random_signs
from fastamp.solver.linear import LinearStep, Orthogonal, Spectral, factorise
from fastamp.solver.world import ALONE

_SINGLE_ROUNDING = 4e-7**2  # of a float32 product, with the kernels around it
_LARGEST_FACTOR = 8192  # the side of a Gram matrix; its eigenvectors then take 1 GB or less


class Prepared:
    """A matrix together with its norms, its narrow copy and its factorisation. See `fastamp.prepare`."""

    world = ALONE
    for_prediction = False  # if so, only A x matters, and not which of several like columns gives it
    own = slice(None)  # the columns that this process holds

    def __init__(self, operator: Operator, explicit: bool | None = None, batch: bool = False) -> None:
        self.operator, self.shape = operator, operator.shape
        self.explicit = hasattr(operator, "matrix") if explicit is None else explicit
        self.entries = getattr(getattr(operator, "matrix", None), "size", 0)  # that are stored
        self.eps = float(np.finfo(operator.dtype).eps)  # the relative error of a product
        self._batch = batch  # only says which narrow copy to make while the matrix is first read
        self._copies: dict[bool, Operator | None] = {}
        self.derived: dict[Any, Any] = {}  # the matrices that options have made of this one

    @classmethod
    def of(cls, A: Any, batch: bool = False) -> "Prepared":
        if isinstance(A, Prepared):
            return A
        operator = as_operator(A)
        if not operator.trusted:
            check_adjoint(operator)
        return cls(operator, batch=batch)

    def __repr__(self) -> str:
        return f"prepare({self.operator!r})"

    @cached_property
    def survey(self) -> Survey:
        A = self.operator
        if isinstance(A, Dense):
            narrow = not self._batch and not isinstance(A.matrix, np.memmap)
            survey, copy = read(A.matrix, narrow)
            if not np.isfinite(survey.energies.sum()):
                checks.require_finite(A.matrix, "A")
                raise ValueError("A has entries whose squares overflow: rescale it")
            if not self._batch:
                self._copies[False] = copy
            return survey
        if (totals := getattr(A, "totals", None)) is not None:
            return Survey(totals[0], totals[1], totals[2] > 0)
        return _probed(A)

    @cached_property
    def frobenius_sq(self) -> float:
        known = self.operator.frobenius_sq()
        if known is None and self.gram is not None and not self.explicit:
            known = float(np.mean(self.gram.d)) * self.shape[0]
        return float(self.survey.energies.sum()) if known is None else known

    @cached_property
    def gram(self) -> Gram | None:
        """The operator's own, or that of orthogonal rows if a probe finds them."""
        A, (m, n) = self.operator, self.shape
        if (gram := A.gram()) is not None or m > n or isinstance(A, Balanced):
            return gram
        if isinstance(A, Dense):  # two rows rule out most matrices, without a pass over them
            first, last = A.matrix[0], A.matrix[-1]
            if m > 1 and not abs(_dot(first, last)) <= 1e-5 * abs(_dot(first, first)):
                return None
        elif (totals := getattr(A, "totals", None)) is not None and np.ptp(totals[2]) > 1e-4 * totals[2][0]:
            return None
        s = random_signs(1, m, A.dtype)
        back = A.forward(A.backward(s)).astype(np.result_type(A.dtype, float))
        d = float(_dot(s, back).real) / m
        back -= d * s
        return Gram(d) if _dot(back, back).real < (1e-5 * d) ** 2 * m else None

    @cached_property
    def unequal_norms(self) -> bool:
        """Whether the columns' norms differ by more than those of a matrix with independent entries."""
        return _unequal(self.survey.energies, self.shape[0] if self.explicit else _PROBES)

    @cached_property
    def common_share(self) -> float:
        """The energy along the all-ones direction, in multiples of an average row's."""
        return float(_dot(self.survey.sums, self.survey.sums).real / self.survey.energies.sum())

    @cached_property
    def on_a_grid(self) -> bool:
        """Whether two adjacent columns of a dense matrix are alike, as samples of a smooth kernel are.
        With more rows than these, GAMP's first step notices that by itself."""
        (m, n), A = self.shape, self.operator
        if not isinstance(A, Dense) or not 20 <= m <= 128 or n < 3 or self.world.size > 1:
            return False
        pair = to_host(A.matrix[:, n // 2 : n // 2 + 2]).astype(np.result_type(A.dtype, float))
        (first, cross), (_, second) = abs(pair.conj().T @ pair).tolist()
        return cross > 0.7 * math.sqrt(first) * math.sqrt(second)

    @cached_property
    def regular(self) -> bool:
        """Whether the columns look like those that GAMP is derived for: of zero mean and equal norm."""
        return self.common_share < 2 + 10 / math.sqrt(self.shape[1]) and not self.unequal_norms

    def balanced(self, mix: bool) -> tuple["Prepared", bool]:
        """A with unit columns, and whether their norms were unequal. With `mix`, rows are mixed so that no
        outsized common part remains."""
        if ("balanced", mix) not in self.derived:
            self.derived["balanced", mix] = self._balance(mix)
        return self.derived["balanced", mix]

    def _balance(self, mix: bool) -> tuple["Prepared", bool]:
        (m, n), (sums, energies, _) = self.shape, self.survey
        common = np.abs(sums) ** 2 / m
        rest = np.maximum(energies - common, 0)
        # Shrinking one direction hides no signal, and its noise is then merely overestimated.
        shrink = max(np.sqrt(rest.sum() / (m * common.sum())), 1e-6) if self.common_share > 4 else 1.0
        energies = rest + shrink**2 * common
        unequal = _unequal(energies, m if self.explicit else _PROBES)
        if not (self.explicit or unequal):  # the differences are then the probes' noise
            energies = np.full(n, energies.mean())
        norms = np.sqrt(np.maximum(energies, 1e-30 * energies.max()))
        total = n if mix else float((self.survey.energies / norms**2).sum())
        balanced = Prepared(
            Balanced(self.operator, float(shrink) if mix else 1.0, norms[self.own], total), self.explicit
        )
        balanced.shape, balanced.world, balanced.entries = self.shape, self.world, self.entries
        balanced.eps = self.eps * float(np.sqrt(self.survey.energies.sum() / energies.sum()))
        return balanced, unequal

    @cached_property
    def full(self) -> Operator:
        """The operator at its own precision."""
        return swept(self.operator) if isinstance(self.operator, Dense) else self.operator

    def narrow(self, batch: bool) -> tuple[Operator, float] | None:
        """A cheaper form for single-precision vectors, and the relative variance of its rounding errors."""
        A, (m, n) = self.operator, self.shape
        if not 1e-26 < self.frobenius_sq / n < 1e26 or not A.trusted:
            return None
        if not isinstance(A, Dense):
            return (A, _SINGLE_ROUNDING) if n >= 2**12 and not isinstance(A, Balanced) else None
        if m * n < SMALL or isinstance(A.matrix, np.memmap):
            return None
        if batch not in self._copies:
            single = np.complex64 if A.dtype.kind == "c" else np.float32
            self._copies[batch] = (
                Dense(A.matrix.astype(single, copy=False)) if batch else read(A.matrix, True)[1]
            )
        copy = self._copies[batch]
        return None if copy is None else (copy, _SINGLE_ROUNDING + getattr(copy, "rounding", 0.0))

    @property
    def factorisable(self) -> bool:
        """Whether a factorisation costs less than the thousand or so products of conjugate gradients."""
        small, large = sorted(self.shape) if self.world.size == 1 else self.shape
        return (
            self.explicit
            and small <= _LARGEST_FACTOR
            and small**2 * (large + 10 * small) <= 2e4 * self.entries + 2e10
        )

    @cached_property
    def linear_step(self) -> LinearStep:
        """VAMP's linear step, by the cheapest means that this matrix allows."""
        if (gram := self.gram) is not None:
            d = np.asarray(gram.d)
            if d.max() - d.min() <= 1e-6 * d.max():
                return Orthogonal(self.shape, float(d.mean()))
            return Spectral(self.shape, d, gram.basis, None)
        return (factorise if self.factorisable else Krylov)(self.operator, self.shape, self.world)


_PROBES = 32


def _dot(a: Any, b: Any) -> Any:
    """For long vectors BLAS would start its threads, which go on spinning and take cores from the kernels."""
    return np.vdot(a, b) if a.size < 4096 else (a.conj() * b).sum()


def _probed(A: Operator) -> Survey:
    """Column sums exactly, and norms from random probes that avoid the all-ones direction."""
    m, n = A.shape
    sums = A.backward(np.ones((1, m), A.dtype))[0].conj().astype(np.result_type(A.dtype, float))
    energies = np.zeros(n)
    for seed in range(_PROBES):
        s = random_signs(1, m, A.dtype, seed)
        energies += np.square(np.abs(A.backward(s - s.mean())[0]), dtype=float) / _PROBES
    if not np.isfinite(energies.sum()):
        raise ValueError("A.rmatvec returned NaN or inf for a finite vector")
    return Survey(sums, energies + np.abs(sums) ** 2 / m)


def _unequal(energies: np.ndarray, terms: int) -> bool:
    """Whether they vary more than means of that many squared Gaussians do, overall or at the extremes."""
    ratios = energies * (len(energies) / energies.sum())
    # Roots are near Gaussian: square roots in the bulk, and cube roots far into the tails.
    spread, deviation = 2 - 2 * np.sqrt(ratios).sum() / len(ratios), math.sqrt(2 / (9 * terms))
    extreme = max(math.cbrt(ratios.max()) - 1, 1 - math.cbrt(ratios.min()))
    return bool(spread > (1.95 * deviation + 0.03) ** 2 or extreme > 5.5 * deviation + 0.1)
