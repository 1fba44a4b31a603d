"""Where a command may write, and how its datasets appear: all together, or not at all."""

import contextlib
import errno
import glob
import os
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from typing import Self

from recio import _core, _files
from recio._core import Writer
from recio._records.classes import CLASSES, format_classes
from recio._records.shards import existing_shards, shard_path, shards_glob
from recio._types import StrPath
from recio.tools._folders import extension
from recio.tools._lists import Item, format_lines

_LINES_AT_ONCE = 4096


class Staged(contextlib.ExitStack):
    """Datasets that stay hidden until `publish`, which also removes the `outdated` files."""

    def __init__(self, outdated: Sequence[str] = ()) -> None:
        super().__init__()
        self.outdated = outdated
        self._sealed: list[_core.Sealed] = []

    def __enter__(self) -> Self:
        return self

    @contextlib.contextmanager
    def writer(self, path: str, sync: bool = True) -> Iterator[Writer]:
        _files.make_folder_for(path)
        with Writer(path, sync=sync) as writer:
            yield writer
            self._sealed.append(writer._seal())
            self.callback(self._sealed[-1].discard)

    def publish(self) -> None:
        _core.publish(self._sealed, self.outdated)


class Outputs(Staged):
    """Datasets that replace other files only with `force`, and never replace an input.

    `outs` maps each name that the user gave to its files: several, if it is sharded. The inputs
    are the datasets `recs`, and `texts` such as lists, indexes and class names.
    """

    def __init__(
        self,
        outs: dict[str, list[str]],
        recs: Sequence[str],
        force: bool,
        texts: Sequence[StrPath | None] = (),
    ) -> None:
        self.paths = [path for paths in outs.values() for path in paths]
        self._texts = [os.fspath(text) for text in texts if text is not None]
        owners = {file: rec for rec in recs for file in _own_files(rec)}
        for path in self.paths:
            check_name(path)
            for file in _own_files(path):
                if owner := owners.get(file):
                    raise ValueError(f"the output {path} would share files with {owner}")
                if is_input(file, self._texts):
                    raise ValueError(f"{file} is an input, and the output {path} would replace it")
                owners[file] = path
        inputs = [*recs, *self._texts]
        outdated = [old for out in outs for old in _outdated(out, outs[out], inputs, force)]
        if shared := [old for old in outdated if os.path.realpath(old) in owners]:
            raise ValueError(f"{shared[0]} is in the way of the output, and is needed")
        if len(self.paths) + len(outdated) > 1 and _files.is_url(self.paths[0]):
            _core.require_removable(self.paths[0])
        super().__init__(outdated)

    def describe(
        self, writer: Writer, path: str, names: list[str] | None, items: Sequence[Item] | None
    ) -> None:
        """Replaces or removes a dataset's class names and list, unless those files are inputs."""
        self.describe_classes(writer, path, names)
        if not self.may_write_list(path):
            return
        if items is None:
            writer._remove_side_file("lst")
        else:
            for start in range(0, len(items) + 1, _LINES_AT_ONCE):
                writer._write_side_file("lst", format_lines(items[start : start + _LINES_AT_ONCE]))

    def describe_classes(self, writer: Writer, path: str, names: list[str] | None) -> None:
        if self.is_input(beside := _core.side_file(path, CLASSES)):
            writer._write_side_file(CLASSES, _files.read(beside))
        elif names is None:
            writer._remove_side_file(CLASSES)
        else:
            writer._write_side_file(CLASSES, format_classes(names))

    def may_write_list(self, path: str) -> bool:
        return not self.is_input(_core.side_file(path, "lst"))

    def is_input(self, path: str) -> bool:
        return is_input(path, self._texts)


def check_name(out: str) -> None:
    if extension(_files.absolute(out)) != ".rec":
        raise ValueError(f"{out}: the output's name must end in .rec")


def already_exists(path: StrPath) -> FileExistsError:
    return FileExistsError(errno.EEXIST, "It exists; --force replaces it", str(path))


def is_input(path: StrPath, inputs: Sequence[str]) -> bool:
    return any(_files.same(path, other) for other in inputs)


def shard_paths(out: str, shards: int) -> list[str]:
    _files.make_room_for_datasets(shards)
    stem, suffix = os.path.splitext(out)
    return [shard_path(stem, n, shards, suffix) for n in range(shards)] if shards > 1 else [out]


def _stopped_runs(out: str) -> set[str]:
    """`out` or its shards, where a killed run has left hidden files."""
    name = os.path.basename(out)
    folder = out.removesuffix(name)
    hidden = _files.matches(glob.escape(f"{folder}.{os.path.splitext(name)[0]}") + "*")
    owners = filter(None, (_core.leftover_owner(os.path.basename(path)) for path in hidden))
    shards = shards_glob(name)
    return {folder + owner for owner in owners if owner == name or fnmatchcase(owner, shards)}


def _outdated(out: str, paths: Sequence[str], inputs: Sequence[str], force: bool) -> list[str]:
    """The files of an earlier run with other shards, which a glob would mix with `paths`."""
    stopped = _stopped_runs(out)
    current = set(paths)
    outdated = []
    for rec in dict.fromkeys([*paths, out, *existing_shards(out), *stopped]):
        if is_input(rec, inputs):
            raise ValueError(f"{rec} is an input, so it cannot be the output")
        if rec not in current and rec not in stopped and not _files.exists(rec):
            continue
        sides = _core.side_files(rec)
        if rec not in current and sides[0] != os.path.splitext(rec)[0] + ".idx":
            sides = []  # They belong to the target of a link.
        for path in (rec, *sides):
            if not is_input(path, inputs):
                if not force and _files.exists(path):
                    raise already_exists(path)
                if rec not in current:
                    outdated.append(path)
    return outdated


def _own_files(rec: StrPath) -> set[str]:
    """Even those that do not exist: a new `.idx` there would be taken for this file's."""
    files: list[StrPath] = [rec, _core.side_file(rec, "idx"), _core.side_file(rec, "recx")]
    return set(map(os.path.realpath, files))
