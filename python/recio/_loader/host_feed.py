"""The memory of batches, and handing it to a framework."""

import math
import weakref
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from recio._extras import require
from recio._loader.settings import Output
from recio._types import Array
from recio.transforms._forms import numpy_dtype

_ALIGNMENT = 64  # JAX copies anything less aligned.
_MAX_SPARE = 4


class Feed(ABC):
    """A view's way from the decoding threads to the consumer. It delivers in the order it lent."""

    output: Output | None = None
    """What the threads are to write."""

    def lend(self, count: int) -> Array:
        """The memory for a batch. It is empty if the threads carry each image on its own."""
        return np.empty(0, np.uint8)

    @abstractmethod
    def deliver(self, lent: Array, carried: list[Any]) -> Any: ...

    @abstractmethod
    def labels(self, labels: Array) -> Any: ...

    def close(self) -> None:  # noqa: B027
        """Ends a pass."""


class _ConvertingFeed(Feed):
    output: Output

    def __init__(
        self, framework: str | None, output: Output, convert: Callable[[Array], Any]
    ) -> None:
        self.output, self._convert = output, convert
        self._dtype = _dtype_to_view(framework, output)

    def _finish(self, images: Array) -> Any:
        converted = self._convert(images)
        return converted if self._dtype is None else converted.view(self._dtype)

    def labels(self, labels: Array) -> Any:
        return self._convert(labels)


class HostFeed(_ConvertingFeed):
    """Its pool stays from one pass to the next."""

    def __init__(self, framework: str | None, output: Output, batch_size: int) -> None:
        super().__init__(framework, output, converter(framework))
        self._pool = Pool(output.bytes(batch_size))

    def lend(self, count: int) -> Array:
        return self._pool.lend(self.output.shape(count), self.output.storage)

    def deliver(self, lent: Array, carried: list[Any]) -> Any:
        return self._finish(lent)


class RaggedFeed(_ConvertingFeed):
    """For images whose sizes may differ. It gives a list, unless it `stacks` those that agree."""

    def __init__(
        self, framework: str | None, output: Output, convert: Callable[[Array], Any], stacks: bool
    ) -> None:
        super().__init__(framework, output, convert)
        self._stacks = stacks

    def deliver(self, lent: Array, carried: list[Any]) -> Any:
        images = []
        for memory, size in carried:
            shape = self.output._replace(size=size).shape(1)[1:]
            images.append(memory.view(self.output.storage)[: math.prod(shape)].reshape(shape))
        return gather(images, self._stacks, self._finish)


def gather(arrays: list[Array], stacks: bool, convert: Callable[[Array], Any]) -> Any:
    if not stacks or len({array.shape for array in arrays}) != 1:
        return list(map(convert, arrays))
    return convert(np.stack(arrays) if len(arrays) > 1 else arrays[0][None])


def _dtype_to_view(framework: str | None, output: Output) -> Any:
    if output.dtype == output.storage:
        return None
    torch = require("torch", "torch", "A tensor") if framework == "torch" else None
    return torch.bfloat16 if torch else numpy_dtype(output.dtype)


class CollatingFeed(Feed):
    """For a last step in Python that gives no plain image. It stacks as a `DataLoader` does."""

    def __init__(self, device: str) -> None:
        self._torch = require("torch", "torch", "A transform that gives no plain image")
        self._device = device

    def deliver(self, lent: Array, carried: list[Any]) -> Any:
        stacked = self._torch.utils.data.default_collate(
            [value for (value,) in carried] or [np.empty(0)]
        )
        return move_tensors(stacked, self._device) if carried else stacked[0]

    def labels(self, labels: Array) -> Any:
        return self._torch.from_numpy(labels).to(self._device)


def move_tensors(value: Any, device: Any, non_blocking: bool = False) -> Any:
    """Moves the torch tensors in nested dicts, lists and tuples."""
    if isinstance(value, Mapping):
        return {key: move_tensors(item, device, non_blocking) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(move_tensors(item, device, non_blocking) for item in value)
    return value.to(device=device, non_blocking=non_blocking) if hasattr(value, "to") else value


class Pool:
    """Lends arrays, and reuses one's memory only when nothing refers to it any more.

    Fresh memory costs a page fault for every page, which can take as long as decoding does.
    """

    def __init__(self, largest: int) -> None:
        self._largest = largest
        self._spare: deque[Array] = deque(maxlen=_MAX_SPARE)

    def lend(self, shape: tuple[int, ...], dtype: str) -> Array:
        try:
            block = self._spare.pop()
        except IndexError:
            block = np.empty(self._largest + _ALIGNMENT, np.uint8)
            block = block[-block.ctypes.data % _ALIGNMENT :]
        # Through a memoryview, so that every view of the loan refers to it and not to the block.
        loan = np.frombuffer(block.data, dtype, math.prod(shape))
        weakref.finalize(loan, self._spare.append, block).atexit = False
        return loan.reshape(shape)


def converter(framework: str | None) -> Callable[[Array], Any]:
    """Turns a NumPy array into the framework's, without a copy."""
    if framework in (None, "numpy"):
        return lambda array: array
    module = require(str(framework), str(framework), f"framework={framework!r}")
    if framework == "torch":
        return lambda array: module.from_numpy(array)
    return lambda array: module.dlpack.from_dlpack(narrow_for_jax(module, array))


def narrow_for_jax(jax: Any, array: Array) -> Array:
    if array.dtype != np.int64:
        return array
    narrowed = array.astype(jax.dtypes.canonicalize_dtype(array.dtype))
    if (narrowed != array).any():
        raise ValueError("a label does not fit JAX's int32: enable jax_enable_x64")
    return narrowed
