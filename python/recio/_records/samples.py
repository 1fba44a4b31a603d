"""Reading samples with named fields."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple, SupportsIndex

from recio import _core
from recio._records.caching import CacheFolder, CacheSize, Caching
from recio._records.classes import common_category_ids, common_names
from recio._records.reader import Keys, Reader, reader_of
from recio._types import Buffer, StrPath

_BATCH = 1024
_NUMBERED = {"label", "labels", "mask"}


class Field(NamedTuple):
    name: str
    type: str
    values: int
    is_in_record: bool


class SampleDataset:
    """A map-style dataset: `samples[i]` is a dict of the fields that `SampleWriter` was given.

    An ordinary image record has the fields `image` and `label`. The dataset can be pickled, and
    works in a `DataLoader`.

    Args:
        source: A path, a URL, a glob, a list of them, or a `Reader`.
        fields: The fields to read, in this order. No other is decoded, and one that a sample
            lacks is None. The default is all that each sample has.
        decode: Whether an image is an upright RGB array (HWC, uint8), or else its encoded bytes.
            A palette or grey PNG in the field `mask` gives its class ids (HW, uint8 or uint16).
            `boxes` and `mask` turn upright with the image, and are otherwise as stored.
        transform: A function that is applied to each dict.
        cache: A local folder that keeps what is read from a URL or a slow mount. See `Reader`.
        cache_size: The most that the folder may hold. See `Reader`.

    Attributes:
        reader: The `Reader` of the records.

    Raises:
        ValueError: No sample has one of the `fields`, the files number their classes differently,
            or a record is neither sample nor image.
        CorruptionError: On indexing, if the record is damaged or a field cannot be decoded.
    """

    __module__ = "recio"

    def __init__(
        self,
        source: StrPath | Iterable[StrPath] | Reader,
        fields: Sequence[str] | None = None,
        *,
        decode: bool = True,
        transform: Callable[[dict[str, Any]], Any] | None = None,
        cache: CacheFolder = None,
        cache_size: CacheSize = None,
    ) -> None:
        self.reader = reader_of(source, Caching.of(cache, cache_size))
        self.transform = transform
        self._fields, self._decode = None if fields is None else field_names(fields), decode
        self._open()
        find_fields(self._images, self._fields or [], self.reader.paths[0])
        if len(self.reader.paths) > 1 and _NUMBERED.intersection(self._fields or _NUMBERED):
            # Fails now if one label would stand for two classes.
            _ = self.classes

    def _open(self) -> None:
        self._images = _core.images.Images(self.reader)
        self._decoder = _core.samples.Decoder(self._fields, self._decode)

    def __len__(self) -> int:
        return len(self._images)

    def __getitem__(self, index: SupportsIndex) -> Any:
        sample = self._decoder.get(self._images, index)
        return sample if self.transform is None else self.transform(sample)

    def __getitems__(self, indices: Iterable[int]) -> list[Any]:
        """What PyTorch's `DataLoader` calls for a batch."""
        if type(self).__getitem__ is not SampleDataset.__getitem__:
            return [self[index] for index in indices]
        samples = self._decoder.get_many(self._images, indices)
        return samples if self.transform is None else list(map(self.transform, samples))

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))

    @cached_property
    def keys(self) -> Keys:
        """The key of each sample."""
        self.reader._require_keys()
        return Keys(self._images)

    @cached_property
    def classes(self) -> list[str] | None:
        """The names of the classes that `label`, `labels` or `mask` numbers, or None."""
        return common_names(self.reader.paths, "`recio merge` joins classes of the same name")

    @cached_property
    def category_ids(self) -> list[int | None] | None:
        """COCO's id for each class, and None for the background. It is None for other sets."""
        return common_category_ids(self.reader.paths)

    @cached_property
    def schema(self) -> dict[str, str]:
        """The type of each stored field. The first use reads every record, but decodes none."""
        return {field.name: field.type for field in census(self._images, range(len(self)))}

    def column(self, name: str) -> Any:
        """Reads one field of every sample, and decodes no other.

        Args:
            name: The field.

        Returns:
            An array, if all values are numbers or arrays of one shape. Otherwise a list, which has
                None for each sample that lacks the field.

        Raises:
            ValueError: No sample has the field.
            CorruptionError: A record is damaged.
        """
        if name in _NUMBERED:
            _ = self.classes
        found = find_fields(self._images, [name], self.reader.paths[0])
        decoder = _core.samples.Decoder([name], self._decode)
        skips = found[name].type != "image" if found else False
        batches = (decoder.get_many(self._images, some, skips) for some in _batches(len(self)))
        values = [sample[name] for batch in batches for sample in batch]
        return stack(values, found[name].type) if values else values

    def __repr__(self) -> str:
        return f"<recio.SampleDataset: {len(self)} samples of {self.reader.paths[0]}>"

    def __getstate__(self) -> dict[str, Any]:
        left_out = ("_images", "_decoder", "keys")
        return {name: value for name, value in vars(self).items() if name not in left_out}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._open()


