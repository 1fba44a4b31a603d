"""What comes out of the decoders, against OpenCV and Pillow."""

import itertools
import struct
from pathlib import Path
from random import Random

import cv2
import numpy as np
import pytest
from PIL import Image

import recio
from tests.support import encoded, make_files, picture, shared, upright, write_images

SAMPLINGS = [getattr(cv2, f"IMWRITE_JPEG_SAMPLING_FACTOR_{n}") for n in (444, 422, 420, 440, 411)]
SEEDS = Path(__file__).parents[2] / "rust/jpeg/tests/seeds"


def opencv(data):
    return cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR)[..., ::-1]


def generated_jpegs():
    sizes = [(1, 1), (2, 3), (7, 9), (17, 33), (16, 16), (5, 130), (121, 163)]
    extras = [[], [cv2.IMWRITE_JPEG_RST_INTERVAL, 3], [cv2.IMWRITE_JPEG_OPTIMIZE, 1]]
    extras += [[cv2.IMWRITE_JPEG_PROGRESSIVE, 1, *extra] for extra in extras[:2]]
    cases = itertools.product(sizes, [*SAMPLINGS, None], extras)
    for seed, (size, sampling, extra) in enumerate(cases):
        image, options = picture(seed, *size), [cv2.IMWRITE_JPEG_QUALITY, 30 + seed % 71, *extra]
        if sampling:
            options += [cv2.IMWRITE_JPEG_SAMPLING_FACTOR, sampling]
        yield cv2.imencode(".jpg", image if sampling else image[..., 0], options)[1].tobytes()
    for name in ("progressive-script-1", "progressive-script-2", "rgb"):
        yield (SEEDS / f"{name}.jpg").read_bytes()


def packed(tmp_path, images):
    """Readers of the same images, with entry points and without."""
    folder = make_files(tmp_path / "in", {f"{n:04}.jpg": data for n, data in enumerate(images)})
    recio.tools.pack(folder, tmp_path / "a.rec")
    return [recio.Reader(tmp_path / "a.rec", checksums=checksums) for checksums in (True, False)]


