"""Finds a table's separator, its header, and the columns of its images and labels."""

import os
import re
from collections import Counter
from itertools import islice
from typing import NamedTuple

from recio._core.tools import MAX_TITLE_LINES
from recio.tools._folders import WORKBOOKS
from recio.tools._packing.packer import locate
from recio.tools._packing.recipe import is_image_name
from recio.tools._packing.sources.cells import Row, Rows, readings
from recio.tools._packing.sources.rows import LABEL_NAME, doubt, named
from recio.tools._packing.sources.splits import SPLIT_NAME
from recio.tools._packing.sources.stream import Columns

_ROWS_TO_LOOK_AT = 64
_IMAGE_NAME = re.compile(r"((image|img|file|photo|picture|path|name|id)s?[-_ ]?)+", re.I)
_NO_LABEL = re.compile(
    r"(.*[-_ ])?(captions?|sentences?|comments?|text|prompt|description|title|id|key|index|url)",
    re.I,
)


class Images:
    """Finds the file that a cell names, with its ending or without."""

    def __init__(self, root: str) -> None:
        self.root = root
        self._stems: dict[str, dict[str, list[str]]] = {}

    def find(self, cell: str) -> list[str]:
        if is_image_name(cell):
            path = locate(self.root, cell)
            return [path] if os.path.exists(path) else []
        folder, stem = os.path.split(cell.replace("\\", "/"))
        if folder not in self._stems:
            stems = self._stems[folder] = dict[str, list[str]]()
            path = locate(self.root, folder)
            for name in sorted(os.listdir(path)) if os.path.isdir(path) else ():
                if is_image_name(name):
                    stems.setdefault(os.path.splitext(name)[0], []).append(os.path.join(path, name))
        return self._stems[folder].get(stem, [])


class Layout(NamedTuple):
    rows: Rows
    separator: str
    first_row: int
    names: list[str]
    image: int
    labels: list[int]
    notes: list[str]


def find_layout(path: str, images: Images, columns: Columns) -> Layout:
    rows, start, votes, separator = _reading_with_images(path, images)
    is_data = [
        any(_strength(images, cells[n]) for n in votes if n < len(cells)) for _, cells in start
    ]
    above, below = start[: is_data.index(True)], start[is_data.index(True) :]
    header, notes = _header(path, above, below, votes)
    if header:
        below = [row for row in start if row[0] > header[0]]
    width = len(header[1]) if header else max(len(cells) for _, cells in below)
    given = header[1] if header else [""] * width
    names = [name or f"column{number}" for number, name in enumerate(given, 1)]
    if len(set(names)) < len(names):
        name = Counter(names).most_common(1)[0][0]
        raise ValueError(f"{path}, row {header and header[0]}: two columns are named {name[:60]!r}")
    image = _image_column(path, names, votes, columns)
    if columns.labels is not None:
        labels = [names.index(named(path, wanted, names)) for wanted in columns.labels]
    elif header:
        labels = _label_column(path, names, given, image)
        for n in labels:
            if all(n < len(cells) and is_image_name(cells[n]) for _, cells in below):
                raise doubt(path, f"the column {names[n]!r} names images, and not classes", names)
    elif image == 0 and (width < 3 or all(is_number(cell) for cell in below[0][1][1:])):
        labels = list(range(1, width))
    elif (image, width) == (1, 3) and all(cells[0] in ("0", "1") for _, cells in below):
        names[0], labels = "aligned", [2]  # InsightFace's lists
    else:
        raise doubt(path, "the table has no header that says where the label is", names)
    return Layout(rows, separator, below[0][0], names, image, labels, notes)


def _strength(images: Images, cell: str) -> int:
    """A file that exists outweighs an id, which may be a number by chance, and a missing file."""
    if images.find(cell):
        return 4 if is_image_name(cell) else 2
    return int(is_image_name(cell))


def _reading_with_images(path: str, images: Images) -> tuple[Rows, list[Row], Counter[int], str]:
    """Only the right separator gives cells that name images. Also gives each column's evidence."""
    found, errors = [], []
    for separator, rows in readings(path).items():
        start: list[Row] = []
        try:
            for row in islice(rows(), _ROWS_TO_LOOK_AT):
                start.append(row)
        except ValueError as error:
            errors.append(error)
        votes: Counter[int] = Counter()
        for _, cells in start:
            votes.update({n: _strength(images, cell) for n, cell in enumerate(cells) if cell})
        if votes := +votes:
            found.append((rows, start, votes, separator))
    if not found:
        raise (
            errors[0]
            if errors
            else ValueError(
                f"{path}: no column names an image in {images.root!r}. Give their folder as --root"
            )
        )
    if len(found) > 1 and path.lower().endswith(WORKBOOKS):
        raise ValueError(f"{path}: {len(found)} sheets list images. Save each as a file of its own")
    return max(found, key=lambda way: (max(way[2].values()), len(way[1][-1][1]) > 1))


def is_number(cell: str) -> bool:
    return bool(re.fullmatch(r"[-+]?[0-9.,]+(e[-+]?[0-9]+)?", cell, re.I))


def _header(
    path: str, above: list[Row], below: list[Row], votes: Counter[int]
) -> tuple[Row | None, list[str]]:
    """A row above the first image may be a title, the header, or an id whose image is missing."""
    advice = "In a header, name the images' column `image`"
    wide = [row for row in above if sum(map(bool, row[1])) >= min(2, len(below[0][1]))]
    for row in reversed(wide):
        if any(_IMAGE_NAME.fullmatch(row[1][n]) for n in votes if n < len(row[1])):
            return row, []
    if len(above) > MAX_TITLE_LINES or len(wide) > 1:
        cause = "these rows name no image, and none is clearly the header"
        raise ValueError(f"{path}, rows {above[0][0]} to {above[-1][0]}: {cause}. {advice}")
    if not wide:
        return None, [f"{path}: row {number} was taken for a title" for number, _ in above]
    number, names = wide[0]
    values = {pair for _, cells in below for pair in enumerate(cells)}
    if any(name and (is_number(name) or (n, name) in values) for n, name in enumerate(names)):
        cause = "it names no image that exists, and does not look like a header"
        raise ValueError(f"{path}, row {number}: {cause}. {advice}")
    return wide[0], [f"{path}: row {number} was taken for the header"]


def _image_column(path: str, names: list[str], votes: Counter[int], columns: Columns) -> int:
    if columns.image is not None:
        return names.index(named(path, columns.image, names))
    likely = [n for n in votes if 2 * votes[n] > max(votes.values()) and n < len(names)]
    if len(likely) > 1:
        likely = [n for n in likely if _IMAGE_NAME.fullmatch(names[n])] or likely
    if len(likely) != 1:
        raise doubt(path, "it is not clear which column names the images", names)
    return likely[0]


def _label_column(path: str, names: list[str], given: list[str], image: int) -> list[int]:
    others = [n for n, name in enumerate(given) if name and n != image]
    labels = [n for n in others if LABEL_NAME.fullmatch(names[n])] or [
        n
        for n in others
        if not _NO_LABEL.fullmatch(names[n]) and not SPLIT_NAME.fullmatch(names[n])
    ]
    if not labels and any(re.search(r"(?<=.)[-_ ](id|index)$", names[n], re.I) for n in others):
        raise doubt(path, "it is not clear whether a column is the label", names)
    if len(labels) > 1:
        raise doubt(path, "it is not clear which column is the label", names)
    return labels
