"""Fits boxes and masks to an image that packing may turn upright, crop or resize."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from recio import _core
from recio._records.encoder import encoded
from recio._records.values import is_pil
from recio._types import Array
from recio.tools._packing.packer import Loaded
from recio.tools._packing.recipe import UNCHANGED, Recipe
from recio.tools._packing.sources.stream import EncodedImage

# Labelling tools round, so a box may overshoot by this share of the side, or by a pixel.
_TOLERANCE = 0.01
Size: TypeAlias = tuple[int, int]


class Change:
    """What packing does to one image. Sizes are a width and a height."""

    def __init__(self, recipe: Recipe, orientation: int, stored: Size, final: Size) -> None:
        self._recipe, self._orientation = recipe, orientation
        self._stored, self.final = stored, final
        self.upright = stored[::-1] if orientation >= 5 else stored
        self.is_in_doubt = False
        """Whether it was turned, and no size told which way up it was annotated."""

    @property
    def moves_pixels(self) -> bool:
        return self._orientation != 1 or self._stored != self.final

    def _must_turn(self, stated: Size | None, what: str) -> bool:
        """Whether targets that were made for an image of this size describe its stored pixels."""
        if stated not in (None, self._stored, self.upright):
            raise ValueError(
                "it is {}x{} pixels, and {} {}x{}".format(*self.upright, what, *stated or ())
            )
        if self._orientation == 1:
            return False
        if stated and self._stored != self.upright:
            return stated == self._stored
        self.is_in_doubt = not self._recipe.targets_are_upright
        return self.is_in_doubt

    def upright_boxes(self, boxes: Array, stated: Size | None) -> Array:
        if not self._must_turn(stated, "its annotations are for"):
            return boxes
        return _core.images.turn_boxes(boxes, self._orientation, self._stored)

    def inside(self, boxes: Array) -> Array:
        """Upright boxes, clipped to the image. It raises for one that is more than a little off."""
        sides = np.array(self.upright * 2)
        clipped: Array = boxes.clip(0, sides)
        is_off = (clipped[:, 2:] <= clipped[:, :2]).any(1)
        advice = ""
        if not self._recipe.clip_boxes and not is_off.any():
            is_off = (abs(boxes - clipped) > np.maximum(sides * _TOLERANCE, 1)).any(1)
            advice = " (--clip-boxes cuts such boxes at the edge)"
        if is_off.any():
            raise ValueError(
                "it is {}x{} pixels, and the box from ({:g}, {:g}) to ({:g}, {:g}) ".format(
                    *self.upright, *boxes[is_off][0]
                )
                + f"{'reaches' if advice else 'lies'} outside it{advice}"
            )
        return clipped

    def scale(self) -> Array:
        """The factor for each of an upright box's four numbers."""
        if self._recipe.center_crop:
            raise ValueError("it has boxes, which would no longer fit a cropped image")
        return np.divide(self.final * 2, self.upright * 2)

    def mask(self, pixels: Array, what: str = "its mask") -> Array:
        """The same array, if it fits already."""
        if self._must_turn((pixels.shape[1], pixels.shape[0]), what):
            pixels = _core.images.turn_upright(np.ascontiguousarray(pixels), self._orientation)
        if self.upright == self.final:
            return pixels
        for axis, side, final in zip((1, 0), self.upright, self.final, strict=True):
            kept = min(self.upright) if self._recipe.center_crop else side
            nearest = (2 * np.arange(final) + 1) * kept // (2 * final)
            pixels = pixels.take((side - kept) // 2 + nearest, axis)
        return pixels


# Gives a sample's fields that depend on its image. It raises `ValueError` if they do not fit it.
Targets: TypeAlias = Callable[[Change], dict[str, Any]]


def apply_with_targets(
    recipe: Recipe, targets: Targets, data: bytes, name: str
) -> tuple[Loaded, dict[str, Any], bool]:
    """The image, its fitted targets, and whether it is in doubt that they fit."""
    was_converted = False
    # Packing turns a rare format into an upright PNG, whose size can then be read.
    if not (found := _core.images.inspect_image(data, False)):
        data, _, was_converted = Recipe("if needed", encoding=".png").apply(data, name)
    image, entry_points, was_reencoded = recipe.apply(data, name)
    stored, final = _core.tools.stored_size(data), _core.tools.stored_size(image)
    if not stored or not final:
        raise ValueError("its header does not state its size")
    change = Change(recipe, found[1] if found else 1, stored, final)
    fields = targets(change)
    return (image, entry_points, was_reencoded or was_converted), fields, change.is_in_doubt


def encode_mask(pixels: Array) -> EncodedImage:
    from recio._records import opencv

    return EncodedImage(opencv.encode(pixels, ".png").tobytes())


def follow_image(fields: dict[str, Any], change: Change) -> dict[str, Any]:
    """Moves the `boxes` and the `mask` among a source's columns, and keeps their types."""
    moved: dict[str, Any] = {}
    if not change.moves_pixels:
        return moved
    if fields.get("boxes") is not None and (boxes := _numbers(fields["boxes"])).size:
        if boxes.shape[1:] != (4,):
            raise ValueError("its boxes are not rows of four numbers, so they cannot move with it")
        scale = change.scale()
        moved["boxes"] = _like(fields["boxes"], change.upright_boxes(boxes, None) * scale)
        if (
            fields.get("area") is not None
            and (area := _numbers(fields["area"])).shape == boxes.shape[:1]
        ):
            moved["area"] = _like(fields["area"], area * scale[0] * scale[1])
    mask: Any = fields.get("mask")
    if isinstance(mask, np.ndarray) and mask.ndim == 2:
        moved["mask"] = change.mask(mask)
    elif isinstance(mask, EncodedImage) or is_pil(mask) or hasattr(mask, "__fspath__"):
        moved["mask"] = encode_mask(change.mask(mask_pixels(encoded(mask))))
    return moved


def mask_pixels(data: bytes) -> Array:
    """The stored values of a palette or grey PNG, and the grey or BGR pixels of another image."""
    from recio._records import opencv

    if stores_ids(data):
        return _core.images.decode_mask(data)
    return opencv.decode(data, UNCHANGED)


def stores_ids(data: bytes) -> bool:
    """Whether it is a PNG whose header gives the colour type of grey or of a palette."""
    return data.startswith(b"\x89PNG") and data[25:26] in (b"\0", b"\3")


def _numbers(value: Any) -> Array:
    try:
        return np.asarray(value, float)
    except (TypeError, ValueError):
        raise ValueError(
            "its boxes or areas are not numbers, so they cannot move with it"
        ) from None


def _like(old: Any, new: Array) -> Any:
    if not isinstance(old, np.ndarray):
        return new.tolist()
    return (new if old.dtype.kind == "f" else new.round()).astype(old.dtype)
