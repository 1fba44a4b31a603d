"""From what the user typed to files, and from each file's first bytes to its kind."""

import errno
import glob
import os
import re
from collections.abc import Iterator, Sequence
from itertools import islice

from recio import _files
from recio._records.shards import require_shards
from recio.tools._folders import WORKBOOKS, extension, walk
from recio.tools._packing.recipe import is_image_name
from recio.tools._packing.sources.archives import ZIP_STARTS
from recio.tools._packing.sources.split_folders import has_images

FOLDER, ARCHIVE, PARQUET = "a folder", "an archive", "a Parquet file"
PAIRS, TEXT = "a verification file", "a table or a list"
ANNOTATIONS = "a JSON or YAML file"
_MAX_FILES = 99_999
_BRACES = re.compile(r"\{(?:([0-9]{1,18})\.\.([0-9]{1,18})|([^{}]*,[^{}]*))\}")
_ARCHIVE_STARTS = (*ZIP_STARTS, b"\x1f\x8b", b"BZh9", b"\xfd7zXZ")
_ARCHIVES = (".tar", ".tgz", ".tar.gz", ".tar.bz2", ".tar.xz", ".zip")
_PACKED = (*_ARCHIVES, ".parquet")


def find_files(sources: Sequence[str]) -> tuple[str, list[str]]:
    """The one kind that the sources have, and their files or folders."""
    paths = list(islice((path for source in sources for path in _expand(source)), _MAX_FILES + 1))
    if len(paths) > _MAX_FILES:
        raise ValueError(f"{sources[0]}: one run packs at most {_MAX_FILES:,} files of samples")
    kinds = {_kind_of_object(p) if _files.is_url(p) else _kind(p): p for p in reversed(paths)}
    if len(kinds) > 1:
        found = ", and ".join(f"{path} is {kind}" for kind, path in kinds.items())
        raise ValueError(f"the sources must be of one kind, but {found}")
    seen: dict[str, str] = {}
    for path in paths:
        if (real := os.path.realpath(path)) in seen:
            raise ValueError(f"{path} is given twice, first as {seen[real]}")
        seen[real] = path
    return next(iter(kinds)), paths


def _expand(source: str) -> Iterator[str]:
    if _files.is_url(source) and not _BRACES.search(source):
        yield from _objects(_files.absolute(source))
    elif os.path.isdir(source) and not has_images(source):
        files = [os.path.join(source, at, name) for at, names in walk(source) for name in names]
        inside = [path for path in files if path.lower().endswith(_PACKED)]
        require_shards(inside)
        yield from inside or [source]
    elif os.path.exists(source):
        yield source
    elif len(_BRACES.findall(source)) > 16:
        raise ValueError(f"{source[:200]}: a pattern has at most 16 pairs of braces")
    elif braces := _BRACES.search(source):
        first, last, choices = braces.groups()
        if choices is None and int(last) < int(first):
            raise ValueError(f"{source}: the range {braces[0]} is empty")
        width = len(first) if first and first.startswith("0") else 1
        numbers = () if choices else range(int(first), int(last) + 1)
        for choice in choices.split(",") if choices else (f"{n:0{width}}" for n in numbers):
            yield from _expand(source[: braces.start()] + choice + source[braces.end() :])
    elif matches := sorted(glob.glob(source, recursive=True)):
        require_shards(matches, os.path.basename(source))
        yield from matches
    else:
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), source)


def _objects(url: str) -> list[str]:
    """A URL names an object, a glob of objects, or a folder with archives or Parquet files."""
    if url.lower().endswith(_PACKED) and not glob.has_magic(url):
        _files.size(url)  # A missing one shows now, and not when its turn comes.
        return [url]
    is_glob = glob.has_magic(url)
    pattern = url if is_glob else url.removesuffix("/") + "/**"
    found = [] if url.startswith("http") and not is_glob else sorted(_files.matches(pattern))
    found = [path for path in found if is_glob or path.lower().endswith(_PACKED)]
    if not found and is_glob:
        raise FileNotFoundError(errno.ENOENT, "No file matches", url)
    require_shards(found, os.path.basename(pattern))
    return found or [url]


def _kind_of_object(url: str) -> str:
    """By its name, which spares a request for each of a thousand shards."""
    if not url.lower().endswith(_PACKED):
        raise ValueError(
            f"{url}: from a URL, pack reads files that end in {', '.join(_PACKED)}, or a folder "
            "of them. Any other source needs a local path"
        )
    return PARQUET if url.lower().endswith(".parquet") else ARCHIVE


def _kind(path: str) -> str:
    if os.path.isdir(path):
        return FOLDER
    if extension(path) == ".bin":
        return PAIRS
    # A pipe can be read only once.
    if extension(path) in WORKBOOKS or not os.path.isfile(path):
        return TEXT
    with open(path, "rb") as file:
        start = file.read(512)
    if start.startswith(b"version https://git-lfs"):
        raise ValueError(f"{path} is a Git LFS pointer, and not the data. Run `git lfs pull`")
    if extension(path) in (".xls", ".ods"):
        raise ValueError(f"{path}: save this workbook as .xlsx or .csv")
    if extension(path) in (".json", ".yaml", ".yml"):
        return ANNOTATIONS
    if is_image_name(path) or extension(path) in (".rec", ".jsonl", ".tfrecord", ".arrow"):
        raise ValueError(
            f"{path}: a source is a folder, a list, a table, a tar, a zip, a Parquet file, COCO's "
            f"JSON, YOLO's YAML or a verification .bin, and not a {extension(path)} file"
        )
    if start.startswith(b"PAR1") or extension(path) == ".parquet":
        return PARQUET
    is_tar = start[257:262] == b"ustar" or path.lower().endswith(_ARCHIVES)
    return ARCHIVE if is_tar or start.startswith(_ARCHIVE_STARTS) else TEXT
