"""What the pixels of a set's masks mean: class ids, white for one class, or a colour for each."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from recio._types import Array
from recio.tools._packing.targets import mask_pixels, stores_ids

IDS, BINARY, COLORS = "ids", "binary", "colors"
MAX_COLORS = 255
_GREY = 0x010101  # Times a grey value, it gives its colour as 0xRRGGBB.


class Look(NamedTuple):
    """What one mask holds."""

    values: tuple[int, ...]
    """Empty if it has colours, but no palette."""
    colors: tuple[int, ...]
    """That of each value, if it has values."""
    is_soft: bool = False
    """Whether it is black and white, with the greys that smoothing or JPEG leave at the edges."""


def look_at(data: bytes) -> Look:
    pixels, has_colors = _values(data)
    values = np.unique(_runs(pixels)[0])
    if data.startswith(b"\xff") and has_colors:
        raise ValueError("it is a colour JPEG, whose compression has mixed the classes' colours")
    if has_colors:
        if len(values) > MAX_COLORS:
            raise ValueError(f"it has {len(values):,} colours, and masks have at most {MAX_COLORS}")
        return Look((), tuple(values.tolist()))
    palette = _palette(data)
    colors = values.astype(np.int64) * _GREY if palette is None else palette[values]
    is_lossy = data.startswith(b"\xff") and values[-1] > 0
    is_soft = values[-1] <= 255 and ((values >= 240) & (values < 255)).sum() >= 4
    if is_soft or is_lossy:
        is_soft = values[-1] >= 128 and ((pixels < 16) | (pixels >= 240)).mean() > 0.8
    if is_lossy and not is_soft:
        raise ValueError("it is a JPEG, whose compression has mixed the classes' values")
    return Look(tuple(values.tolist()), tuple(colors.tolist()), bool(is_soft))


def meaning_of(looks: Sequence[Look], has_two_classes: bool, table: Sequence[int]) -> str:
    """`table` has the colours that the source names."""
    pairs = {pair for look in looks for pair in zip(look.values, look.colors, strict=False)}
    values, colors = ({pair[side] for pair in pairs} for side in (0, 1))
    # An optimiser gives each file a palette of its own, so that only the colours are the same.
    are_palettes_mixed = len(values) < len(pairs) > len(colors)
    if has_two_classes and not table and all(map(_is_black_and_white, looks)) and 255 in values:
        return BINARY
    if not all(look.values for look in looks) or are_palettes_mixed:
        return COLORS
    return COLORS if table and colors <= set(table) else IDS


def _is_black_and_white(look: Look) -> bool:
    return look.is_soft or (bool(look.values) and set(look.values) <= {0, 255})


def class_ids(data: bytes, meaning: str, colors: Array, numbers: Array) -> Array:
    """`colors` are sorted, and `numbers` has the class of each."""
    pixels, has_colors = _values(data)
    if meaning == BINARY:
        return (pixels >= 128).astype(np.uint8)
    if meaning == IDS:
        return pixels
    values, lengths = _runs(pixels)
    if not has_colors:
        palette = _palette(data)
        values = values.astype(np.int64) * _GREY if palette is None else palette[values]
    return numbers[np.searchsorted(colors, values)].repeat(lengths).reshape(pixels.shape)


def _values(data: bytes) -> tuple[Array, bool]:
    """One number for each pixel, and whether it is a colour."""
    pixels = mask_pixels(data)
    if pixels.dtype not in (np.uint8, np.uint16):
        with np.errstate(invalid="ignore"):
            whole = pixels.astype(np.uint16)
        if not np.array_equal(whole, pixels):
            raise ValueError("its values are not all integers from 0 to 65,535")
        pixels = whole
    if pixels.ndim == 2:
        return pixels, False
    blue, green, red = (pixels[..., channel] for channel in range(3))
    if np.array_equal(blue, green) and np.array_equal(blue, red):
        # A mask that was painted on a clear layer has its shape in the alpha channel alone.
        is_clear = pixels.shape[2] == 4 and np.ptp(blue) == 0 and pixels[..., 3].min() == 0
        return np.ascontiguousarray(pixels[..., 3] if is_clear else blue), False
    if pixels.dtype != np.uint8:
        raise ValueError("it has colours of 16 bits, and a mask's have 8")
    return red.astype(np.uint32) << 16 | green.astype(np.uint32) << 8 | blue, True


def _runs(pixels: Array) -> tuple[Array, Array]:
    """The value and the length of each run. A mask has few, so this spares sorting its pixels."""
    flat = pixels.ravel()
    edges = np.concatenate([[0], np.flatnonzero(flat[1:] != flat[:-1]) + 1, [len(flat)]])
    return flat[edges[:-1]], edges[1:] - edges[:-1]


def _palette(data: bytes) -> Array | None:
    if not stores_ids(data) or data[25] != 3:
        return None
    start = data.index(b"PLTE") + 4
    entries = data[start:][: min(int.from_bytes(data[start - 8 : start - 4]), 768)]
    rows = np.frombuffer(entries.ljust(768, b"\0"), np.uint8).reshape(-1, 3)
    return np.asarray(rows @ np.array([1 << 16, 1 << 8, 1]))
