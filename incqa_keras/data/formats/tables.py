"""Tables with one question a row: CSV, TSV and Parquet."""

import contextlib
import csv
import itertools
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from incqa_keras.data.formats.records import FIELDS, Record, columns, flat_record, plain_name

SEPARATORS = ",;\t|"
LINES_ABOVE_HEADER = 100
_NEEDED = {"question", "context"}


def read_csv(lines: Iterator[str], name: object) -> Iterator[Record]:
    """The header is the first line that names the columns, and its separator is the file's."""
    csv.field_size_limit(2**31 - 1)  # a cell may hold a book
    number = 0

    def counted() -> Iterator[str]:
        nonlocal number
        for line in lines:
            number += 1
            yield line

    remaining = counted()
    header, dialect = _find_header(remaining, name)
    index = {field: header.index(column) for field, column in columns(header).items()}
    for line in remaining:
        place = f"line {number}"
        try:
            cells = _cells(line, remaining, len(header), dialect)
        except csv.Error as error:
            raise ValueError(
                f"{name}, {place}: a quoted cell does not end properly ({error})."
            ) from None
        if cells == header or not "".join(cells).strip():
            continue
        if "".join(cells[len(header) :]).strip():
            count = f"{len(cells)} cells under {len(header)} columns"
            yield Record(place, fault=f"it has {count}; quote cells that hold the separator")
        else:
            yield flat_record(place, {k: cells[i] for k, i in index.items() if i < len(cells)})


def read_parquet(path: Path) -> Iterator[Record]:
    import pyarrow
    import pyarrow.parquet

    try:
        with pyarrow.parquet.ParquetFile(path) as table:
            fields = columns(table.schema_arrow.names)
            if not fields.keys() >= _NEEDED:
                raise _no_columns(path, fields)
            batches = table.iter_batches(256, columns=list(fields.values()))
            for number, row in enumerate((row for b in batches for row in b.to_pylist()), 1):
                yield flat_record(
                    f"row {number}", {field: row[key] for field, key in fields.items()}
                )
    except (pyarrow.ArrowException, OSError) as error:
        raise ValueError(f"{path} is not a whole Parquet file: {error}") from None


def _find_header(lines: Iterator[str], name: object) -> tuple[list[str], dict[str, Any]]:
    nearest: dict[str, Any] = {}
    for line in itertools.islice(lines, LINES_ABOVE_HEADER):
        for separator in SEPARATORS:
            dialect: dict[str, Any] = {
                "delimiter": separator,
                "skipinitialspace": f"{separator} " in line,
            }
            header = next(csv.reader([line], **dialect))
            fields = columns(header)
            nearest = max(nearest, fields, key=len)
            if fields.keys() >= _NEEDED:
                named = [plain_name(cell) for cell in header if columns([cell])]
                if len(set(named)) < len(named):
                    raise ValueError(f"{name} has two columns named {max(named, key=named.count)}.")
                return header, dialect
    raise _no_columns(name, nearest)


def _cells(line: str, rest: Iterator[str], width: int, dialect: dict[str, Any]) -> list[str]:
    """The row that starts on `line`. In a TSV that quotes nothing, a quote is just text."""
    plain = line.rstrip("\r\n").split("\t")
    runs_on = plain[-1].startswith('"') and plain[-1].count('"') % 2
    if dialect["delimiter"] == "\t" and len(plain) == width and not runs_on:
        with contextlib.suppress(csv.Error):
            return next(csv.reader([line], strict=True, **dialect))
        return plain
    cells = next(csv.reader(itertools.chain([line], rest), strict=True, **dialect))
    if dialect["delimiter"] == "\t" and any(
        cell.count("\t") >= width - 1 and "\n" in cell for cell in cells
    ):
        raise csv.Error("it takes in the next rows")
    return cells


def _no_columns(name: object, found: Collection[str]) -> ValueError:
    message = f'{name} is neither JSON nor a table with "question" and "context" columns.'
    if len(missing := _NEEDED.difference(found)) == 1:
        names = ", ".join(f'"{alias}"' for alias in FIELDS[missing.pop()])
        message += f" It needs a column with one of the names {names}."
    return ValueError(message)
