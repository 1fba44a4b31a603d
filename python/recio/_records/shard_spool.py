"""Shards that wait on the disk, because their names must say how many there are."""

import os
import shutil
import tempfile
from array import array
from contextlib import ExitStack

from recio import _core, _files
from recio._records.classes import CLASSES
from recio._records.reader import Reader
from recio._records.shards import existing_shards, shard_path


class ShardSpool:
    """A writer is bound to its name from the start, so `publish` copies each shard to its own."""

    def __init__(self, path: str) -> None:
        path = _files.absolute(path)
        self._stem, self._suffix = os.path.splitext(path)
        self._waiting: list[str] = []
        self._is_kept = False
        with ExitStack() as stack:
            # This is never published. It finds a bad path now, and keeps a second writer out.
            stack.callback(_core.Writer(path).discard)
            if _files.is_url(path):
                _core.require_removable(path)
                self._folder = tempfile.mkdtemp(prefix="recio-shards-")
            else:
                folder, name = os.path.split(path)
                self._folder = os.path.join(folder, f".{name}.shards")
                shutil.rmtree(self._folder, ignore_errors=True)  # That of a killed writer.
                os.mkdir(self._folder)
            stack.callback(self._remove)
            self.discard = stack.pop_all().close

    def _remove(self) -> None:
        if not self._is_kept:
            shutil.rmtree(self._folder, ignore_errors=True)

    def next_writer(self) -> _core.Writer:
        self._waiting.append(os.path.join(self._folder, f"{len(self._waiting)}.rec"))
        return _core.Writer(self._waiting[-1], sync=False)

    def publish(self, classes: bytes | None, sync: bool) -> list[str]:
        count = len(self._waiting)
        paths = [shard_path(self._stem, number, count, self._suffix) for number in range(count)]
        _files.make_room_for_datasets(count)
        sealed = []
        with ExitStack() as stack:
            # What a bucket may fail at comes first, while every shard is still here.
            self._is_kept, writers = True, []
            with _files.keeping_on_failure(self._folder, self._waiting):
                outdated = self._outdated(paths)
                for path in paths:
                    writers.append(_core.Writer(path, sync=sync))
                    stack.callback(writers[-1].discard)
            self._is_kept = False
            for waiting, writer in zip(self._waiting, writers, strict=True):
                with writer:
                    _copy(waiting, writer)
                    if classes is not None:
                        writer._write_side_file(CLASSES, classes)
                    sealed.append(writer._seal())
                    stack.callback(sealed[-1].discard)
                os.remove(waiting)
            _core.publish(sealed, outdated)
        return paths

    def _outdated(self, paths: list[str]) -> list[str]:
        """The shards of an earlier run with another count, which a glob would mix with these."""
        old = set(existing_shards(self._stem + self._suffix)) - set(paths)
        files = (file for rec in sorted(old) for file in (rec, *_core.side_files(rec)))
        return list(filter(_files.exists, files))


def _copy(path: str, writer: _core.Writer) -> None:
    [file] = Reader(path)._files
    _core.tools.copy(file, array("I", range(len(file))), writer, {}, lambda _: None)
