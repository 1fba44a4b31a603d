"""`save` and `load`."""

import copy
import functools
from collections.abc import Mapping
from typing import Any

from recio._types import StrPath
from recio.arrays._archive import Archive
from recio.arrays._filling import Slot, check, check_damage, check_ties, fill
from recio.arrays._leaves import is_array, to_tensor
from recio.arrays._protocol import Loading, Saving, has_serialize, loader, rehearse, saver
from recio.arrays._tree import CONTAINERS, Flat, flatten, is_empty, nest, refill
from recio.arrays._writing import Compression, write
from recio.devices._names import parse


def save(path: StrPath, tree: Any, compression: Compression = None, sync: bool = True) -> None:
    """Saves a nest of dicts, lists and tuples, atomically. The suffix picks the store.

    Leaves are NumPy, torch, JAX and CuPy arrays, None, scalars, strings, and objects with
    `state_dict` or `serialize`. `compression` is True, the store's codec by name, or a level.
    """
    write(path, flatten_state(tree), compression, sync)


def load(
    path: StrPath, into: Any = None, strict: bool = True, *, device: Any = None, mmap: bool = False
) -> Any:
    """The saved tree, with NumPy arrays or `device`'s. `mmap` gives read-only views of a `.rec`.

    Given `into`, it fills that tree in place and returns it; tuples and JAX arrays are made anew.
    A missing key, a wrong shape or a lossy cast raises before any array is overwritten.
    `strict=False` forgives only missing keys.
    """
    if mmap and into is not None:
        raise ValueError("`mmap` makes new arrays, and so cannot be used with `into`")
    if device is not None and into is not None:
        raise ValueError("`into` keeps each array where it is, and so cannot be used with `device`")
    place = parse("cpu" if device is None else device)
    if mmap and place.kind != "cpu":
        raise ValueError(f"`mmap` gives views of the file, which cannot be on {device}")
    with Archive.open(path) as archive:
        if place.kind != "cpu":
            from recio.devices._loading import load_onto  # which builds on this package

            return load_onto(archive, place)
        if into is None:
            return archive.tree(archive.leaves(mmap=mmap))
        return load_into(archive, into, strict)


def flatten_state(tree: Any) -> Flat:
    def expand(obj: Any, name: str) -> Any:
        if _has_state(obj):
            return _state(obj, name)
        if not has_serialize(obj):
            return None
        values: dict[str, Any] = {}
        Saving(saver(values.__setitem__)).save(obj)
        return nest(values)

    return flatten(tree, expand)


def load_into(archive: Archive, tree: Any, strict: bool) -> Any:
    objects: list[tuple[str, Any]] = []
    states: set[int] = set()

    @functools.cache
    def stored_containers() -> dict[str, Any]:
        return _containers(archive.tree(dict.fromkeys(archive.names)))

    def expand(obj: Any, name: str) -> Any:
        prefix = "" if obj is tree else f"{name}/"
        if _has_state(obj):
            if not callable(getattr(obj, "load_state_dict", None)):
                raise TypeError(f"{name!r}: this {type(obj).__name__} has no load_state_dict")
            states.add(id(obj))
            state = _state(obj, name)
            origins = {f"{base.__module__}.{base.__name__}" for base in type(obj).__mro__}
            if "torch.nn.modules.module.Module" in origins or prefix not in stored_containers():
                return state
            if "torch.optim.optimizer.Optimizer" in origins:
                _check_groups(archive, prefix, state, stored_containers()[prefix])
            is_torch = any(origin.startswith("torch.") for origin in origins)
            return _graft(state, stored_containers()[prefix], Slot(to_tensor) if is_torch else None)
        if has_serialize(obj):
            objects.append((prefix, obj))
            return {}
        return None

    def finish(obj: Any, state: Any) -> None:
        if id(obj) in states:
            obj.load_state_dict(state)

    all_names, leaves, root = flatten(tree, expand, empty_is_leaf=True)
    names: list[str] = []
    targets: list[Any] = []
    # A place among the leaves, and the stored container that goes there if it is not one leaf.
    places: list[tuple[int, Flat | None]] = []
    for at, (name, leaf) in enumerate(zip(all_names, leaves, strict=True)):
        is_open = (leaf is None or is_empty(leaf)) and not archive.has(name)
        if is_open and (stored := stored_containers().get(f"{name}/")) is not None:
            part = _part_for(archive, name, leaf, stored)
            names += [f"{name}/{inner}" for inner in part.names]
            targets += part.leaves
            places.append((at, part))
        elif not (is_open and is_empty(leaf)) and _check(archive, name, leaf, strict):
            names.append(name)
            targets.append(leaf)
            places.append((at, None))
    check_ties(archive, names, targets)
    check_damage(archive, names)
    rehearse(archive, objects, strict)
    loaded = iter(fill(archive, names, targets))
    for at, flat in places:
        value = refill(flat.root if flat else None, loaded)
        if flat is None or leaves[at] is None:
            leaves[at] = value
        elif isinstance(leaves[at], list):
            leaves[at][:] = value
        else:
            leaves[at].update(value)
    for prefix, obj in objects:
        Loading(loader(archive, strict), prefix).load(obj)
    return refill(root, iter(leaves), finish)


