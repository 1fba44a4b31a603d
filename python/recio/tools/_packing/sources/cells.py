"""The rows of a text table or of a workbook, as numbered lists of text."""

import csv
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, TypeAlias

from recio._extras import require
from recio.tools._folders import WORKBOOKS, extension
from recio.tools._lists import numbered_lines

Row: TypeAlias = tuple[int, list[str]]
Rows: TypeAlias = Callable[[], Iterator[Row]]
MAX_COLUMNS = 1 << 14
_MAX_WORKBOOK = 1 << 31
# A first column that is a path may hold spaces.
_PATH_FIRST = re.compile(r'([^\s"0-9][^"]{0,1000}?\.(?:jpe?g|png|webp|bmp))(?:\s+|$)', re.I)


def readings(path: str) -> dict[str, Rows]:
    """The ways to read the file: one for each separator, or for each sheet of a workbook."""
    if extension(path) not in WORKBOOKS:
        return {mark: partial(_filled, path, partial(_text, path, mark)) for mark in "\t,;| "}
    book = _workbook(path)
    book.close()
    names = [sheet.title for sheet in book.worksheets]
    return {name: partial(_filled, path, partial(_sheet, path, name)) for name in names}


def _filled(path: str, rows: Rows) -> Iterator[Row]:
    for number, cells in rows():
        cells = [cell.strip() for cell in cells]
        while cells and not cells[-1]:
            cells.pop()
        if len(cells) > MAX_COLUMNS:
            raise ValueError(f"{path}, row {number}: a table has at most {MAX_COLUMNS} columns")
        if cells:
            yield number, cells


def _text(path: str, mark: str) -> Iterator[Row]:
    def lines() -> Iterator[str]:
        for number, line in numbered_lines(path):
            if not line.isascii() and re.search("[\udc80-\udcff]", line):
                raise ValueError(f"{path}, row {number}: it is not UTF-8. Save the table as UTF-8")
            if mark == " ":
                line = line.strip().replace("\t", " ")
                if first := _PATH_FIRST.match(line):
                    line = f'"{first[1]}" {line[first.end() :]}'
            yield line

    reader = csv.reader(lines(), delimiter=mark, skipinitialspace=True, strict=True)
    start = 1
    try:
        for cells in reader:
            yield start, cells
            start = reader.line_num + 1
    except csv.Error as error:
        cause = f"a quotation mark is out of place, or a cell is too long ({error})"
        raise ValueError(f"{path}, row {start}: {cause}") from None


# A workbook's XML may be damaged in ways that openpyxl does not check.
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    SyntaxError,
    LookupError,
    TypeError,
    ValueError,
)


def _workbook(path: str) -> Any:
    openpyxl = require("openpyxl", "xlsx", "packing from a workbook")
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > _MAX_WORKBOOK:
                raise ValueError("it declares more than the limit of 2 GiB")
        return openpyxl.load_workbook(path, read_only=True, data_only=True)
    except _DAMAGE as error:
        raise ValueError(f"{path}: the workbook cannot be read: {error}") from None


def _sheet(path: str, name: str) -> Iterator[Row]:
    book, number = _workbook(path), 0
    try:
        book[name].reset_dimensions()  # Some programs declare too few rows.
        for number, cells in enumerate(book[name].iter_rows(values_only=True), 1):
            if number > 1 << 20:
                raise ValueError("a sheet has at most 2^20 rows")
            yield number, list(map(_cell_text, cells))
    except _DAMAGE as error:
        raise ValueError(f"{path}, after row {number}: the sheet cannot be read: {error}") from None
    finally:
        book.close()


def _cell_text(value: object) -> str:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return "" if value is None else str(value).removesuffix(" 00:00:00")
