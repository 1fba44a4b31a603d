"""Writing records."""

import os
import warnings
from typing import NoReturn, Self

from recio import _core
from recio._types import StrPath


class Writer(_core.Writer):
    """Writes a `.rec`, its `.idx` and, with `checksums`, a `.recx`.

    Nothing changes at `path` until `close` succeeds. An exception that leaves the `with` block, or
    a kill, leaves the old dataset in place. With `sync`, the data is on the disk when `close`
    returns.
    """

    __module__ = "recio"

    def __init__(
        self, path: StrPath, append: bool = False, checksums: bool = True, sync: bool = True
    ) -> None:
        self.path = os.fspath(path)
        if not isinstance(append, int):
            raise TypeError(f"append is True or False, not {append!r}")
        self._open(path, bool(append), bool(checksums), bool(sync))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is None:
            self.close()
        else:
            self.discard()

    def __del__(self) -> None:
        if not self.closed:
            self.discard()
            message = f"{self.path} was not written, because its Writer was never closed"
            warnings.warn(message, RuntimeWarning, stacklevel=1, source=self)

    def __reduce__(self) -> NoReturn:
        raise TypeError("a Writer cannot be pickled: give each process a file of its own")
