"""What `merge`, `split` and `shuffle` share: records go from sources to outputs as they are."""

from collections.abc import Sequence
from typing import NamedTuple

from recio import _core
from recio._types import StrPath
from recio.tools._input import ARRAYS, DETECTION, InputFile, packed
from recio.tools._outputs import Outputs
from recio.tools._progress import progress_bar


class CopyResult(NamedTuple):
    """What `merge`, `split` or `shuffle` wrote.

    Attributes:
        paths: The `.rec` files.
        records: How many records each of them holds.
        notes: What changed on the way, such as keys or class numbers.
    """

    paths: list[str]
    records: list[int]
    notes: list[str]


class Part(NamedTuple):
    """Records of one source, in their new order."""

    source: InputFile
    positions: Sequence[int]
    classes: Sequence[int] = ()
    """The new number of each class, if they change."""
    shift: int = 0


def open_source(path: StrPath, index: StrPath | None, concatenate_parts: bool) -> InputFile:
    source = InputFile(path, index, concatenate_parts)
    if source.kind == ARRAYS:
        raise ValueError(f"{path} holds named arrays, which moving its records would break")
    source.check_end()
    return source


def needs_new_keys(sources: Sequence[InputFile], notes: list[str]) -> bool:
    """Whether some source cannot keep its keys. If so, `notes` gets the reason."""
    for source in sources:
        if not source.has_keys:
            notes.append(f"{source.path} has no index, so the keys count from 0")
            return True
        # InsightFace's scripts take a set for a plain one only if key 0 is an image.
        if source.extras:
            notes.append("a face set becomes plain images, labelled by identity, with keys from 0")
            return True
    return False


def refuse_repeated_keys(sources: Sequence[InputFile]) -> None:
    if repeated := _core.tools.repeated_key([source.file for source in sources]):
        key, first, second = repeated
        where = "twice" if first == second else f"and in {sources[second].path}"
        raise ValueError(
            f"key {key} is in {sources[first].path} {where}. --renumber gives new keys from 0"
        )


def copy(
    outputs: Outputs,
    contents: Sequence[Sequence[Part]],
    names: list[str] | None,
    *,
    renumber: bool,
    sync: bool,
    progress: bool,
    notes: list[str],
) -> CopyResult:
    """Gives each of the outputs its parts."""
    counts = [sum(len(part.positions) for part in parts) for parts in contents]
    notes += {note: None for parts in contents for part in parts for note in part.source.notes}
    with outputs, progress_bar(sum(counts), " records", progress) as advance:
        for path, parts in zip(outputs.paths, contents, strict=True):
            with outputs.writer(path, sync) as writer:
                for source, positions, classes, shift in parts:
                    changes = {
                        "renumber": renumber,
                        "first_label_only": bool(source.extras),
                        "classes": list(classes),
                        "shift": shift,
                        "has_boxes": source.kind == DETECTION,
                    }
                    _core.tools.copy(source.file, packed(positions), writer, changes, advance)
                outputs.describe(writer, path, names, None)
        outputs.publish()
    if any(
        part.source.extras and 2 in part.source.sample["label_counts"]
        for parts in contents
        for part in parts
    ):
        notes.append("a face's second label, which says whether it is aligned, was dropped")
    return CopyResult(outputs.paths, counts, notes)
