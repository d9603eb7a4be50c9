"""Tables of numbers as programs and spreadsheets save them. What could be read in two ways is refused."""

import csv
import json
import re
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

import numpy as np

type Row = tuple[int, list[str]]  # a line's number, and its cells

_SPELLING = str.maketrans({"\N{MINUS SIGN}": "-", "\xa0": None, "\u202f": None})
_THOUSANDS = r"[-+]?[1-9]\d{0,2}(?:[.,]\d{3})+"
_ONE_DECIMAL_COMMA = re.compile(r"[-+]?(\d+|[1-9]\d{0,2}(\.\d{3})+)(,\d+)?([eE][-+]?\d+)?")
_ASK_DECIMAL = "say which with --decimal comma or --decimal point"


def read_table(
    path: Path, corner: str | None = None, decimal: str | None = None, rows: int = 0
) -> np.ndarray:
    """The numbers from the cell `corner` (such as "B2") on, or else those below the titles and headers.

    `decimal` is "," or ".", and is used only where the file does not show which is its decimal mark.
    `rows` is how many are expected, if known: in one column, only that tells an empty cell from an empty row.
    """
    raw = path.read_bytes()
    lines = raw.decode(json.detect_encoding(raw), "replace").splitlines()
    del raw
    if any("\0" in line for line in lines):
        raise ValueError("not delimited text, nor named as a .npy, .npz, .mat or .mtx file")
    sample = [line.strip() for line in lines[-100:] if not re.search(r"[^\W\d]{2}", line)]
    delimiter = next((d for d in "\t;|," if any(d in line for line in sample or lines[-1:])), " ")
    top, left = _parse_corner(corner) if corner else _find_corner(lines, delimiter)

    if delimiter == "," and not left and _is_one_column(lines[top:], decimal):
        delimiter = ";"
    mark = _decimal_mark(_rows(lines, delimiter, top, left), delimiter, decimal)
    table: dict[int, np.ndarray] = {}
    for number, cells in _rows(lines, delimiter, top, left):
        table[number] = _numbers(cells, mark, number, left)
        if len(cells) != len(table[first := next(iter(table))]):
            raise ValueError(
                f"line {number} has {len(cells)} values, but line {first} has {len(table[first])}"
            )
    if not table:
        raise ValueError("holds no numbers")
    values = np.array(list(table.values()))
    if values.shape[1] == 1 and len(values) < rows <= len(lines):
        gap = next((n for n in range(first, number) if n not in table), first - 1 or number + 1)
        raise ValueError(f"has {len(values)} values for A's {rows} rows; line {gap} holds no number")
    if not corner:
        above = next(_rows(lines[:top], delimiter, max(top - 1, 0), left), (0, []))[1]
        _check_labels(values, 0 if delimiter == " " else len(above), path.name, first, left)
    return values


def _rows(lines: list[str], delimiter: str, top: int = 0, left: int = 0) -> Iterator[Row]:
    # MATLAB displays 1 + 2i with spaces, which must not split the cell.
    joined = (re.sub(r" ([-+]) +(?=\S+[ij]\b)", r"\1", s) if "i" in s or "j" in s else s for s in lines[top:])
    for number, cells in enumerate(csv.reader(joined, delimiter=delimiter, skipinitialspace=True), top + 1):
        while cells and not cells[-1].strip():
            cells.pop()
        if cells:
            yield number, cells[left:]


def _parse_corner(corner: str) -> tuple[int, int]:
    if not (match := re.fullmatch(r"([A-Z])([1-9]\d*)", corner.upper())):
        raise ValueError(f"a text file has no variable {corner!r}; name its first cell of data, such as B2")
    return int(match[2]) - 1, ord(match[1]) - ord("A")


