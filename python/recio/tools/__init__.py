"""The commands of the command line, from Python."""

from recio.tools._index import IndexResult, index
from recio.tools._pack import pack
from recio.tools._packer import BadFile, PackResult
from recio.tools._verify import Problem, VerifyResult, verify

__all__ = [
    "BadFile",
    "IndexResult",
    "PackResult",
    "Problem",
    "VerifyResult",
    "index",
    "pack",
    "verify",
]
