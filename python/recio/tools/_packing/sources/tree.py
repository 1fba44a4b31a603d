"""A folder or an archive, for sources whose files refer to each other. Names have `/` in them."""

import os
import posixpath
from collections.abc import Iterable, Iterator

from recio._records.encoder import RECORD_LIMIT
from recio.tools._folders import list_folder, walk
from recio.tools._packing.sources.archives import BadMember, Member


class Folder:
    def __init__(self, path: str) -> None:
        self.path = path
        self._listed: dict[str, tuple[list[str], list[str]]] = {}

    def place(self, name: str) -> str:
        """For messages."""
        return os.path.join(self.path, name) if name else self.path or "."

    def entries(self, folder: str) -> tuple[list[str], list[str]]:
        """The names of its files and of its folders. One that does not exist has none."""
        if folder not in self._listed:
            place = self.place(folder)
            self._listed[folder] = list_folder(place) if os.path.isdir(place) else ([], [])
        return self._listed[folder]

    def files(self, folder: str) -> Iterator[str]:
        """At any depth, and named from `folder` on."""
        if os.path.isdir(self.place(folder)):
            for inside, names in walk(self.place(folder)):
                yield from (inside + name for name in names)

    def has(self, name: str) -> bool:
        return os.path.isfile(self.place(name))

    def content(self, name: str) -> str | bytes:
        """A file's path, which a worker can read later, or a member's bytes."""
        return os.path.abspath(self.place(name))

    def read(self, name: str, limit: int = RECORD_LIMIT) -> bytes:
        return read_file(self.place(name), limit)


class Archive(Folder):
    def __init__(self, path: str, members: Iterable[Member]) -> None:
        """The members must be readable in any order, as a zip's are."""
        super().__init__(path)
        self._members = dict(members)
        for name in self._members:
            folder, _, last = name.rpartition("/")
            self._add_folder(folder)[0].append(last)

    def _add_folder(self, folder: str) -> tuple[list[str], list[str]]:
        if folder not in self._listed:
            self._listed[folder] = [], []
            if folder:
                above, _, last = folder.rpartition("/")
                self._add_folder(above)[1].append(last)
        return self._listed[folder]

    def place(self, name: str) -> str:
        return f"{self.path}, member {name}" if name else self.path

    def entries(self, folder: str) -> tuple[list[str], list[str]]:
        return self._listed.get(folder, ([], []))

    def files(self, folder: str) -> Iterator[str]:
        names, folders = self.entries(folder)
        yield from names
        for inside in folders:
            yield from (f"{inside}/{name}" for name in self.files(join(folder, inside)))

    def has(self, name: str) -> bool:
        return name in self._members

    def content(self, name: str) -> bytes:
        return self.read(name)

    def read(self, name: str, limit: int = RECORD_LIMIT) -> bytes:
        if name not in self._members:
            raise BadMember("the zip has no such member")
        if len(data := self._members[name]()) >= limit:
            raise _too_large(limit)
        return data


def read_file(path: str, limit: int = RECORD_LIMIT) -> bytes:
    # Checked first, because opening a named pipe would block.
    if not os.path.isfile(path):
        raise BadMember("it is missing, or not a regular file")
    if os.path.getsize(path) >= limit:
        raise _too_large(limit)
    with open(path, "rb", buffering=0) as file:
        return file.readall()


def _too_large(limit: int) -> BadMember:
    return BadMember(f"such a file must be under {limit >> 20:,} MiB")


def read_whole(tree: Folder, name: str, limit: int) -> bytes:
    """Reads a file that the whole source depends on."""
    try:
        return tree.read(name, limit)
    except BadMember as error:
        raise ValueError(f"{tree.place(name)}: {error}") from None


def join(*names: str) -> str:
    """The top of the tree is ""."""
    joined = posixpath.normpath(posixpath.join(*names))
    return "" if joined == "." else joined


def stem(name: str) -> str:
    return posixpath.splitext(name)[0]
