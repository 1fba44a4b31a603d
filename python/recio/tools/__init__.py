"""The commands of the command line, from Python."""

from typing import TYPE_CHECKING

from recio._lazy import on_first_use

if TYPE_CHECKING:
    from recio.tools._convert import convert
    from recio.tools._copying import CopyResult
    from recio.tools._extract import ExtractResult, extract
    from recio.tools._index import IndexResult, index
    from recio.tools._info import Info, Row, info, ls
    from recio.tools._merge import merge
    from recio.tools._pack import pack
    from recio.tools._packer import BadFile, PackResult
    from recio.tools._repair import LostRange, RepairResult, repair
    from recio.tools._show import ShowResult, show
    from recio.tools._split import shuffle, split
    from recio.tools._verify import Problem, VerifyResult, verify
else:
    __getattr__ = on_first_use(
        __name__,
        {
            "._convert": "convert",
            "._copying": "CopyResult",
            "._extract": "ExtractResult extract",
            "._index": "IndexResult index",
            "._info": "Info Row info ls",
            "._merge": "merge",
            "._pack": "pack",
            "._packer": "BadFile PackResult",
            "._repair": "LostRange RepairResult repair",
            "._show": "ShowResult show",
            "._split": "shuffle split",
            "._verify": "Problem VerifyResult verify",
        },
    )

__all__ = [
    "BadFile",
    "CopyResult",
    "ExtractResult",
    "IndexResult",
    "Info",
    "LostRange",
    "PackResult",
    "Problem",
    "RepairResult",
    "Row",
    "ShowResult",
    "VerifyResult",
    "convert",
    "extract",
    "index",
    "info",
    "ls",
    "merge",
    "pack",
    "repair",
    "show",
    "shuffle",
    "split",
    "verify",
]


def __dir__() -> list[str]:
    return __all__
