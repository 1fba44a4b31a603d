"""What a loader yields."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple, Self
from weakref import WeakValueDictionary

import numpy as np

from recio._loader import targets
from recio._loader.dataset import ImageDataset
from recio._loader.host_feed import move_tensors
from recio._types import Array


class _Item:
    """The images or the labels of a batch, and its attributes. It keeps the item's `id` valid."""

    def __init__(self, item: Any, attributes: dict[str, Any]) -> None:
        self.item, self.attributes = item, attributes


_items: WeakValueDictionary[int, _Item] = WeakValueDictionary()
"""Trainers rebuild a batch as `Batch(*items)`, for example to convert its floats. An item that they
leave alone leads back to the attributes."""


def _first_parts(item: Any) -> list[Any]:
    """A trainer rebuilds lists of images and of targets too, so their first stands for them."""
    while type(item) is list and item:
        item = item[0]
    return list(item.values()) if type(item) is dict else [item]


class _Pair(NamedTuple):
    images: Any
    labels: Any


class Batch(_Pair):
    """What a loader yields. It unpacks to `images, labels`, or to the loader's `fields`.

    Its memory is reused only when nothing refers to it, so you may keep it as long as you like.

    Args:
        images: The images.
        labels: The labels. If either is that of another batch, the attributes are that batch's.

    Attributes:
        images: The images, or with `views` a list of each view's images. Images whose sizes
            differ are a list.
        labels: The label of each image, its dict of objects, or its mask. With `views`, objects and
            masks are a list with an entry for each view.
        indices: A NumPy array of each image's index in `loader.dataset`.
        crops: A NumPy array of the left, top, width and height, in the upright source, that the
            transform's first crops and resize kept. With `views`, the view is its first axis.
        flipped: A NumPy array that says whether each image was mirrored from left to right. With
            `views`, the view is its first axis.
        matrices: A NumPy array of the 2x3 matrix that takes each upright source's points to the
            image's. It is NaN after a step in Python. With `views`, the view is its first axis.
        source_sizes: A NumPy array of each upright source's width and height.
    """

    __module__ = "recio"

    indices: Array
    flipped: Array
    crops: Array
    matrices: Array
    source_sizes: Array
    _dataset: ImageDataset
    _attributes: dict[str, Any]

    def __new__(cls, images: Any, labels: Any) -> Self:
        batch = super().__new__(cls, images, labels)
        return batch._recognise()

    def _recognise(self) -> Self:
        known = next(filter(None, (_items.get(id(mark)) for mark in self._marks())), None)
        return self._describe(known.attributes) if known else self

    def _marks(self) -> list[Any]:
        # Only arrays, since something like None would lead other batches here.
        firsts = [part for item in reversed(self) for part in _first_parts(item)]
        return [part for part in firsts if hasattr(part, "shape")]

    def _describe(self, attributes: dict[str, Any]) -> Self:
        held = [_items.setdefault(id(item), _Item(item, attributes)) for item in self._marks()]
        vars(self).update(attributes, _attributes=attributes, _held=held)
        return self

    @cached_property
    def keys(self) -> Array:
        """A NumPy array of each image's key: int64 if every key fits, and otherwise objects."""
        keys = [self._dataset._images._key(index) for index in self.indices.tolist()]
        fits = all(isinstance(key, int) and -(2**63) <= key < 2**63 for key in keys)
        return np.array(keys, np.int64 if fits else object)

    def boxes_to_source(self, boxes: Sequence[Any], view: int = 0) -> list[Array]:
        """Maps boxes, such as a model's predictions, back to the upright source images.

        Args:
            boxes: For each image, an array or tensor of xyxy boxes in its pixels.
            view: With `views`, the one whose images are meant.

        Returns:
            For each image, a float32 NumPy array of xyxy boxes, clipped to the source.

        Raises:
            ValueError: If a step ran in Python, which does not say how it moved the image.
        """
        return [targets.boxes_to_source(*one) for one in self._with_geometry(boxes, view)]

    def masks_to_source(self, masks: Sequence[Any], view: int = 0, fill: int = 255) -> list[Array]:
        """Maps masks of class ids back to the upright source images, by nearest neighbour.

        Args:
            masks: For each image, an array or tensor with its height and width.
            view: With `views`, the one whose images are meant.
            fill: The id of the pixels that were cropped away.

        Returns:
            For each image, an int64 NumPy array with the source's height and width.

        Raises:
            ValueError: If a mask has another size than its image, or a step ran in Python, which
                does not say how it moved the image.
        """
        placed = self._with_geometry(masks, view)
        images = self.images[view] if self.matrices.ndim == 4 else self.images
        for mask, image in zip(masks, images, strict=True):
            if (shape := tuple(np.shape(mask))) not in (image.shape[:2], image.shape[1:]):
                raise ValueError(
                    f"a mask of shape {shape} is not that of an image of shape "
                    f"{tuple(image.shape)}. Resize the predictions to the images first"
                )
        return [targets.mask_to_source(*one, fill) for one in placed]

    def _with_geometry(self, values: Sequence[Any], view: int) -> list[tuple[Any, Array, Array]]:
        matrices = self.matrices[view] if self.matrices.ndim == 4 else self.matrices
        if np.isnan(matrices).any():
            raise ValueError("a step ran in Python, so recio cannot tell how it moved the image")
        if len(values) != len(matrices):
            raise ValueError(f"the batch has {len(matrices)} images, and got {len(values)} results")
        return list(zip(values, matrices, self.source_sizes, strict=True))

    def to(self, device: Any, non_blocking: bool = False) -> Self:
        """Moves the torch tensors among the images and labels. Lightning and Accelerate call this.

        Args:
            device: A device of torch, or its name.
            non_blocking: As for `Tensor.to`.

        Returns:
            A new batch with the same attributes, which stay NumPy arrays.
        """
        moved = type(self)(*move_tensors(tuple(self), device, non_blocking))
        return moved._describe(self._attributes) if hasattr(self, "_attributes") else moved


class FieldBatch(Batch):
    """A batch that unpacks to a loader's `fields`, and has the attributes of any other."""

    _names: list[str]
    _image_name: str
    _labels: Any
    _label_name: str | None

    def __new__(cls, *items: Any) -> Self:
        return tuple.__new__(cls, items)._recognise()

    def _marks(self) -> list[Any]:
        # A trainer rebuilds lists too, but keeps the texts in them. Python shares only short ones.
        firsts = [item[0] for item in self if type(item) is list and item]
        texts = [first for first in firsts if isinstance(first, str | bytes) and len(first) > 1]
        return [*super()._marks(), *texts]

    def _asdict(self) -> dict[str, Any]:
        names = getattr(self, "_names", None) or map(str, range(len(self)))
        return dict(zip(names, self, strict=True))

    @property
    def images(self) -> Any:
        return self._asdict()[self._image_name]

    @property
    def labels(self) -> Any:
        return self._asdict()[self._label_name] if self._label_name else self._labels

    def __repr__(self) -> str:
        return f"Batch({', '.join(f'{name}={item!r}' for name, item in self._asdict().items())})"
