"""Keeps the class numbers of related datasets, such as `train.rec` and `val.rec`, the same."""

import glob
import os
from collections import Counter
from collections.abc import Iterable, Sequence

from recio import _core, _files
from recio._records.classes import CLASSES, read_classes
from recio._records.shards import existing_shards
from recio.tools._folders import extension
from recio.tools._packing.sources.stream import UNLABELLED, Label


def classes_file(path: str) -> str:
    """The file with the class names of a dataset or of its shards. Any other path is that file."""
    if extension(path) != ".rec":
        return path
    shards = [] if _files.exists(path) else existing_shards(path)
    return _core.side_file(min(shards, default=path), CLASSES)


def refuse_other_numbering(
    source: str, names: list[str], outs: Sequence[str], options: str = ""
) -> None:
    """Raises if a dataset beside `outs` has mostly the same classes, under other numbers."""
    numbers, out = numbers_of(names), outs[0]
    folder = out.removesuffix(os.path.basename(out))
    replaced = {_files.absolute(path) for own in outs for path in (own, *existing_shards(own))}
    for path in sorted(_files.matches(f"{glob.escape(folder)}*.{CLASSES}")):
        rec = path.removesuffix(CLASSES) + "rec"
        if _files.absolute(rec) in replaced or not _files.exists(rec):
            continue
        try:
            theirs = read_classes(path)
        except (OSError, ValueError):
            continue  # The trouble of an unrelated dataset must not stop this one.
        shared = {name: number for number, name in enumerate(theirs) if name in numbers}
        moved = [name for name, number in shared.items() if numbers[name] != number]
        if moved and 2 * len(shared) > min(len(names), len(theirs)):
            name = moved[0]
            reuse = f"To share its numbering, pass `--classes {rec}`"
            if len(shared) < len(names):
                reuse = (
                    f"It lacks some of these classes, so pack it again with `--classes {out}` "
                    "afterwards if the two belong together"
                )
            raise ValueError(
                f"{source}: the class {name!r} would be number {numbers[name]} here, but it is "
                f"{shared[name]} in {rec}. {reuse}. To number this source's classes by "
                f"themselves, pass `--classes {source}{options}`"
            )


def numbers_of(names: Sequence[str]) -> dict[str, int]:
    numbers = {name: number for number, name in enumerate(names)}
    if len(numbers) != len(names):
        raise ValueError(f"the class {Counter(names).most_common(1)[0][0]!r} is listed twice")
    return numbers


def renumbering(source: str, own: Sequence[str], given: Sequence[str]) -> list[int]:
    """The number that each of a source's classes has among the given ones."""
    numbers = numbers_of(given)
    if unknown := [name for name in own if name not in numbers]:
        raise ValueError(f"{source}: the class {unknown[0][:200]!r} is not among the given classes")
    return [numbers[name] for name in own]


def names_in(label: Label) -> Iterable[str]:
    return [label] if isinstance(label, str) else label if isinstance(label, frozenset) else ()


class Numbering:
    """Gives the numbers to store for each label of a split, whose labels must be of one kind."""

    def __init__(self, names: Sequence[str] | None) -> None:
        self._numbers = None if names is None else numbers_of(names)
        self.kind: str | None = None

    def number(self, label: Label) -> float | tuple[float, ...] | None:
        """Tags give a 0 or a 1 for each tag that there is."""
        kinds = {str: "a name", frozenset: "tags", tuple: "several numbers", type(None): "missing"}
        # Hugging Face marks a sample without a class in this way, among samples that have one.
        if label == UNLABELLED and self._numbers is not None:
            return UNLABELLED
        kind = kinds.get(type(label), "a number")
        if (self.kind or kind) != kind:
            raise ValueError(f"its label is {kind}, and that of the samples before it {self.kind}")
        self.kind, numbers = kind, self._numbers or {}
        for name in names_in(label):
            if name not in numbers:
                raise ValueError(f"the class {name[:200]!r} is not among the given classes")
        if isinstance(label, frozenset):
            return tuple(float(name in label) for name in numbers)
        if isinstance(label, str):
            return numbers[label]
        if (
            numbers
            and isinstance(label, int | float)
            and (label % 1 or not 0 <= label < len(numbers))
        ):
            raise ValueError(f"the label {label} is none of the {len(numbers)} classes")
        return label
