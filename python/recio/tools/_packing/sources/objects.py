"""A dataset in Python: an iterable or a map-style dataset of dicts or `(image, label)` pairs."""

from collections.abc import Iterable, Iterator, Mapping
from copy import copy
from functools import partial
from typing import Any

from recio._records.values import is_pil
from recio.tools._packing.packer import BadFile
from recio.tools._packing.sources.rows import Roles, distinct, find_roles, second_image
from recio.tools._packing.sources.stream import Columns, Sample, Stream


def open_objects(source: Any, columns: Columns, root: str | None) -> Stream:
    """A mapping, such as Hugging Face's `DatasetDict`, has a dataset for each split."""
    datasets = source if isinstance(source, Mapping) else {"": source}
    stream = Stream({})
    names: dict[str, None] = {}
    for split, dataset in datasets.items():
        place = f"the split {split}" if split else "the source"
        dataset, images, classes = _described(dataset)
        if features := _features(dataset):
            roles = find_roles(place, list(features), images, classes, columns, root or "")
            names |= dict.fromkeys(roles.classes or ())
        else:
            names |= dict.fromkeys(distinct(classes.get("label", [])))
        read = partial(_samples, place, _items(dataset), images, classes, columns, root or "")
        stream.splits[str(split)] = [read]
    stream.names = list(names) or None
    return stream


def _features(dataset: Any) -> Mapping[str, Any]:
    """Hugging Face's. Another dataset may keep anything under that name."""
    features = getattr(dataset, "features", None)
    return features if isinstance(features, Mapping) and hasattr(dataset, "cast_column") else {}


def _described(dataset: Any) -> tuple[Any, list[str], dict[str, list[str]]]:
    """The dataset with its images left encoded if it can, its image columns, and its classes."""
    images, classes = [], {}
    for name, feature in _features(dataset).items():
        inner = getattr(feature, "feature", feature)
        if type(feature).__name__ == "Image":
            images.append(name)
            dataset = dataset.cast_column(name, type(feature)(decode=False))
        elif type(inner).__name__ == "ClassLabel":
            classes[name] = list(inner.names)
    own = getattr(dataset, "classes", None)
    # A target transform may give other numbers than the names have.
    if isinstance(own, list | tuple) and not getattr(dataset, "target_transform", None):
        classes["label"] = list(map(str, own))
    is_image_folder = type(dataset).__qualname__ == "ImageFolder" and hasattr(dataset, "samples")
    if is_image_folder and not dataset.transform and not dataset.target_transform:
        dataset = dataset.samples
    return dataset, images, classes


def _items(dataset: Any) -> Iterable[Any]:
    if hasattr(dataset, "__iter__"):
        return dataset  # type: ignore[no-any-return]
    if hasattr(dataset, "__len__") and hasattr(dataset, "__getitem__"):
        return map(dataset.__getitem__, range(len(dataset)))
    raise TypeError(f"a source is a path, an iterable or a dataset, not {type(dataset).__name__}")


def _samples(
    source: str,
    items: Iterable[Any],
    images: list[str],
    classes: dict[str, list[str]],
    columns: Columns,
    root: str,
) -> Iterator[Sample | BadFile]:
    roles: Roles | None = None
    for number, item in enumerate(items):
        place = f"{source}, item {number}"
        if isinstance(item, tuple | list) and len(item) == 2:
            item = {"image": item[0], "label": item[1]}
        elif not isinstance(item, Mapping):
            kind = type(item).__name__
            raise TypeError(
                f"{place}: an item is a dict or an (image, label) pair, not this {kind}"
            )
        if roles is None:
            held = images or [name for name, value in item.items() if _is_image(value)]
            roles = find_roles(place, list(item), held, classes, columns, root)
        if columns.labels is None and not roles.labels and item.get("label") is not None:
            raise ValueError(f"{place}: it has a label, and the items before it have none")
        try:
            row = {name: _own(item[name], name == roles.image) for name in item}
        except RecursionError:
            raise ValueError(f"{place}: a field is nested too deeply, or holds itself") from None
        for name in set(images) - {roles.image}:
            row[name] = second_image(row.get(name), root)
        yield roles.sample(place, row)


def _is_image(value: Any) -> bool:
    return is_pil(value) or isinstance(value, bytes)


def _own(value: Any, is_the_image: bool) -> Any:
    """A copy, since samples are encoded later, and a generator may use its buffers again."""
    if hasattr(value, "detach"):
        value = value.detach().cpu().numpy()
        if is_the_image and value.ndim == 3 and value.shape[0] in (1, 3, 4):
            value = value.transpose(1, 2, 0)  # torch has the channels first.
    if isinstance(value, bytearray | memoryview):
        return bytes(value)
    if isinstance(value, Mapping):
        return {key: _own(item, False) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_own(item, False) for item in value]
    return value.copy() if is_pil(value) else copy(value)
