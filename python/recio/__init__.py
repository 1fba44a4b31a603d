"""MXNet's RecordIO format, without MXNet."""

from recio import tools
from recio._boxes import Boxes, unpack_boxes
from recio._core import Writer, __version__
from recio._dataset import ImageDataset
from recio._errors import CorruptionError
from recio._headers import IRHeader, pack, pack_img, unpack, unpack_img
from recio._loader import Batch, ImageLoader
from recio._reader import Reader, stream

__all__ = [
    "Batch",
    "Boxes",
    "CorruptionError",
    "IRHeader",
    "ImageDataset",
    "ImageLoader",
    "Reader",
    "Writer",
    "__version__",
    "pack",
    "pack_img",
    "stream",
    "tools",
    "unpack",
    "unpack_boxes",
    "unpack_img",
]
