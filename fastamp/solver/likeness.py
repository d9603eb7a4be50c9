"""How far the columns that matter to an answer can be mistaken for others, as cosines."""

from typing import Any

import numpy as np

from fastamp.solver.krylov import random_signs
from fastamp.solver.prepared import Prepared

_SKETCH = 64  # rows; a cosine of 0.7 then arises by chance in one pair out of 10^10
_PAIRS = 2**24


def typical(A: Prepared, x: np.ndarray, balanced: bool = False) -> float:
    """With the nearest column, in the median over those with x's largest entries.

    If `balanced`, a part that all rows share does not count, as it does not for message passing.
    """
    operator: Any = A.operator
    norms = sizes = np.sqrt(A.survey.energies) if A.gram is None or A.explicit else np.ones(A.shape[1])
    if balanced and A.gram is None:
        operator = A.balanced(True)[0].operator
        sizes, norms = operator.norms, np.ones(A.shape[1])
    count = min(5 if A.explicit else 3, len(x))
    index = np.argpartition(abs(x) * sizes, -count)[-count:]
    products = abs(operator.backward(np.ascontiguousarray(operator.columns(index))))
    own = products[np.arange(count), index]
    products[np.arange(count), index] = 0
    return float(np.median(np.nan_to_num(products / norms).max(1) * norms[index] / own))


def greatest(A: Prepared, x: np.ndarray, active: np.ndarray) -> float:
    """Between any active column and any other, from a sketch of A. If they are many, the largest stand in."""
    if "sketch" not in A.derived:
        matrix, m = getattr(A.operator, "matrix", None), A.shape[0]
        if isinstance(matrix, np.ndarray) and (m <= _SKETCH or A.regular):
            sketch = matrix[np.linspace(0, m - 1, min(m, _SKETCH)).astype(int)].conj()
        else:
            sketch = A.operator.backward(random_signs(_SKETCH, m, A.operator.dtype))
        norms = np.linalg.norm(sketch, axis=0)
        sketch = sketch / np.where(norms > 0, norms, 1)
        A.derived["sketch"] = sketch.astype(np.complex64 if sketch.dtype.kind == "c" else np.float32), norms
    (sketch, norms), index = A.derived["sketch"], np.flatnonzero(active)
    index = index[np.argsort(-abs(x[index]) * norms[index])[: _PAIRS // len(x)]]
    cosines = sketch[:, index].conj().T @ sketch
    cosines[np.arange(len(index)), index] = 0
    return float(abs(cosines).max(initial=0))
