"""The labels of detection sets, as GluonCV and SageMaker write them."""

from collections.abc import Sequence
from typing import NamedTuple

from recio import _core
from recio._types import Array

COORDINATES = {"bbox", "keypoints", "masks", "segmentation"}
"""The usual names of fields that describe the image's pixels, and that recio cannot move."""
IGNORED = 255
"""The id that masks give to pixels of no class."""


class Boxes(NamedTuple):
    """The objects in a detection label, one in each row.

    Attributes:
        classes: The class of each object, as int64.
        corners: `xmin ymin xmax ymax` as float32. They are as stored, which usually means
            fractions of the image's size, and some may be over 1.
        extras: What each object has after its corners, such as VOC's "difficult" flag.
        header: What the label has before its objects. In GluonCV's sets, the width and height.
    """

    classes: Array
    corners: Array
    extras: Array
    header: Array


Boxes.__module__ = "recio"


def unpack_boxes(label: Sequence[float] | Array) -> Boxes:
    """Reads a detection label, as GluonCV and SageMaker write it.

    Its form is `A B [header] (class xmin ymin xmax ymax [extras])*`, where A is the length of all
    that comes before the objects, and B the length of each object.

    Args:
        label: The label of one image. NaN at its end, with which the loader pads the rows of a
            batch, is ignored.

    Returns:
        The classes, corners and other values of the objects.

    Raises:
        ValueError: The label does not have that form.
    """
    import numpy as np

    numbers = np.asarray(label, np.float32)
    if numbers.squeeze().ndim > 1:
        raise ValueError(f"a label is one row of a batch, not an array of shape {numbers.shape}")
    numbers = _without_padding(numbers.ravel())
    is_empty = len(numbers) >= 2 and numbers[0] == len(numbers) and 5 <= numbers[1] < 2**24
    if not is_empty and not _core.is_detection_label(numbers.tolist()):
        raise ValueError(
            f"a label of {len(numbers)} numbers that starts {numbers[:4].tolist()} is not a "
            "header's length, an object's length, a header and complete objects"
        )
    head, width = int(numbers[0]), int(numbers[1])
    objects = numbers[head:].reshape(-1, width)
    classes = objects[:, 0]
    if not (np.isfinite(classes) & (classes == np.floor(classes))).all():
        raise ValueError(f"the objects' classes {classes.tolist()} are not all integers")
    return Boxes(classes.astype(np.int64), objects[:, 1:5], objects[:, 5:], numbers[2:head])


def _without_padding(numbers: Array) -> Array:
    """A NaN that the header or the last object needs is a value, and not padding."""
    end = int((numbers == numbers).nonzero()[0].max(initial=-1)) + 1
    if 2 <= end < len(numbers) and 2 <= numbers[0] <= len(numbers) and 5 <= numbers[1] < 2**24:
        head, width = int(numbers[0]), int(numbers[1])
        # Of an object, only the extras may be NaN.
        lacking = max(head - end, 0) if end <= head else (head - end) % width
        if end <= head or lacking <= width - 5:
            return numbers[: end + lacking]
    return numbers[:end]
