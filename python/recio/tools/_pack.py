"""`recio pack`: decides what goes into which file, and leaves the rest to the packer."""

import contextlib
import errno
import glob
import json
import os
import random
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from recio import _core, _files
from recio._types import StrPath
from recio.tools._folders import IMAGE_EXTENSIONS, extension, list_folder, walk
from recio.tools._lists import Item, read_list
from recio.tools._packer import BadFile, Output, PackResult, write_outputs
from recio.tools._recipe import Recipe

CLASSES = "classes.json"


def pack(
    source: StrPath,
    out: StrPath,
    *,
    root: StrPath | None = None,
    classes: StrPath | Sequence[str] | None = None,
    resize: int | None = None,
    center_crop: bool = False,
    encoding: str | None = None,
    quality: int | None = None,
    shuffle: bool = False,
    seed: int = 0,
    shards: int = 1,
    threads: int | None = None,
    ray: bool = False,
    skip_bad: bool = False,
    force: bool = False,
    progress: bool = True,
) -> PackResult:
    """Packs a folder of class folders, a flat folder or a `.lst` into the dataset `out`.

    The options are those of `recio pack`, which `docs/packing.md` describes.
    """
    source, out = os.fspath(source), os.fspath(out)
    check_name(out)
    _files.require_local(source, root or "")
    inputs = [source]
    if isinstance(classes, str | os.PathLike):
        inputs.append(_classes_file(classes))
        classes = read_classes(inputs[-1])
    names = None if classes is None else list(classes)
    strays: list[BadFile] = []
    notes: list[str] = []
    if os.path.isdir(source):
        if root is not None:
            raise ValueError(f"{source} is a folder, and --root goes with a list")
        root = source
        items, names = _folder_items(source, names, strays, notes)
        if strays and not skip_bad:
            raise ValueError(f"{strays[0].path}: {strays[0].cause}. Move it, or use --skip-bad")
    else:
        items = read_list(source)
        if root is None:
            root = os.path.dirname(source) or "."
        if (beside := Path(source).with_suffix(f".{CLASSES}")).exists():
            inputs.append(str(beside))
            own = read_classes(beside)
            if names is not None and names[: len(own)] != own:
                raise ValueError(
                    f"{beside} numbers the list's classes otherwise than --classes does"
                )
            names = names or own
        if classes is not None:
            _check_classes(source, items, len(classes))
    if shuffle:
        random.Random(seed).shuffle(items)
    if not 1 <= shards <= len(items):
        raise ValueError(f"shards must be from 1 to the {len(items)} images, not {shards}")

    paths = shard_paths(out, shards)
    outdated = check_outputs(out, paths, inputs, force)
    outputs = [
        _output(
            path, items[len(items) * n // shards : len(items) * (n + 1) // shards], names, inputs
        )
        for n, path in enumerate(paths)
    ]
    if encoding is not None:
        encoding = "." + encoding.lower().lstrip(".").replace("jpeg", "jpg")
    elif quality is not None:
        encoding = ".jpg"
    changes = resize is not None or center_crop or encoding is not None
    recipe = Recipe("always" if changes else "if needed", resize, center_crop, encoding, quality)
    _files.make_folder_for(out)
    result = write_outputs(
        outputs,
        os.fspath(root),
        recipe,
        threads=threads,
        skip_bad=skip_bad,
        progress=progress,
        ray=ray,
    )
    for path in outdated:
        _files.remove(path)
    if result.reencoded and not changes:
        notes.append(
            f"{result.reencoded} images were re-encoded: they had an EXIF rotation or a rare format"
        )
    return result._replace(classes=names, skipped=strays + result.skipped, notes=notes)


def check_name(out: str) -> None:
    if extension(_files.absolute(out)) != ".rec":
        raise ValueError(f"{out}: the output's name must end in .rec")


def already_exists(path: StrPath) -> FileExistsError:
    return FileExistsError(errno.EEXIST, "It exists; --force replaces it", str(path))


def shard_paths(out: str, shards: int) -> list[str]:
    """Also makes room for their locks, each of which is an open file until all are published."""
    with contextlib.suppress(ImportError, ValueError):
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        if 0 <= soft < 4 * shards + 256:
            resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    stem, suffix = os.path.splitext(out)
    return [f"{stem}-{n:05}-of-{shards:05}{suffix}" for n in range(shards)] if shards > 1 else [out]


def read_classes(path: StrPath) -> list[str]:
    try:
        names = json.loads(_files.read(path))
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path}: not JSON: {error}") from None
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        raise ValueError(f'{path}: class names are a JSON list of strings, such as ["cat", "dog"]')
    return names