@pytest.mark.parametrize("real", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_whole_images_and_regions_equal_opencvs(tmp_path, real):
    photos = sorted(shared("photos").iterdir()) if real else None
    images = [path.read_bytes() for path in photos] if real else list(generated_jpegs())
    random, readers = Random(0), packed(tmp_path, images)
    for n, data in enumerate(images):
        expected = opencv(data)
        assert np.array_equal(recio.ImageDataset(readers[0])[n][0], expected)
        for reader in readers * 2:
            assert_a_region_equals(reader[n : n + 1], expected, random)


def assert_a_region_equals(reader, expected, random):
    # A crop of exactly the output's size, so nothing is resized.
    height, width = (random.randint(1, side) for side in expected.shape[:2])
    area = 3 * height * width / expected.size
    shape = {"scale": (area, area), "ratio": (width / height,) * 2, "seed": random.getrandbits(9)}
    [batch] = recio.ImageLoader(reader, size=(height, width), crop="random", threads=1, **shape)
    left, top, *size = batch.crops[0]
    assert size == [width, height]
    assert np.array_equal(batch.images[0], expected[top : top + height, left : left + width])


def top_down(bmp):
    """The same bytes with the height negated, which turns the picture over."""
    return bmp[:22] + struct.pack("<i", -struct.unpack_from("<i", bmp, 22)[0]) + bmp[26:]


def images_with_regions(height, width):
    image = picture(height, height, width)
    translucent = Image.fromarray(np.dstack([image, image[..., 0]]))
    modes = [image, image[..., 0].copy(), translucent]
    for pixels, lossless in itertools.product(modes, [False, True]):
        yield encoded(pixels, "WEBP", lossless=lossless)
    yield encoded(image, "WEBP", 7, quality=5)
    for pixels in (image, translucent):
        yield from (encoded(pixels, "BMP"), top_down(encoded(pixels, "BMP")))
    yield cv2.imencode(".bmp", np.asarray(translucent))[1].tobytes()
    modes.append(np.full_like(image, 9))
    for pixels, strip_size in itertools.product(modes, [500, 10**6]):
        for compression in ("raw", "packbits", "tiff_lzw", "tiff_adobe_deflate"):
            options = {"compression": compression, "strip_size": strip_size}
            yield encoded(pixels, "TIFF", **options)
            if compression.startswith("tiff"):
                yield encoded(pixels, "TIFF", tiffinfo={317: 2}, **options)


@pytest.mark.parametrize("size", [(1, 1), (2, 3), (37, 51), (66, 130)])
def test_regions_of_webp_bmp_and_tiff_equal_pillows(rec, size):
    images, random = list(images_with_regions(*size)), Random(0)
    reader = recio.Reader(write_images(rec, images))
    for n, data in enumerate(images):
        expected = np.asarray(upright(data))
        assert np.array_equal(recio.ImageDataset(reader)[n][0], expected), n
        for _ in range(10 if data.startswith(b"RIFF") else 2):
            assert_a_region_equals(reader[n : n + 1], expected, random)


def test_images_whose_data_ends_early_under_sound_headers_raise(rec):
    images = []
    for lossless in (False, True):
        body = encoded(picture(), "WEBP", lossless=lossless)[12:]
        chunk = body[:4] + struct.pack("<I", 200) + body[8:208]
        images.append(b"RIFF" + struct.pack("<I", 4 + len(chunk)) + b"WEBP" + chunk)
    for compression in ("raw", "tiff_lzw", "tiff_adobe_deflate"):
        data = encoded(picture(), "TIFF", compression=compression)
        at = data.rindex(struct.pack("<HH", 257, 4 if compression == "raw" else 3)) + 8
        data = data[:at] + struct.pack("<H", 49) + data[at + 2 :]
        at = data.rindex(struct.pack("<HH", 278, 4 if compression == "raw" else 3)) + 8
        images.append(data[:at] + struct.pack("<H", 49) + data[at + 2 :])
    reader = recio.Reader(write_images(rec, images))
    for n in range(len(images)):
        with pytest.raises(recio.CorruptionError, match=f"key {n}"):
            recio.ImageDataset(reader)[n]
        with pytest.raises(recio.CorruptionError, match=f"key {n}"):
            list(recio.ImageLoader(reader[n : n + 1], size=8, crop=None))


def errors_against_pillow(images, source, size, **options):
    from torchvision.transforms import functional as F

    loader = recio.ImageLoader(source, size=size, flip=True, **options)
    for batch in loader:
        for image, n, crop, flipped in zip(
            batch.images, batch.indices, batch.crops, batch.flipped, strict=True
        ):
            left, top, width, height = crop.tolist()
            expected = upright(images[n])
            if options["crop"] == "center":
                expected = F.center_crop(F.resize(expected, round(max(size) * 8 / 7)), size)
            else:
                expected = F.resized_crop(expected, top, left, height, width, size)
            expected = np.asarray(expected, int)
            is_scaled = width >= 4 * size[1] and height >= 4 * size[0]
            yield np.abs(image[:, :: -1 if flipped else 1] - expected).mean() / (1 + is_scaled)


@pytest.mark.slow
@pytest.mark.parametrize("crop", [None, "center", "random"])
def test_photos_resize_as_in_pillow(tmp_path, crop):
    images = [path.read_bytes() for path in sorted(shared("photos").iterdir())]
    errors = list(errors_against_pillow(images, packed(tmp_path, images)[0], (224, 224), crop=crop))
    assert (len(errors), max(errors) < 1) == (200, True)


@pytest.mark.parametrize("crop", [None, "center", "random"])
@pytest.mark.parametrize("size", [(40, 56), (150, 100), (9, 11)])
@pytest.mark.slow
def test_every_kind_and_orientation_resizes_as_in_pillow(rec, crop, size):
    kinds = [("JPEG", {}), ("JPEG", {"progressive": True, "subsampling": 0}), ("PNG", {})]
    kinds += [("WEBP", {"lossless": True}), ("TIFF", {})]
    images = [
        encoded(picture(orientation, 131, 203), kind, orientation, **options)
        for (kind, options), orientation in itertools.product(kinds, range(1, 9))
    ]
    assert max(errors_against_pillow(images, write_images(rec, images), size, crop=crop)) < 1


def in_mode(mode):
    return Image.fromarray(picture()).convert(mode)


OTHER_IMAGES = {
    "progressive": encoded(picture(), progressive=True),
    "grey progressive": encoded(in_mode("L"), progressive=True),
    "progressive restarts": encoded(picture(), progressive=True, restart_marker_blocks=4),
    "CMYK": encoded(in_mode("CMYK")),
    "RGB JPEG": encoded(picture(), keep_rgb=True),
    "rotated": encoded(picture(), orientation=7),
    "alpha": encoded(np.dstack([picture(), picture(1)[..., 0]]), "PNG"),
    **{f"{mode} PNG": encoded(in_mode(mode), "PNG") for mode in ("1", "L", "LA", "P")},
    "palette TIFF": encoded(in_mode("P"), "TIFF"),
    "turned palette TIFF": encoded(in_mode("P"), "TIFF", 6, compression="tiff_lzw"),
    "animated": encoded(picture(), "WEBP", save_all=True, append_images=[in_mode("L")]),
    "LZW TIFF": encoded(picture(), "TIFF", compression="tiff_lzw"),
    **{kind: encoded(picture(), kind) for kind in ("WEBP", "BMP", "TIFF", "GIF", "PPM")},
}


@pytest.mark.parametrize("kind", OTHER_IMAGES)
def test_other_images_decode_as_in_pillow(rec, kind):
    image, _ = recio.ImageDataset(write_images(rec, [OTHER_IMAGES[kind]]))[0]
    assert np.abs(image - np.asarray(upright(OTHER_IMAGES[kind]), int)).mean() < 1


@pytest.mark.parametrize("name", ["cmyk", "progressive-ycck"])
def test_four_inks_equal_pillows(tmp_path, name):
    data = (SEEDS / f"{name}.jpg").read_bytes()
    expected = np.asarray(upright(data))
    for reader in packed(tmp_path, [data]):
        [batch] = recio.ImageLoader(reader, size=expected.shape[:2], crop=None)
        assert np.array_equal(batch.images[0], expected)


@pytest.mark.parametrize("order", ["<", ">"])
@pytest.mark.parametrize("bits", [1, 4, 8])
def test_palette_tiffs_decode_as_in_opencv(rec, order, bits):
    random, row_bytes = np.random.default_rng(0), (5 * bits + 7) // 8
    palette = (random.integers(0, 256, 3 << bits) * 257).astype(f"{order}u2").tobytes()
    body = palette + random.bytes(4 * row_bytes)
    tags = {256: 5, 257: 4, 258: bits, 262: 3, 273: 8 + len(palette), 279: 4 * row_bytes}
    data = b"II" if order == "<" else b"MM"
    data += struct.pack(f"{order}HI{len(body)}sH", 42, 8 + len(body), body, len(tags) + 1)
    data += b"".join(struct.pack(f"{order}HHIHxx", tag, 3, 1, n) for tag, n in tags.items())
    data += struct.pack(f"{order}HHIII", 320, 3, 3 << bits, 8, 0)
    assert np.array_equal(recio.ImageDataset(write_images(rec, [data]))[0][0], opencv(data))


def test_a_progressive_jpeg_may_leave_out_frequencies(rec):
    data = encoded(np.full((16, 16), 77, np.uint8), progressive=True)
    # Its scans are: DC, two of AC, an AC refinement, the DC refinement, and the last of AC.
    start, *scans = data.split(b"\xff\xda")
    only_dc = b"\xff\xda".join([start, scans[0], scans[4]]) + data[-2:]
    assert (recio.ImageDataset(write_images(rec, [only_dc]))[0][0] == 77).all()


def test_16_bits_are_scaled(rec):
    deep = cv2.imencode(".png", picture().astype(np.uint16) * 257)[1]
    assert np.array_equal(recio.ImageDataset(write_images(rec, [deep]))[0][0], picture()[..., ::-1])


@pytest.mark.parametrize("kind", ["progressive", "CMYK", "rotated"])
def test_what_libjpeg_only_warns_about_still_loads(rec, kind):
    data = OTHER_IMAGES[kind]
    junk = data.replace(b"\xff\xdb", b"junk\xff\xdb", 1)
    odd = [data[:-2], data + b"trailer", junk, data[:-2] + b"\0\0junk" + data[-2:]]
    clean, *others = [image for image, _ in recio.ImageDataset(write_images(rec, [data, *odd]))]
    assert [np.array_equal(image, clean) for image in others] == [True] * 4


@pytest.mark.parametrize(
    ("kind", "end"),
    [(kind, b"") for kind in ("progressive", "CMYK", "rotated", "alpha", "WEBP", "BMP")]
    + [(kind, b"\xff\xd9") for kind in OTHER_IMAGES if OTHER_IMAGES[kind].startswith(b"\xff")]
    + [(kind, b"") for kind in ("TIFF", "LZW TIFF", "palette TIFF")],
)
def test_a_truncated_image_raises_or_is_intact(rec, kind, end):
    data = OTHER_IMAGES[kind]
    sizes = range(0, len(data), 1 + len(data) // 1500)
    dataset = recio.ImageDataset(write_images(rec, [data] + [data[:size] + end for size in sizes]))
    wrong = []
    for n, size in enumerate(sizes, 1):
        try:
            if not np.array_equal(dataset[n][0], dataset[0][0]):
                wrong.append(size)
        except recio.CorruptionError as error:
            assert error.key == n
    assert not wrong
