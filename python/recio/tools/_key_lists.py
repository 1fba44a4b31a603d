"""Lists of keys: one a line, or the first column of a `.idx`, a `.lst` or a table."""

import re
from collections.abc import Iterable

from recio._types import Key, StrPath
from recio.tools._lists import MAX_LABELS, MAX_TITLE_LINES, THOUSANDS, WHOLE_NUMBER, content_lines
from recio.tools._source import Source

_PADDING = " \t\n,;|\xa0"
_KEY_COLUMNS = {"key", "keys", "id", "idx", "index"}
_NOT_UTF8 = re.compile(r"[\udc80-\udcff]")
_FIRST_CELL = re.compile(r'"((?:[^"]|""){0,65536})"|[^\t,;|]*')


def positions_of_keys(keys: Iterable[Key], source: Source) -> list[int]:
    chosen = _Chosen(source)
    for key in keys:
        chosen.add(key, source.file.find(key))
    return list(chosen.positions)


def read_key_list(path: StrPath, source: Source, notes: list[str]) -> list[int]:
    """The positions of the listed keys. Errors name the line."""
    chosen = _Chosen(source)
    titles: list[str] = []
    first_line: dict[bool, tuple[int, str]] = {}  # with more columns, and without
    are_thousands = True
    for number, padded in content_lines(path):
        line = padded.strip(_PADDING)
        key, position, has_columns = _find(line, source)
        is_title = position is None and not chosen.positions and not re.match(r"[-+]?[0-9]", key)
        if is_title and len(titles) < MAX_TITLE_LINES:
            names = [
                name.strip(' "').lower() for name in re.split(r"[\t,;|]", line, maxsplit=MAX_LABELS)
            ]
            if names[0] not in _KEY_COLUMNS and _KEY_COLUMNS.intersection(names):
                raise ValueError(f"{path}, line {number}: the keys must be the first column")
            titles.append(f"line {number}, {line[:60]!r}")
            continue
        first_line.setdefault(has_columns, (number, line))
        are_thousands &= has_columns and bool(THOUSANDS.fullmatch(line))
        try:
            chosen.add(key, position)
            if len(first_line) > 1:
                raise ValueError("some lines have several columns, and some have one")
        except ValueError as error:
            raise ValueError(f"{path}, line {number}: {error}") from None
    if not chosen.positions:
        raise ValueError(
            f"{path} lists no key of {source.path}" + "".join(f": {t}" for t in titles[:1])
        )
    if True in first_line:
        number, line = first_line[True]
        is_one_row = len(chosen.positions) == 1 and re.fullmatch(r"[0-9,;| ]+", line)
        if are_thousands or is_one_row:
            raise ValueError(
                f"{path}, line {number}: {line[:60]!r} is unclear. Give one plain key a line"
            )
        notes.append(f"the keys are the first column of {path}")
    notes += [f"{path}, {title}, is no key, and was taken for a title" for title in titles]
    return list(chosen.positions)


def _find(line: str, source: Source) -> tuple[str, int | None, bool]:
    """The longest start of `line` that is a key, its position, and whether more follows."""
    cell = _FIRST_CELL.match(line)
    assert cell  # The pattern matches the empty string too.
    first = cell[0].strip() if cell[1] is None else cell[1].replace('""', '"').strip()
    readings = {line: False, line.partition("\t")[0].strip(): "\t" in line}
    readings.setdefault(first, cell.end() < len(line))
    word = (first.split(maxsplit=1) or [""])[0]
    if WHOLE_NUMBER.fullmatch(word):
        readings.setdefault(word, True)
    for text, has_columns in readings.items():
        if _NOT_UTF8.search(text):
            continue
        position = source.file.find(text)
        if position is None and "," not in text and (whole := WHOLE_NUMBER.fullmatch(text)):
            position = source.file.find(int(whole[1]))
        if position is not None:
            return text, position, has_columns
    return first, None, False


class _Chosen:
    def __init__(self, source: Source) -> None:
        self.positions: dict[int, None] = {}
        self._path, self._extras = source.path, set(source.extras)

    def add(self, key: Key, position: int | None) -> None:
        if position is None:
            raise ValueError(f"{self._path} has no key {str(key)[:60]!r}")
        if position in self._extras:
            raise ValueError(f"key {key} of the face set {self._path} is no image")
        if position in self.positions:
            raise ValueError(f"key {key} is listed twice")
        self.positions[position] = None
