"""An image's objects as torchvision's detection models take them, with their other fields."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from recio import _core
from recio._errors import CorruptionError
from recio._records.boxes import COORDINATES
from recio._records.samples import fields_of_some, some_of
from recio._types import Array

IMAGE_ID = "image_id"
_PER_OBJECT = {"area", "category_id", "difficult", "iscrowd", "occluded", "truncated"}
_APART = {"boxes", "labels", "label", "mask", IMAGE_ID, *COORDINATES}
_FEW, _MANY = 32, 4096


class ObjectFields(NamedTuple):
    """The fields that go into a target besides the boxes and their labels."""

    per_object: list[str]
    has_id: bool

    @classmethod
    def of(cls, images: _core.images.Images, path: str, given: list[str] | None) -> Self:
        """Decides once for the set, since in one record any length may equal that of the boxes."""
        types = {name: one.type for name, one in fields_of_some(images, _FEW).items()}
        if given is None:
            listed = [name for name, kind in types.items() if kind.endswith(("array", "json"))]
            unknown = [name for name in listed if name not in _PER_OBJECT | _APART]
            found = _as_long_as_labels(images, unknown, path) if "labels" in types else []
            given = [name for name in listed if name in _PER_OBJECT or name in found]
        return cls([name for name in given if name not in ("boxes", "labels")], IMAGE_ID in types)

    @property
    def names(self) -> list[str]:
        return [*self.per_object, *["labels"] * bool(self.per_object), *[IMAGE_ID] * self.has_id]

    def target(
        self,
        objects: tuple[Array, Array, Array],
        extras: Array | None,
        sample: Mapping[str, Any],
        convert: Callable[[Array], Any],
    ) -> dict[str, Any]:
        """`objects` are the boxes, their labels and their stored rows. It raises only a cause."""
        boxes, labels, rows = objects
        target = {"boxes": convert(boxes), "labels": convert(labels)}
        stored = {name: sample[name] for name in self.per_object} | {"extras": extras}
        is_lost = len(rows) and rows.min() < 0
        for name, values in stored.items():
            if values is None:
                continue
            if is_lost:
                raise ValueError(
                    f'a step in Python changed the objects and not target["rows"], so {name!r} '
                    "cannot be kept in step"
                )
            if name != "extras" and _length(values) != _length(sample["labels"]):
                raise ValueError(f"its field {name!r} does not have one value for each object")
            is_list = isinstance(values, list)
            target[name] = [values[row] for row in rows] if is_list else convert(values[rows])
        if self.has_id:
            target[IMAGE_ID] = sample[IMAGE_ID]
        return target


def _length(value: Any) -> int | None:
    has_rows = isinstance(value, list) or (isinstance(value, np.ndarray) and value.ndim)
    return len(value) if has_rows else None


def _as_long_as_labels(images: _core.images.Images, names: Sequence[str], path: str) -> list[str]:
    """Those whose length follows the number of objects, as that varies."""
    decoder = _core.samples.Decoder([*names, "labels"], False)
    lengths: dict[str, set[int | None]] = defaultdict(set)
    for count in (0, _FEW, _MANY):
        for index in some_of(images, count) if count else ():
            try:
                sample = decoder.get(images, index)
            except CorruptionError:
                continue
            for name in (name for name in names if sample[name] is not None):
                length = _length(sample[name])
                lengths[name].add(length if length == _length(sample["labels"]) else None)
        unsure = [name for name in names if len(lengths[name]) < 2 and None not in lengths[name]]
        if not unsure:
            return [name for name in names if None not in lengths[name]]
    raise ValueError(
        f"{path}: the field {unsure[0]!r} is as long as the boxes, but their number never varies, "
        "so it may or may not have a value for each object. Name those that do in "
        'ImageDataset(..., labels="boxes", object_fields=[...]), which a loader also takes'
    )


def in_format(boxes: Array, name: str) -> Array:
    """Changes corners, in place, to a format of torchvision."""
    if name != "XYXY":
        boxes[:, 2:] -= boxes[:, :2]
    if name == "CXCYWH":
        boxes[:, :2] += boxes[:, 2:] / 2
    return boxes


def _on_host(values: Any) -> Array:
    if hasattr(values, "detach"):
        values = values.detach().cpu()
        return np.asarray(values.float() if values.is_floating_point() else values)
    return np.asarray(values.get() if hasattr(values, "__cuda_array_interface__") else values)


def boxes_to_source(boxes: Any, matrix: Array, size: Array) -> Array:
    corners = _on_host(boxes).astype(float).reshape(-1, 4)[:, [[0, 1], [2, 1], [0, 3], [2, 3]]]
    corners = (corners - matrix[:, 2]) @ np.linalg.inv(matrix[:, :2]).T
    bounds = np.concatenate([corners.min(1), corners.max(1)], 1)
    return np.asarray(bounds.clip(0, np.tile(size, 2)), np.float32)


def mask_to_source(mask: Any, matrix: Array, size: Array, fill: int) -> Array:
    mask = _on_host(mask)
    across, down = np.arange(size[0]) + 0.5, np.arange(size[1])[:, None] + 0.5
    x, y = (np.floor(a * across + b * down + c).astype(int) for a, b, c in matrix)
    height, width = mask.shape
    ids = mask[y.clip(0, height - 1), x.clip(0, width - 1)].astype(np.int64)
    return np.where((x >= 0) & (x < width) & (y >= 0) & (y < height), ids, fill)
