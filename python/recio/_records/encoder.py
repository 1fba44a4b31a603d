"""One sample into one record, checked against the samples before it."""

import os
import stat
import sys
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from recio import _core
from recio._records import values
from recio._types import Array, Key, StrPath

RECORD_LIMIT = 1 << 29


def read_for_record(path: StrPath) -> bytes:
    """A file's bytes. A `ValueError` gives only the cause."""
    # Checked first, because opening a named pipe would block.
    file_status = os.stat(path)
    if not stat.S_ISREG(file_status.st_mode):
        raise ValueError("not a regular file")
    if file_status.st_size >= RECORD_LIMIT:
        raise ValueError("a record must be under 512 MiB")
    with open(path, "rb", buffering=0) as file:
        return file.readall()


def encoded(image: Any) -> bytes:
    """The bytes of a file or a buffer as they are, and a PIL image or an RGB array as a PNG."""
    image = snapshot(image)
    return image if isinstance(image, bytes) else encode_pixels(image, None)


class SampleEncoder:
    """Makes records of samples. A field's first value gives its type, unless `schema` does.

    Only the first `open_for` samples may bring new fields. `take_image` is given each image.
    """

    def __init__(
        self,
        schema: Mapping[str, str] | None = None,
        open_for: int = sys.maxsize,
        take_image: Callable[[Any], Any] = encoded,
    ) -> None:
        convert = partial(values.convert, take_image)
        declared = list((schema or {}).items())
        self._schema = _core.samples.Schema(declared, open_for, convert, values.header_labels)

    @property
    def schema(self) -> dict[str, str]:
        return dict(self._schema.types())

    def draft(self, sample: Mapping[str, Any], key: Key) -> _core.samples.Draft:
        if type(sample) is not dict:
            if not isinstance(sample, Mapping):
                raise TypeError(f"a sample is a dict of fields, not a {type(sample).__name__}")
            sample = dict(sample)
        return self._schema.draft(sample, key)

    def record(self, sample: Mapping[str, Any], key: Key) -> bytes:
        """Encoded images are stored as they are, unchecked."""
        draft = self.draft(sample, key)
        return draft.record([image for _, image in draft.images])


def snapshot(image: Any) -> Any:
    """Encoded bytes, or a copy of the pixels that later changes to `image` do not reach."""
    if isinstance(image, str | os.PathLike):
        try:
            return read_for_record(image)
        except ValueError as cause:
            raise ValueError(f"{os.fspath(image)}: {cause}") from None
    if isinstance(image, bytes | bytearray | memoryview):
        return bytes(image)
    if values.is_pil(image):
        if image.mode in ("I", "F"):
            raise ValueError(f"PNG cannot hold PIL's mode {image.mode}. Store it as an array")
        try:
            is_png = image.mode in ("1", "L", "LA", "P", "RGB", "RGBA", "I;16", "I;16B")
            return image.copy() if is_png else image.convert("RGB")
        except OSError as error:
            raise ValueError(f"Pillow cannot read the image: {error}") from None
    if not hasattr(image, "__array__"):
        kinds = "encoded bytes, a path, a PIL image or an RGB array"
        raise ValueError(f"an image is {kinds}, not a {type(image).__name__}")
    pixels: Array = values.as_array(image)
    is_shaped = pixels.ndim == 2 or (pixels.ndim == 3 and pixels.shape[2] in (1, 3))
    if pixels.dtype != "uint8" or not is_shaped or not pixels.size:
        raise ValueError(
            f"an image is a uint8 array of (height, width, 3) or (height, width), not "
            f"{pixels.dtype} of {pixels.shape}. To keep it as it is, use a field of another name"
        )
    return pixels.copy()


def encode_pixels(image: Any, quality: int | None) -> bytes:
    """A `snapshot` of pixels as a PNG, or with `quality` as a JPEG."""
    import io

    import numpy as np

    from recio._records import opencv

    if values.is_pil(image):
        if quality is None or image.mode not in ("RGB", "L"):
            # Pillow keeps a palette and transparency, which a JPEG would lose.
            image.save(out := io.BytesIO(), "PNG", compress_level=3)
            return out.getvalue()
        image = np.asarray(image)
    pixels = image[..., ::-1] if image.ndim == 3 else image
    return opencv.encode(pixels, ".png" if quality is None else ".jpg", quality).tobytes()
