"""A contact sheet of what a loader gives."""

import math
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from recio._loader.views import View
from recio._types import Array, StrPath

_GAP, _BACKGROUND = 4, 32


class Preview:
    """A sheet of augmented images. As the result of a notebook's cell, it shows itself.

    Args:
        pixels: The sheet, as an RGB array of uint8.

    Attributes:
        pixels: The same array.
    """

    __module__ = "recio"

    def __init__(self, pixels: Array) -> None:
        self.pixels = pixels

    def save(self, path: StrPath) -> None:
        """Writes the sheet to a file, and replaces any that is there.

        Args:
            path: The file. Its ending, such as `.png` or `.jpg`, picks the format.

        Raises:
            ValueError: If OpenCV has no format with that ending.
        """
        Path(path).write_bytes(self._encoded(os.path.splitext(path)[1]))

    def _encoded(self, extension: str) -> bytes:
        from recio._records import opencv

        return opencv.encode(self.pixels[..., ::-1], extension).tobytes()

    def _repr_png_(self) -> bytes:
        return self._encoded(".png")

    def __repr__(self) -> str:
        height, width, _ = self.pixels.shape
        return f"<recio.Preview: {width}x{height} pixels. Call save('sheet.png') to see it>"


def as_bytes(images: Array, view: View) -> Array:
    """Undoes the normalisation of NHWC images."""
    if images.dtype == np.uint8:
        return images
    scale, bias = (np.array(factor[: images.shape[-1]]) for factor in view.levels)
    images = (images - bias) / scale
    if view.floats == "foreign":
        # A step in Python made these floats, on a scale that only their range tells.
        images = (images - images.min()) * (255 / max(np.ptp(images), 1e-9))
    return np.asarray(images.round().clip(0, 255), np.uint8)


def pictures(images: Any, labels: Any, view: View, names: Sequence[str] | None) -> list[Array]:
    """One view's images as RGB bytes, with their boxes or masks drawn on them."""
    if not view.wanted.kind and not isinstance(images, list):
        return list(as_bytes(images, view))
    from recio._records import drawing

    plain = [as_bytes(image, view) for image in images]
    drawn = [np.repeat(image, 3 // image.shape[2], 2) for image in plain]
    for image, target in zip(drawn, labels, strict=True):
        if view.wanted.kind == "boxes":
            drawing.draw_boxes(image, target["boxes"], target["labels"], names)
        elif view.wanted.kind == "mask":
            drawing.draw_mask(image, target)
    return drawn


def contact_sheet(views: Sequence[list[Array]]) -> Preview:
    """Each image's views stand side by side."""
    count, height = len(views[0]), max(len(image) for view in views for image in view) + _GAP
    lefts = np.cumsum([0, *(max(image.shape[1] for image in view) + _GAP for view in views)])
    columns = min(count, math.ceil(math.sqrt(count * height / lefts[-1])))
    shape = math.ceil(count / columns) * height + _GAP, columns * lefts[-1] + _GAP, 3
    sheet = np.full(shape, _BACKGROUND, np.uint8)
    for view, left in zip(views, lefts, strict=False):
        for number, image in enumerate(view):
            y, x = _GAP + number // columns * height, _GAP + number % columns * lefts[-1] + left
            sheet[y : y + image.shape[0], x : x + image.shape[1]] = image
    return Preview(sheet)