def _check(archive: Archive, name: str, target: Any, strict: bool) -> bool:
    """A missing key is most often there, under a level that the target lacks."""
    if strict and not archive.has(name):
        for other in archive.names:
            if other.endswith((f"/{name}", f".{name}")):
                raise KeyError(f"{archive.missing(name).args[0]}, but it has {other!r}")
    return check(archive, name, target, strict)


def _part_for(archive: Archive, name: str, target: Any, stored: Any) -> Flat:
    """The stored container, checked, for a None or an empty one to take whole."""
    if target is not None and stored and isinstance(target, dict) != isinstance(stored, dict):
        cause = f"a {type(stored).__name__} is stored, but the target is a {type(target).__name__}"
        raise ValueError(f"{archive.path}, key {name}: {cause}")
    part = flatten(copy.deepcopy(stored))
    for inner in part.names:
        check(archive, f"{name}/{inner}", None, strict=True)
    return part


def _check_groups(archive: Archive, prefix: str, state: Any, stored: Any) -> None:
    """PyTorch checks this too, but only once the model beside the optimizer is overwritten."""
    try:
        ours, theirs = (
            [len(group["params"]) for _, group in _items(tree["param_groups"])]
            for tree in (state, stored)
        )
    except (KeyError, TypeError):  # a subclass with a state of its own making
        return
    # Another tool's file has the groups as a dict, in no sure order.
    if ours != theirs and isinstance(stored["param_groups"], list):
        cause = f"the stored groups have {theirs} parameters, but the optimizer's have {ours}"
        raise ValueError(f"{archive.path}, key {prefix}param_groups: {cause}")


def _has_state(obj: Any) -> bool:
    return callable(getattr(obj, "state_dict", None))


def _state(obj: Any, name: str) -> Any:
    state = obj.state_dict()
    if not isinstance(state, Mapping):
        raise TypeError(f"{name!r}: state_dict gave a {type(state).__name__}, and not a dict")
    return state


def _items(container: Any) -> Any:
    return container.items() if isinstance(container, Mapping) else enumerate(container)


def _is_container(item: Any) -> bool:
    return isinstance(item, CONTAINERS)


def _containers(tree: Any, prefix: str = "") -> dict[str, Any]:
    """Every container, by the prefix of its leaves' names."""
    if not _is_container(tree):
        return {}
    found = {prefix: tree}
    for key, child in _items(tree):
        found |= _containers(child, f"{prefix}{key}/")
    return found


def _graft(state: Any, stored: Any, slot: Slot | None) -> Any:
    """A copy of `state` that keeps its arrays, and has a slot for everything else that is stored.

    A fresh optimizer's state lists no moments, and they would otherwise be skipped silently.
    """
    if not _is_container(state) or not state:
        if is_array(state) or _has_state(state) or has_serialize(state):
            return state
        flat = flatten(copy.deepcopy(stored))
        return refill(flat.root, iter([slot] * len(flat.names)))
    if not _is_container(stored):
        return state
    rest = {str(key): (key, child) for key, child in _items(stored)}
    items = {}
    for key, child in _items(state):
        if str(key) in rest:
            items[key] = _graft(child, rest.pop(str(key))[1], slot)
        elif isinstance(state, Mapping) or is_array(child) or _is_container(child):
            items[key] = child
    items |= {key: _graft(None, child, slot) for key, child in rest.values()}
    if isinstance(state, dict):
        grafted = copy.copy(state)  # keeps a Counter one, and PyTorch's `_metadata`
        for key, item in items.items():
            grafted[key] = item
        return grafted
    if isinstance(state, Mapping):
        return items
    return getattr(state, "_make", type(state))(items.values())
