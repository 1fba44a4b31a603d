"""`recio info`."""

import os
from collections import Counter
from operator import itemgetter
from typing import NamedTuple

from recio import _core, _files
from recio._errors import CorruptionError
from recio._records.classes import plain
from recio._types import StrPath
from recio.tools._input import ARRAYS, DETECTION, FACES, InputFile, open_before
from recio.tools._order import spread
from recio.tools._stores import is_other_store, open_table
from recio.tools._verification.kind import VERIFICATION, is_verification_file

# Each costs a seek on a cold disk.
_SAMPLE = 2_000


class Info(NamedTuple):
    """What `info` found out about a file.

    Attributes:
        path: The file.
        kind: One of "images", "face set", "detection set", "SageMaker protobuf", "named arrays",
            "verification pairs", "raw records", and "samples" if most samples have no image.
        bytes: The size of the file.
        records: The number of records. It is 0 for a file that is not RecordIO.
        images: How many of them are images, or None if the file holds no images.
        classes: The number of classes, or None if the labels are not classes.
        class_names: The name of each class, or None if they have none.
        examined: How many records were read to find `sizes`, `formats` and `labels`.
        sizes: The least, mean and greatest length of those records, in bytes.
        formats: How many of those records have each image format, such as "jpg".
        labels: The fewest and the most labels that an image has, or None without images.
        classes_are_exact: False if `classes` counts only the classes in a sample.
        side_files: The index, checksums, list, class names and `property` file that exist.
        damage: The first damage that was met, or None. Only `verify` looks everywhere.
        notes: What else is worth knowing, such as that the index is missing.
        columns: The shape and dtype of each named array, or None for other kinds of file.
        smallest_class: The number of the class with the fewest images, and how many it has. It is
            None unless every image was examined, and each has one class.
        largest_class: The same for the class with the most images.
        widths: The least and the greatest width of the examined images as they are stored, before
            any EXIF rotation, or None if there are no images in records.
        heights: The same for their heights.
        fields: The type of each field, and how many of the examined samples have a value for it,
            or None if there are no samples.
    """

    path: str
    kind: str
    bytes: int
    records: int
    images: int | None
    classes: int | None
    class_names: list[str] | None
    examined: int
    sizes: tuple[int, int, int]
    formats: dict[str, int]
    labels: tuple[int, int] | None
    classes_are_exact: bool
    side_files: list[str]
    damage: str | None
    notes: list[str]
    columns: dict[str, tuple[tuple[int, ...], str]] | None
    smallest_class: tuple[int, int] | None = None
    largest_class: tuple[int, int] | None = None
    widths: tuple[int, int] | None = None
    heights: tuple[int, int] | None = None
    fields: dict[str, tuple[str, int]] | None = None


def info(
    path: StrPath, *, index: StrPath | None = None, full: bool = False, progress: bool = True
) -> Info:
    """Says what a file holds. Of a large dataset, it examines a sample.

    Args:
        path: A `.rec`, a face verification `.bin`, or an `.h5`, `.hdf5`, `.npz` or `.safetensors`
            file.
        index: A `.idx` that lists the records to use, instead of the one beside the `.rec`.
        full: Whether to examine every record.
        progress: Whether to show a progress bar on a terminal.

    Returns:
        A description. If the file is damaged, it covers the intact start, and names the damage.

    Raises:
        CorruptionError: The file is of another kind, such as a zip or a pickle, or it does not
            start with an intact record.
        ValueError: A file of named arrays, or a `.bin`, holds something that recio does not read.
    """
    path = os.fspath(path)
    if is_verification_file(path):
        return _describe_pairs(path)
    if is_other_store(path):
        blank, (columns, fault) = _without_records(path, ARRAYS), _columns(path)
        return blank._replace(damage=fault, columns=columns)
    try:
        source = InputFile(path, index)
        source.check_end()
        return _describe(source, full, progress, None)
    except CorruptionError as met:
        source, damage = open_before(met, path, index)
        return _describe(source, full, progress, str(damage))


