"""What an image is at each point of a transform, and converting it to and from Rust's planes."""

import sys
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from recio._extras import require
from recio._records.values import is_pil
from recio._types import Array

Size: TypeAlias = tuple[int, int]
FLOATS = ("float16", "bfloat16", "float32")
_TYPED = "torchvision.tv_tensors"


class Unsupported(Exception):
    """Rust has no exact equivalent of a step, for the image that it would get."""


class Varies(Unsupported):
    """The type of a container's result depends on which of its steps run."""


class Levels(NamedTuple):
    """`value * scale + bias`, for each channel."""

    scale: tuple[float, ...] = (1.0,) * 3
    bias: tuple[float, ...] = (0.0,) * 3

    def then(self, later: "Levels") -> "Levels":
        scale = np.multiply(self.scale, later.scale)
        bias = np.multiply(self.bias, later.scale) + later.bias
        return Levels(tuple(scale.tolist()), tuple(bias.tolist()))


class Form(NamedTuple):
    """The type that a step in Python would get.

    An "array" is NumPy's, with its channels last. The next three have theirs first: a NumPy array,
    a tensor, and torchvision's `Image`. Rust cannot take any "other" value.
    """

    kind: Literal["pil", "array", "planes", "tensor", "typed", "other"]
    dtype: str = "uint8"
    channels: int = 3

    @property
    def is_planar(self) -> bool:
        return self.kind in ("planes", "tensor", "typed")

    @property
    def is_float(self) -> bool:
        return self.dtype in FLOATS

    def __str__(self) -> str:
        names = {"pil": "PIL image", "array": "HWC array", "planes": "CHW array"}
        if self.kind == "other":
            return "a value that is no RGB or grey image"
        return f"a {self.dtype} {names.get(self.kind, 'tensor')} of {self.channels} channel(s)"


def dtype_name(dtype: Any) -> str:
    """Takes a name, or a dtype of NumPy, torch or JAX."""
    return str(getattr(dtype, "__name__", dtype)).removeprefix("torch.")


def numpy_dtype(name: str) -> Any:
    if name == "bfloat16":
        return require("ml_dtypes", "ml-dtypes", "A NumPy array of bfloat16").bfloat16
    return np.dtype(name)


def form_of(value: Any, prefers_planes: bool = False) -> Form:
    """An array of bytes whose shape fits both layouts has its channels last, unless preferred."""
    if is_pil(value):
        is_plain = value.mode in ("RGB", "L") and min(value.size) > 0
        return Form("pil", channels=len(value.mode)) if is_plain else Form("other")
    types: dict[Any, Any] = {np.ndarray: "planes"}
    if torch := sys.modules.get("torch"):
        types |= {torch.Tensor: "tensor", getattr(sys.modules.get(_TYPED), "Image", None): "typed"}
    if type(value) not in types or value.ndim != 3 or 0 in value.shape:
        return Form("other")
    kind, dtype, (first, _, last) = types[type(value)], dtype_name(value.dtype), value.shape
    is_planar = first in (1, 3) and dtype in ("uint8", *FLOATS)
    if (
        (kind, dtype) == ("planes", "uint8")
        and last in (1, 3)
        and not (is_planar and prefers_planes)
    ):
        return Form("array", channels=last)
    return Form(kind, dtype, first) if is_planar else Form("other")


def to_planes(value: Any, form: Form) -> Any:
    """A CHW array of uint8 or float32, or else a tuple that holds the value."""
    if form.kind == "other":
        return (value,)
    if form.kind == "pil":
        return np.stack([np.asarray(band) for band in value.split()])
    if form.kind == "array":
        value = value.transpose(2, 0, 1)
    elif form.kind != "planes":
        value = (value.float() if form.is_float else value).numpy(force=True)
    return np.ascontiguousarray(value, np.float32 if form.is_float else np.uint8)


def from_planes(planes: Array, form: Form) -> Any:
    if form.kind == "other":
        return planes[0]
    if form.kind == "pil":
        pillow = require("PIL.Image", "pillow", "A step in Python, which gets a PIL image,")
        bands = [pillow.fromarray(plane) for plane in planes]
        return pillow.merge("RGB", bands) if form.channels == 3 else bands[0].copy()
    if form.kind == "array":
        return np.stack(list(planes), -1)
    if form.kind == "planes":
        return planes.astype(numpy_dtype(form.dtype), copy=False)
    torch = require("torch", "torch", "A tensor")
    tensor = torch.from_numpy(planes).to(getattr(torch, form.dtype))
    return sys.modules[_TYPED].Image(tensor) if form.kind == "typed" else tensor
