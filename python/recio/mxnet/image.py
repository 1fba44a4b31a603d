"""The calls of `mxnet.image` that go with records. Images are RGB NumPy arrays, height first."""

import random

import numpy as np

from recio._types import Array, Buffer, StrPath
from recio.mxnet.ndarray import NDArray

__all__ = [
    "center_crop",
    "fixed_crop",
    "imdecode",
    "imread",
    "imresize",
    "resize_short",
    "scale_down",
]

_LINEAR, _CUBIC, _AREA, _AUTOMATIC, _RANDOM = 1, 2, 3, 9, 10


def imdecode(buf: Buffer, flag: int = 1, to_rgb: bool = True) -> NDArray:
    """Decodes an image, and turns it upright by its EXIF orientation.

    Args:
        buf: The encoded image.
        flag: 1 for three channels, or 0 for one grey channel.
        to_rgb: Whether the channels are in RGB order, and not in OpenCV's BGR.

    Returns:
        The uint8 pixels, as height, width and channels.

    Raises:
        ValueError: The data is not an image, or is truncated.
    """
    import cv2

    from recio._records import opencv as _opencv

    flags = cv2.IMREAD_COLOR if flag else cv2.IMREAD_GRAYSCALE
    image = _opencv.decode_as_shown(buf, flags, rgb=bool(flag and to_rgb))
    return np.atleast_3d(image).view(NDArray)


def imread(filename: StrPath, flag: int = 1, to_rgb: bool = True) -> NDArray:
    """Reads an image file, and decodes it as `imdecode` does.

    Args:
        filename: The file.
        flag: 1 for three channels, or 0 for one grey channel.
        to_rgb: Whether the channels are in RGB order, and not in OpenCV's BGR.

    Returns:
        The uint8 pixels, as height, width and channels.

    Raises:
        ValueError: The data is not an image, or is truncated.
    """
    with open(filename, "rb") as file:
        try:
            return imdecode(file.read(), flag, to_rgb)
        except ValueError as error:
            raise ValueError(f"{filename}: {error}") from None


def imresize(src: Array, w: int, h: int, interp: int = _LINEAR) -> NDArray:
    """Resizes an image.

    Args:
        src: The image, as height, width and channels.
        w: The new width.
        h: The new height.
        interp: 0 for nearest, 1 for bilinear, 2 for bicubic, 3 for area or 4 for Lanczos. 9 uses
            bicubic to enlarge and area to shrink, and 10 picks one of the five at random.

    Returns:
        The resized image.

    Raises:
        ValueError: `interp` is none of these.
    """
    import cv2

    height, width = src.shape[:2]
    if interp == _AUTOMATIC:
        grows, shrinks = h > height and w > width, h < height and w < width
        interp = _CUBIC if grows else _AREA if shrinks else _LINEAR
    elif interp == _RANDOM:
        interp = random.randrange(5)
    elif interp not in range(5):
        raise ValueError(f"Unknown interp method {interp}")
    return np.atleast_3d(cv2.resize(src, (w, h), interpolation=interp)).view(NDArray)


def resize_short(src: Array, size: int, interp: int = _CUBIC) -> NDArray:
    """Resizes an image and keeps its proportions.

    Args:
        src: The image, as height, width and channels.
        size: The new length of the shorter side.
        interp: The interpolation, as in `imresize`.

    Returns:
        The resized image.
    """
    height, width = src.shape[:2]
    shorter = min(height, width)
    return imresize(src, width * size // shorter, height * size // shorter, interp)


def scale_down(src_size: tuple[int, int], size: tuple[int, int]) -> tuple[int, int]:
    """Shrinks a crop's size, keeping its proportions, until it fits in an image.

    Args:
        src_size: The image's width and height.
        size: The crop's width and height.

    Returns:
        The width and height that fit.
    """
    w: float
    h: float
    (most_w, most_h), (w, h) = src_size, size
    if h > most_h:
        w, h = w * most_h / h, most_h
    if w > most_w:
        w, h = most_w, h * most_w / w
    return int(w), int(h)


def fixed_crop(
    src: Array,
    x0: int,
    y0: int,
    w: int,
    h: int,
    size: tuple[int, int] | None = None,
    interp: int = _CUBIC,
) -> NDArray:
    """Crops an image, and resizes the crop if asked to.

    Args:
        src: The image, as height, width and channels.
        x0: The crop's left edge.
        y0: The crop's top edge.
        w: The crop's width.
        h: The crop's height.
        size: The width and height to resize the crop to, if any.
        interp: The interpolation, as in `imresize`.

    Returns:
        The crop.

    Raises:
        ValueError: The crop is empty, or starts outside the image.
    """
    src = np.asarray(src)  # A plain array is quicker to slice.
    if min(x0, y0, w - 1, h - 1) < 0 or x0 >= src.shape[1] or y0 >= src.shape[0]:
        raise ValueError(f"the crop {x0, y0, w, h} is not in an image of shape {src.shape}")
    crop = src[y0 : y0 + h, x0 : x0 + w]
    if size is None or tuple(size) == (w, h):
        return crop.copy().view(NDArray)
    return imresize(crop, size[0], size[1], interp)


def center_crop(
    src: Array, size: tuple[int, int], interp: int = _CUBIC
) -> tuple[NDArray, tuple[int, int, int, int]]:
    """Crops the middle of an image. If the image is too small, a smaller crop is enlarged.

    Args:
        src: The image, as height, width and channels.
        size: The width and height of the result.
        interp: The interpolation, as in `imresize`.

    Returns:
        The crop, and its left edge, top edge, width and height in `src`.
    """
    height, width = src.shape[:2]
    w, h = scale_down((width, height), size)
    box = (width - w) // 2, (height - h) // 2, w, h
    return fixed_crop(src, *box, size, interp), box