def _find_corner(lines: list[str], delimiter: str) -> tuple[int, int]:
    """How many lines lie above the numbers, and how many columns to their left."""
    top = 0
    header: list[str] = []
    for number, cells in _rows(lines, delimiter):
        numeric = [_number(cell.replace(",", ""), ".") is not None for cell in cells if cell]
        from_pandas = not header[1:] and cells == ["", *map(str, range(len(cells) - 1))]
        # A row of data with a slip in it must reach the parser, which says where the slip is.
        mostly_numbers = delimiter != " " and 2 * sum(numeric) > len(numeric)
        if not from_pandas and (mostly_numbers or (numeric[0] and (delimiter != " " or all(numeric[:2])))):
            if header[:1] == [""] and cells[0] and len(header) == len(cells):
                return top, 1  # pandas and R leave the cell above their row labels empty
            break
        top, header = number, cells
    else:
        if top:
            raise ValueError("no row holds only numbers; to pass over labels, add a first cell such as :B2")
    margins = (len(s) - len(s.lstrip(delimiter)) for s in lines[top:] if s.strip(delimiter + " "))
    return top, 0 if delimiter == " " else min(margins, default=0)


def _is_one_column(lines: list[str], decimal: str | None) -> bool:
    """Whether lines such as 1,5 are one number each, or two."""
    filled = [line.strip() for line in lines if line.strip()]
    if not filled or not all(map(_ONE_DECIMAL_COMMA.fullmatch, filled)):
        return False
    if any(re.search(r"^-0,|,0\d|,\d+[eE]-", line) for line in filled):  # no integer is written so
        return True
    if decimal is None:
        raise ValueError(f"{filled[0]!r} may be one number or two; {_ASK_DECIMAL}")
    return decimal == ","


def _decimal_mark(rows: Iterable[Row], delimiter: str, decimal: str | None) -> str:
    doubtful = ""
    for cell in chain.from_iterable(cells for _, cells in rows):
        if "." in cell or "," in cell:
            if ("." in cell and "," in cell) or not re.fullmatch(_THOUSANDS, cell.strip()):
                return max(".,", key=cell.rfind)
            if "," in cell or delimiter == ";":
                doubtful = cell
    if doubtful and decimal is None:
        raise ValueError(f"{doubtful!r} may have a decimal mark or a thousands mark; {_ASK_DECIMAL}")
    return decimal if doubtful and decimal else "."


def _numbers(cells: list[str], mark: str, line: int, left: int) -> np.ndarray:
    try:
        if mark == ".":
            return np.array(cells, float)
    except ValueError:
        pass
    values = []
    for column, cell in enumerate(cells, left + 1):
        if (value := _number(cell, mark)) is None:
            fault = f"{cell[:40]!r} is not a number" if cell.strip() else "the cell is empty"
            raise ValueError(f"line {line}, column {column}: {fault}")
        values.append(value)
    return np.array(values)


def _number(cell: str, mark: str) -> complex | None:
    cell, other = cell.translate(_SPELLING).strip(), "," if mark == "." else "."
    if other in cell and re.fullmatch(_THOUSANDS, cell.partition(mark)[0]):
        cell = cell.replace(other, "", cell.partition(mark)[0].count(other))
    if other in cell:
        return None
    cell = cell.replace(mark, ".")
    try:
        return complex(cell.replace("i", "j")) if re.search(r"[\d.][ij]\)?$", cell) else float(cell)
    except ValueError:
        return None


def _check_labels(values: np.ndarray, names: int, file: str, line: int, left: int) -> None:
    """Refuse a table narrower than its header of `names`, or whose first row or column may be labels."""

    def start(down: int = 0, across: int = 0) -> str:
        return f"{file}:{chr(ord('A') + left + across)}{line + down}"

    if names > values.shape[1]:
        raise ValueError(f"column {left + names} has a name but no values; to do without it, write {start()}")
    header, index = names < values.shape[1] and _counts(values), not left and _counts(values.T)
    if header or index:
        what = " and ".join([f"line {line}"] * header + ["the first column"] * index)
        raise ValueError(
            f"the even steps along {what} look like labels: write {start(header, index)} to start at "
            f"that cell, or {start()} if they are data"
        )


def _counts(values: np.ndarray) -> bool:
    """Whether the first row, unlike the second, rises in even steps as an index or a header of years does."""
    if len(values) < 2 or values.shape[1] < 3 or not np.isfinite(values[:2]).all():
        return False
    steps = np.diff(values[:2].real)
    even = (steps[:, 0] > 0) & np.isclose(steps, steps[:, :1], atol=0).all(axis=1)
    return bool(even[0] and not even[1])
