"""Writing samples with named fields."""

import contextlib
import os
import threading
from collections import deque
from collections.abc import Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, Self

from recio import _core, _files
from recio._options import integer
from recio._records.classes import CLASSES, format_classes
from recio._records.encoder import SampleEncoder, encode_pixels, snapshot
from recio._records.samples import SampleDataset
from recio._records.shard_spool import ShardSpool
from recio._types import Key, StrPath

SAMPLES_THAT_GIVE_THE_SCHEMA = 1000
_WAITING_PER_THREAD = 4
_SMALL_JPEG = 16 << 10
_FRAMING = 11


class SampleWriter:
    """Writes samples, each a dict of named fields, as a dataset or as its shards.

    A field is an image, bytes, text, a number, an array or JSON, and may be None or absent. Its
    first value gives its type, and the first 1,000 samples give the names. As with `Writer`,
    nothing changes at `path` until `close` succeeds, and threads may share the writer.

    Args:
        path: The `.rec` file, or the URL of an object in a bucket.
        schema: The types of some or all fields: "image", "bytes", "text", "json", "int", "float",
            "bool", or an array's, such as "int32 array".
        classes: The name of each class that the field `label` numbers.
        shard_size: Starts a new shard where a sample would take one past this many bytes. `a.rec`
            is then written as `a-00000-of-00003.rec` and so on, in place of all such files.
        jpeg_quality: Stores arrays and PIL images as JPEG of this quality, from 0 to 100, instead
            of as lossless PNG. Encoded images always keep their bytes.
        threads: How many threads encode and check images. The default is one for each core.
        append: Whether to add to the dataset at `path`, if there is one, instead of replacing it.
        sync: Whether `close` waits until the data is on the disk.

    Attributes:
        paths: The `.rec` files. Shards are listed once the writer has closed.

    Raises:
        BlockingIOError: Another writer has `path` open.
        OSError: The file cannot be created.
        ValueError: An option is invalid, or `schema` does not fit the dataset to append to.
    """

    __module__ = "recio"

    def __init__(
        self,
        path: StrPath,
        *,
        schema: Mapping[str, str] | None = None,
        classes: Sequence[str] | None = None,
        shard_size: int | None = None,
        jpeg_quality: int | None = None,
        threads: int | None = None,
        append: bool = False,
        sync: bool = True,
    ) -> None:
        if append and shard_size is not None:
            raise ValueError("append adds to one file, so it does not go with shard_size")
        if isinstance(classes, str) or not all(isinstance(name, str) for name in classes or ()):
            raise ValueError("classes is a list of names")
        self._path, self._sync = os.fspath(path), sync
        self._classes = None if classes is None else format_classes(list(classes))
        self._shard_size = None if shard_size is None else integer("shard_size", shard_size, 1)
        self._quality = jpeg_quality
        if jpeg_quality is not None:
            integer("jpeg_quality", jpeg_quality, 0, 100)
        self._threads = _core.cores() if threads is None else integer("threads", threads, 1)
        self._pool = ThreadPoolExecutor(self._threads)
        self._waiting: deque[tuple[Key, Future[tuple[bytes, bytes]]]] = deque()
        self._lock, self._keys = threading.Lock(), _core.samples.KeyBook()
        self._failure: BaseException | None = None
        self.paths = [self._path] if shard_size is None else []
        self._spool = None if shard_size is None else ShardSpool(self._path)
        try:
            self._writer = (
                self._spool.next_writer() if self._spool else _core.Writer(path, append, sync=sync)
            )
        except BaseException:
            if self._spool:
                self._spool.discard()
            raise
        try:
            if self._classes is not None and not self._spool:
                self._writer._write_side_file(CLASSES, self._classes)
            if append and _files.exists(path):
                schema = self._continue(schema or {})
            self._encoder = SampleEncoder(schema, SAMPLES_THAT_GIVE_THE_SCHEMA, _checked)
        except BaseException:
            self.discard()
            raise

    def _continue(self, declared: Mapping[str, str]) -> dict[str, str]:
        old = SampleDataset(self._path)
        for key in old.reader.keys:
            self._keys.add(key)
        stored = {name: kind for name, kind in old.schema.items() if kind != "none"}
        for name, kind in stored.items():
            if " or " in kind or declared.get(name, kind) != kind:
                cause = f"the field {name!r} is {kind} there, so these samples cannot be appended"
                raise ValueError(f"{self._path}: {cause}")
        return {**stored, **declared}

    @property
    def schema(self) -> dict[str, str]:
        """The type of each field that was declared or has had a value."""
        return self._encoder.schema

    def write(self, sample: Mapping[str, Any], key: Key | None = None) -> None:
        """Adds a sample. Its values are copied, so the caller may reuse them.

        An image is encoded bytes, a path, a PIL image or an RGB array. The field `image` is one,
        as is any PIL image or `pathlib.Path`. A dict, list or tuple is stored as JSON.

        Args:
            sample: The fields by name.
            key: An `int` or a `str`. The default is the next integer, from 0.

        Raises:
            ValueError: The sample breaks the schema, an image is bad, the key is taken, or the
                writer is closed. The message names the field and the key, and only that sample is
                left out. Damage deep inside a JPEG may be raised by a later call, or by `close`.
            OSError: An image's file cannot be read, or the write failed.
        """
        with self._lock:
            try:
                key = self._keys.check(key)
                draft = self._encoder.draft(sample, key)
                done = None if self._waiting else _finish_if_quick(draft, key)
            except ValueError as error:
                raise ValueError(f"{self._path}: {error}") from None
            if done is not None:
                self._put(key, *done)
                self._keys.add(key)
                return
            self._require_open()
            self._waiting.append((key, self._pool.submit(_finish, draft, self._quality)))
            self._keys.add(key)
            self._drain(_WAITING_PER_THREAD * self._threads)

    def _require_open(self) -> None:
        if self._failure is not None:
            raise self._failure
        self._writer.tell()

    def _drain(self, may_wait: int) -> None:
        while self._waiting and (len(self._waiting) > may_wait or self._waiting[0][1].done()):
            key, job = self._waiting[0]
            # Ctrl-C during the wait leaves the sample in its place.
            error = job.exception()
            self._waiting.popleft()
            if isinstance(error, ValueError):
                raise ValueError(f"{self._path}: {_left_out(key, error)}")
            self._put(key, *job.result())

    def _put(self, key: Key, record: bytes, entry_points: bytes) -> None:
        if self._spool and self._shard_size:
            self._require_open()
            used = self._writer.tell()
            if used and used + _FRAMING + len(record) > self._shard_size:
                try:
                    self._writer.close()
                    self._writer = self._spool.next_writer()
                except BaseException as failure:
                    self._failure = failure
                    raise
        self._writer._write_attached(record, key, entry_points)

    def close(self) -> None:
        """Puts all the new files in place of the old ones. A second call does nothing.

        Raises:
            ValueError: One of the last images is damaged. The writer stays open, so that another
                call publishes the other samples. The end of a `with` block discards them instead.
            OSError: This or an earlier write failed.
        """
        with self._lock:
            if self._failure is None and self._writer.closed:
                return
            self._drain(0)
            try:
                self._require_open()
                self._writer.close()
                if self._spool:
                    self.paths = self._spool.publish(self._classes, self._sync)
            finally:
                self._release()

    def discard(self) -> None:
        """Closes the writer, drops what it wrote and leaves the old dataset in place."""
        with self._lock:
            self._release()

    def _release(self) -> None:
        with contextlib.ExitStack() as stack:
            if self._spool:
                stack.callback(self._spool.discard)
            stack.callback(self._writer.discard)
            self._failure = None
            self._waiting.clear()
            self._pool.shutdown(cancel_futures=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        try:
            if kind is None:
                self.close()
        finally:
            self.discard()


def _checked(image: Any) -> Any:
    """Finds at once what is cheap to find, such as a truncated file."""
    copy = snapshot(image)
    try:
        if isinstance(copy, bytes) and _core.images.inspect_image(copy, False) is None:
            raise ValueError(f"it starts with {copy[:12]!r}, and is no image that recio can read")
    except ValueError as error:
        is_path = isinstance(image, str | os.PathLike)
        raise ValueError(f"{os.fspath(image)}: {error}" if is_path else str(error)) from None
    return copy


def _finish_if_quick(draft: _core.samples.Draft, key: Key) -> tuple[bytes, bytes] | None:
    """Handing a sample to a thread takes longer than checking a small JPEG, or copying a PNG."""
    for _, image in draft.images:
        if not isinstance(image, bytes) or (image[:1] == b"\xff" and len(image) > _SMALL_JPEG):
            return None
    try:
        return _finish(draft, None)
    except ValueError as error:
        raise ValueError(_left_out(key, error)) from None


def _left_out(key: Key, cause: ValueError) -> str:
    return f"the sample with key {key!r} is left out: {cause}"


def _finish(draft: _core.samples.Draft, quality: int | None) -> tuple[bytes, bytes]:
    """The record, and the entry points of its own image."""
    images, entry_points = [], b""
    for number, (name, image) in enumerate(draft.images):
        try:
            images.append(image if isinstance(image, bytes) else encode_pixels(image, quality))
            is_jpeg = images[-1].startswith(b"\xff")
            found = _core.images.inspect_image(images[-1], True) if is_jpeg else None
        except ValueError as error:
            raise ValueError(f"field {name!r}: {error}") from None
        if found and number == draft.main:
            entry_points = found[2]
    return draft.record(images), entry_points
