"""The commands of the command line, from Python."""

from recio.tools._pack import pack
from recio.tools._packer import BadFile, PackResult

__all__ = ["BadFile", "PackResult", "pack"]
