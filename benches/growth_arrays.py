"""The cases of named arrays and devices for `growth.py`. Each grows in one way only."""

import functools
from pathlib import Path

import h5py
import numpy as np

import recio

STORES = ("rec", "h5", "npz", "safetensors")
# What scale 1 means.
ARRAYS, DEPTH, ROWS, ROW_BYTES = 300, 10, 4096, 4096


class Link:
    """Speaks Chainer's protocol."""

    def __init__(self, tree):
        self.tree = tree

    def serialize(self, serializer, tree=None):
        for key, item in (self.tree if tree is None else tree).items():
            if isinstance(item, dict):
                self.serialize(serializer[key], item)
            else:
                serializer(key, item)


def trees(scale):
    count, rows = max(round(ARRAYS * scale), 1), max(round(ROWS * scale), 1)
    yield "count", {f"w{n}": np.full(64, n, "f4") for n in range(count)}
    deep = {}
    for level in range(min(max(round(DEPTH * scale), 1), 100)):
        deep = {f"w{n}": np.full(64, level, "f4") for n in range(5)} | (deep and {"in": deep})
    yield "depth", deep
    yield "bytes", {"w0": np.random.default_rng(0).random((rows, ROW_BYTES // 4), "f4")}


def read_columns(path, read):
    with recio.open_arrays(path) as table:
        for name in table:
            read(table[name])


def serialize(path, link):
    with recio.Serializer(path, sync=False) as serializer:
        serializer.save(link)


def deserialize(path, link):
    with recio.Deserializer(path) as deserializer:
        deserializer.load(link)


def scattered(column):
    return column[np.random.default_rng(0).permutation(len(column))[::2]]


def in_batches(column):
    return sum(map(len, column.batches(64)))


def in_hdf5(path, link, is_saving):
    with h5py.File(path, "w" if is_saving else "r") as file:
        link.serialize((recio.HDF5Serializer if is_saving else recio.HDF5Deserializer)(file))


def store_cases(stem, suffix, way, tree):
    """Each function, with its arguments. All that write share one file."""
    path, out, packed = (f"{stem}-{kind}.{suffix}" for kind in ("in", "out", "packed"))
    recio.save(path, tree, sync=False)
    yield "save", recio.save, out, tree, None, False
    yield "load", recio.load, path
    yield "load(into=)", recio.load, path, tree
    yield "open_arrays, slices", read_columns, path, lambda column: column[1::2]
    yield "Serializer", serialize, out, Link(tree)
    yield "Deserializer", deserialize, path, Link(tree)
    if suffix == "rec":
        yield "load(mmap=True)", functools.partial(recio.load, mmap=True), path
        yield "load(device=)", functools.partial(recio.load, device="intel64"), path
    if way == "bytes":
        yield "open_arrays, batches", read_columns, path, in_batches
        yield "open_arrays, scattered rows", read_columns, path, scattered
        # Most of the rest compress, at a few tens of MB a second.
        tree = {"w0": tree["w0"][:, :64].copy()}
    recio.save_params(tree, packed)
    yield "save_params", recio.save_params, tree, out
    yield "load_params", recio.load_params, tree, packed
    if suffix == "h5":
        recio.save_hdf5(snapshot := f"{stem}-snapshot", Link(tree))
        yield "save_hdf5", recio.save_hdf5, out, Link(tree)
        yield "load_hdf5", recio.load_hdf5, snapshot, Link(tree)
        yield "HDF5Serializer", in_hdf5, out, Link(tree), True
        yield "HDF5Deserializer", in_hdf5, snapshot, Link(tree), False


def special_cases(folder, scale):
    """Orders and layouts that make a simple loader quadratic."""
    import torch

    count = max(round(10 * ARRAYS * scale), 2)
    table = np.ones((1024, count), "f4")
    columns = {f"w{n}": table[:, n] for n in range(count)}
    recio.save(path := folder / "columns.rec", columns, "zstd", sync=False)
    order = np.random.default_rng(0).permutation(count)
    shuffled = {f"w{n}": np.empty(1024, "f4") for n in order}
    yield "load(into=), in another order", recio.load, path, shuffled
    some = dict(list(columns.items())[: count // 10 + 1])
    yield "load(into=), interleaved views", recio.load, path, some
    rows = np.ones((10 * count, 64), "f4")
    recio.save(path := folder / "rows.h5", rows, 1, sync=False)
    yield "open_arrays, scattered rows in chunks, .h5", read_columns, path, scattered
    layers = [torch.nn.BatchNorm1d(4) for _ in range(count // 50 + 1)]
    yield "to_intel64 and to_cpu, modules", lambda: recio.to_cpu(recio.to_intel64(layers))


def calls(folder, scale):
    for way, tree in trees(scale):
        for suffix in STORES:
            for name, *call in store_cases(folder / way, suffix, way, tree):
                yield f"{name}, .{suffix}, {way}", *call
        moved = recio.to_intel64(tree)
        yield f"to_intel64, {way}", recio.to_intel64, tree
        yield f"to_cpu, {way}", recio.to_cpu, moved
        yield f"to_device, {way}", recio.to_device, moved, "cpu"
    yield from special_cases(folder, scale)


def cases(folder, scale):
    """Yields each case's name and a function that can be called repeatedly."""
    for name, *call in calls(Path(folder), scale):
        yield name, functools.partial(*call)
