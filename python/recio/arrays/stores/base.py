"""What every store offers: a flat set of named arrays, and a note in JSON."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np

from recio import _core
from recio._errors import CorruptionError
from recio._types import Array
from recio.arrays._boxes import Box, slabs, whole
from recio.arrays._dtypes import DType, Spec, is_ml, recast

# What using JSON of the wrong structure raises.
MALFORMED = (LookupError, TypeError, ValueError, AttributeError, SyntaxError, RecursionError)


class Source(Protocol):
    """An array to write, which need not be in memory."""

    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def dtype(self) -> DType: ...
    def __getitem__(self, index: Any, /) -> Any: ...


class Contents(NamedTuple):
    names: list[str]
    # For each name, its place among the sources, or None for a None.
    numbers: list[int | None]
    sources: list[Source]
    # What each source is written as.
    dtypes: list[DType]
    note: dict[str, Any]


class Store(ABC):
    label: ClassVar[str]
    # Whether None and Python's scalars go into the note, and not among the arrays.
    notes_values: ClassVar[bool] = False
    # The compression's name, its levels, and the usual one.
    codec: ClassVar[tuple[str, range, int] | None] = None

    path: str
    specs: dict[str, Spec | None]
    note: Any

    @abstractmethod
    def __init__(self, path: str) -> None: ...

    @abstractmethod
    def read(self, name: str, box: Box) -> Array: ...

    @abstractmethod
    def close(self) -> None: ...

    def spec(self, name: str) -> Spec:
        spec = self.specs[name]
        assert spec is not None
        return spec

    def has(self, name: str) -> bool:
        return name in self.specs

    def origin(self, name: str) -> Hashable:
        """Equal for names that share an array."""
        return name

    def read_many(self, names: Iterable[str]) -> dict[str, Any]:
        origins = {name: self.specs[name] and (self.origin(name),) for name in names}
        named = {origin: name for name, origin in origins.items() if origin}
        arrays = {key: self.read(name, whole(self.spec(name).shape)) for key, name in named.items()}
        return {name: origin and arrays[origin] for name, origin in origins.items()}

    def read_into(self, name: str, out: Any, start: int = 0) -> bool:
        """Fills a contiguous buffer from the array's byte `start` on, if this store can."""
        return False

    def check(self, names: Sequence[str]) -> None:  # noqa: B027
        """Raises if checksums show that one of these arrays is damaged."""

    def map_all(self) -> dict[str, Any]:
        raise ValueError(f"{self.path}: only a .rec can be mapped. `recio convert` makes one")

    def damaged(self, cause: object, name: str | None = None) -> CorruptionError:
        place = self.path if name is None else f"{self.path}, key {name}"
        return CorruptionError(f"{place}: {cause}. Restore the file from a copy", self.path, name)

    @staticmethod
    @abstractmethod
    def stored_dtype(dtype: DType) -> DType | None:
        """What an array is written as, or None if it cannot be."""

    @staticmethod
    @abstractmethod
    def check_names(names: Sequence[str]) -> None:
        """Raises ValueError for a name that this store cannot hold."""

    @staticmethod
    @abstractmethod
    def write(path: str, contents: Contents, level: int | None, sync: bool) -> None: ...


def raw_if_ml(dtype: DType) -> DType:
    return np.dtype(f"V{dtype.itemsize}") if is_ml(dtype) else dtype


def refuse_names(names: Iterable[str], is_bad: Callable[[str], bool], rule: str) -> None:
    for name in names:
        if is_bad(name) or "\0" in name or name.encode(errors="replace").decode() != name:
            raise ValueError(f"{name!r}: a name must be valid text without NUL, {rule}")


def pieces(source: Source, dtype: DType) -> Iterator[tuple[Any, Array]]:
    """The source in C order as small contiguous arrays of `dtype`, each with its index."""
    for index in slabs(source.shape, max(dtype.itemsize, source.dtype.itemsize)):
        yield index, np.asarray(recast(source[index], dtype), order="C")


def as_bytes(array: Array) -> Any:
    """Of a contiguous array. Python's buffers refuse bfloat16 and dates."""
    return array.reshape(-1).view(np.uint8) if array.nbytes else bytearray()


@contextmanager
def replacing(path: str, sync: bool) -> Iterator[str]:
    """Yields a file to write, which then takes the place of `path`, whole or not at all."""
    staged = _core.StagedFile(path, sync)
    try:
        yield os.fspath(staged.path())
        staged.commit()
    except OSError as error:
        if error.errno and error.filename is None:
            raise OSError(error.errno, os.strerror(error.errno), path) from error
        raise
    finally:
        staged.discard()