def _describe(source: InputFile, full: bool, progress: bool, damage: str | None) -> Info:
    path, positions = source.path, source.positions
    seen = source.summary(positions if full else spread(positions, _SAMPLE), progress)
    is_exact = seen["records"] == len(positions)
    found = source.classes_in(seen)
    stated = len(source.names or ())
    has_key_0 = source.extras and source.has_keys and source.find(0) is not None
    if has_key_0 and not is_exact:
        stated = stated or len(source.extras) - 1
    classes = stated or (None if found is None else len(found))
    sides = [*_core.side_files(path), os.path.join(os.path.dirname(path), "property")]
    notes = list(source.notes)
    if damage:
        notes.append("these figures ignore the index, and stop at the first damaged frame, if any")
    elif not source.has_keys and source.kind != ARRAYS:
        notes.append("it has no index, so its keys are unknown. `recio index` builds one")
    if source.kind == FACES and is_exact and found:
        declared = _core.tools.declared_identities(source.file)
        if declared not in (None, max(found) + 1):
            notes.append(
                f"the property file says {declared} identities, but the highest here is "
                f"{max(found)}. The set is incomplete, or that file is another set's"
            )
    columns = None
    if source.kind == ARRAYS and not damage:
        columns, damage = _columns(path)
    least, total, greatest = seen["sizes"]
    counts = seen["label_counts"] if source.has_images else ()
    smallest = largest = None
    if found and is_exact and source.kind != DETECTION:
        sizes = dict.fromkeys(range(len(source.names or ())), 0) | seen["classes"]
        smallest, largest = (pick(sizes.items(), key=itemgetter(1)) for pick in (min, max))
    widths, heights = (source.has_images and seen["pixels"]) or (None, None)
    return Info(
        path,
        source.kind,
        _files.size(path),
        len(source.records),
        len(positions) if source.has_images else None,
        classes,
        plain(source.names),
        seen["records"],
        (least, round(total / max(seen["records"], 1)), greatest),
        seen["formats"],
        (min(counts), max(counts)) if counts else None,
        is_exact or bool(stated),
        list(filter(_files.exists, sides)),
        damage,
        notes,
        columns,
        smallest,
        largest,
        widths,
        heights,
        {name: (kind, values) for name, kind, values in seen["fields"]} or None,
    )


def _describe_pairs(path: str) -> Info:
    from recio.tools._verification.reading import read_pairs

    images, are_same = read_pairs(path)
    sizes = list(map(len, images))
    formats = Counter(filter(None, map(_format_of, images)))
    note = f"{sum(are_same):,} of its {len(are_same):,} pairs show one person"
    return _without_records(path, VERIFICATION)._replace(
        images=len(images),
        examined=len(images),
        sizes=(min(sizes), round(sum(sizes) / len(sizes)), max(sizes)),
        formats=dict(formats),
        notes=[f"{note}. `recio pack` turns it into a .rec"],
    )


def _without_records(path: str, kind: str) -> Info:
    return Info(
        path,
        kind,
        _files.size(path),
        records=0,
        images=None,
        classes=None,
        class_names=None,
        examined=0,
        sizes=(0, 0, 0),
        formats={},
        labels=None,
        classes_are_exact=True,
        side_files=[],
        damage=None,
        notes=[],
        columns=None,
    )


def _format_of(image: bytes) -> str | None:
    try:
        found = _core.images.inspect_image(image, False)
    except ValueError:
        return "damaged"
    return found and found[0]


def _columns(path: str) -> tuple[dict[str, tuple[tuple[int, ...], str]] | None, str | None]:
    """The named arrays of a file, or else its damage."""
    try:
        with open_table(path) as table:
            return {name: (shape, str(dtype)) for name, (shape, dtype) in table.spec.items()}, None
    except CorruptionError as damage:
        return None, str(damage)
