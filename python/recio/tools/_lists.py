"""`.lst` files: a key, the labels and a path on each line."""

import csv
import math
import re
import struct
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import dropwhile, islice
from operator import not_
from typing import NamedTuple

from recio._core.tools import MAX_TITLE_LINES, integer_in
from recio._records.headers import pack
from recio._types import StrPath

MAX_LABELS = 1 << 18
_TOO_MANY_LABELS = "a line has at most 2^18 labels"
_MAX_LINE = 1 << 24  # characters: room for that many of the longest float32
# Where a quantifier is possessive (`++`), backtracking would take quadratic time or worse.
_NUMBER = r"[-+]?(?:(?:[0-9]++\.?[0-9]*+|\.[0-9]++)(?:[eE][-+]?[0-9]++)?|nan|inf)"
_STARTS_WITH_KEY = re.compile(
    r'[\s,;|]*+"?\s*+[-+]?[0-9][0-9.]*+[^\S\t]*+"?[^\S\t]*+([\t,;|]|(?<=\s)|$)'
)
_SPACED_NUMBERS = re.compile(rf"(?:{_NUMBER}\s++){{1,{MAX_LABELS + 2}}}")
_DECIMAL_COMMA = re.compile(r"[-+]?[0-9]+,[0-9]+(?:[eE][-+]?[0-9]+)?")
KEY_COLUMN = re.compile(
    r"#|n|unnamed: 0|row|((integer )?(image|img|file|photo|sample|record|row)[-_ ]?)?"
    r"(keys?|ids?|idx|index|no\.?|num|number)"
)
THOUSANDS = re.compile(r"[-+]?[1-9][0-9]{0,2},[0-9]{3}")


class Item(NamedTuple):
    """An image to pack. Without a key, it gets its number in the output."""

    key: int | None
    labels: tuple[float, ...]
    path: str

    def record(self, image: bytes) -> bytes:
        """A lone label goes in the header itself, and the key is its id."""
        label = self.labels if len(self.labels) > 1 else self.labels[0]
        return pack((0, label, self.key, 0), image)


def content_lines(path: StrPath) -> Iterator[tuple[int, str]]:
    """Each line that is more than a blank or a spreadsheet's empty row, and its number."""
    return (pair for pair in numbered_lines(path) if pair[1].strip(' \t\n,;|"\xa0'))


def numbered_lines(path: StrPath) -> Iterator[tuple[int, str]]:
    with open(path, encoding="utf-8-sig", errors="surrogateescape") as lines:
        for number, line in enumerate(iter(partial(lines.readline, _MAX_LINE + 1), ""), 1):
            if "\0" in line:
                raise ValueError(f"{path}, line {number}: it has a zero byte. Save lists as UTF-8")
            if len(line) > _MAX_LINE:
                raise ValueError(f"{path}, line {number}: a line has at most 2^24 characters")
            yield number, line


def read_list(path: StrPath, lines: int | None = None) -> list[Item]:
    """Reads a list as programs write it and as people save it. Errors name the line.

    With `lines`, it reads no more than that many.
    """
    items: list[Item] = []
    line_of_key: dict[int | None, int] = {}
    first_line_of_count: tuple[dict[int, int], ...] = ({}, {})  # without a gap, and with one
    titles: list[str] = []
    for number, line in islice(content_lines(path), lines):
        try:
            item, has_gap = _parse_line(line.strip())
            first_line_of_count[has_gap].setdefault(len(item.labels), number)
            if line_of_key.setdefault(item.key, number) != number:
                raise ValueError(f"key {item.key} is on line {line_of_key[item.key]} too")
            items.append(item)
        except (ValueError, csv.Error) as error:
            problem = f"{path}, line {number}: {error}"
            if items or not _is_title(line):
                raise ValueError(problem) from None
            titles.append(problem)
            _refuse_header_without_key(path, number, line)
            if len(titles) > MAX_TITLE_LINES:
                break
    if not items:
        # The first line may well be a title, and then the second shows the cause.
        raise ValueError(titles[:2][-1] if titles else f"{path}: the list is empty")
    # A gap is a doubled tab if the other lines have as many labels. If not, labels would shift.
    full, gapped = first_line_of_count
    if full and (odd := [number for count, number in gapped.items() if count not in full]):
        raise ValueError(f"{path}, line {odd[0]}: a label is empty")
    return items


def readable_items(path: StrPath) -> Iterator[Item]:
    """The items of a list that only adds detail, and whose faults must not stop a command."""
    with suppress(ValueError, OSError):
        for _, line in content_lines(path):
            try:
                yield _parse_line(line.strip())[0]
            except (ValueError, csv.Error):
                continue


