"""Finding images in folders."""

import os
from collections.abc import Iterator

IMAGE_EXTENSIONS = {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".bmp", ".tif", ".tiff"}
IMAGE_EXTENSIONS |= {".gif", ".ppm", ".pgm", ".pbm", ".pnm"}
WORKBOOKS = (".xlsx", ".xlsm")


def extension(name: str) -> str:
    return os.path.splitext(name)[1].lower()


def is_hidden(name: str) -> bool:
    return name.startswith(".") or name == "__MACOSX"


def list_folder(folder: str) -> tuple[list[str], list[str]]:
    """The names of the files and of the folders in `folder`, sorted, without hidden ones."""
    files: list[str] = []
    folders: list[str] = []
    with os.scandir(folder) as entries:
        for entry in entries:
            if not is_hidden(entry.name):
                # `is_dir` raises for a link to itself.
                is_folder = os.path.isdir(entry) if entry.is_symlink() else entry.is_dir()
                (folders if is_folder else files).append(entry.name)
    return sorted(files), sorted(folders)


def walk(
    root: str, inside: str = "", above: tuple[str, ...] = ()
) -> Iterator[tuple[str, list[str]]]:
    """Each folder under `root`, parents first, as a prefix such as `a/b/` and its files."""
    folder = os.path.join(root, inside)
    real = os.path.realpath(folder)
    if real in above:
        raise ValueError(f"{folder}: a link leads back to {real}, so the folders never end")
    files, folders = list_folder(folder)
    yield inside, files
    for name in folders:
        yield from walk(root, f"{inside}{name}/", (*above, real))
