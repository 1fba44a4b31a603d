"""MXNet's RecordIO format, without MXNet."""

from recio import tools
from recio._core import __version__
from recio._errors import CorruptionError
from recio._headers import IRHeader, pack, pack_img, unpack, unpack_img
from recio._reader import Reader, stream
from recio._writer import Writer

__all__ = [
    "CorruptionError",
    "IRHeader",
    "Reader",
    "Writer",
    "__version__",
    "pack",
    "pack_img",
    "stream",
    "tools",
    "unpack",
    "unpack_img",
]