def unpack_sample(
    record: Buffer, fields: Sequence[str] | None = None, *, decode: bool = True
) -> dict[str, Any]:
    """Gives the fields of one record, such as `recio.stream` yields.

    Args:
        record: A sample, or an ordinary image record.
        fields: The fields to read, as for `SampleDataset`.
        decode: Whether an image is an RGB array, or else its encoded bytes.

    Returns:
        The sample.

    Raises:
        ValueError: The record is neither sample nor image, or a field cannot be decoded.
    """
    return _core.samples.Decoder(fields, decode).unpack(record)


def field_names(fields: Sequence[str]) -> list[str]:
    names = [] if isinstance(fields, str) else list(fields)
    if not names or not all(isinstance(name, str) for name in names):
        raise ValueError(f'fields is a list of names, such as ["image", "caption"], not {fields!r}')
    return names


def census(
    images: _core.images.Images, indices: Iterable[int], skip_damaged: bool = False
) -> list[Field]:
    return list(map(Field._make, _core.samples.census(images, indices, skip_damaged)))


def some_of(images: _core.images.Images, count: int) -> range:
    """At most `count` evenly spaced indices."""
    return range(0, len(images), len(images) // count + 1)


def fields_of_some(images: _core.images.Images, count: int) -> dict[str, Field]:
    return {field.name: field for field in census(images, some_of(images, count), True)}


def find_fields(images: _core.images.Images, names: list[str], path: str) -> dict[str, Field]:
    """Reads until each name has had a value, which usually takes one record."""
    found: dict[str, Field] = {}
    start, count = 0, len(images)
    while start < count and not all(name in found and found[name].values for name in names):
        end = min(4 * start + 1, start + (1 << 16), count)
        for field in census(images, range(start, end), skip_damaged=True):
            if field.values or field.name not in found:
                found[field.name] = field
        start = end
    if count and (missing := [name for name in names if name not in found]):
        if not found:
            census(images, [0])
        known = ", ".join(map(repr, list(found)[:30]))
        raise ValueError(f"{path}: no sample has a field {missing[0]!r}. The fields are {known}")
    return found


def stack(values: list[Any], kind: str) -> Any:
    """One array of numbers, or of arrays of one shape and dtype. Other values stay a list."""
    import numpy as np

    types = set(map(type, values))
    if kind in ("int", "float", "bool") and types in ({int}, {float}, {bool}, {int, float}):
        return np.array(values, np.float64 if kind == "float" else None)
    is_array = kind.endswith(" array") and types == {np.ndarray}
    if is_array and len({(value.shape, value.dtype) for value in values}) == 1:
        return np.array(values)
    return values


def _batches(count: int) -> Iterator[range]:
    return (range(start, min(start + _BATCH, count)) for start in range(0, count, _BATCH))
