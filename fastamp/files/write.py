"""Saving a result, whole or not at all."""

__lazy_modules__ = ["scipy.io"]

import os
import shutil
import tempfile
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import scipy.io

from fastamp.result import Result

FORMATS = (".npy", ".csv", ".npz", ".mat")
_FIELDS = ("x", "x_var", "support_prob", "noise_var", "converged", "status", "method", "n_iter")


def check_output(path: Path, formats: Collection[str], inputs: Iterable[Path] = ()) -> None:
    """Refuse, before any work is done, a path that cannot or must not be written."""
    if path.exists():
        if any(other.exists() and path.samefile(other) for other in inputs):
            raise ValueError(f"{path} is an input, and will not be overwritten")
        if not path.is_file() or not os.access(path, os.W_OK):
            raise ValueError(f"{path} exists, and is not a writable file")
    if path.suffix.lower() not in formats:
        raise ValueError(f"{path}: the name must end in one of {', '.join(formats)}")
    try:
        tempfile.TemporaryFile(dir=path.resolve().parent).close()
    except OSError as error:
        raise ValueError(f"cannot write in {path.resolve().parent}: {error.strerror}") from error


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` once it is complete."""
    target = path.resolve()
    partial = target.with_name(f".fastamp-{os.urandom(8).hex()}.part")
    try:
        with partial.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, partial)
        partial.replace(target)
    except OSError as error:
        raise OSError(f"cannot write {path}: {error.strerror or error}") from error
    finally:
        partial.unlink(missing_ok=True)


def write_result(path: Path, result: Result) -> None:
    """x as .npy or .csv, or the whole result as .npz or .mat."""
    with replacing(path) as file:
        match path.suffix.lower():
            case ".npy":
                np.save(file, result.x)
            case ".csv":
                _write_csv(file, result.x.reshape(len(result.x), -1))
            case ".npz":
                np.savez(file, allow_pickle=False, **_variables(result))
            case ".mat":
                variables = _variables(result)
                if result.x.ndim == 2:  # cell arrays, since a char matrix would pad the words
                    variables |= {name: variables[name].astype(object) for name in ("status", "method")}
                scipy.io.savemat(file, variables, oned_as="column")


def _write_csv(file: BinaryIO, x: np.ndarray) -> None:
    cell = "%.17g%+.17gj" if np.iscomplexobj(x) else "%.17g"
    np.savetxt(file, np.ascontiguousarray(x).view(x.real.dtype), ",".join([cell] * x.shape[1]))


def _variables(result: Result) -> dict[str, Any]:
    """The result as plain arrays, in which a batch has one column per problem."""
    variables = {name: np.array(getattr(result, name), copy=None) for name in _FIELDS}
    variables |= {name: np.array(variables[name].tolist()) for name in ("status", "method")}
    variables |= {f"history_{name}": values for name, values in result.history.items()}
    batch = result.x.ndim == 2
    priors = result.prior if batch else [result.prior]
    for name in ("rate", "weights", "means", "vars"):
        # A column of zeros leaves its prior unlearned, which is written as NaN.
        columns = [np.atleast_1d(np.nan if (v := getattr(p, name)) is None else v) for p in priors]
        size = max(map(len, columns))  # the mixtures' orders may differ; the padding has weight zero
        table = np.stack([np.pad(column, (0, size - len(column))) for column in columns], axis=1)
        table = table[0] if name == "rate" else table
        variables[f"prior_{name}"] = table if batch else table[..., 0]
    return variables
