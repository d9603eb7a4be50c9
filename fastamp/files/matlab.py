"""MATLAB's files: up to v7 through SciPy, and v7.3, which is HDF5, through pyfive."""

from collections.abc import Callable
from mmap import ACCESS_READ, mmap
from pathlib import Path
from typing import Any

import numpy as np
import scipy.io
import scipy.sparse

from fastamp.extras import require

_NUMERIC = ("double", "single", "logical", "sparse", "int", "uint")


def read_mat(path: Path, choose: Callable[[list[str]], str]) -> Any:
    """Load only the variable that `choose` picks from the names. It may pick a struct's field, as "s.A"."""
    with path.open("rb") as file:
        try:
            version, _ = scipy.io.matlab.matfile_version(file)
        except (ValueError, IndexError, scipy.io.matlab.MatReadError) as error:
            raise ValueError("not a binary MAT-file; write it with save -v7") from error
        if version == 2:
            pyfive = require("pyfive", "mat73")
            # Given a real file, pyfive 1.3 reopens it and forgets that HDF5 starts after MATLAB's header.
            with mmap(file.fileno(), 0, access=ACCESS_READ) as view, pyfive.File(view) as root:
                name = choose([name for name in root if not name.startswith("#")])
                return _from_hdf5(root[name.replace(".", "/")], name)
        name, *fields = choose([name for name, _, _ in scipy.io.whosmat(file)]).split(".")
        value = scipy.io.loadmat(file, variable_names=[name], spmatrix=False)[name]
    for field in fields:
        if field not in (value.dtype.names or ()) or value.size != 1:
            raise ValueError(f"{name} is not a single struct with a field {field}")
        value = value[field].item()
    if value.dtype.names:
        raise ValueError(f"{name} is a struct; name a field, as in :{name}.{value.dtype.names[0]}")
    return value


def _from_hdf5(node: Any, name: str) -> Any:
    kind = np.asarray(node.attrs.get("MATLAB_class", "double"), str).item()
    if not kind.startswith(_NUMERIC):
        raise ValueError(f"{name} is a {kind}, not an array of numbers")
    if node.attrs.get("MATLAB_empty"):
        return np.empty((0, 0))  # the stored values are its dimensions
    if "MATLAB_sparse" not in node.attrs:
        return _values(node).T  # HDF5 lists the axes in the opposite order
    starts = node["jc"][...].astype(np.int64)
    shape = int(node.attrs["MATLAB_sparse"]), len(starts) - 1
    if not starts[-1]:
        return scipy.sparse.csc_array(shape)
    return scipy.sparse.csc_array((_values(node["data"]), node["ir"][...].astype(np.int64), starts), shape)


def _values(dataset: Any) -> np.ndarray:
    values = np.asarray(dataset[...])
    if not values.dtype.names:
        return values
    joined = np.empty(values.shape, np.result_type(values["real"], np.complex64))
    joined.real, joined.imag = values["real"], values["imag"]
    return joined
