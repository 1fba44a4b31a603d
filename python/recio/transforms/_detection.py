"""The steps of detection and segmentation recipes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from recio._options import integer, one_of
from recio.transforms._forms import Size, dtype_name
from recio.transforms._geometry import border, resize_filter
from recio.transforms._plans import Plan
from recio.transforms._step import (
    MAX_SIDE,
    Fill,
    Step,
    positive_range,
    sometimes,
    width_and_height,
    within,
)

_MAX_FACTOR = 64


def _add(plan: Plan, name: str, gives: Size | None, moves: bool, **fields: Any) -> Plan:
    plan.require_bytes()
    return plan.then(
        "detection",
        {name: fields},
        size=gives,
        has_random_size=gives is None,
        may_move_pixels=moves or plan.may_move_pixels,
    )


@dataclass(frozen=True)
class ScaleJitter(Step):
    """Fits the image in a size, and scales it by a random factor: "large scale jitter".

    Args:
        target_size: The size to fit. As in torchvision's code, it is `(width, height)`.
        scale_range: The bounds on the factor.
        interpolation: The filter, which is an `InterpolationMode` or its name.
        antialias: As in Pillow, the filter always antialiases. `False` is refused for a tensor.
    """

    target_size: int | Sequence[int]
    scale_range: Sequence[float] = (0.1, 2.0)
    interpolation: Any = "bilinear"
    antialias: bool | None = True

    def _add_to(self, plan: Plan) -> Plan:
        size = width_and_height(self.target_size, "target_size")[::-1]
        scale = within("scale_range", self.scale_range, 0, _MAX_FACTOR)
        name = resize_filter(self.interpolation, self.antialias, plan)
        return _add(plan, "ScaleJitter", None, False, size=size, scale=scale, filter=name)


@dataclass(frozen=True)
class RandomShortestSize(Step):
    """Scales the shorter side to one of some lengths, and keeps the image's shape.

    Args:
        min_size: The length, or those to choose from.
        max_size: The most that the longer side may become.
        interpolation: The filter, which is an `InterpolationMode` or its name.
        antialias: As in Pillow, the filter always antialiases. `False` is refused for a tensor.
    """

    min_size: int | Sequence[int]
    max_size: int | None = None
    interpolation: Any = "bilinear"
    antialias: bool | None = True

    def _add_to(self, plan: Plan) -> Plan:
        sides = self.min_size if isinstance(self.min_size, Sequence) else [self.min_size]
        if not (shorter := [integer("min_size", side, 1, MAX_SIDE) for side in sides]):
            raise ValueError("min_size needs one or more lengths")
        longer = None if self.max_size is None else integer("max_size", self.max_size, 1)
        name = resize_filter(self.interpolation, self.antialias, plan)
        return _add(plan, "ShortestSize", None, False, shorter=shorter, longer=longer, filter=name)


@dataclass(frozen=True)
class RandomResize(Step):
    """Scales the shorter side to a random length, and keeps the image's shape.

    Args:
        min_size: The least length.
        max_size: One more than the greatest length.
        interpolation: The filter, which is an `InterpolationMode` or its name.
        antialias: As in Pillow, the filter always antialiases. `False` is refused for a tensor.
    """

    min_size: int
    max_size: int
    interpolation: Any = "bilinear"
    antialias: bool | None = True

    def _add_to(self, plan: Plan) -> Plan:
        least = integer("min_size", self.min_size, 1, MAX_SIDE)
        shorter = [least, integer("max_size", self.max_size, least + 1, MAX_SIDE + 1)]
        name = resize_filter(self.interpolation, self.antialias, plan)
        return _add(plan, "RandomResize", None, False, shorter=shorter, filter=name)


@dataclass(frozen=True)
class Letterbox(Step):
    """Scales the image to fit in a size, keeping its shape, and pads the rest, as YOLO does.

    Args:
        size: The result's side, or its `(height, width)`.
        fill: The padding's level, as in `Pad`.
        center: Whether the image is in the middle, or else at the top left.
        enlarge: Whether a smaller image is scaled up.
        interpolation: The filter, which is an `InterpolationMode` or its name.
    """

    size: int | Sequence[int]
    fill: Fill = 114
    center: bool = True
    enlarge: bool = True
    interpolation: Any = "bilinear"

    def _add_to(self, plan: Plan) -> Plan:
        size = width_and_height(self.size)
        return _add(
            plan,
            "Letterbox",
            size,
            True,
            size=size,
            enlarges=bool(self.enlarge),
            is_centered=bool(self.center),
            filter=resize_filter(self.interpolation, True, plan),
            border=border("constant", self.fill, plan),
        )


@dataclass(frozen=True)
class RandomZoomOut(Step):
    """Puts the image at a random place on a larger canvas, as SSD does.

    Args:
        fill: The canvas's level, as in `Pad`.
        side_range: The bounds on how many times longer the canvas's sides are.
        p: The chance that the step runs.
    """

    fill: Fill = 0
    side_range: Sequence[float] = (1.0, 4.0)
    p: float = 0.5

    def _add_to(self, plan: Plan) -> Plan:
        factor = within("side_range", self.side_range, 1, _MAX_FACTOR)
        canvas = border("constant", self.fill, plan)
        zoom = _add(plan.branch([]), "ZoomOut", None, True, factor=factor, border=canvas)
        return sometimes(plan, self.p, zoom)


@dataclass(frozen=True)
class RandomIoUCrop(Step):
    """Crops a random rectangle that overlaps an object enough, as SSD does.

    A box whose centre is outside the crop becomes empty, and `SanitizeBoundingBoxes` then removes
    it. An image with no object is not cropped. Without `labels="boxes"`, any rectangle will do.

    Args:
        min_scale: The least share of each side that is kept.
        max_scale: The greatest share.
        min_aspect_ratio: The least width of the crop, divided by its height.
        max_aspect_ratio: The greatest.
        sampler_options: The least intersection over union is one of these, where 1 means no crop.
            The default is 0, 0.1, 0.3, 0.5, 0.7, 0.9 and 1.
        trials: How many rectangles to try before another option is drawn. After 100 options, the
            image is left as it is.
    """

    min_scale: float = 0.3
    max_scale: float = 1.0
    min_aspect_ratio: float = 0.5
    max_aspect_ratio: float = 2.0
    sampler_options: Sequence[float] | None = None
    trials: int = 40

    def _add_to(self, plan: Plan) -> Plan:
        options = self.sampler_options
        options = (0, 0.1, 0.3, 0.5, 0.7, 0.9, 1) if options is None else options
        if not len(options):
            raise ValueError("sampler_options needs one or more overlaps")
        return _add(
            plan,
            "IouCrop",
            None,
            True,
            scale=within("the scale", (self.min_scale, self.max_scale), 0, 1),
            ratio=positive_range("the ratio", (self.min_aspect_ratio, self.max_aspect_ratio), True),
            overlaps=list(map(float, options)),
            trials=integer("trials", self.trials, 1, 10_000),
        )


@dataclass(frozen=True)
class ClampBoundingBoxes(Step):
    """Moves the edges of boxes that lie outside the image to its border."""

    def _add_to(self, plan: Plan) -> Plan:
        return plan.then("detection", {"Clamp": {}})


@dataclass(frozen=True)
class SanitizeBoundingBoxes(Step):
    """Removes each object whose box is too small or not inside the image, from all its fields.

    Args:
        min_size: The least width and height, in pixels.
        min_area: The least area.
    """

    min_size: float = 1.0
    min_area: float = 1.0

    def _add_to(self, plan: Plan) -> Plan:
        least = {"side": float(self.min_size), "area": float(self.min_area)}
        return plan.then("detection", {"Sanitize": least})


@dataclass(frozen=True)
class ConvertBoundingBoxFormat(Step):
    """Chooses the form in which the loader gives boxes.

    Args:
        format: `"XYXY"` for two corners, `"XYWH"` for a corner and a size, or `"CXCYWH"` for a
            centre and a size.
    """

    format: Any

    def _add_to(self, plan: Plan) -> Plan:
        name = str(getattr(self.format, "value", self.format)).upper()
        name = one_of("format", name, "XYXY", "XYWH", "CXCYWH")
        return replace(plan, wanted=plan.wanted._replace(box_format=name))


@dataclass(frozen=True)
class MaskDtype(Step):
    """Chooses the dtype in which the loader gives masks."""

    dtype: Any

    def _add_to(self, plan: Plan) -> Plan:
        if plan.wanted.kind != "mask":
            return plan
        name = dtype_name(self.dtype)
        one_of("dtype", name, "bool", "uint8", "int16", "int32", "int64", "float32")
        return replace(plan, wanted=plan.wanted._replace(mask_dtype=name))
