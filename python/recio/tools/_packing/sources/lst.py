"""A `.lst` file, with the class names beside it if it has any."""

import os
import re
from itertools import islice
from pathlib import Path

from recio import _core
from recio._records.classes import CLASSES, read_classes
from recio.tools._folders import WORKBOOKS, extension
from recio.tools._lists import content_lines, read_list
from recio.tools._packing.packer import locate
from recio.tools._packing.recipe import is_image_name
from recio.tools._packing.sources.listing import Listing

_LINES_TO_LOOK_AT = 16
_PATH_THEN_LABEL = re.compile(
    r'\.(jpe?g|png|webp|bmp|tiff?)"?[\s,;|]++[^.]*+(\.[0-9][^.]*+)*+$', re.I
)


def list_lst(path: str, root: str | None, names: list[str] | None) -> Listing:
    """If `names` are given, every single label must be the number of one of them."""
    if root is None:
        root = os.path.dirname(path) or "."
    listing = Listing(read_list(path), root, names, [path])
    if (beside := Path(path).with_suffix(f".{CLASSES}")).exists():
        own = read_classes(beside)
        if names is not None and names[: len(own)] != own:
            raise ValueError(f"{beside} and --classes number the list's classes differently")
        listing.names = names or own
        listing.inputs.append(str(beside))
    if names is not None:
        for key, labels, _ in listing.items:
            number = _core.tools.class_of(labels, False)
            if len(labels) == 1 and (number is None or not 0 <= number < len(names)):
                raise ValueError(
                    f"{path}: key {key} has the label {labels[0]:g}, "
                    f"which is none of the {len(names)} classes"
                )
    return listing


def is_list(path: str, root: str | None) -> bool:
    """Whether a text file is MXNet's list, with a key first and a path last, and no other table."""
    if extension(path) in WORKBOOKS:
        return False
    if not os.path.isfile(path):
        return True
    lines = [
        line.strip(' \t\n,;|"\xa0') for _, line in islice(content_lines(path), _LINES_TO_LOOK_AT)
    ]
    # A damaged list should get the error of a list.
    is_named_so = extension(path) == ".lst" and not any(map(_PATH_THEN_LABEL.search, lines))
    try:
        first = read_list(path, _LINES_TO_LOOK_AT)[0].path
    except ValueError:
        return is_named_so
    if is_image_name(first) or os.path.exists(locate(root or os.path.dirname(path), first)):
        return True
    return is_named_so
