"""Tables of numbers as programs and spreadsheets save them. What could be read in two ways is refused."""

import csv
import json
import re
from pathlib import Path

import numpy as np

_SPELLING = str.maketrans({"\N{MINUS SIGN}": "-", "\xa0": None, "\u202f": None})
_NUMBER = re.compile(r"(?i)\s*\(?[-+]?(nan|inf|[\d.,]+(e[-+]?\d+)?([-+][\d.,]+(e[-+]?\d+)?)?[ij]?)\)?\s*")
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}([.,]\d{3})+")  # may be thousands
_WORD = re.compile(r"[^\W\deEij]")
_ASK = "may be read in two ways; say which with --decimal comma or --decimal point"


def read_table(path: Path, decimal: str | None = None, rows: int = 0) -> np.ndarray:
    """The numbers below any titles and headers. `decimal` is the mark of a file that does not show it.
    In a single column, only the expected number of `rows` tells an empty cell from an empty row."""
    raw = path.read_bytes()
    lines = raw.decode(json.detect_encoding(raw), "replace").translate(_SPELLING).splitlines()
    sample = [s.strip() for s in lines[-100:] if re.search(r"\d", s) and not _WORD.search(s)] or lines[-1:]
    delimiter = next((d for d in "\t;|," if any(d in line for line in sample)), " ")
    if delimiter == "," and all(re.fullmatch(r"[-+]?\d*(,\d+([eE][-+]?\d+)?)?", s) for s in sample):
        if not (mark := "," if re.search(r"(?m)^-0,|,0\d|[eE]-", "\n".join(sample)) else decimal):
            raise ValueError(f"{max(sample)!r} {_ASK}")
        delimiter = ";" if mark == "," else ","

    table: dict[int, str] = {}
    header, left = list[str](), 0
    for number, cells in enumerate(csv.reader(lines, delimiter=delimiter, skipinitialspace=True), 1):
        while cells and not cells[-1].strip():
            cells.pop()
        if cells and not table and _is_header(cells, header, delimiter):
            header, left = cells, int(not cells[0])  # pandas and R put row labels under an empty cell
        elif cells:
            table[number] = "\n".join(cells[left:])  # one string takes far less memory than many
    if not table:
        raise ValueError("holds no rows of numbers")
    mark = _decimal_mark(table, delimiter, decimal)
    parsed = [_numbers(text, mark, number, left) for number, text in table.items()]
    width = max(len(parsed[0]), len(header) - left if delimiter != " " and len(parsed[0]) > 1 else 0)
    for number, row in zip(table, parsed, strict=True):
        if len(row) != width:
            raise ValueError(f"line {number} has {len(row)} values, but the lines above have {width}")
    if width == 1 and len(table) < rows <= len(lines):
        gap = next((n for n in range(min(table), max(table)) if n not in table), min(table) - 1 or number + 1)
        raise ValueError(f"has {len(table)} values for A's {rows} rows; line {gap} holds no number")
    values, count = np.array(parsed), np.arange(len(table))
    if min(len(table) - 1, width) > 1 and not left and any((values[:, 0] == count + i).all() for i in (0, 1)):
        raise ValueError("the first column counts the rows: delete it, or if it is data, save as .npy")
    return values


def _is_header(cells: list[str], above: list[str], delimiter: str) -> bool:
    """A row of data with a slip in it is none, so that the slip is reported. pandas names columns 0, 1, 2."""
    names = [cell for cell in cells if cell]
    numeric = [bool(_NUMBER.fullmatch(name)) for name in names]
    counts = names == list(map(str, range(len(names)))) and len(above) < len(cells) > 2 - (not cells[0])
    return counts or not (all(numeric[:2]) if delimiter == " " else numeric[0] or np.mean(numeric) > 0.5)


def _decimal_mark(table: dict[int, str], delimiter: str, decimal: str | None) -> str:
    doubtful = ""
    for cell in (cell for text in table.values() for cell in text.split() if "." in cell or "," in cell):
        if ("." in cell and "," in cell) or not _GROUPED.fullmatch(cell):
            return max(".,", key=cell.rfind)
        doubtful = cell if "," in cell or delimiter == ";" else doubtful
    if doubtful and not decimal:
        raise ValueError(f"{doubtful!r} {_ASK}")
    return decimal if doubtful and decimal else "."


def _numbers(text: str, mark: str, line: int, left: int) -> np.ndarray:
    other = "," if mark == "." else "."
    plain = re.sub(rf"(?<=\d)[{other}](?=\d{{3}}(?!\d))", "", text) if other in text else text
    plain = re.sub(r"(?<=[\d.])i", "j", plain.replace(other, "?").replace(mark, "."))
    kind, values = complex if "j" in plain else float, []
    for column, cell in enumerate(plain.split("\n")):
        try:
            values.append(kind(cell))
        except ValueError:
            fault = f"{text.split('\n')[column][:40]!r} is not a number" if cell else "the cell is empty"
            raise ValueError(f"line {line}, column {left + column + 1}: {fault}") from None
    return np.array(values)
