"""Small files and options that ask for far more than a process capped at 1 GB has."""

import json
import os
import re
import struct
import sys
import zlib

import numpy as np
import pytest
from PIL import Image

import recio
from tests.support import encoded, make_files, picture, python, write_images

UNDER, OVER = (16383, 16383), (60000, 60000)
PAST_THE_LIMIT = r"over the limit of 2\^28 pixels"
NO_MEMORY = "memory limit"


def patched(data, at, layout, *values):
    return data[:at] + struct.pack(layout, *values) + data[at + struct.calcsize(layout) :]


def jpeg(size, mode="RGB", **options):
    data = encoded(Image.fromarray(picture()).convert(mode), **options)
    return patched(data, re.search(rb"\xff[\xc0\xc2]", data).start() + 5, ">HH", *size)


def jpeg_with_scans(count):
    data = encoded(np.zeros((2000, 2000), np.uint8), progressive=True)
    return data[:-2] + data[data.rindex(b"\xff\xda") : -2] * count + data[-2:]


def chunk(name, body):
    return struct.pack(">I", len(body)) + name + body + struct.pack(">I", zlib.crc32(name + body))


def deflated_zeros(mebibytes):
    """Without the final checksum, which no reader gets to."""
    deflater = zlib.compressobj(9)
    first, more = (
        deflater.compress(bytes(1 << 20)) + deflater.flush(zlib.Z_FULL_FLUSH) for _ in range(2)
    )
    return first + more * (mebibytes - 1)


def png(size, data=None, extra=b"", depth=8, color=0):
    header = chunk(b"IHDR", struct.pack(">IIBBxxx", *size, depth, color))
    pixels = chunk(b"IDAT", data or zlib.compress(bytes(2)))
    return b"\x89PNG\r\n\x1a\n" + header + extra + pixels + chunk(b"IEND", b"")


def webp(size, lossless=False, canvas=None, extra=b""):
    body = encoded(picture(), "WEBP", lossless=lossless)[12:]
    if lossless:
        body = patched(body, 9, "<I", size[0] - 1 | size[1] - 1 << 14)
    else:
        body = patched(body, 14, "<HH", *size)
    if canvas:
        sides = b"".join((side - 1).to_bytes(3, "little") for side in canvas)
        body = b"VP8X" + struct.pack("<II", 10, 8 * bool(extra)) + sides + body + extra
    return b"RIFF" + struct.pack("<I", 4 + len(body)) + b"WEBP" + body


def tiff(size, mode="RGB", strips=1):
    data = encoded(Image.fromarray(picture()).convert(mode), "TIFF")
    for tag, side in [(256, size[0]), (257, size[1]), (278, size[1])]:
        data = patched(data, data.index(struct.pack("<HH", tag, 4)) + 8, "<I", side)
    return patched(data, data.index(struct.pack("<HH", 273, 4)) + 4, "<I", strips)


def gif(screen, frame):
    data = patched(encoded(picture(), "GIF"), 6, "<HH", *screen)
    return patched(data, data.index(b",\0\0\0\0") + 5, "<HH", *frame)


def bad_images():
    """Each image, and what its error says."""
    makers = {
        "baseline.jpg": jpeg,
        "progressive.jpg": lambda size: jpeg(size, progressive=True),
        "cmyk.jpg": lambda size: jpeg(size, "CMYK"),
        "grey.png": png,
        "rgb.bmp": lambda size: patched(encoded(picture(), "BMP"), 18, "<ii", *size),
        "rgb.tif": tiff,
        "palette.tif": lambda size: tiff(size, "P"),
        "screen.gif": lambda size: gif(size, size),
        "rgb.ppm": lambda size: b"P6 %d %d 65535 abc" % size,
    }
    cases = {}
    for name, make in makers.items():
        cases[f"over-{name}"] = make(OVER), PAST_THE_LIMIT
        is_seen_cut = name.endswith(("jpg", "png", "tif"))
        cases[f"under-{name}"] = make(UNDER), "truncated|ends before" if is_seen_cut else NO_MEMORY
    huge_exif = b"EXIF" + struct.pack("<I", 2**32 - 16) + b"II*\0"
    return cases | {
        "arithmetic.jpg": (jpeg(UNDER).replace(b"\xff\xc0", b"\xff\xc9"), NO_MEMORY),
        "scans.jpg": (jpeg_with_scans(5000), "5006 scans, over the limit of 100"),
        "wide.png": (png((2**28, 1), deflated_zeros(33), depth=1), r"2\^20 pixels a side"),
        "chunk.png": (png((1, 1), extra=b"\x7f\xff\xff\xffiCCP"), "truncated"),
        "lossy.webp": (webp(UNDER), NO_MEMORY),
        "lossless.webp": (webp(UNDER, lossless=True), NO_MEMORY),
        "canvas.webp": (webp((64, 48), canvas=OVER), PAST_THE_LIMIT),
        "frame.webp": (webp(UNDER, canvas=(64, 48)), f"{NO_MEMORY}|cannot be decoded"),
        "exif.webp": (webp((64, 48), canvas=(64, 48), extra=huge_exif), "truncated"),
        "padded.tif": (tiff(UNDER) + bytes(100_000), NO_MEMORY),
        "tag.tif": (tiff((64, 48), strips=8_000_000), "truncated"),
        "frame.gif": (gif((64, 48), OVER), "cannot be decoded"),
    }


