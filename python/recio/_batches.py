"""The memory of batches, and handing it to a framework."""

import importlib
import math
import weakref
from collections import deque
from collections.abc import Callable
from typing import Any

from recio._types import Array

_ALIGNMENT = 64  # JAX copies anything less aligned.
_MAX_SPARE = 4


class Pool:
    """Lends arrays, and reuses one's memory only when nothing refers to it any more.

    Fresh memory costs a page fault for every page, which can take as long as decoding does.
    """

    def __init__(self, largest: int) -> None:
        self._largest = largest
        self._spare: deque[Array] = deque(maxlen=_MAX_SPARE)

    def lend(self, shape: tuple[int, ...], dtype: str) -> Array:
        import numpy as np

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
    try:
        module = importlib.import_module(str(framework))
    except ImportError as error:
        raise ImportError(f"framework={framework!r} needs {framework}: install it") from error
    if framework == "torch":
        return lambda array: module.from_numpy(array)

    def to_jax(array: Array) -> Any:
        if array.dtype.kind != "i":
            return module.dlpack.from_dlpack(array)
        narrowed = array.astype(module.dtypes.canonicalize_dtype(array.dtype))
        if (narrowed != array).any():
            raise ValueError("a label does not fit JAX's int32: enable jax_enable_x64")
        return module.dlpack.from_dlpack(narrowed)

    return to_jax
