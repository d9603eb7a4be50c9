"""How far the columns that matter to an answer can be mistaken for others, as cosines."""

from typing import Any

import numpy as np

from fastamp.device import to_host
from fastamp.operators.dense import Dense
from fastamp.solver.krylov import random_signs
from fastamp.solver.prepared import Prepared

_SKETCH = 48  # rows
_PAIRS = 2**24  # beyond this, the largest entries stand in for all


def typical(A: Prepared, x: np.ndarray, balanced: bool = False) -> float:
    """With the nearest column, in the median over those with x's largest entries.

    If `balanced`, a part that all rows share does not count, as it does not for message passing.
    """
    operator: Any = A.operator
    x = to_host(x)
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
    """Between any active column and any other, in the few pairs that look most alike in a sketch of A."""
    operator = A.operator if A.regular else A.balanced(True)[0].operator
    x, active = to_host(x), to_host(active)
    if "sketch" not in A.derived:
        m = A.shape[0]
        if isinstance(operator, Dense):  # on a regular matrix, any rows will do
            sketch = to_host(operator.matrix[np.linspace(0, m - 1, min(m, _SKETCH)).astype(int)]).conj()
        else:
            sketch = operator.backward(random_signs(_SKETCH, m, operator.dtype))
        A.derived["sketch"] = _unit(sketch.T).astype(np.complex64 if sketch.dtype.kind == "c" else np.float32)
    sketch, index = A.derived["sketch"], np.flatnonzero(active)
    if not len(index) or len(x) < 2:
        return 0.0
    index = index[np.argsort(-abs(x[index]))[: _PAIRS // len(x)]]
    cosines, each = abs(sketch[index].conj() @ sketch.T), np.arange(len(index))
    cosines[each, index] = -1
    nearest = cosines.argmax(1)
    pairs = np.argsort(-cosines[each, nearest])[:3]
    first, second = (_unit(operator.columns(side[pairs])) for side in (index, nearest))
    return float(abs(np.vecdot(first, second)).max())


def _unit(rows: np.ndarray) -> np.ndarray:
    rows = rows.astype(np.result_type(rows, float), copy=False)
    return rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(1e-300)
