"""How loops are compiled and cached."""

import contextlib
import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache
from numba.extending import register_jitable

# Everything in `fastmath=True` but the promise of finite values, which would hide a NaN.
OPTIONS: dict[str, Any] = {"fastmath": {"nsz", "arcp", "contract", "reassoc"}, "error_model": "numpy"}

# Numba's cache misses edits to other files, so the shared sources go into each entry's name.
_SHARED = hashlib.sha256(
    b"".join(Path(__file__).with_name(name).read_bytes() for name in ("jit.py", "scalar.py"))
).hexdigest()[:8]


class _Cache(FunctionCache):
    """A disk cache in which a damaged or unwritable entry costs a compilation, not the solve."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            return super().load_overload(sig, target_context)
        except Exception:  # unpickling damaged bytes can raise anything
            with contextlib.suppress(OSError):
                self.flush()
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with contextlib.suppress(Exception):
            super().save_overload(sig, data)


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a loop at its first call with each set of types. It releases the GIL and is cached on disk."""
    function.__qualname__ += f"_{_SHARED}"
    compiled = numba.njit(function, nogil=True, no_cfunc_wrapper=True, **OPTIONS)
    with contextlib.suppress(RuntimeError):  # raised when no cache folder is writable
        compiled._cache = _Cache(function)
    return compiled


def inline[F: Callable[..., Any]](function: F) -> F:
    """Let kernels call a function, which stays plain Python elsewhere. Inlining lets their loops vectorise."""
    return register_jitable(forceinline=True, **OPTIONS)(function)
