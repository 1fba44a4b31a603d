"""A file that a command looks into or copies from, and what kind of file it is."""

import os
from array import array
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from recio import _core
from recio._errors import CorruptionError
from recio._records.classes import class_names
from recio._records.headers import unpack
from recio._records.samples import Field, census
from recio._types import Key, StrPath
from recio.tools._order import spread
from recio.tools._progress import progress_bar

IMAGES, FACES, DETECTION, SAMPLES = "images", "face set", "detection set", "samples"
PROTOBUF, ARRAYS, RAW = "SageMaker protobuf", "named arrays", "raw records"
_RECORDS_TO_TELL_THE_KIND = 100


class InputFile:
    """With `intact_start`, it has only the records before the first damage, and no keys."""

    def __init__(
        self,
        path: StrPath,
        index: StrPath | None = None,
        concatenate_parts: bool = False,
        *,
        intact_start: bool = False,
    ) -> None:
        self.path, self.index = os.fspath(path), index
        if intact_start:
            self.file = _core.tools.open_intact_start(path, concatenate_parts)
        else:
            self.file = _core.RecordFile(path, index, True, concatenate_parts)
        self.records = _core.Records()
        self.records._attach([self.file], None)
        self.has_keys = _core.tools.has_keys(self.file)
        self.extras: list[int] = []
        """The positions of a face set's key 0 and identity records."""
        self.sample = self.summary(spread(range(len(self.records)), _RECORDS_TO_TELL_THE_KIND))
        self.kind = self._kind()
        self.notes: list[str] = []

    def find(self, key: Key) -> int | None:
        return self.records._position(key)

    def row(self, position: int) -> tuple[Key | None, int, int, list[float], str | None]:
        """A record's key, offset, size, labels and image format."""
        return _core.tools.row(self.file, position)

    def positions_without(self, excluded: Sequence[int]) -> memoryview:
        """Those of every other record, but in a face set only of the images."""
        excluded = sorted([*self.extras, *excluded])
        return memoryview(_core.tools.positions_without(len(self.records), excluded)).cast("I")

    def check_end(self) -> None:
        """Raises if the `.rec` is truncated."""
        unlisted = _core.tools.check_end(self.file)
        if unlisted and self.kind != ARRAYS and self.index is None:
            self.notes.append(
                f"{self.path} has {unlisted:,} bytes after the last record that its .idx lists. "
                "`recio verify` counts the records left out"
            )

    def _kind(self) -> str:
        seen, images = self.sample, sum(self.sample["formats"].values())
        if _core.tools.is_array_store(self.file):
            return ARRAYS
        if 2 * seen["samples"] >= seen["records"] > 2 * images:
            return SAMPLES
        if not images:
            return PROTOBUF if 0 < seen["records"] == seen["protobufs"] else RAW
        if max(seen["label_counts"], default=0) > 2:
            if self._images.is_detection_set():
                return DETECTION
        elif (extras := _core.tools.face_set_extras(self.file)) is not None:
            self.extras = extras
            return FACES
        return IMAGES if 2 * images >= seen["records"] else RAW

    @property
    def has_images(self) -> bool:
        return self.kind in (IMAGES, FACES, DETECTION)

    @property
    def has_fields(self) -> bool:
        return self.sample["samples"] > 0 and not self.extras

    @property
    def has_masks(self) -> bool:
        return any(name == "mask" and values for name, _, values in self.sample["fields"])

    def targets(self, position: int, kind: str) -> Any:
        """An image's "boxes" or its "mask", as they fit the upright image."""
        try:
            return _core.images.targets_of(self.records[position], kind)
        except ValueError as error:
            raise ValueError(f"{self.path}, position {position}: {error}") from None

    @cached_property
    def _images(self) -> _core.images.Images:
        return _core.images.Images(self.records)

    def fields(self, index: int) -> list[tuple[Field, Any]]:
        """Those of a sample, with their values. Images stay encoded."""
        values = _core.samples.Decoder(None, False).get(self._images, index)
        return [(field, values[field.name]) for field in census(self._images, [index])]

    def image(self, position: int) -> memoryview:
        """The encoded image of a record, without any fields after it."""
        record = self.records[position]
        return unpack(memoryview(record))[1][: _core.samples.image_len(record)]

    @property
    def may_be_faces(self) -> bool:
        """Whether it has a face set's `[identity, aligned]` labels, but no identity records."""
        has_pairs = self.sample["label_counts"] == [2] and not self.sample["fractional_labels"]
        return has_pairs and self.has_images and not self.extras and not self.has_fields

    @cached_property
    def positions(self) -> memoryview:
        """Of every record, but in a face set only of the images."""
        return self.positions_without([])

    @cached_property
    def names(self) -> list[str] | None:
        return class_names(self.path)

    def summary(self, positions: Sequence[int], progress: bool = False) -> dict[str, Any]:
        with progress_bar(len(positions), " records", progress) as advance:
            return _core.tools.summarise(self.file, packed(positions), advance)

    def classes_in(self, summary: dict[str, Any]) -> set[int] | None:
        """None unless the labels are classes."""
        if self.kind == DETECTION:
            return set(summary["box_classes"])
        is_one_class = summary["label_counts"] == [1] and not summary["fractional_labels"]
        has_classes = self.kind == FACES or (self.kind in (IMAGES, SAMPLES) and is_one_class)
        return set(summary["classes"]) if has_classes else None

    def class_of(self, labels: Sequence[float]) -> int | None:
        return _core.tools.class_of(labels, self.kind == FACES)

    def name_of(self, number: int | None) -> str | None:
        names = self.names or []
        return str(names[number]) if number is not None and 0 <= number < len(names) else None

    def require_images(self) -> None:
        if not self.has_images:
            raise ValueError(f"{self.path} holds {self.kind}, not images")


def open_readable(
    path: StrPath, index: StrPath | None, concatenate_parts: bool = False
) -> tuple[InputFile, CorruptionError | None]:
    """The file, or if damage keeps it from opening, the records before that, without keys."""
    try:
        return InputFile(path, index, concatenate_parts), None
    except CorruptionError as damage:
        return open_before(damage, path, index, concatenate_parts)


def open_before(
    damage: CorruptionError, path: StrPath, index: StrPath | None, concatenate_parts: bool = False
) -> tuple[InputFile, CorruptionError]:
    """The records before the first damage, and that damage: a sample may have met a later one."""
    if index is not None:
        raise damage  # The start of the file is not the subset that was asked for.
    start = InputFile(path, None, concatenate_parts, intact_start=True)
    if not len(start.records) and damage.key is None and damage.offset == 0:
        cause = (
            "it does not start with an intact record, so it is not a RecordIO file, or its start "
            "is damaged. `recio verify` looks for records further on"
        )
        raise CorruptionError(f"{start.path}: {cause}", start.path, offset=0)
    if damage.key is not None:
        try:
            # It reads the same lines, but without a look at the kind, which would fail again.
            file = _core.RecordFile(path, None, True, concatenate_parts)
            _core.tools.summarise(file, packed(range(len(file))), lambda _: None)
        except CorruptionError as first:
            return start, first
    return start, damage


def packed(positions: Sequence[int]) -> Any:
    """As a buffer of `u32`."""
    return positions if isinstance(positions, memoryview | array) else array("I", positions)
