"""`images/` beside `masks/`. One pass finds what the masks hold, and a second stores them."""

import re
from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from recio import _core
from recio._records.boxes import IGNORED
from recio._types import Array
from recio.tools._packing.numbering import renumbering
from recio.tools._packing.packer import BadFile
from recio.tools._packing.parallel import map_on_threads
from recio.tools._packing.recipe import is_image_name
from recio.tools._packing.sources import annotated, mask_values
from recio.tools._packing.sources.annotated import MASKS, Layout, Pair
from recio.tools._packing.sources.archives import BadMember
from recio.tools._packing.sources.color_table import find_color_table
from recio.tools._packing.sources.mask_values import BINARY, COLORS, IDS, MAX_COLORS, Look
from recio.tools._packing.sources.rows import distinct
from recio.tools._packing.sources.stream import EncodedImage, Sample, Stream
from recio.tools._packing.sources.tree import Folder, join, read_file, stem
from recio.tools._packing.targets import Change, encode_mask, stores_ids
from recio.tools._progress import progress_bar

_SUFFIX = re.compile(r"[-_.](mask|segmentation|seg|gt|label|lab|anno?|L|m)$", re.I)
_COLOR_NAME = re.compile(r"#[0-9a-f]{6}")


class _Rule(NamedTuple):
    """How the set's masks become class ids."""

    meaning: str
    names: list[str] | None
    colors: Array = np.empty(0)
    numbers: Array = np.empty(0)


def open_masks(
    layout: Layout, given: list[str] | None, threads: int | None, progress: bool
) -> Stream:
    tree, stream = layout.tree, Stream({})
    found = annotated.pairs(tree, layout.root, MASKS, True)
    splits: dict[str, list[tuple[str, str] | BadFile]] = {}
    for pair in found:
        if pair.split and not any(map(is_image_name, tree.files(pair.targets))):
            stream.notes.append(f"left out {tree.place(pair.images)}, which has no masks")
        else:
            splits.setdefault(pair.split, []).extend(_match(tree, pair))
    masks = [one[1] for some in splits.values() for one in some if not isinstance(one, BadFile)]
    looks: dict[str, Look | str] = {}
    looking = map_on_threads(partial(_look, tree), masks, threads)
    with closing(looking), progress_bar(len(masks), " masks", progress) as advance:
        for mask, look in zip(masks, looking, strict=True):
            looks[mask] = look
            advance(1)
    own = annotated.listed_names(tree, layout.root, found)
    seen = list({look for look in looks.values() if isinstance(look, Look)})
    table = find_color_table(tree, layout.root)
    rule = _rule(tree.path, seen, own and distinct(own), table, given, stream.notes)
    stream.names, stream.is_meant = rule.names, rule.meaning != COLORS or bool(table)
    for split, some in splits.items():
        stream.splits[split] = [partial(_samples, tree, layout.root, some, looks, rule)]
    return stream


def _match(tree: Folder, pair: Pair) -> Iterator[tuple[str, str] | BadFile]:
    """A mask has its image's name or stem, and perhaps a suffix such as `_mask`."""
    images = list(filter(is_image_name, tree.files(pair.images)))
    owners = {name: name for name in images} | {stem(name): stem(name) for name in images}
    masks: dict[str, list[str]] = {}
    for name in filter(is_image_name, tree.files(pair.targets)):
        path = join(pair.targets, name)
        if owner := owners.get(stem(name)) or owners.get(_SUFFIX.sub("", stem(name))):
            masks.setdefault(owner, []).append(path)
        else:
            yield BadFile(tree.place(path), "there is no image for this mask")
    for name in images:
        path, own = join(pair.images, name), masks.get(name) or masks.get(stem(name), [])
        if len(own) == 1:
            yield path, own[0]
        else:
            cause = f"it has no mask in {tree.place(pair.targets)}"
            yield BadFile(
                tree.place(path), f"it has the masks {' and '.join(own)}" if own else cause
            )


def _look(tree: Folder, name: str) -> Look | str:
    try:
        return mask_values.look_at(tree.read(name))
    except (BadMember, ValueError) as error:
        return str(error)


