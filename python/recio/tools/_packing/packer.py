"""The packer under `recio pack` and `im2rec`: files in, datasets out, on all cores and in order."""

import errno
import os
import unicodedata
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from contextlib import closing
from functools import partial
from itertools import tee
from typing import NamedTuple, TypeAlias, TypeVar

from recio import _core
from recio._core import Writer
from recio._records.encoder import read_for_record
from recio.tools._lists import Item, check_path
from recio.tools._outputs import Staged
from recio.tools._packing.listed_boxes import doubt_note, fit_label
from recio.tools._packing.parallel import map_on_ray, map_on_threads
from recio.tools._packing.recipe import Recipe
from recio.tools._progress import progress_bar

_T = TypeVar("_T")
_R = TypeVar("_R")
_FAULTS_OF_THE_FILE = {errno.ENOENT, errno.ENOTDIR, errno.EACCES, errno.ELOOP, errno.ENAMETOOLONG}


class BadFile(NamedTuple):
    """A file or a sample that `pack` left out.

    Attributes:
        path: The file, with the member or the row if it holds many samples.
        cause: What is wrong with it.
    """

    path: str
    cause: str


Loaded: TypeAlias = tuple[bytes, bytes, bool]
# An image, its labels, and whether it is in doubt that their boxes fit it.
_Labelled: TypeAlias = tuple[Loaded, tuple[float, ...], bool]


class PackResult(NamedTuple):
    """What `pack` wrote.

    Attributes:
        paths: The `.rec` files.
        records: How many images they hold together.
        reencoded: How many of those images did not keep their own bytes.
        classes: The class names in the order of their numbers, or None if there are none.
        skipped: The files that were left out because of `skip_bad`.
        notes: What the user may not expect, such as files that are not named as images.
    """

    paths: list[str]
    records: int
    reencoded: int
    classes: list[str] | None
    skipped: list[BadFile]
    notes: list[str]


def write_datasets(
    staged: Staged,
    contents: Mapping[str, Sequence[Item]],
    root: str,
    recipe: Recipe,
    *,
    describe: Callable[[Writer, str, list[Item]], None] | None = None,
    threads: int | None,
    skip_bad: bool,
    progress: bool,
    ray: bool = False,
) -> PackResult:
    """Packs the images of each path in `contents`. A failure changes no existing file.

    `describe` adds side files to each dataset, and is given the items that were stored in it.
    """
    items = [item for some in contents.values() for item in some]
    check_options(recipe, threads)
    os.scandir(root).close()
    check_crop(recipe, (item.labels for item in items))
    loading = load_in_order(partial(_load, recipe), root, items, threads, ray)
    records = reencoded = 0
    skipped: list[BadFile] = []
    doubts: list[str] = []
    with staged, closing(loading), progress_bar(len(items), " images", progress) as advance:
        for path, some in contents.items():
            with staged.writer(path) as writer:
                stored = []
                for item, outcome in zip(some, loading, strict=False):
                    advance(1)
                    if isinstance(outcome, BadFile):
                        skip_or_raise(outcome, skip_bad, skipped)
                        continue
                    (data, entry_points, was_reencoded), labels, is_in_doubt = outcome
                    if is_in_doubt:
                        doubts.append(item.path)
                    key = records if item.key is None else item.key
                    stored.append(Item(key, labels, item.path))
                    writer._write_attached(_record(stored[-1], data), key, entry_points)
                    records += 1
                    reencoded += was_reencoded
                if describe:
                    describe(writer, path, stored)
        if not records:
            raise ValueError(f"no image could be packed; the first: {': '.join(skipped[0])}")
        staged.publish()
    notes = [doubt_note(doubts)] if doubts else []
    return PackResult(list(contents), records, reencoded, None, skipped, notes)


def skip_or_raise(bad: BadFile, skip_bad: bool, skipped: list[BadFile]) -> None:
    if not skip_bad:
        advice = "Nothing was written; --skip-bad leaves such files out"
        raise ValueError(f"{bad.path}: {bad.cause}. {advice}")
    skipped.append(bad)


def check_options(recipe: Recipe, threads: int | None) -> None:
    recipe.check()
    if threads is not None and threads < 1:
        raise ValueError(f"threads must be 1 or more, not {threads}")


def check_crop(recipe: Recipe, labels: Iterable[Sequence[float]]) -> None:
    if recipe.center_crop and _core.tools.are_mostly_boxes(labels):
        raise ValueError("the labels are boxes, which would no longer fit cropped images")


def _record(item: Item, data: bytes) -> bytes:
    try:
        return item.record(data)
    except ValueError as error:
        raise ValueError(f"{item.path} (key {item.key}): {error}") from None


def locate(root: str, name: str) -> str:
    """A list may have backslashes, macOS's spelling of accents, or a slash for the root."""
    path = os.path.join(root, name)
    if (name.isascii() and "\\" not in name and name[:1] != "/") or os.path.exists(path):
        return path
    name = name.replace("\\", "/")
    spellings = [name, unicodedata.normalize("NFC", name), unicodedata.normalize("NFD", name)]
    paths = [os.path.join(root, spelling) for spelling in spellings]
    paths += [os.path.join(root, spelling.lstrip("/")) for spelling in spellings]
    return next(filter(os.path.exists, paths), paths[0])


def _load(recipe: Recipe, root: str, item: Item) -> _Labelled | BadFile:
    def apply(data: bytes, name: str) -> _Labelled:
        image, _, was_reencoded = loaded = recipe.apply(data, name)
        if was_reencoded and recipe.moves_listed_boxes:
            return loaded, *fit_label(item.labels, recipe, data, image)
        return loaded, item.labels, False

    return load_file(apply, locate(root, item.path), item.path)


def load_file(apply: Callable[[bytes, str], _T], path: str, listed_name: str) -> _T | BadFile:
    try:
        check_path(listed_name)
        return apply(read_for_record(path), path)
    except OSError as error:
        if error.errno not in _FAULTS_OF_THE_FILE:
            raise
        return BadFile(path, str(error.strerror))
    except ValueError as error:
        return BadFile(path, str(error))


def load_in_order(
    load: Callable[[str, _T], _R | BadFile],
    root: str,
    items: Iterable[_T],
    threads: int | None,
    ray: bool,
) -> Generator[_R | BadFile, None, None]:
    """`load(root, item)` for each item, on threads or on Ray's workers."""
    if not ray:
        yield from map_on_threads(partial(load, root), items, threads)
        return
    ahead, behind = tee(items)
    with closing(map_on_ray(load, root, ahead, threads)) as loading:
        for outcome, item in zip(loading, behind, strict=True):
            # Tried again here, so that a file which only a worker cannot read is not skipped.
            yield load(root, item) if isinstance(outcome, BadFile) else outcome
