"""The base of the operators that users build and combine."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse.linalg import LinearOperator

from fastamp.operators.base import Operator


class Implicit(Operator, LinearOperator):
    """An operator that SciPy and PyLops take for their own, as they must to put it to the right of `@`.

    `Operator` itself does not inherit from SciPy's class, so that a dense solve is spared its import.
    """

    def __init__(self, shape: tuple[int, int], dtype: Any) -> None:
        LinearOperator.__init__(self, np.dtype(dtype), shape)

    def __getstate__(self) -> dict[str, Any]:
        # Tables and work space are quicker to make again than to send.
        state = LinearOperator.__getstate__(self).items()
        return {k: v for k, v in state if not isinstance(getattr(type(self), k, None), cached_property)}
