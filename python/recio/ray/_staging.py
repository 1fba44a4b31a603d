"""A hidden folder for a job's shards, which one rename publishes."""

import errno
import glob
import os
import shutil
import uuid
from collections.abc import Sequence
from typing import Self

from recio import _core
from recio._types import StrPath


class Staging:
    def __init__(self, folder: StrPath) -> None:
        if "://" in os.fspath(folder):
            cause = "shards are published by renaming a folder, which needs a shared file system"
            raise ValueError(f"{folder}: {cause}")
        self.folder = os.path.realpath(folder)
        if os.path.ismount(self.folder) or self.folder == os.getcwd():
            cause = "a mount point or the working folder cannot be replaced. Name a folder in it"
            raise ValueError(f"{folder}: {cause}")
        if os.path.exists(self.folder) and os.listdir(self.folder):
            raise FileExistsError(errno.EEXIST, "The folder must be new or empty", self.folder)
        parent, name = os.path.split(self.folder)
        self._prefix = os.path.join(parent, f".{name}")
        self._hidden = f"{self._prefix}.{uuid.uuid4().hex}.partial"

    def __enter__(self) -> Self:
        os.makedirs(self._hidden)
        return self

    def __exit__(self, *_: object) -> None:
        shutil.rmtree(self._hidden, ignore_errors=True)

    def new_shard(self) -> str:
        """A path for one attempt at a task, since a worker that Ray gave up on may still write."""
        if not os.path.isdir(self._hidden):
            cause = "A worker does not see the driver's folder. All nodes must share it"
            raise FileNotFoundError(errno.ENOENT, cause, self._hidden)
        return os.path.join(self._hidden, f"{uuid.uuid4().hex}.rec")

    def publish(self, shards: Sequence[str]) -> list[str]:
        if not shards:
            raise ValueError(f"{self.folder}: the dataset has no rows, so nothing was written")
        whole = os.path.join(self._hidden, "whole")
        os.mkdir(whole)
        names = [f"part-{n:05}-of-{len(shards):05}.rec" for n in range(len(shards))]
        for shard, name in zip(shards, names, strict=True):
            target = os.path.join(whole, name)
            os.rename(shard, target)
            for kind in ("idx", "recx"):
                os.rename(_core.side_file(shard, kind), _core.side_file(target, kind))
        _sync(whole)
        if os.path.exists(self.folder):
            shutil.copymode(self.folder, whole)
            # Windows renames nothing over a folder, even an empty one.
            os.rmdir(self.folder)
        os.rename(whole, self.folder)
        _sync(os.path.dirname(self.folder))
        # Those of killed drivers. One that still runs would fail now, since the folder is taken.
        for other in glob.glob(f"{glob.escape(self._prefix)}.{'[0-9a-f]' * 32}.partial"):
            shutil.rmtree(other, ignore_errors=True)
        return [os.path.join(self.folder, name) for name in names]


def _sync(folder: str) -> None:
    if os.name == "nt":  # It cannot open a folder.
        return
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
