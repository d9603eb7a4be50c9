"""Imports of the optional dependencies."""

import importlib
from types import ModuleType


def require(module: str, extra: str) -> ModuleType:
    """Import an optional module, or raise an ImportError that names the extra which installs it.

    Examples
    --------
    >>> require("json", "plot").dumps(1)
    '1'
    """
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(
            f"cannot import {module} ({error}); it comes with the {extra} extra: "
            f'pip install "fastamp[{extra}]"',
            name=module,
        ) from error
