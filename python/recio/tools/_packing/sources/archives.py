"""The members of a tar or a zip, read in order and never unpacked to the disk."""

import errno
import lzma
import re
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from typing import IO, Any, NamedTuple

from recio._downloads import open_binary
from recio._files import is_url
from recio._records.encoder import RECORD_LIMIT
from recio.tools._folders import is_hidden

ZIP_STARTS = (b"PK\x03\x04", b"PK\x05\x06")
_MAX_NAME, _MAX_DEPTH, _MAX_METADATA = 4096, 100, 1 << 20
_METADATA = (b"L", b"K", b"x", b"g", b"X")  # GNU's long names, and PAX's headers
_DAMAGE = (
    *(tarfile.TarError, zipfile.BadZipFile, lzma.LZMAError, zlib.error),
    *(EOFError, NotImplementedError, RecursionError, OSError, OverflowError, ValueError),
)


class Member(NamedTuple):
    name: str
    """Without a leading `/` or `./`. It is a name only, and never becomes a path."""
    read: Callable[[], bytes]
    """A tar's works until the next is taken. It raises `BadMember` if only this member is bad."""


class BadMember(Exception):
    pass


def is_zip(path: str) -> bool:
    with open_binary(path) as file:
        return file.read(4) in ZIP_STARTS


def members(path: str) -> Iterator[Member]:
    """Those that are neither folders nor hidden: a tar's in their order, and a zip's by name."""
    entries, last = _zip_entries(path) if is_zip(path) else _tar_entries(path), None
    try:
        for name, size, problem, read in entries:
            if len(name) > _MAX_NAME or name.count("/") > _MAX_DEPTH:
                limit = f"{_MAX_NAME} characters and {_MAX_DEPTH} levels"
                raise BadMember(f"{path}, member {name[:60]}...: a name has at most {limit}")
            if size >= RECORD_LIMIT:
                problem = f"it declares {size} bytes, and a record must be under 512 MiB"
            parts = [part for part in name.split("/") if part not in ("", ".")]
            last = "/".join(parts)
            if ".." in parts:
                problem = "its name leads out of the archive"
            elif any(map(is_hidden, parts)):
                continue
            yield Member(last, partial(_read, path, last, problem, read))
    except BadMember as error:
        raise ValueError(str(error)) from None
    except _DAMAGE as error:
        raise _named(f"{path}, after member {last}" if last else path, error) from None


def _read(path: str, name: str, problem: str | None, read: Callable[[], bytes]) -> bytes:
    if problem:
        raise BadMember(problem)
    try:
        return read()
    except _DAMAGE as error:
        raise _named(f"{path}, member {name}", error) from None


def _named(place: str, error: Exception) -> Exception:
    # bz2 raises an `OSError` without a number, and a damaged offset makes `seek` fail.
    if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):
        return error
    return ValueError(f"{place}: the archive is truncated or damaged: {error}")


_Entries = Iterator[tuple[str, int, str | None, Callable[[], bytes]]]
_LINK = "it is a link or a device, and not a file. `tar -h --hard-dereference` stores files"


# A PAX header that holds only times: its size, its type, and the records in its one block.
_TIMES = re.compile(rb".{124}([0-7]{11})\0.{20}x.{355}((?:\d+ [acm]time=[-.\d]+\n)+)", re.DOTALL)


def _skip_times(file: Any) -> None:
    """WebDataset gives each member such a header, and parsing it would double the time to read."""
    ahead = file.peek(1025)
    found = _TIMES.match(ahead, 0, 1024)
    # If no header follows, `tarfile` must see that.
    if found and int(found[1], 8) == len(found[2]) and any(ahead[1024:1025]):
        file.read(1024)


class _Header(tarfile.TarInfo):
    """`tarfile` takes a truncated or damaged header for the archive's end, without a word."""

    @classmethod
    def fromtarfile(cls, tar: Any) -> Any:
        _skip_times(tar.fileobj)
        try:
            return super().fromtarfile(tar)
        except tarfile.HeaderError as error:
            if type(error).__name__ == "EOFHeaderError":
                raise
            if type(error).__name__ == "EmptyHeaderError":
                raise tarfile.ReadError("it lacks the blocks of zeros that end a tar") from None
            raise tarfile.ReadError(str(error)) from None

    def _proc_member(self, tar: Any) -> Any:
        if self.size < 0 or (self.type in _METADATA and self.size > _MAX_METADATA):
            raise tarfile.ReadError(f"a header declares {self.size} bytes, and the limit is 1 MiB")
        return super()._proc_member(tar)  # type: ignore[misc]


def _tar_entries(path: str) -> _Entries:
    with open_binary(path) as file, tarfile.open(fileobj=file, tarinfo=_Header) as tar:
        data: IO[bytes] = tar.fileobj  # type: ignore[assignment]
        while member := tar.next():
            tar.members.clear()  # type: ignore[attr-defined] # It would keep every header.
            if member.size < 0:
                raise tarfile.ReadError(f"a header declares {member.size} bytes")
            if not member.isdir():
                problem = None if member.isfile() else _LINK
                yield member.name, member.size, problem, partial(_read_tar, tar, data, member)
        # This also makes gzip compare its checksum.
        while rest := data.read(1 << 16):
            if rest.strip(b"\0"):
                raise tarfile.ReadError("data follows its end, as if two tars had been joined")


def _read_tar(tar: Any, file: IO[bytes], member: tarfile.TarInfo) -> bytes:
    if member.sparse is not None:
        file = tar.extractfile(member)
    else:
        file.seek(member.offset_data)
    data = file.read(member.size)
    if len(data) < member.size:
        raise tarfile.ReadError(f"it has {len(data)} of this member's {member.size} bytes")
    return data


def _zip_entries(path: str) -> _Entries:
    # It closes when the last `read` is dropped, so that members can be read in any order.
    archive = zipfile.ZipFile(open_binary(path) if is_url(path) else path)
    # Old programs for Windows write backslashes.
    named = [(entry.filename.replace("\\", "/"), entry) for entry in archive.infolist()]
    # This is the order in which a folder is packed.
    named.sort(key=lambda pair: (pair[0].split("/")[:-1], pair[0]))
    for name, entry in named:
        problem = "it is encrypted" if entry.flag_bits & 1 else None
        if stat.S_ISLNK(entry.external_attr >> 16):
            problem = "it is a link, and not a file"
        if not name.endswith("/"):
            name = name if entry.flag_bits & 0x800 else _as_utf8(name)
            yield name, entry.file_size, problem, partial(_read_zip, archive, entry)


def _as_utf8(name: str) -> str:
    """macOS writes UTF-8 without the flag that says so."""
    try:
        return name.encode("cp437").decode()
    except UnicodeError:
        return name


def _read_zip(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> bytes:
    with archive.open(entry) as file:
        # With a size, it never inflates more than the member declares.
        return file.read(entry.file_size + 1)
