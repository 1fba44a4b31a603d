"""Files that few programs write, and that other decoders read."""

import struct
import zlib

import numpy as np
import pytest
from PIL import Image

import recio
from tests.support import encoded, make_files, picture, upright, write_images


def exif(order="<", kind="H"):
    """A block that says to turn the image a quarter."""
    start = (b"II" if order == "<" else b"MM") + struct.pack(f"{order}HIH", 42, 8, 1)
    entry = struct.pack(f"{order}HHI{kind}", 274, {"H": 3, "I": 4}[kind], 1, 6)
    return start + entry.ljust(16, b"\0")


def webp_with_prefix(**options):
    data = encoded(picture(), "WEBP", 6, lossless=True, **options)
    block = b"Exif\0\0" + exif()
    body = data[8 : data.rindex(b"EXIF")] + b"EXIF" + struct.pack("<I", len(block)) + block
    return b"RIFF" + struct.pack("<I", len(body)) + body


def png_with_exif_last():
    data, chunk = encoded(picture(), "PNG"), b"eXIf" + exif()
    framed = struct.pack(">I", len(exif())) + chunk + struct.pack(">I", zlib.crc32(chunk))
    return data[:-12] + framed + data[-12:]


TURNED = {
    "prefix.webp": webp_with_prefix(),
    "animated.webp": webp_with_prefix(save_all=True, append_images=[Image.fromarray(picture(1))]),
    "little.jpg": encoded(picture(), exif=b"Exif\0\0" + exif("<", "I")),
    "big.jpg": encoded(picture(), exif=b"Exif\0\0" + exif(">", "I")),
    "last.png": png_with_exif_last(),
}


def packed(tmp_path, name, data):
    recio.tools.pack(make_files(tmp_path / "in", {name: data}), tmp_path / "packed.rec")
    return recio.ImageDataset(tmp_path / "packed.rec")[0][0]


@pytest.mark.parametrize("name", TURNED)
def test_an_orientation_counts_however_it_is_stored(tmp_path, rec, name):
    data = TURNED[name]
    expected = np.asarray(upright(data), int)
    assert expected.shape[0] == picture().shape[1]
    assert np.array_equal(recio.ImageDataset(write_images(rec, [data]))[0][0], expected)
    # Packing encodes a turned JPEG again.
    assert np.abs(packed(tmp_path, name, data) - expected).mean() < 5


def tiff(tags, offsets_tag, pieces):
    """The pieces have one length. The last tag is that of their byte counts."""
    size, count = len(pieces[0]), len(pieces)
    lists = struct.pack(f"<{2 * count}I", *range(8, 8 + count * size, size), *[size] * count)
    body, (*plain, (counts_tag, _)) = b"".join(pieces), tags.items()
    entries = [(tag, 3, 1, value) for tag, value in plain]
    entries += [(offsets_tag, 4, count, 8 + len(body))]
    entries += [(counts_tag, 4, count, 8 + len(body) + 4 * count)]
    directory = b"".join(struct.pack("<HHII", *entry) for entry in sorted(entries))
    start = b"II*\0" + struct.pack("<I", 8 + len(body) + len(lists))
    return start + body + lists + struct.pack("<H", len(entries)) + directory + bytes(4)


def test_a_tiff_with_reversed_bits_is_converted_and_never_misread(tmp_path, rec):
    image = picture(0, 4, 6)
    rows = np.packbits(np.unpackbits(image, axis=2), axis=2, bitorder="little")
    tags = {256: 6, 257: 4, 258: 8, 262: 2, 266: 2, 277: 3, 278: 1, 279: None}
    data = tiff(tags, 273, [row.tobytes() for row in rows])
    assert np.array_equal(packed(tmp_path, "a.tif", data), image)
    with pytest.raises(recio.CorruptionError, match=r"lowest bit.*`recio pack` converts"):
        recio.ImageDataset(write_images(rec, [data]))[0]


def test_planar_tiles_load_or_name_their_kind(rec, capfd):
    image = picture(0, 16, 16)
    tags = {256: 16, 258: 8, 262: 2, 277: 3, 284: 2, 322: 16, 323: 16, 325: None}
    planes = [image[..., channel].tobytes() for channel in range(3)]
    files = [tiff({257: height} | tags, 324, planes) for height in (16, 10)]
    dataset = recio.ImageDataset(write_images(rec, files))
    assert np.array_equal(dataset[0][0], image)
    with pytest.raises(recio.CorruptionError, match="separate tiles for each colour"):
        dataset[1]
    assert not capfd.readouterr().err


def test_damaged_alpha_is_damage_and_not_a_lack_of_memory(rec):
    data = bytearray(encoded(np.dstack([picture(), picture(1)[..., 0]]), "WEBP"))
    data[data.index(b"ALPH") + 8] |= 0xC0
    with pytest.raises(recio.CorruptionError, match="the WebP is damaged"):
        list(recio.ImageLoader(write_images(rec, [bytes(data)]), size=16))