def capped(limit, jobs, *arguments):
    """The value of each expression, or its exception, as text."""
    if sys.platform != "linux":
        pytest.skip("recio watches memory limits only on Linux")
    code = f"""
import json, resource, sys
resource.setrlimit(resource.{limit}, (10**9, 10**9))
import recio
from recio.tools import index, pack, verify

def load(path, *arguments, **options):
    return sum(len(images) for images, _ in recio.ImageLoader(path, *arguments, **options))

def attempt(job):
    try:
        return str(eval(job))
    except Exception as error:
        return f"{{type(error).__name__}}: {{error}}"

print(json.dumps([attempt(job) for job in {jobs!r}]))
"""
    # OpenBLAS reserves address space for every core.
    env = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    result = python(code, *arguments, env=env)
    assert (result.returncode, result.stderr) == (0, "")
    return json.loads(result.stdout)


@pytest.fixture(params=["RLIMIT_AS", "RLIMIT_DATA"])
def limit(request):
    return request.param


@pytest.mark.slow
def test_every_way_in_names_the_cause(tmp_path, limit):
    jobs, causes = [], []
    for name, (data, cause) in bad_images().items():
        folder = make_files(tmp_path / name, {f"in/{name}": data})
        images = [data, encoded(picture())]
        rec = repr(str(write_images(folder / "a.rec", images, checksums=False)))
        packing = f"pack({str(folder / 'in')!r}, {str(folder / 'b.rec')!r}, progress=False"
        expected = {
            f"load({rec})": f"^(CorruptionError|OSError): .*a.rec, key 0.*({cause})",
            f"recio.ImageDataset({rec})[0]": f"a.rec, key 0.*({cause})",
            f"verify({rec}, decode=True, progress=False).problems": f"key 0.*({cause})",
            f"index({rec}, progress=False).entry_points": "^1$",
            f"{packing})": f"^ValueError: .*{name}: .*({cause})",
            f"{packing}, resize=8)": f"^ValueError: .*{name}: .*({cause})",
        }
        jobs += expected
        causes += expected.values()
    outcomes = zip(jobs, causes, capped(limit, jobs), strict=True)
    wrong = [(job, got) for job, cause, got in outcomes if not re.search(cause, got)]
    assert not wrong, "\n".join(map(str, wrong))


@pytest.mark.slow
def test_sound_images_load_or_lack_memory(tmp_path, limit):
    profile = chunk(b"iCCP", b"a\0\0" + deflated_zeros(2000))
    text = chunk(b"zTXt", b"a\0\0" + deflated_zeros(2000))
    sets = {
        "bomb": [png(UNDER, deflated_zeros(257))],
        "ancillary": [png((1, 1), extra=extra) for extra in (profile, text)],
        "thin": [png(size, zlib.compress(bytes(2**21))) for size in [(2**20, 1), (1, 2**20)]],
        # What two may need is past the cap, so they take turns.
        "turns": [png((3600, 3600), zlib.compress(bytes(3600 * 28801), 1), depth=16, color=6)] * 4,
    }
    paths = [write_images(tmp_path / f"{name}.rec", images) for name, images in sets.items()]
    jobs = [f"load({str(path)!r}, threads=12, on_error='substitute')" for path in paths]
    jobs.append(f"recio.tools.repair({str(paths[0])!r}, sys.argv[1], decode=True).records")
    bomb, *others = capped(limit, jobs, tmp_path / "mended.rec")
    assert re.match(f"OSError: .*key 0.*{NO_MEMORY}", bomb)
    assert others == ["2", "2", "4", "1"]


@pytest.mark.slow
def test_absurd_options(rec, limit):
    write_images(rec, [encoded(picture())] * 3)
    expected = {
        "size=10**6": "ValueError: size must be",
        "size=16384": "MemoryError: Unable to allocate",
        "size=10000, batch_size=1, prefetch=1": f"OSError: .*{NO_MEMORY}|MemoryError",
        "size=(1, 16384)": "3",
        "size=(16384, 1), crop='center'": "3",
        "batch_size=2**32": "3",
        "batch_size=2**80": "ValueError: batch_size must be",
        "crop='center', resize=2**20": "3",
        "crop='center', resize=2**64 - 1": "ValueError: resize must be",
        "crop='random', ratio=(1e-300, 1e300), scale=(1e-300, 1e300)": "3",
        "crop='random', ratio=(1e300, 1e300)": "3",
        "threads=10**6": "ValueError: threads must be",
        "threads=1024": "3",
    }
    outcomes = capped(limit, [f"load(sys.argv[1], {options})" for options in expected], rec)
    pairs = zip(expected.values(), outcomes, strict=True)
    wrong = [got for wanted, got in pairs if not re.match(wanted, got)]
    assert not wrong, "\n".join(map(str, wrong))


def test_one_long_label_array_among_many(rec, limit):
    write_images(rec, [b"x"] * 1000, [np.zeros(10**6), *range(999)])
    [outcome] = capped(limit, ["recio.ImageDataset(sys.argv[1], labels='raw').labels"], rec)
    assert outcome == "MemoryError: no memory to pad 1000 label arrays to 1000000"


@pytest.mark.parametrize("shape", [(3, 60_000), (60_000, 3)])
def test_a_long_thin_image_resizes_as_in_pillow(rec, shape):
    coarse = Image.fromarray(picture(0, *(min(side, 300) for side in shape)))
    image = coarse.resize(shape[::-1], Image.NEAREST)
    [(images, _)] = recio.ImageLoader(write_images(rec, [encoded(image, "PNG")]), size=100)
    assert np.abs(images[0] - np.asarray(image.resize((100, 100), Image.BILINEAR), int)).max() <= 1
