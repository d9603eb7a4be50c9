"""How loops are compiled and cached."""

import contextlib
import gc
import hashlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numba
from numba.core import cgutils, types
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys
from numba.extending import intrinsic, register_jitable

# Everything in `fastmath=True` but the promise of finite values, which would hide a NaN.
OPTIONS: dict[str, Any] = {"fastmath": {"nsz", "arcp", "contract", "reassoc"}, "error_model": "numpy"}
INLINED: Any = {"forceinline": True, "no_cfunc_wrapper": True, **OPTIONS}

# Numba's cache misses edits to other files, so the shared sources go into each entry's name.
_SHARED = hashlib.sha256(
    b"".join(
        Path(__file__).with_name(name).read_bytes()
        for name in ("jit.py", "lanes.py", "layout.py", "scalar.py")
    )
).hexdigest()[:8]


class _Cache(FunctionCache):
    """A disk cache in which a damaged or unwritable entry costs a compilation, not the solve."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            # Numba would first load all that it needs to compile, which is a third of a warm start.
            rtsys.initialize(target_context)
            return self._load_overload(sig, target_context)
        except Exception:  # unpickling damaged bytes can raise anything
            with contextlib.suppress(OSError):
                self.flush()
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with contextlib.suppress(Exception):
            super().save_overload(sig, data)


@contextlib.contextmanager
def _without_collector() -> Iterator[None]:
    """Compiling makes so many objects that the search for cycles among them would add a twelfth."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


def kernel(function: Callable[..., Any], **options: Any) -> Any:
    """Compile a loop at its first call with each set of types. It releases the GIL and is cached on disk."""
    function.__qualname__ += f"_{_SHARED}"
    options |= {"nogil": True, "no_cfunc_wrapper": True, **OPTIONS}
    compiled: Any = numba.njit(function, **options)
    compiled.compile = _without_collector()(compiled.compile)
    with contextlib.suppress(RuntimeError):  # raised when no cache folder is writable
        compiled._cache = _Cache(function)
    return compiled


def lean_kernel(function: Callable[..., Any]) -> Any:
    """A kernel that allocates no arrays. Without reference counts it compiles and starts sooner."""
    return kernel(function, _nrt=False)


def _stack(context: Any, like: Any, size: Any) -> Any:
    """Room on the stack for a constant number of values of `like`'s type.

    LLVM knows that it overlaps nothing, so loops with many such streams still vectorise.
    """
    if not isinstance(size, types.IntegerLiteral):
        return None

    def allocate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return cgutils.alloca_once(builder, context.get_data_type(like.dtype), size=size.literal_value)

    return types.CPointer(like.dtype)(like, size), allocate


stack: Any = intrinsic(prefer_literal=True)(_stack)


def _reinterpret(context: Any, value: Any) -> Any:
    """A float64's bits as an int64, or the reverse. Numba's `view` would be compiled anew at each start."""
    other = {types.float64: types.int64, types.int64: types.float64}[value]
    return other(value), lambda context, builder, _, args: builder.bitcast(
        args[0], context.get_value_type(other)
    )


reinterpret: Any = intrinsic(_reinterpret)


def inline[F: Callable[..., Any]](function: F) -> F:
    """Let kernels inline a function, which stays plain Python elsewhere."""
    return register_jitable(**INLINED)(function)
