"""What several test files share."""

import io
import re
import struct
import subprocess
import sys
import sysconfig
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image, ImageOps

import recio

MAGIC = struct.pack("<I", 0xCED7230A)
ROOT = Path(__file__).parent.parent
FIXTURES = ROOT / "tests" / "fixtures"


def shared(name):
    """A path in the optional folder of outside test data."""
    path = ROOT.parent / "shared" / "data" / name
    if not path.exists():
        pytest.skip(f"the outside test data {name} is absent")
    return path


def payloads(random, count, largest=40):
    """Records rich in magic words, aligned and not."""
    pieces = [MAGIC, MAGIC, MAGIC[:2], b"\0" * 4, b"a", b"bc", b"word"]
    return [b"".join(random.choices(pieces, k=random.randrange(largest))) for _ in range(count)]


def framed(payload):
    """The format, written the slow and obvious way."""
    parts = [b""]
    for start in range(0, len(payload), 4):
        word = payload[start : start + 4]
        if word == MAGIC:
            parts.append(b"")
        else:
            parts[-1] += word
    flags = [0] if len(parts) == 1 else [1, *[2] * (len(parts) - 2), 3]
    return b"".join(
        MAGIC + struct.pack("<I", flag << 29 | len(part)) + part + bytes(-len(part) % 4)
        for flag, part in zip(flags, parts, strict=True)
    )


def write(path, records, keys=None, **options):
    with recio.Writer(path, sync=False, **options) as out:
        out.write_many(records, keys)
    return path


def flip(path, byte, bit=0):
    data = bytearray(path.read_bytes())
    data[byte] ^= 1 << bit
    path.write_bytes(data)


def snapshot(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


def picture(seed=0, height=48, width=64):
    """Smooth colour with some grain, as RGB."""
    random = np.random.default_rng(seed)
    coarse = random.integers(0, 256, (height // 12 + 2, width // 12 + 2, 3), np.uint8)
    smooth = cv2.resize(coarse, (width, height), interpolation=cv2.INTER_CUBIC)
    return np.clip(smooth + random.normal(0, 4, smooth.shape), 0, 255).astype(np.uint8)


def encoded(image, kind="JPEG", orientation=None, **options):
    if orientation:
        options["exif"] = Image.Exif()
        options["exif"][0x0112] = orientation
    buffer = io.BytesIO()
    image = Image.fromarray(image) if isinstance(image, np.ndarray) else image
    image.save(buffer, kind, **options)
    return buffer.getvalue()


def make_files(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return folder


def command(program, *arguments, **options):
    """Runs one of the installed commands."""
    path = Path(sysconfig.get_path("scripts")) / program
    return subprocess.run([path, *map(str, arguments)], capture_output=True, text=True, **options)


def python(code, *arguments, **options):
    arguments = [sys.executable, "-c", code, *map(str, arguments)]
    return subprocess.run(arguments, capture_output=True, text=True, timeout=120, **options)


def write_images(path, images, labels=None, **options):
    labels = range(len(images)) if labels is None else labels
    records = [
        recio.pack((0, label, 0, 0), data) for label, data in zip(labels, images, strict=True)
    ]
    return write(path, records, **options)


def upright(data):
    """Pillow's RGB decode."""
    return ImageOps.exif_transpose(Image.open(io.BytesIO(data))).convert("RGB")


def examples(page, section=None):
    """The Python examples of a page of the docs, or those under one second-level heading."""
    text = (ROOT / page).read_text()
    if section:
        text = text.split(f"\n## {section}\n")[1].split("\n## ")[0]
    return re.findall(r"```python\n(.*?)```", text, re.DOTALL)
