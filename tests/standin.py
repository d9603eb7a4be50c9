"""A strict stand-in for CuPy, on host memory, so that GPU solves can be tested without a device.

Like CuPy's, its arrays are not NumPy's: they refuse implicit conversion and arithmetic with host arrays, take
host arrays as indices, and keep reductions on the device. It offers only what the real one is known to have.
"""

import sys
import threading
import warnings
from contextlib import contextmanager
from functools import partial
from types import ModuleType, SimpleNamespace

import numba
import numpy as np
import pytest
import scipy.fft
import scipy.sparse
from numpy.lib.mixins import NDArrayOperatorsMixin

from fastamp.kernels import denoise, histogram, vector
from fastamp.operators import narrow

fetched, sent = [], []  # the number of values in each transfer

METHODS = {
    "all",
    "any",
    "argmin",
    "argsort",
    "astype",
    "conj",
    "copy",
    "mean",
    "reshape",
    "sum",
    "take",
    "view",
}
FUNCTIONS = {np.atleast_1d, np.atleast_2d, np.concatenate, np.einsum, np.empty_like, np.linalg.eigh}
FUNCTIONS |= {np.ones_like, np.result_type, np.stack, np.vdot, np.zeros_like}


def raw(value, index=False):
    if isinstance(value, list | tuple):
        return type(value)(raw(part, index) for part in value)
    if isinstance(value, np.ndarray):
        if not index:
            raise TypeError("Unsupported type <class 'numpy.ndarray'>")
        sent.append(value.size)
    return value.memory if isinstance(value, ndarray | csr_array) else value


def wrapped(value):
    if isinstance(value, tuple):
        return tuple(map(wrapped, value))
    if scipy.sparse.issparse(value):
        return csr_array(value, keep_format=True)
    return ndarray(np.asarray(value)) if isinstance(value, np.ndarray | np.generic) else value


def call(function, *args, **kwargs):
    with np.errstate(all="ignore"):
        return wrapped(function(*raw(args), **{name: raw(value) for name, value in kwargs.items()}))


def forwarded(name):
    def setter(self, value):
        setattr(self.memory, name, raw(value))

    return property(lambda self: wrapped(getattr(self.memory, name)), setter)


def scalar(kind):
    return lambda self, *args: kind(self.get()[()], *args)


class ndarray(NDArrayOperatorsMixin):
    __module__ = "cupy"
    device = SimpleNamespace(id=0)
    dtype, shape, ndim, size, itemsize, strides, flags, T, real, imag = map(
        forwarded, ("dtype", "shape", "ndim", "size", "itemsize", "strides", "flags", "T", "real", "imag")
    )
    __bool__, __int__, __float__, __format__ = map(scalar, (bool, int, float, format))

    def __init__(self, memory):
        self.memory = memory

    def get(self):
        fetched.append(self.size)
        return self.memory.copy()

    def __array__(self, *args, **kwargs):
        raise TypeError("Implicit conversion to a NumPy array is not allowed")

    def __array_ufunc__(self, ufunc, method, *inputs, **kwargs):
        if method != "__call__":
            return NotImplemented
        result = call(ufunc, *inputs, order="C", **kwargs)
        return kwargs["out"][0] if "out" in kwargs else result

    def __array_function__(self, function, types, args, kwargs):
        return call(function, *args, **kwargs) if function in FUNCTIONS else NotImplemented

    def __getattr__(self, name):
        if name not in METHODS:
            raise AttributeError(name)
        return partial(call, getattr(self.memory, name))

    def __getitem__(self, index):
        part = np.asarray(self.memory[raw(index, index=True)])
        return ndarray(part if np.may_share_memory(part, self.memory) else np.array(part, order="C"))

    def __setitem__(self, index, value):
        self.memory[raw(index, index=True)] = raw(value)

    def __len__(self):
        return len(self.memory)

    def __iter__(self):
        return (self[i] for i in range(len(self)))

    def __dlpack_device__(self):
        return 2, self.device.id


class csr_array:
    __module__ = "cupyx.scipy.sparse._csr"
    dtype, shape, ndim, size, T, data, indices, indptr, has_canonical_format = map(
        forwarded,
        ("dtype", "shape", "ndim", "size", "T", "data", "indices", "indptr", "has_canonical_format"),
    )
    nnz = size
    __abs__, __getitem__, __matmul__, __mul__ = (
        lambda self: wrapped(abs(self.memory)),
        lambda self, index: wrapped(self.memory[raw(index, index=True)]),
        lambda self, other: wrapped(self.memory @ raw(other)),
        lambda self, other: wrapped(self.memory * raw(other)),
    )

    def __init__(self, matrix, keep_format=False):
        self.memory = matrix if keep_format else scipy.sparse.csr_array(raw(matrix))

    def __getattr__(self, name):
        if name not in ("astype", "conj", "copy", "power", "sum", "sum_duplicates", "toarray", "tocsr"):
            raise AttributeError(name)
        return partial(call, getattr(self.memory, name))


