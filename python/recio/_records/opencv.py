"""Encoding and decoding with OpenCV. Importing this module imports `cv2`."""

from typing import Any

import cv2
import numpy as np

from recio import _core
from recio._types import Array

_COLOR = {cv2.IMREAD_COLOR, cv2.IMREAD_ANYCOLOR}
_COLOR_AS_STORED = {cv2.IMREAD_UNCHANGED, *(f | cv2.IMREAD_IGNORE_ORIENTATION for f in _COLOR)}
_PROGRESSIVE_FRAME = b"\xff\xc2"
_CORNERS = [(row, column, 0) for row in (0, -1) for column in (0, -1)]


def starts_with(data: Any, *signatures: bytes) -> bool:
    return bytes(memoryview(data)[:8]).startswith(signatures)


def check_size(width: int, height: int) -> None:
    if width * height > 2**28:
        raise ValueError(f"an image of {width}x{height} pixels is over the limit of 2^28")


def decode(data: Any, flags: int) -> Array:
    """`cv2.imdecode`, but junk and truncated JPEGs raise, where it gives None or grey fill."""
    return _decode(data, flags, _inspect(data) if starts_with(data, b"\xff", b"\x89PNG") else None)


def decode_as_shown(
    data: Any, flags: int, orientation: int | None = None, rgb: bool = False
) -> Array:
    """Turns the image upright under any flags. A caller who has inspected it gives `orientation`.

    With `rgb`, the flags must ask for three channels. OpenCV misses the orientation
    of some JPEGs and, in older releases, of every WebP.
    """
    if orientation is None and (
        starts_with(data, b"\xff", b"\x89PNG")
        or (starts_with(data, b"RIFF") and b"EXIF" in bytes(data))
    ):
        orientation = _inspect(data)
    # OpenCV turns a TIFF whatever the flags say.
    if orientation is None or starts_with(data, b"II", b"MM"):
        return _decode(data, flags, None, rgb)
    if flags != cv2.IMREAD_UNCHANGED:
        flags |= cv2.IMREAD_IGNORE_ORIENTATION
    return _core.images.turn_upright(_decode(data, flags, orientation, rgb), orientation)


def _inspect(data: Any) -> int | None:
    """The EXIF orientation. A JPEG or a PNG is checked, for its size too, without being decoded."""
    found = _core.images.inspect_image(np.frombuffer(data, np.uint8), False)
    return found[1] if found else None


def _decode(data: Any, flags: int, orientation: int | None, rgb: bool = False) -> Array:
    encoded = np.frombuffer(data, np.uint8)
    if not encoded.size:
        raise ValueError(
            "there are no image bytes; in a face set, key 0 and the identities have none"
        )
    is_jpeg = encoded[0] == 0xFF
    is_as_stored = flags in _COLOR_AS_STORED or (flags in _COLOR and orientation == 1)
    # Our decoder gives the same pixels in under half the time.
    if (
        is_jpeg
        and is_as_stored
        and (ours := _core.images.decode_jpeg(encoded, not rgb)) is not None
    ):
        return ours
    try:
        image = cv2.imdecode(encoded, flags)
    except cv2.error as error:
        raise ValueError(f"OpenCV cannot decode the image: {error.err}") from error
    if image is None:
        start = encoded[:8].tobytes()
        raise ValueError(f"OpenCV cannot decode these {encoded.size} bytes, which start {start!r}")
    check_size(image.shape[1], image.shape[0])
    # A full check is worth its time only if grey fill reaches a corner, or if the JPEG may be
    # progressive: one that is truncated only loses detail.
    corners = (image.item(*corner[: image.ndim]) for corner in _CORNERS)
    if is_jpeg and (128 in corners or _PROGRESSIVE_FRAME in encoded.tobytes()):
        _core.images.inspect_image(encoded, True)
    return cv2.cvtColor(image, cv2.COLOR_BGR2RGB, image) if rgb else image


def encode(image: Array, extension: str, quality: int | None = None) -> Array:
    """`quality` is the JPEG quality or the PNG compression level, as in MXNet. None is usual."""
    settings = []
    if extension.lower() in (".jpg", ".jpeg"):
        settings = [cv2.IMWRITE_JPEG_QUALITY, 95 if quality is None else quality]
    elif extension.lower() == ".png":
        settings = [cv2.IMWRITE_PNG_COMPRESSION, 3 if quality is None else min(quality, 9)]
    is_deep = isinstance(image, np.ndarray) and image.dtype != np.uint8
    if is_deep:
        # OpenCV ignores the byte order.
        image = image.astype(image.dtype.newbyteorder("="), copy=False)
    try:
        succeeded, encoded = cv2.imencode(extension, image, settings)
    except cv2.error as error:
        raise ValueError(f"OpenCV cannot encode the image as {extension}: {error.err}") from error
    if not succeeded:
        raise ValueError(f"OpenCV cannot encode the image as {extension}")
    if is_deep:
        _check_values_survive(image, encoded, extension)
    return encoded


def _check_values_survive(image: Array, encoded: Array, extension: str) -> None:
    """OpenCV rounds and clips pixels that a format cannot hold. Its releases differ on which."""
    stored = cv2.imdecode(encoded, cv2.IMREAD_UNCHANGED)
    dtype = np.dtype(np.uint8) if stored is None else stored.dtype
    is_rounded = dtype.kind in "iu" and image.dtype.kind in "fb"
    kept = np.rint(image) if is_rounded else image
    with np.errstate(invalid="ignore", over="ignore"):
        fits = dtype == image.dtype or np.array_equal(kept.astype(dtype), kept)
    # In floats and booleans that go no higher, 1 is white.
    if fits and not (is_rounded and 0 < image.max() < 1.5):
        return
    raise ValueError(
        f"{extension} would store these {image.dtype} pixels, from {image.min()} to {image.max()}, "
        f"as {dtype}, which spoils them. Convert the image first: for values from 0 to 1, with "
        "`(image * 255).round().astype('uint8')`. A .png holds uint16 too, and a .tiff float32"
    )