def format_classes(names: Sequence[str]) -> bytes:
    return json.dumps(names, indent=0).encode() + b"\n"


def _classes_file(path: StrPath) -> str:
    path = os.fspath(path)
    if extension(path) != ".rec":
        return path
    shards = [] if _files.exists(path) else _existing_shards(path)
    return _core.side_file(min(shards, default=path), CLASSES)


def _existing_shards(out: str) -> list[str]:
    stem, suffix = os.path.splitext(out)
    digits = "[0-9]" * 5
    return _files.matches(f"{glob.escape(stem)}-{digits}-of-{digits}{suffix}")


def _folder_items(
    source: str, names: list[str] | None, strays: list[BadFile], notes: list[str]
) -> tuple[list[Item], list[str]]:
    """Classes are numbered in the order of their names, as in torchvision's `ImageFolder`."""
    others: Counter[str] = Counter()

    def images(prefix: str, files: list[str]) -> list[str]:
        others.update(kind for kind in map(extension, files) if kind not in IMAGE_EXTENSIONS)
        return [prefix + name for name in files if extension(name) in IMAGE_EXTENSIONS]

    files, folders = list_folder(source)
    loose = images("", files)
    by_class = {
        name: [path for found in sorted(walk(source, f"{name}/")) for path in images(*found)]
        for name in folders
    }
    if any(by_class.values()):
        cause = "it stands beside the class folders, so it has no class"
        strays += [BadFile(os.path.join(source, name), cause) for name in loose]
    elif loose:
        by_class = {os.path.basename(os.path.abspath(source)): loose}
        notes.append(f"{source} has no class folders, so all its images are one class")
    else:
        raise ValueError(f"{source}: no file in it ends in {', '.join(sorted(IMAGE_EXTENSIONS))}")
    if others:
        kinds = ", ".join(
            f"{count} {kind or 'without extension'}" for kind, count in others.most_common(5)
        )
        notes.append(f"left out {others.total()} files that are not named as images: {kinds}")
    if empty := [name for name, paths in by_class.items() if not paths]:
        notes.append(f"{len(empty)} class folders have no images, such as {empty[0]}")
    names = list(by_class) if names is None else names
    labels = {name: (float(number),) for number, name in enumerate(names)}
    if len(labels) != len(names):
        raise ValueError(f"the class {Counter(names).most_common(1)[0][0]!r} is listed twice")
    if unknown := [name for name, paths in by_class.items() if paths and name not in labels]:
        raise ValueError(f"{source}: the class {unknown[0]!r} is not among the given classes")
    return [Item(None, labels[name], path) for name in by_class for path in by_class[name]], names


def _check_classes(source: str, items: list[Item], count: int) -> None:
    for key, labels, _ in items:
        if len(labels) == 1 and not (labels[0].is_integer() and 0 <= labels[0] < count):
            raise ValueError(
                f"{source}: key {key} has the label {labels[0]:g}, "
                f"which is none of the {count} classes"
            )


def is_input(path: StrPath, inputs: Sequence[str]) -> bool:
    return any(_files.same(path, other) for other in inputs)


def check_outputs(out: str, paths: Sequence[str], inputs: Sequence[str], force: bool) -> list[str]:
    """Returns the files of an earlier run with other shards, which a glob would mix with ours."""
    earlier = [out, *_existing_shards(out)]
    current = set(paths)
    outdated = []
    for rec in dict.fromkeys([*paths, *earlier]):
        if is_input(rec, inputs):
            raise ValueError(f"{rec} is an input, so it cannot be the output")
        if rec not in current and not _files.exists(rec):
            continue
        for path in (rec, *_core.side_files(rec)):
            if _files.exists(path) and not is_input(path, inputs):
                if not force:
                    raise already_exists(path)
                if rec not in current:
                    outdated.append(path)
    return outdated


def _output(path: str, items: list[Item], names: list[str] | None, inputs: Sequence[str]) -> Output:
    side_files = {CLASSES: None if names is None else format_classes(names)}
    if is_input(beside := _core.side_file(path, CLASSES), inputs):
        side_files[CLASSES] = _files.read(beside)
    return Output(path, items, not is_input(_core.side_file(path, "lst"), inputs), side_files)
