"""`recio show`: a contact sheet."""

import math
import os
import textwrap
from collections.abc import Sequence
from typing import NamedTuple

from recio import _files
from recio._errors import CorruptionError
from recio._records.boxes import IGNORED
from recio._types import Array, Key, StrPath
from recio.tools._folders import extension
from recio.tools._input import DETECTION, InputFile, open_readable
from recio.tools._key_lists import positions_of_keys
from recio.tools._order import spread
from recio.tools._outputs import already_exists, is_input
from recio.tools._progress import progress_bar

_MAX_PIXELS = 1 << 27
_CAPTION, _MARGIN, _LETTER = 18, 2, 7
_LINES_FOR_TEXT = 3
_BACKGROUND = 32


class ShowResult(NamedTuple):
    """What `show` drew.

    Attributes:
        path: The contact sheet.
        captions: The text under each image, row by row.
        notes: Which images could not be drawn, and why.
    """

    path: str
    captions: list[str]
    notes: list[str]


def show(
    path: StrPath,
    out: StrPath,
    *,
    count: int = 24,
    keys: Sequence[Key] | None = None,
    size: int = 192,
    index: StrPath | None = None,
    force: bool = False,
    progress: bool = True,
) -> ShowResult:
    """Draws a contact sheet of images, with their keys and their labels, boxes, masks or captions.

    Args:
        path: A `.rec` of images.
        out: The sheet to write. Its name ends in `.png` or `.jpg`.
        count: How many evenly spaced images to draw.
        keys: The keys of the images to draw, instead of a sample.
        size: The width and height of each image's cell, in pixels.
        index: A `.idx` that lists the records to use, instead of the one beside the `.rec`.
        force: Whether to replace existing output.
        progress: Whether to show a progress bar on a terminal.

    Returns:
        The sheet's path and its captions.

    Raises:
        CorruptionError: Damage keeps the images from being found. Of a truncated `.rec`, the
            intact start is drawn instead, with a note.
        FileExistsError: The output exists, and `force` is False.
        ValueError: The file holds no images, or lacks one of the keys.
    """
    import numpy as np

    from recio._records import drawing, opencv

    _files.require_local(out)
    (source, damage), out = open_readable(path, index), os.fspath(out)
    if damage and (keys is not None or not source.has_images or damage.path != source.path):
        raise damage
    source.require_images()
    if extension(out) not in (".png", ".jpg", ".jpeg") or is_input(out, [source.path]):
        raise ValueError(f"{out}: the sheet is a new file whose name ends in .png or .jpg")
    if os.path.lexists(out) and not force:
        raise already_exists(out)
    chosen = spread(source.positions, count) if keys is None else positions_of_keys(keys, source)
    if not chosen or size < 16 or len(chosen) * size * size > _MAX_PIXELS:
        raise ValueError("a sheet has 1 or more images of 16 or more pixels, and under 2^27 in all")
    columns = min(len(chosen), math.ceil(math.sqrt(1.5 * len(chosen))))
    has_texts = source.has_masks or any(kind == "text" for _, kind, _ in source.sample["fields"])
    lines = _LINES_FOR_TEXT if has_texts else 1
    width, height = size + 2 * _MARGIN, size + 2 * _MARGIN + lines * _CAPTION
    sheet = np.full(
        (-(-len(chosen) // columns) * height, columns * width, 3), _BACKGROUND, np.uint8
    )
    captions = []
    notes = [f"drew only from the records before the damage: {damage}"] if damage else []
    with progress_bar(len(chosen), " images", progress) as advance:
        for place, position in enumerate(chosen):
            top, left = place // columns * height + _MARGIN, place % columns * width + _MARGIN
            try:
                caption = _draw(sheet[top : top + size, left : left + size], source, position)
            except (CorruptionError, ValueError) as error:
                caption = f"#{position}: broken"
                notes.append(f"position {position}: {error}")
            below = sheet[top + size : top + size + lines * _CAPTION, left : left + size]
            wrapped = textwrap.wrap(caption[:1000], size // _LETTER) if has_texts else [caption]
            for line, text in enumerate(wrapped[:lines]):
                drawing.write(below, text, 0, 13 + line * _CAPTION)
            captions.append(caption)
            advance(1)
    quality = None if extension(out) == ".png" else 92
    encoded = opencv.encode(sheet[..., ::-1], extension(out), quality)
    with open(out, "wb") as file:
        file.write(encoded.data)
    return ShowResult(out, captions, notes)


def _draw(cell: Array, source: InputFile, position: int) -> str:
    """Returns the caption."""
    import cv2

    from recio._records import drawing, opencv

    key, _, _, labels, _ = source.row(position)
    image = opencv.decode_as_shown(source.image(position), cv2.IMREAD_COLOR, rgb=True)
    height, width = image.shape[:2]
    scale = len(cell) / max(height, width)
    small = max(round(width * scale), 1), max(round(height * scale), 1)
    image = cv2.resize(image, small, interpolation=cv2.INTER_AREA)
    in_mask = _draw_mask(image, source, position) if source.has_masks else None
    if source.kind == DETECTION:
        boxes, classes, _ = source.targets(position, "boxes")
        drawing.draw_boxes(image, boxes * scale, classes, source.names)
        text = "1 box" if len(classes) == 1 else f"{len(classes)} boxes"
    elif in_mask is not None and not source.sample["label_counts"]:
        text = ", ".join(source.name_of(number) or str(number) for number in in_mask[:50])
    elif (number := source.class_of(labels)) is not None:
        text = _class_text(source, number)
    else:
        text = " ".join(f"{label:g}" for label in labels[:8])
    if source.has_fields:
        texts = {f.name: value for f, value in source.fields(position) if f.type == "text"}
        text = " ".join(filter(None, [text, texts.get(min(texts, key=_rank, default=""))]))
    top, left = (len(cell) - small[1]) // 2, (len(cell) - small[0]) // 2
    cell[top : top + small[1], left : left + small[0]] = image
    return f"{f'#{position}' if key is None else key}: {text}"


def _rank(name: str) -> bool:
    """A caption comes before other texts, such as a URL."""
    return name.lower() not in ("caption", "text", "txt")


def _draw_mask(image: Array, source: InputFile, position: int) -> list[int] | None:
    """Returns the classes that it has. A field named `mask` may also be something else."""
    import numpy as np

    from recio._records import drawing

    try:
        mask = source.targets(position, "mask")
    except ValueError:
        return None
    drawing.draw_mask(image, mask)
    return [number for number in np.unique(mask).tolist() if number not in (0, IGNORED)]


def _class_text(source: InputFile, number: int) -> str:
    return f"{number} {source.name_of(number) or ''}".strip()