def _rule(
    source: str,
    looks: Sequence[Look],
    own: list[str] | None,
    table: dict[int, str],
    given: list[str] | None,
    notes: list[str],
) -> _Rule:
    if not table and given and all(map(_COLOR_NAME.fullmatch, given)):
        table = {int(name[1:], 16): name for name in given}
    own = list(dict.fromkeys(table.values())) or own
    names = given or own
    meaning = mask_values.meaning_of(looks, len(names or ()) <= 2, list(table))
    if meaning != COLORS:
        if meaning == BINARY:
            notes.append("the masks are black and white, so white is stored as class 1")
            names = ["background", *(names or ["foreground"])][-2:]
        elif own and names and own != names[: len(own)]:
            raise ValueError(
                f"{source}: its masks hold class numbers, which --classes cannot change"
            )
        elif not names:
            _note_gaps(looks, notes)
        return _Rule(meaning, names)
    if not table:
        colors = sorted({color for look in looks for color in look.colors})
        if names or len(colors) > MAX_COLORS:
            raise ValueError(
                f"{source}: its masks have {len(colors):,} colours, and nothing says which class "
                "each is. Add a class_dict.csv that has a line `name,red,green,blue` for each"
            )
        table = {color: f"#{color:06x}" for color in colors}
        names = list(table.values())
        notes.append(f"the masks have {len(colors)} colours, and each is stored as a class")
    colors, names = sorted(table), names or []
    numbers = renumbering(source, [table[color] for color in colors], names)
    dtype = np.min_scalar_type(max(numbers))
    return _Rule(COLORS, names, np.array(colors), np.array(numbers, dtype))


def _note_gaps(looks: Sequence[Look], notes: list[str]) -> None:
    values = sorted({value for look in looks for value in look.values})
    classes = [value for value in values if value != IGNORED]
    if classes and classes[-1] > 10 * len(classes):
        shown = ", ".join(map(str, values[:12])) + ", ..." * (len(values) > 12)
        notes.append(
            f"the masks' values ({shown}) are stored as class numbers. If they are shades of grey, "
            "add a class_dict.csv that has a line `name,red,green,blue` for each"
        )


def _problem(look: Look | str, rule: _Rule) -> str | None:
    if isinstance(look, str):
        return look
    if rule.meaning == COLORS and (unknown := set(look.colors).difference(rule.colors.tolist())):
        return f"its colour #{min(unknown):06x} is not among the classes"
    if rule.meaning == IDS and look.is_soft:
        return "its edges are smoothed, and the other masks are not all black and white"
    count = len(rule.names) if rule.names and rule.meaning == IDS else 1 << 16
    if unnamed := [value for value in look.values if value >= count and value != IGNORED]:
        return f"it has the class {unnamed[0]}, and the {count} names are for 0 to {count - 1}"
    return None


def _samples(
    tree: Folder,
    root: str,
    matches: list[tuple[str, str] | BadFile],
    looks: dict[str, Look | str],
    rule: _Rule,
) -> Iterator[Sample | BadFile]:
    bare = rule._replace(names=None)  # It may be pickled with each sample.
    for match in matches:
        if isinstance(match, BadFile):
            yield match
        elif problem := _problem(looks[match[1]], rule):
            yield BadFile(tree.place(match[1]), problem)
        else:
            name, mask = match
            try:
                image, content = tree.content(name), tree.content(mask)
            except BadMember as error:
                yield BadFile(tree.place(name), str(error))
                continue
            targets = partial(_targets, content, mask, bare)
            place = "" if isinstance(image, str) else tree.place(name)
            yield Sample(place, image, None, {}, name.removeprefix(f"{root}/"), targets)


def _targets(content: str | bytes, name: str, rule: _Rule, change: Change) -> dict[str, Any]:
    try:
        data = read_file(content) if isinstance(content, str) else content
    except BadMember as error:
        raise ValueError(f"its mask {name}: {error}") from None
    is_ready = rule.meaning == IDS and stores_ids(data)
    if is_ready and not change.moves_pixels and _core.tools.stored_size(data) == change.final:
        return {"mask": EncodedImage(data)}
    ids = mask_values.class_ids(data, rule.meaning, rule.colors, rule.numbers)
    return {"mask": encode_mask(change.mask(ids, f"its mask {name} is"))}
