"""The packer under `recio pack` and `im2rec`: files in, datasets out, on all cores and in order."""

import errno
import os
import stat
import unicodedata
from collections import deque
from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import ExitStack, closing
from functools import partial
from itertools import islice
from typing import NamedTuple, TypeVar

from recio import _core
from recio._core import Writer
from recio._headers import pack
from recio.tools._lists import Item, check_path, format_lines
from recio.tools._on_ray import in_order_on_ray
from recio.tools._progress import progress_bar
from recio.tools._recipe import Recipe

_T = TypeVar("_T")
_R = TypeVar("_R")
_FILES_PER_TASK = 8
_RECORD_LIMIT = 1 << 29
_FAULTS_OF_THE_FILE = {errno.ENOENT, errno.ENOTDIR, errno.EACCES, errno.ELOOP, errno.ENAMETOOLONG}


class BadFile(NamedTuple):
    path: str
    cause: str


class PackResult(NamedTuple):
    paths: list[str]
    """The `.rec` files written."""
    records: int
    reencoded: int
    classes: list[str] | None
    skipped: list[BadFile]
    notes: list[str]
    """What the user may not expect, such as files that were left out."""


class Output(NamedTuple):
    path: str
    items: Sequence[Item]
    write_list: bool = False
    side_files: Mapping[str, bytes | None] = {}  # None removes one


def write_outputs(
    outputs: Sequence[Output],
    root: str,
    recipe: Recipe,
    *,
    threads: int | None,
    skip_bad: bool,
    progress: bool,
    ray: bool = False,
) -> PackResult:
    """Publishes the outputs only when all are whole, so a failure changes no existing file."""
    items = [item for output in outputs for item in output.items]
    _check(items, root, recipe, threads)
    records = reencoded = 0
    skipped = []
    with ExitStack() as stack:
        advance = stack.enter_context(progress_bar(len(items), " images", progress))
        if ray:
            loading = _load_on_ray(root, recipe, items, threads)
        else:
            loading = _in_order(partial(_load, root, recipe), items, threads or _core.cores())
        loaded = stack.enter_context(closing(loading))
        sealed = []
        for output in outputs:
            with Writer(output.path) as writer:
                stored = []
                for item, outcome in zip(output.items, loaded, strict=False):
                    advance(1)
                    if isinstance(outcome, BadFile):
                        skipped.append(outcome if skip_bad else _fail(outcome))
                        continue
                    data, entry_points, was_reencoded = outcome
                    key = records if item.key is None else item.key
                    writer._write_attached(_record(item, key, data), key, entry_points)
                    if output.write_list:
                        stored.append(Item(key, item.labels, item.path))
                    records += 1
                    reencoded += was_reencoded
                _stage_side_files(writer, output, stored)
                sealed.append(writer._seal())
                stack.callback(sealed[-1].discard)
        if not records:
            raise ValueError(f"no image could be packed; the first: {': '.join(skipped[0])}")
        for dataset in sealed:
            dataset.publish()
    return PackResult([output.path for output in outputs], records, reencoded, None, skipped, [])


def _check(items: Sequence[Item], root: str, recipe: Recipe, threads: int | None) -> None:
    """Everything that can fail before the first image is read."""
    recipe.check()
    if threads is not None and threads < 1:
        raise ValueError(f"threads must be 1 or more, not {threads}")
    os.scandir(root).close()
    # Most, not all: images without objects have no boxes.
    if recipe.center_crop and 2 * sum(_core.is_detection_label(i.labels) for i in items) > len(
        items
    ):
        raise ValueError("the labels are boxes, which would no longer fit cropped images")


def _fail(bad: BadFile) -> BadFile:
    raise ValueError(
        f"{bad.path}: {bad.cause}. Nothing was written; --skip-bad leaves such files out"
    )


def _record(item: Item, key: int, data: bytes) -> bytes:
    try:
        return pack((0, item.labels if len(item.labels) > 1 else item.labels[0], key, 0), data)
    except ValueError as error:
        raise ValueError(f"{item.path} (key {key}): {error}") from None


def _stage_side_files(writer: Writer, output: Output, stored: Sequence[Item]) -> None:
    if output.write_list:
        for start in range(0, len(stored) + 1, 4096):
            writer._write_side_file("lst", format_lines(stored[start : start + 4096]))
    for extension, content in output.side_files.items():
        if content is None:
            writer._remove_side_file(extension)
        else:
            writer._write_side_file(extension, content)


def _locate(root: str, name: str) -> str:
    """A list from Windows has backslashes, and one from macOS spells accents another way."""
    path = os.path.join(root, name)
    if (name.isascii() and "\\" not in name) or os.path.exists(path):
        return path
    name = name.replace("\\", "/")
    spellings = [name, unicodedata.normalize("NFC", name), unicodedata.normalize("NFD", name)]
    paths = [os.path.join(root, spelling) for spelling in spellings]
    return next(filter(os.path.exists, paths), paths[0])


def _load(root: str, recipe: Recipe, item: Item) -> tuple[bytes, bytes, bool] | BadFile:
    path = _locate(root, item.path)
    try:
        check_path(item.path)
        # Checked first, because opening a named pipe would block.
        file_status = os.stat(path)
        if not stat.S_ISREG(file_status.st_mode):
            raise ValueError("not a regular file")
        if file_status.st_size >= _RECORD_LIMIT:
            raise ValueError("a record must be under 512 MiB")
        with open(path, "rb", buffering=0) as file:
            return recipe.apply(file.readall(), path)
    except OSError as error:
        if error.errno not in _FAULTS_OF_THE_FILE:
            raise
        return BadFile(path, str(error.strerror))
    except ValueError as error:
        return BadFile(path, str(error))


def _load_on_ray(
    root: str, recipe: Recipe, items: Sequence[Item], busy: int | None
) -> Generator[tuple[bytes, bytes, bool] | BadFile, None, None]:
    loading = in_order_on_ray(lambda root, item: _load(root, recipe, item), root, items, busy)
    with closing(loading):
        for item, outcome in zip(items, loading, strict=True):
            # Tried again here, so that a file which only a worker cannot read is not skipped.
            yield _load(root, recipe, item) if isinstance(outcome, BadFile) else outcome


def _in_order(
    work: Callable[[_T], _R], items: Sequence[_T], threads: int
) -> Generator[_R, None, None]:
    """`map` on threads, with only a few results waiting at a time."""
    from concurrent.futures import ThreadPoolExecutor

    pool = ThreadPoolExecutor(threads)
    tasks = (
        pool.submit(list, map(work, items[start : start + _FILES_PER_TASK]))
        for start in range(0, len(items), _FILES_PER_TASK)
    )
    try:
        waiting = deque(islice(tasks, 2 * threads))
        while waiting:
            results = waiting.popleft().result()
            waiting.extend(islice(tasks, 1))
            yield from results
    finally:
        pool.shutdown(cancel_futures=True)
