"""`recio extract`."""

import contextlib
import errno
import os
import re
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from recio import _core, _files
from recio._records.classes import CLASSES, format_classes
from recio._records.headers import unpack
from recio._types import StrPath
from recio.tools._input import InputFile
from recio.tools._lists import Item, format_lines
from recio.tools._looking.field_files import SAMPLES, FieldFiles
from recio.tools._progress import progress_bar

LIST = "images.lst"
_NO_LABEL = -1.0
_NOTES = {
    "unknown": "{} records hold no image of a known format, and end in .bin",
    "header": "{} records will pack back with another header, since a list keeps no id or id2",
    "rotated": "{} images have an EXIF rotation, which `recio pack` applies. "
    "`im2rec --pass-through --pack-label` keeps their bytes",
}
# Separators, control characters, what Windows forbids, and starts and ends that hide a folder.
_UNSAFE = re.compile(
    r'[\x00-\x1f\x7f-\x9f\ud800-\udfff/\\:*?"<>|%]|^[.\s]|[.\s]$|^_(?=_MACOSX$)'
    r"|^(?=(?i:con|prn|aux|nul|com[0-9]|lpt[0-9])(?:\.|$))."
)


class ExtractResult(NamedTuple):
    """What `extract` wrote.

    Attributes:
        images: The number of images.
        list_path: A `.lst` from which `pack` makes the same images and labels again. For samples
            without images, it is the file of their fields.
        notes: What was left out, and what would not pack back as it was.
    """

    images: int
    list_path: str
    notes: list[str]


def extract(
    path: StrPath, folder: StrPath, *, index: StrPath | None = None, progress: bool = True
) -> ExtractResult:
    """Writes each image's own bytes to `folder/CLASS/KEY.EXT`, with a list that packs them again.

    The fields of samples go in `folder/samples.jsonl`, a line for each sample. For an image, bytes
    or an array, the line has the name of a file.

    Args:
        path: A `.rec` of images or samples.
        folder: A folder that is new or empty.
        index: A `.idx` that lists the records to use, instead of the one beside the `.rec`.
        progress: Whether to show a progress bar on a terminal.

    Returns:
        The number of images, and the path of the list.

    Raises:
        CorruptionError: The file is damaged.
        OSError: The folder is not empty.
        ValueError: The file holds neither images nor samples.
    """
    _files.require_local(folder)
    source, folder = InputFile(path, index), Path(folder)
    if not source.has_fields:
        source.require_images()
    source.check_end()
    notes = list(source.notes)
    keeps_keys = _core.tools.keys_are_natural(source.file) and not _core.tools.repeated_key(
        [source.file]
    )
    if not source.has_keys:
        notes.append("it has no index, so the images count from 0. `recio index` finds their keys")
    elif not keeps_keys:
        notes.append(
            "a list needs distinct integers of 0 or more for keys, so the images count from 0"
        )
    if source.extras:
        notes.append(f"left out the face set's {len(source.extras)} records without an image")
    names = source.names
    folder.mkdir(parents=True, exist_ok=True)
    # Nothing is overwritten, and no link in there can lead outside.
    if any(folder.iterdir()):
        raise OSError(errno.ENOTEMPTY, "The folder is not empty", str(folder))
    folders: dict[int | None, str] = {}
    oddities: Counter[str] = Counter()
    images = 0
    partial = Path(_core.staged_path(folder / LIST))
    with (
        open(partial, "xb") as lines,
        contextlib.closing(FieldFiles(folder, _safe)) as fields,
        progress_bar(len(source.positions), " images", progress) as advance,
    ):
        for number, position in enumerate(source.positions):
            advance(1)
            own_key, _, _, labels, kind = source.row(position)
            key = own_key if keeps_keys and isinstance(own_key, int) else number
            record = source.records[position]
            try:
                body = unpack(memoryview(record))[1]
            except ValueError as error:
                raise ValueError(f"{source.path}, position {position}: {error}") from None
            image = body[: _core.samples.image_len(record)]
            is_sample = len(image) < len(body)
            if is_sample and not image:
                fields.write(own_key, key, source.fields(number), None)
                continue
            group = source.class_of(labels)
            if group not in folders:
                folders[group] = _folder_name(source, group)
                (folder / folders[group]).mkdir(exist_ok=True)
            name = f"{folders[group]}/{key}.{kind or 'bin'}"
            with open(os.path.join(folder, name), "xb") as file:
                file.write(image)
            if is_sample:
                fields.write(own_key, key, source.fields(number), name)
            images, item = images + 1, Item(key, tuple(labels or [_NO_LABEL]), name)
            lines.write(format_lines([item]))
            header = item.record(b"")
            oddities.update(unknown=not kind, header=not (is_sample or record.startswith(header)))
            oddities["rotated"] += kind is not None and _is_rotated(image)
    if names is not None:
        (folder / LIST).with_suffix(f".{CLASSES}").write_bytes(format_classes(names))
    # The list comes last, so that a folder that has one is complete.
    fields.finish()
    if fields.count and not images:
        partial.unlink()
        return ExtractResult(0, str(folder / SAMPLES), notes)
    partial.rename(folder / LIST)
    if fields.count:
        notes.append(f"the fields of {fields.count:,} samples are in {SAMPLES}, not in the list")
    notes += [note.format(oddities[what]) for what, note in _NOTES.items() if oddities[what]]
    return ExtractResult(images, str(folder / LIST), notes)


def _folder_name(source: InputFile, number: int | None) -> str:
    name = source.name_of(number) or ("images" if number is None else str(number))
    return _safe(name, number)


def _safe(name: str, number: int | None) -> str:
    safe = _UNSAFE.sub(lambda unsafe: f"%{ord(unsafe[0]):02X}", name)
    if safe.lower() in (LIST, SAMPLES, Path(LIST).with_suffix(f".{CLASSES}").name):
        safe = safe.replace(".", "%2E")
    return safe if len(safe.encode()) <= 200 else f"{safe[:40]}-{number}"


def _is_rotated(image: memoryview) -> bool:
    try:
        found = _core.images.inspect_image(image, False)
    except ValueError:
        return False
    return found is not None and found[1] != 1
