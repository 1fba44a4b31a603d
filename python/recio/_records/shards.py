"""The names of shards, such as `train-00002-of-00008.rec`, which tell when one is missing."""

import errno
import fnmatch
import glob
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

from recio import _files

_SHARD = re.compile(r"(.*(?<![0-9]))([0-9]{1,6})([-_]of[-_]([0-9]{1,6})(?![0-9])[^/\\]*)", re.S)


def shard_path(stem: str, number: int, count: int, suffix: str = ".rec") -> str:
    return f"{stem}-{number:05}-of-{count:05}{suffix}"


def shards_glob(rec: str) -> str:
    """Matches the shards that stand for `rec`, however many they are."""
    stem, suffix = os.path.splitext(rec)
    return glob.escape(stem) + shard_path("", 0, 0, "").replace("0", "[0-9]") + suffix


def existing_shards(rec: str) -> list[str]:
    return _files.matches(shards_glob(rec))


def require_shards(paths: Iterable[str], pattern: str | None = None) -> None:
    """Raises if a shard that belongs with `paths` does not exist, and was not left out on purpose.

    `pattern` is the glob for file names that found them. Without one, they are a list, which a
    shell may have made from a glob. It is a deliberate choice if it leaves out a shard that exists.
    """
    sets: dict[tuple[str, str, int], list[str]] = defaultdict(list)
    for shard in filter(None, map(_SHARD.fullmatch, paths)):
        sets[shard[1], shard[3], int(shard[4])].append(shard[2])
    for (start, end, count), numbers in sets.items():
        others = [start + number + end for number in _other_numbers(numbers, count)]
        if pattern is not None:
            others = [path for path in others if fnmatch.fnmatch(os.path.basename(path), pattern)]
        if others and not any(map(_files.exists, others)):
            lack = "it is" if len(others) == 1 else f"it and {len(others) - 1} more are"
            cause = (
                f"This shard is one of {count}, and {lack} missing. To read the others alone, give "
                "a pattern that leaves it out, such as 'part-0000[0-2]-*.rec', or use "
                "recio.Reader(..., allow_missing_shards=True)"
            )
            raise FileNotFoundError(errno.ENOENT, cause, others[0])


def _other_numbers(numbers: list[str], count: int) -> Iterator[str]:
    present, width = set(map(int, numbers)), min(map(len, numbers))
    if max(present) <= count:  # Otherwise the name means something else.
        first = int(count in present and 0 not in present)  # Some tools count from 1.
        yield from (f"{n:0{width}}" for n in range(first, first + count) if n not in present)
