"""The augmentations of face-recognition projects that torchvision does not have."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias, get_args

from recio._options import one_of
from recio.transforms._plans import Plan
from recio.transforms._step import MAX_SIDE, Fill, Step, color, positive_range, sometimes, within

OpencvFilter: TypeAlias = Literal["nearest", "linear", "area", "cubic", "lanczos4"]


def _sometimes(plan: Plan, p: float, name: str, **fields: Any) -> Plan:
    plan.require_bytes()
    return sometimes(plan, p, plan.branch([]).then("faces", {name: fields}))


@dataclass(frozen=True)
class RandomFillOutside(Step):
    """Blacks out everything outside a random rectangle, as AdaFace's crop augmentation does.

    The rectangle is the one that `RandomResizedCrop` would keep. It stays where it is, so the face
    stays aligned.

    Args:
        scale: The bounds on the rectangle's share of the image's area.
        ratio: The bounds on the rectangle's width divided by its height.
        fill: The level outside it, or one for each channel.
        p: The chance that the step runs.
    """

    scale: Sequence[float] = (0.2, 1.0)
    ratio: Sequence[float] = (3 / 4, 4 / 3)
    fill: Fill = 0
    p: float = 0.2

    def _add_to(self, plan: Plan) -> Plan:
        return _sometimes(
            plan,
            self.p,
            "FillOutside",
            scale=positive_range("scale", self.scale, may_be_zero=True),
            ratio=positive_range("ratio", self.ratio),
            color=color(self.fill, plan.form),
        )


@dataclass(frozen=True)
class RandomLowResolution(Step):
    """Shrinks the image and enlarges it again with OpenCV's filters, as AdaFace does.

    AdaFace always shrinks to a square. This step keeps the shape of an image that is not square.
    At AdaFace's sizes, the pixels are OpenCV's within a mean of one grey level. Below about 20
    pixels a side, `"cubic"` and `"lanczos4"` can differ by more beside pure black or white.

    Args:
        scale: The bounds on the share of each side that is left. A side is rounded down.
        filters: The filters of `cv2.resize` to choose from. Each of the two resizes picks its own.
            Only `"area"` antialiases.
        p: The chance that the step runs.
    """

    scale: Sequence[float] = (0.2, 1.0)
    filters: Sequence[OpencvFilter] = ("nearest", "linear", "area", "cubic", "lanczos4")
    p: float = 0.2

    def _add_to(self, plan: Plan) -> Plan:
        if isinstance(self.filters, str) or not self.filters:
            raise ValueError(f"filters is a list of one or more names, not {self.filters!r}")
        names = [one_of("a filter", name, *get_args(OpencvFilter)) for name in self.filters]
        side = {"Share": within("scale", self.scale, 0, 1)}
        filters = [{"opencv": name} for name in names]
        return _sometimes(plan, self.p, "LowResolution", side=side, filters=filters)


@dataclass(frozen=True)
class RandomDownscale(Step):
    """Shrinks the image and enlarges it again with antialiasing, as InsightFace's `dali_aug` does.

    The filter is bilinear. Where DALI rounds the size that it drew, it also zooms by up to half a
    pixel of the small image, which this step does not. InsightFace always shrinks to a square, and
    this step keeps the shape of an image that is not square.

    Args:
        height: The bounds on the small image's height in pixels.
        p: The chance that the step runs.
    """

    height: Sequence[float] = (56, 89)
    p: float = 0.1

    def _add_to(self, plan: Plan) -> Plan:
        side = {"Pixels": within("height", self.height, 1, MAX_SIDE)}
        return _sometimes(plan, self.p, "LowResolution", side=side, filters=["bilinear"])


@dataclass(frozen=True)
class RandomHueSaturation(Step):
    """Changes hue and saturation as DALI's `hsv` does in InsightFace's `dali_aug`.

    It turns and scales each colour about the grey axis of YIQ, so its results differ from those of
    `ColorJitter`.

    Args:
        hue: The bounds on the turn, in degrees.
        saturation: The bounds on the factor, which is at most 10.
        p: The chance that the step runs.
    """

    hue: Sequence[float] = (0.0, 20.0)
    saturation: Sequence[float] = (1.0, 1.2)
    p: float = 0.2

    def _add_to(self, plan: Plan) -> Plan:
        hue = within("hue", self.hue, -360, 360)
        saturation = within("saturation", self.saturation, 0, 10)
        return _sometimes(plan, self.p, "HueSaturation", hue=hue, saturation=saturation)


@dataclass(frozen=True)
class ReverseChannels(Step):
    """Turns RGB into BGR, which is the order that AdaFace's models take."""

    def _add_to(self, plan: Plan) -> Plan:
        plan.require_bytes()
        return plan.then("faces", "ReverseChannels")
