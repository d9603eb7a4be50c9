"""From the command line's file arguments to A and y."""

__lazy_modules__ = ["scipy.io", "scipy.sparse", "fastamp.files.matlab"]

import gzip
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import scipy.io
import scipy.sparse

from fastamp.files.matlab import read_mat
from fastamp.files.text import read_table


@dataclass(frozen=True)
class Source:
    """A file, and perhaps the name of a variable in it."""

    path: Path
    part: str | None = None

    @classmethod
    def parse(cls, argument: str) -> Self:
        """Split FILE:PART, unless the colon belongs to the file's name."""
        path, _, part = argument.rpartition(":")
        if path and not os.path.exists(argument) and os.path.isfile(path):
            return cls(Path(path), part)
        return cls(Path(argument))

    def __str__(self) -> str:
        return f"{self.path}:{self.part}" if self.part else str(self.path)


def read_problem(a_source: Source, y_source: Source | None, decimal: str | None = None) -> tuple[Any, Any]:
    """A and y. Without `y_source`, y is the variable of that name in A's file."""
    if y_source is None and a_source.path.suffix.lower() not in (".mat", ".npz"):
        raise ValueError(f"{a_source} holds only A; give y's file too")
    y_source = y_source or Source(a_source.path)
    a = read_array(a_source, "A", decimal)
    if a.ndim != 2:
        raise ValueError(f"{a_source}: A must be a matrix, but has shape {a.shape}")
    rows = a.shape[0]
    y = read_array(y_source, "y", decimal, rows, by_name=y_source.path == a_source.path)
    y = y.toarray() if scipy.sparse.issparse(y) else np.array(y)
    # Only NumPy's formats can tell a vector from a batch of one column.
    if y.shape == (1, rows) or (
        y.shape == (rows, 1) and y_source.path.suffix.lower() not in (".npy", ".npz")
    ):
        y = y.ravel()
    if y.shape[:1] != (rows,):
        hint = ""
        if y.shape[1:] == (rows,) or y.shape[:1] == a.shape[1:]:
            hint = "; is one of them transposed?"
        elif y.ndim and abs(len(y) - rows) == 1:
            hint = "; does a text file have a header of numbers?"
        raise ValueError(
            f"A and y need as many rows, but {a_source} is {a.shape} and {y_source} is {y.shape}{hint}"
        )
    return a, y


def read_array(
    source: Source, role: str, decimal: str | None = None, rows: int = 0, by_name: bool = False
) -> Any:
    """A dense or sparse array. `role` names the variable to take from a file that holds several.

    With `by_name`, a file's only variable is not taken under another name.
    A .npy file is mapped, not read, so that slicing it touches only that slice.
    """

    def choose(names: list[str]) -> str:
        if source.part:
            if source.part in names or source.part.partition(".")[0] in names:
                return source.part
        elif role in names:
            return role
        elif len(names) == 1 and not by_name:
            return names[0]
        elif role == "y" and "Y" in names:
            return "Y"
        raise ValueError(
            f"no variable {source.part or role}; it holds {', '.join(names) or 'none'}. "
            f"Name one as {source.path.name}:NAME"
        )

    try:
        value = _read(source, choose, decimal, rows, by_name)
        if value.dtype.kind not in "biufc":
            raise ValueError(f"{role} must hold numbers, not values of type {value.dtype}")
        if hasattr(value, "check_format"):
            value.check_format()  # a damaged index would send the products outside their arrays
    except (ImportError, MemoryError):
        raise
    except (ValueError, OSError) as error:
        raise ValueError(f"{source}: {getattr(error, 'strerror', None) or error}") from error
    except Exception as error:  # the parsers raise all sorts on damaged bytes
        raise ValueError(f"{source}: cannot be read ({type(error).__name__}: {error})") from error
    return value


def _read(
    source: Source, choose: Callable[[list[str]], str], decimal: str | None, rows: int, by_name: bool
) -> Any:
    path, name = source.path, source.path.name.lower()
    path.stat()  # the same message for a missing file of any format
    if name.endswith(".mat"):
        return read_mat(path, choose)
    if name.endswith(".npz"):
        with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            if {"format", "shape", "data"} <= set(archive) and not (source.part or by_name):
                return scipy.sparse.load_npz(path)
            return archive[choose(list(archive))]
    if source.part:
        raise ValueError("this format holds one array, which has no name")
    if name.endswith(".npy"):
        return np.lib.format.open_memmap(path, "r")
    if not name.endswith((".mtx", ".mtx.gz", ".mm")):
        return read_table(path, decimal, rows)
    with (gzip.open if name.endswith(".gz") else open)(path, "rb") as lines:
        for number, line in enumerate(lines, 1):
            if b"," in line and not line.startswith(b"%"):  # SciPy would read 1,5 as 1
                raise ValueError(f"line {number} has a comma, but Matrix Market takes decimal points only")
    return scipy.io.mmread(path, spmatrix=False)
