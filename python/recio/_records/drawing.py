"""Draws boxes, names and masks on RGB images. Importing this module imports `cv2`."""

import colorsys
import unicodedata
from collections.abc import Sequence

import cv2
import numpy as np

from recio._records.boxes import IGNORED
from recio._types import Array

WHITE, _BLACK = (255, 255, 255), (0, 0, 0)
_FONT, _FONT_SIZE, _TAG_HEIGHT = cv2.FONT_HERSHEY_SIMPLEX, 0.4, 13


def color_of(number: int) -> tuple[int, ...]:
    """Light enough for black text. Steps of the golden ratio keep neighbouring classes apart."""
    return tuple(round(255 * part) for part in colorsys.hsv_to_rgb(number * 0.618034 % 1, 0.7, 1))


def draw_boxes(image: Array, boxes: Array, labels: Array, names: Sequence[str] | None) -> None:
    """Draws in place. `boxes` are xyxy in the image's pixels, and `labels` number the `names`."""
    height, width = image.shape[:2]
    corners = np.nan_to_num(np.asarray(boxes, float)).reshape(-1, 4).round() - (0, 0, 1, 1)
    corners = corners.clip(0, (width - 1, height - 1) * 2).astype(int).tolist()
    objects = list(zip(corners, map(int, labels), strict=True))
    for (left, top, right, bottom), number in objects:
        cv2.rectangle(image, (left, top), (right, bottom), color_of(number))
    # The names come last, so that no line crosses one.
    for (left, top, _, _), number in objects:
        name = _ascii(names[number] if names and 0 <= number < len(names) else str(number))
        length = cv2.getTextSize(name, _FONT, _FONT_SIZE, 1)[0][0] + 2
        left, top = max(min(left, width - length), 0), max(top - _TAG_HEIGHT, 0)
        corner = left + length, top + _TAG_HEIGHT
        cv2.rectangle(image, (left, top), corner, color_of(number), cv2.FILLED)
        write(image, name, left + 1, top + _TAG_HEIGHT - 3, _BLACK)


def draw_mask(image: Array, mask: Array) -> None:
    """Tints each class in place: 0 not at all, and 255 white. A mask of another size is scaled."""
    rows, columns = (
        ((np.arange(ours) + 0.5) * theirs / ours).astype(int)
        for ours, theirs in zip(image.shape[:2], mask.shape, strict=True)
    )
    mask = mask[np.ix_(rows, columns)]
    numbers, places = np.unique(mask, return_inverse=True)
    colors = [WHITE if n == IGNORED or n < 0 else color_of(n) for n in numbers.tolist()]
    tinted = image // 2 + (np.array(colors, np.uint8) // 2)[places.reshape(mask.shape)]
    np.copyto(image, tinted, where=(mask != 0)[..., None])


def write(image: Array, text: str, left: int, bottom: int, color: Sequence[int] = WHITE) -> None:
    cv2.putText(image, _ascii(text), (left, bottom), _FONT, _FONT_SIZE, color, 1, cv2.LINE_AA)


def _ascii(text: str) -> str:
    """OpenCV's font has nothing else."""
    letters = (c for c in unicodedata.normalize("NFKD", text[:200]) if not unicodedata.combining(c))
    return "".join(c if " " <= c <= "~" else "?" for c in letters)
