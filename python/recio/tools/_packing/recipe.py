"""What the packer does to each image."""

from typing import Literal, NamedTuple

from recio import _core
from recio.tools._folders import IMAGE_EXTENSIONS, extension
from recio.tools._packing import heif

UNCHANGED, COLOR, GREY_OR_COLOR = -1, 1, 4  # OpenCV's flags for decoding


PACKED_EXTENSIONS = IMAGE_EXTENSIONS | heif.EXTENSIONS


def is_image_name(name: str) -> bool:
    return extension(name) in PACKED_EXTENSIONS


class Recipe(NamedTuple):
    # "never" also lets files that are not images through, as im2rec's --pass-through does.
    reencode: Literal["never", "if needed", "always"]
    resize: int | None = None
    center_crop: bool = False
    encoding: str | None = None  # by default, JPEG stays JPEG and the rest becomes PNG
    quality: int | None = None
    color: int | None = None  # by default, whatever the image has and the encoding can hold
    antialias: bool = True
    entry_points: bool = True
    clip_boxes: bool = False
    targets_are_upright: bool = False  # where no size tells
    moves_listed_boxes: bool = False  # im2rec leaves a list's labels as they are

    def check(self) -> None:
        if self.resize is not None and self.resize < 1:
            raise ValueError(f"resize must be 1 or more, not {self.resize}")
        if self.encoding not in (None, ".jpg", ".png"):
            raise ValueError(f"the encoding is .jpg or .png, not {self.encoding}")
        if self.quality is not None and not 0 <= self.quality <= 100:
            raise ValueError(f"quality must be from 0 to 100, not {self.quality}")

    def apply(self, data: bytes, name: str) -> tuple[bytes, bytes, bool]:
        """The bytes to store, their entry points, and whether the image was re-encoded."""
        found = _core.images.inspect_image(data, self.entry_points)
        if found is None and self.reencode == "never" and extension(name) not in IMAGE_EXTENSIONS:
            return data, b"", False
        if not data:
            raise ValueError("the file is empty")
        if found is None and self.reencode != "never" and heif.needs_pillow(data):
            return *self.apply(heif.as_png(data), name)[:2], True
        # OpenCV knows a few more kinds of image, which re-encoding turns into ours.
        kind, orientation, entry_points = found or ("", None, b"")
        if found is None and self.reencode == "never":
            from recio._records import opencv

            opencv.decode(data, UNCHANGED)
        if self.reencode == "never" or (
            found and self.reencode == "if needed" and orientation == 1
        ):
            return data, entry_points, False
        data = self._reencode(
            data, self.encoding or (".jpg" if kind == "jpg" else ".png"), orientation
        )
        found = _core.images.inspect_image(data, True) if self.entry_points else None
        return data, found[2] if found else b"", True

    def _reencode(self, data: bytes, encoding: str, orientation: int | None) -> bytes:
        import cv2

        from recio._records import opencv

        flags = GREY_OR_COLOR if encoding == ".jpg" else UNCHANGED
        flags = flags if self.color is None else self.color
        # Under any other flag, OpenCV clips the floats of a PFM or Radiance file without a word.
        if opencv.starts_with(data, b"PF", b"Pf", b"#?"):
            flags = UNCHANGED
        image = opencv.decode_as_shown(data, flags, orientation)
        if image.dtype == "uint16" and encoding == ".jpg":
            image = (image >> 8).astype("uint8")
        elif image.dtype not in ("uint8", "uint16"):
            raise ValueError(f"its pixels are {image.dtype}, which {encoding} cannot hold")
        height, width = image.shape[:2]
        shorter = min(height, width)
        if self.center_crop:
            top, left = (height - shorter) // 2, (width - shorter) // 2
            image = image[top : top + shorter, left : left + shorter]
            height = width = shorter
        if self.resize:
            size = width * self.resize // shorter, height * self.resize // shorter
            opencv.check_size(*size)
            smooth = self.antialias and self.resize < shorter
            image = cv2.resize(
                image, size, interpolation=cv2.INTER_AREA if smooth else cv2.INTER_LINEAR
            )
        return opencv.encode(image, encoding, self.quality).tobytes()
