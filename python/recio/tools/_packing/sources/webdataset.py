"""WebDataset: neighbouring members that share a name up to its first dot are a sample."""

import io
import json
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import groupby
from typing import Any

from recio._records.encoder import RECORD_LIMIT
from recio.tools._folders import IMAGE_EXTENSIONS
from recio.tools._packing.packer import BadFile
from recio.tools._packing.recipe import is_image_name
from recio.tools._packing.sources.archives import BadMember, Member, members
from recio.tools._packing.sources.splits import files_by_split
from recio.tools._packing.sources.stream import (
    Columns,
    EncodedImage,
    Label,
    Sample,
    Stream,
    other_fields,
)

LABEL_ENDINGS = ("cls", "label", "class")
_MAX_MEMBERS = 1024


def open_webdataset(paths: Sequence[str], columns: Columns) -> Stream:
    splits = files_by_split(paths).items()
    return Stream(
        {split: [partial(_samples, path, columns) for path in some] for split, some in splits},
        is_spreadable=True,
    )


def key_and_ending(name: str) -> tuple[str, str]:
    folder, slash, file = name.rpartition("/")
    stem, _, ending = file.partition(".")
    return folder + slash + stem, ending.lower()


def _samples(path: str, columns: Columns) -> Iterator[Sample | BadFile]:
    are_own: dict[str, bool] = {}
    for key, group in groupby(members(path), lambda member: key_and_ending(member.name)[0]):
        place = f"{path}, sample {key}"
        try:
            if files := _read(group):
                yield _sample(place, key, files, columns, are_own)
        except BadMember as error:
            yield BadFile(place, str(error))


def _read(group: Iterable[Member]) -> dict[str, bytes]:
    files: dict[str, bytes] = {}
    size = 0
    for member in group:
        # As in WebDataset, a member without an ending, such as a README, belongs to no sample.
        if not (ending := key_and_ending(member.name)[1]):
            continue
        if ending in files:
            raise BadMember(f"it has two members that end in .{ending}")
        try:
            files[ending] = member.read()
        except BadMember as error:
            raise BadMember(f"member {member.name}: {error}") from None
        size += len(files[ending])
        if len(files) > _MAX_MEMBERS or size >= RECORD_LIMIT:
            raise BadMember(f"a sample has at most {_MAX_MEMBERS} members, and under 512 MiB")
    return files


def _sample(
    place: str, key: str, files: dict[str, bytes], columns: Columns, are_own: dict[str, bool]
) -> Sample:
    """`are_own` says for each ending so far whether it was that of a sample's own image."""
    # A mask must not take the place of an image that is missing.
    images = [end for end in files if is_image_name(f"a.{end}") and are_own.get(end, True)]
    if columns.image is not None:
        images = [ending for ending in files if ending == columns.image.lower().lstrip(".")]
    elif len(images) > 1:
        # Beside `jpg`, an ending such as `seg.png` is a second image.
        images = [ending for ending in images if "." not in ending] or images
    endings = ", ".join(files)
    if not images:
        raise BadMember(f"it has no image, only {endings}. --image-column names its ending")
    if len(images) > 1:
        raise ValueError(f"{place}: which of {endings} is the image? Name it with --image-column")
    image, are_own[images[0]] = files.pop(images[0]), True
    for ending in files:
        if are_own.setdefault(ending, False):
            raise ValueError(
                f"{place}: its image is .{images[0]}, and an earlier sample had only .{ending}. "
                "Name the image's ending with --image-column"
            )
    labels = [ending for ending in LABEL_ENDINGS if ending in files][:1]
    if columns.labels is not None:
        labels = [ending.lower().lstrip(".") for ending in columns.labels]
    if absent := [ending for ending in labels if ending not in files]:
        raise BadMember(f"it has no .{absent[0]} for the label, only {endings}")
    row: dict[str, Any] = {}
    for ending, data in files.items():
        try:
            row[ending] = (
                _label(ending, data, columns) if ending in labels else _value(ending, data)
            )
        except (ValueError, EOFError, RecursionError) as error:
            raise BadMember(f"member {key}.{ending} cannot be read: {error}") from None
    values = [row[ending] for ending in labels]
    if len(values) > 1 and not all(isinstance(value, int | float) for value in values):
        raise BadMember(f"with several labels, each of {', '.join(labels)} must be one number")
    label = tuple(values) if len(values) > 1 else values[0] if values else None
    return Sample(place, image, label, other_fields(row, labels), f"{key}.{images[0]}")


def _label(ending: str, data: bytes, columns: Columns) -> Label:
    text = data.decode("utf-8-sig").strip()
    if not text and columns.kind != "tags":
        raise ValueError("it is empty")
    if columns.kind:
        return text
    if ending in LABEL_ENDINGS and text.removeprefix("-").isdecimal():
        return int(text)
    try:
        numbers = tuple(map(float, text.split()))
    except ValueError:
        return text
    return numbers if len(numbers) > 1 else numbers[0]


def _value(ending: str, data: bytes) -> Any:
    """Decodes what WebDataset would. The rest stays bytes, and so a pickle is never loaded."""
    kind = ending.rpartition(".")[2]
    if kind in ("txt", "text", "transcript", "caption"):
        return data.decode("utf-8-sig")
    if kind in ("json", "jsn"):
        return json.loads(data)
    if kind in ("cls", "cls2", "index", "inx"):
        return int(data)
    if kind == "npy":
        return _array(data)
    return EncodedImage(data) if f".{kind}" in IMAGE_EXTENSIONS else data


def _array(data: bytes) -> Any:
    """Unlike `np.load`, this allocates nothing for a shape that the header only declares."""
    import numpy as np

    from recio._arrays.stores.base import MALFORMED
    from recio._arrays.stores.npy import read_header

    try:
        spec, is_fortran, start = read_header(io.BytesIO(data))
    except MALFORMED as error:
        raise ValueError(str(error)) from None
    shape, dtype = spec
    if spec.nbytes != len(data) - start or dtype.hasobject:
        raise ValueError(f"its {len(data)} bytes are not an array of {dtype} and shape {shape}")
    return np.frombuffer(data, dtype, offset=start).reshape(shape, order="F" if is_fortran else "C")