def column_names(line: str) -> list[str]:
    names = re.split(r"[\t,;|]", line, maxsplit=MAX_LABELS)
    return [name.strip(' "\n').lower() for name in names]


def _refuse_header_without_key(path: StrPath, number: int, line: str) -> None:
    """Otherwise a table's first column, such as an age, would become the key and not a label."""
    names = column_names(line.rstrip(" \t\n,;|"))
    if len(names) < 3:
        names = line.lower().split(maxsplit=MAX_LABELS)
        if not names[-1].endswith(("path", "file", "name", "image")):
            return  # It is a title.
    if len(names) >= 3 and names[0] and not KEY_COLUMN.fullmatch(names[0]):
        raise ValueError(
            f"{path}, line {number}: the first column of a list is the key, but this table's is "
            f"{names[0][:60]!r}. Add a first column named key that numbers the rows, or rename "
            "this one to key if it is one"
        )


def _is_title(line: str) -> bool:
    """A line with a key or a file name in it is a record, however damaged."""
    after_number = re.split(r"[0-9][\s,;|]", line, maxsplit=1)[1:]
    has_file_name = after_number and re.search(r"\.[a-zA-Z]\w{1,3}\W*+$", after_number[0])
    has_key = _STARTS_WITH_KEY.match(line)
    return not has_file_name and not (has_key and has_key[1])


def _fields(line: str) -> list[str]:
    start = _STARTS_WITH_KEY.match(line)
    separator = "\t" if "\t" in line else start and start[1]
    if not separator:
        fields = [line]
    elif line.count(separator) > 4 * MAX_LABELS:  # before they take memory; some may be padding
        raise ValueError(_TOO_MANY_LABELS)
    elif '"' in line:
        fields = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    else:
        fields = line.split(separator)
    text = list(dropwhile(not_, map(str.strip, fields)))
    while text and not text[-1]:
        text.pop()
    # Where spaces stand for tabs, the path is whatever follows the numbers.
    if len(text) < 3 and (numbers := _SPACED_NUMBERS.match(spaced := " ".join(text))):
        return [*numbers[0].split(), spaced[numbers.end() :].strip('"')]
    return text


def _parse_line(line: str) -> tuple[Item, bool]:
    """Also whether an empty cell follows the key."""
    fields = _fields(line)
    if len(fields) < 3 or not fields[-1]:
        raise ValueError(f"{line[:60]!r} is not a key, one or more labels and a path")
    key = integer_in(fields[0])
    if key is None or key < 0:
        raise ValueError(f"the key {fields[0][:60]!r} is not an integer from 0 to 2^63")
    # Empty cells pad a spreadsheet's short rows, or come of doubled tabs.
    # Only plain spaces divide a cell, since others mark thousands.
    cells = re.split(" +", " ".join(fields[1:-1]).strip(), maxsplit=MAX_LABELS)
    if len(cells) > MAX_LABELS:
        raise ValueError(_TOO_MANY_LABELS)
    if not cells[0] or ("" in fields and fields[1] and "" in fields[1 : 1 + len(cells)]):
        raise ValueError("a label is empty")
    return Item(key, tuple(map(parse_label, cells)), fields[-1]), not fields[1]


def parse_label(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        if THOUSANDS.fullmatch(text):
            raise ValueError(
                f"the comma in the label {text!r} may mark thousands or decimals"
            ) from None
        if _DECIMAL_COMMA.fullmatch(text):
            return float(text.replace(",", "."))
        raise ValueError(f"the label {text[:60]!r} is not a number") from None


def format_lines(items: Iterable[Item]) -> bytes:
    lines = [f"{key}\t{_labels_text(labels)}\t{_path_text(path)}\n" for key, labels, path in items]
    return "".join(lines).encode(errors="surrogateescape")


def _labels_text(labels: Iterable[float]) -> str:
    return "\t".join(map(_label_text, labels))


def _label_text(label: float) -> str:
    """As MXNet prints it, unless six decimals would change the stored float32."""
    text = f"{label:f}"
    if float(text) == label or math.isnan(label):
        return text
    return text if struct.pack("f", float(text)) == struct.pack("f", label) else repr(label)


def check_path(path: str) -> None:
    if re.search(r"[\t\n\r]|\s$", path):
        raise ValueError(
            f"{path!r}: a list cannot hold a tab, a line end or a last space in a name"
        )


def _path_text(path: str) -> str:
    check_path(path)
    # Otherwise the first character would be read as padding or as a quotation mark.
    return f"./{path}" if re.match(r'[\s"]', path) else path