class Tensor:
    """Another library's array on the device, which offers nothing but DLPack."""

    def __init__(self, array):
        self._array = array

    def __dlpack_device__(self):
        return 2, 0

    def __dlpack__(self):
        return self._array


def asarray(values, dtype=None, order=None):
    if isinstance(values, ndarray):
        return call(np.asarray, values, dtype, order)
    sent.append(np.size(values))
    return ndarray(np.array(values, dtype, order=order))


def _modules():
    def transform(function):
        return lambda x, *, axes, norm: call(function, x, axes=axes, norm=norm)

    fft = {name: transform(getattr(scipy.fft, name)) for name in ("fftn", "ifftn", "dctn", "idctn")}
    runtime = SimpleNamespace(
        get_current_stream=lambda: SimpleNamespace(ptr=0), Device=lambda: ndarray.device
    )
    contents = {
        "cupy": {
            "ndarray": ndarray,
            "asarray": asarray,
            "ascontiguousarray": partial(call, np.ascontiguousarray),
            "zeros": partial(call, np.zeros),
            "empty": lambda shape, dtype=float: ndarray(np.full(shape, np.nan, dtype)),
            "from_dlpack": lambda value: value.__dlpack__(),
            "cuda": runtime,
        },
        "cupyx": {},
        "cupyx.scipy": {},
        "cupyx.scipy.fft": fft,
        "cupyx.scipy.sparse": {"csr_array": csr_array, "issparse": lambda A: isinstance(A, csr_array)},
    }
    modules = {name: ModuleType(name) for name in contents}
    for name, module in modules.items():
        vars(module).update(contents[name])
        parent, _, child = name.rpartition(".")
        if parent:
            setattr(modules[parent], child, module)
    return modules


@contextmanager
def _set_aside(*packages):
    """Import these afresh for a while, and then put back whatever was there."""

    def remove():
        for package in packages:
            parent, _, child = package.rpartition(".")
            vars(sys.modules[parent]).pop(child, None)
        return {name: sys.modules.pop(name) for name in list(sys.modules) if name.startswith(packages)}

    saved = remove()
    try:
        yield
    finally:
        remove()
        sys.modules.update(saved)
        for package in set(packages) & set(saved):
            parent, _, child = package.rpartition(".")
            setattr(sys.modules[parent], child, saved[package])


@contextmanager
def simulated():
    """fastamp.kernels.cuda, on the stand-in and Numba's simulator, with one thread in a grid."""
    with pytest.MonkeyPatch.context() as patch, _set_aside("numba.cuda", "fastamp.kernels.cuda"):
        for name, module in (_modules() | {"numba_cuda_mlir": None}).items():
            patch.setitem(sys.modules, name, module)
        patch.setattr("fastamp.device._copies", {})
        patch.setenv("NUMBA_ENABLE_CUDASIM", "1")
        patch.setattr(numba.config, "ENABLE_CUDASIM", 1)
        import fastamp.kernels.cuda as kernels

        launch, on_device = kernels._launch, kernels.cuda.devicearray.FakeCUDAArray

        def launch_on_memory(kernel, blocks, *arguments):
            with warnings.catch_warnings(
                action="ignore", category=RuntimeWarning
            ):  # a GPU overflows silently
                launch(kernel, blocks, *(on_device(a) if np.ndim(a) else a for a in raw(arguments)))

        kernels._launch, kernels.THREADS, kernels.FEWEST_BLOCKS = launch_on_memory, 1, 1
        # The simulator polls its threads, and would hold the GIL that they are waiting for.
        thread = sys.modules["numba.cuda.simulator.kernel"].BlockThread
        thread.is_alive = lambda self: self.join(1e-5) or threading.Thread.is_alive(self)
        yield kernels


def use_cpu_loops(kernels, patch):
    """Put the CPU's loops behind the stand-in. They are quick enough to test the driver at real sizes."""

    def on_memory(loop):
        return lambda *args: loop(*(a.memory if isinstance(a, ndarray) else a for a in args))

    def survey(matrix, copied):
        single = matrix.astype("F" if matrix.dtype.kind == "c" else "f")
        return *narrow.read(matrix.memory, False)[0], single if copied else None

    patch.setattr(kernels, "combine", on_memory(vector.combine))
    patch.setattr(kernels, "energy", on_memory(vector.energy))
    patch.setattr(kernels, "denoise", on_memory(denoise.denoise))
    patch.setattr(kernels, "histogram", on_memory(lambda *args: histogram.histogram(*args[:-1])))
    patch.setattr(kernels, "survey", survey)
