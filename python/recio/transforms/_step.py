"""What every step has, and the checks of their arguments."""

import enum
import random
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any, ClassVar, TypeAlias

import numpy as np

from recio._options import integer, one_of
from recio._records.boxes import IGNORED
from recio.transforms._forms import Form, Size, Unsupported, form_of, from_planes, to_planes
from recio.transforms._plans import Plan, apply

# The JSON of `Amount` in `rust/loader`: the distribution of a parameter.
Amount: TypeAlias = dict[str, Any]
Fill: TypeAlias = float | Sequence[float] | Mapping[Any, Any] | None
Range: TypeAlias = float | Sequence[float]

MAX_SIDE = 16384
TYPES = {"pil": ("PIL", "Image"), "tensor": ("torch", "Tensor"), "typed": ("torchvision", "Image")}
_PILLOW_FILTERS = ["nearest", "lanczos", "bilinear", "bicubic", "box", "hamming"]


class InterpolationMode(enum.StrEnum):
    """The filters. A step also takes their names in lower case, and torchvision's or Pillow's."""

    NEAREST = "nearest"
    NEAREST_EXACT = "nearest-exact"
    BILINEAR = "bilinear"
    BICUBIC = "bicubic"
    BOX = "box"
    HAMMING = "hamming"
    LANCZOS = "lanczos"


class Step:
    """A step of a transform. The loader runs it in Rust, and you can also call it on one image."""

    holds_steps: ClassVar[bool] = False

    def _add_to(self, plan: Plan) -> Plan:
        raise NotImplementedError

    def __call__(self, image: Any) -> Any:
        """Transforms one image. Its random numbers come from Python's `random` module.

        Args:
            image: An RGB or grey PIL image, an HWC array of uint8, or a CHW array or tensor.

        Returns:
            An image of the same type, unless the step is one that converts it.

        Raises:
            TypeError: If the step cannot take that type, or one of its arguments is invalid.
        """
        form = form_of(image)
        if form.kind == "other":
            raise TypeError(f"{type(self).__name__} cannot take {form}: {image!r:.80}")
        planes, known = to_planes(image, form), vars(self).setdefault("_plans", {})
        if form not in known:
            start = Plan(lambda: planes, form, floats="foreign" if form.is_float else "scaled")
            plan = start.add_ours(self)
            known[form] = plan.specs, plan.form
        specs, gives = known[form]
        return from_planes(apply(specs, planes, gives, random.getrandbits(64))[0], gives)


def fixed(value: float) -> Amount:
    return {"fixed": float(value)}


def uniform(low: float, high: float) -> Amount:
    return {"uniform": [fixed(low), fixed(high)]}


def chance(p: float) -> float:
    if not 0 <= p <= 1:
        raise ValueError(f"p is a probability, from 0 to 1, not {p!r}")
    return float(p)


def sometimes(plan: Plan, p: float, then: Plan) -> Plan:
    """Adds the branch `then`, with the chance `p`."""
    [step] = then.specs if len(then.specs) == 1 else [{"sequence": then.specs}]
    outcomes = [then] if chance(p) == 1 else [plan] if p == 0 else [plan, then]
    return plan.join("sometimes", {"chance": chance(p), "step": step}, outcomes)


def width_and_height(size: int | Sequence[int], name: str = "size") -> Size:
    """From a side, or from `(height, width)`."""
    sides = list(size) if isinstance(size, Sequence) else [size]
    if len(sides) not in (1, 2):
        raise ValueError(f"{name} is a number or (height, width), not {size!r}")
    return integer(name, sides[-1], 1, MAX_SIDE), integer(name, sides[0], 1, MAX_SIDE)


def positive_range(name: str, pair: Sequence[float], may_be_zero: bool = False) -> list[float]:
    low, high = map(float, pair)
    if not (0 <= low <= high < np.inf and (low > 0 or may_be_zero)):
        raise ValueError(f"{name} is (low, high), both above 0, not {pair!r}")
    return [low, high]


def within(name: str, pair: Sequence[float], least: float, most: float) -> list[float]:
    low, high = map(float, pair)
    if not least <= low <= high <= most:
        raise ValueError(f"{name} is (low, high), within {least} and {most}, not {pair!r}")
    return [low, high]


def degrees_either_way(degrees: Range) -> Amount:
    return uniform(*degrees) if isinstance(degrees, Sequence) else uniform(-degrees, degrees)


def per_channel(name: str, given: Any, form: Form) -> list[float]:
    """Three numbers, from one or from one for each channel."""
    values = [given] if isinstance(given, Real) else [float(value) for value in given]
    if len(values) not in (1, form.channels):
        raise ValueError(
            f"{name} has {len(values)} numbers, and the image {form.channels} channels"
        )
    return [float(value) for value in values] * (3 // len(values))


def by_type(fill: Fill, name: str, kind: tuple[str, str] | None, default: Any = None) -> Any:
    """A dict has a value under a name, under a type as in torchvision, or under "others"."""
    if not isinstance(fill, Mapping):
        return fill if name == "image" else default
    fills = {
        (key.__module__.partition(".")[0], key.__name__)
        if isinstance(key, type)
        else one_of("a key of fill", key, "image", "mask", "others"): value
        for key, value in fill.items()
    }
    return next((fills[key] for key in (name, kind, "others") if key in fills), default)


def image_fill(fill: Fill, form: Form) -> Any:
    return by_type(fill, "image", TYPES.get(form.kind))


def mask_fill(fill: Fill) -> int:
    """An image's level is no class, so a mask has a fill of its own."""
    given = by_type(fill, "mask", ("torchvision", "Mask"), IGNORED)
    if isinstance(given, Sequence):
        return IGNORED
    return integer("a mask's fill", int(given or 0), -(2**63), 2**63 - 1)


def color(fill: Fill, form: Form) -> list[int]:
    fill = image_fill(fill, form)
    levels = per_channel("fill", 0 if fill is None else fill, form)
    return [integer("fill", int(level), 0, 255) for level in levels]


def filter_name(interpolation: Any, plan: Plan) -> str:
    name = getattr(interpolation, "value", interpolation)
    name = _PILLOW_FILTERS[integer("interpolation", name, 0, 5)] if isinstance(name, int) else name
    one_of("interpolation", name, *(mode.value for mode in InterpolationMode))
    if plan.flavor == "tensor" and name in ("box", "hamming"):
        raise Unsupported(f"torchvision has no {name} filter for tensors")
    if plan.flavor == "tensor" and name == "nearest":
        return "nearest-corner"
    return str(name).removesuffix("-exact")
