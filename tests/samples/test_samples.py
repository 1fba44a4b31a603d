"""`SampleWriter` and `SampleDataset`."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from datetime import date

import numpy as np
import pytest
from PIL import Image

import recio
from tests.samples.support import captioned, comparable, stored, text, write_samples
from tests.support import FIXTURES, encoded, picture, snapshot, write, write_images


def test_samples_come_back_as_they_were_even_without_side_files(rec):
    samples = [*map(captioned, range(20)), {}, {"caption": "", "image": None}, {"score": -0.0}]
    write_samples(rec, samples)
    assert recio.SampleDataset(rec).keys == range(23)
    for ending in (".recx", ".idx"):
        assert stored(rec) == comparable(samples)
        rec.with_suffix(ending).unlink()
    assert stored(rec) == comparable(samples)
    assert recio.SampleDataset(rec).schema == {
        "image": "image",
        "label": "int",
        "caption": "text",
        "tokens": "int32 array",
        "score": "float",
        "meta": "json",
        "blob": "bytes",
    }


def test_arrays_of_any_shape_and_layout(rec):
    grid = np.arange(24, dtype="i2").reshape(2, 3, 4)
    arrays = [grid, grid.T, grid[:, ::-2], grid.astype(">i2"), grid[:0], np.array(5, "i2")]
    found = recio.SampleDataset(write_samples(rec, [{"a": a} for a in arrays])).column("a")
    assert comparable(found) == comparable([array.astype("i2") for array in arrays])
    assert found[0].flags.writeable


def test_values_are_converted_only_without_loss(rec):
    schema = {"a": "uint8 array", "x": "float", "j": "json"}
    sample = {"a": [1, 255], "x": 3, "j": "text", "n": np.int8(4), "f": np.float32(0.5)}
    sample |= {"b": np.True_, "raw": bytearray(b"x"), "list": (np.int64(1), np.arange(2))}
    expected = {"a": np.array([1, 255], "u1"), "x": 3.0, "j": "text", "n": 4, "f": 0.5}
    expected |= {"b": True, "raw": b"x", "list": [1, [0, 1]]}
    assert stored(write_samples(rec, [sample], schema=schema)) == comparable([expected])


def test_every_form_of_image_is_lossless_and_copied(rec, tmp_path):
    pixels, path = picture(), tmp_path / "a.png"
    path.write_bytes(encoded(pixels, "PNG"))
    with recio.SampleWriter(rec, schema={"other": "image"}) as out:
        for image in (path, str(path), path.read_bytes(), Image.open(path)):
            out.write({"other": pixels[..., 0], "image": image})
        for _ in range(8):
            out.write({"other": pixels[..., :1], "image": (reused := pixels.copy())})
            reused[:] = 0
    for sample, (image, label) in zip(
        recio.SampleDataset(rec), recio.ImageDataset(rec), strict=True
    ):
        assert (sample["image"] == pixels).all() and (image == pixels).all() and label == -1
        assert (sample["other"] == pixels[..., :1]).all()


def test_a_palette_survives_and_jpegs_get_entry_points(rec):
    mask = Image.fromarray(picture()).quantize(5)
    write_samples(rec, [{"image": picture(0, 256, 256), "mask": mask}], jpeg_quality=90)
    sample = recio.SampleDataset(rec, decode=False)[0]
    assert sample["image"].startswith(b"\xff\xd8")
    assert sample["mask"] == encoded(mask, "PNG", compress_level=3)
    made = rec.with_suffix(".recx").read_bytes()
    rec.with_suffix(".recx").unlink()
    recio.tools.index(rec)
    assert rec.with_suffix(".recx").read_bytes() == made and len(made) > 100


@pytest.mark.parametrize(
    ("label", "in_header"),
    [(7, 7), (0.1, np.float32(0.1)), ([1, 2.5], [1, 2.5]), (np.eye(2), [1, 0, 0, 1]), ("cat", -1)],
)
def test_a_label_is_exact_and_in_the_header_too(rec, label, in_header):
    assert stored(write_samples(rec, [{"label": label}])) == comparable([{"label": label}])
    assert np.array_equal(recio.unpack(recio.Reader(rec)[0])[0].label, in_header)


NESTED = []
NESTED.append(NESTED)
JPEG = encoded(picture())


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [
        ("caption", 3, "it is int, and the schema has text"),
        ("label", 0.5, "declare it as 'float'"),
        ("label", True, "it is bool"),
        ("label", 2**24 + 1, "float32"),
        ("score", 2**53 + 1, "it is int"),
        ("tokens", np.array([0.5]), "would change"),
        ("tokens", [2**40], "would change"),
        ("tokens", "12", "it is text"),
        ("meta", {1: 2}, "keys of JSON are text"),
        ("meta", {"a": b""}, "JSON cannot hold a bytes"),
        ("meta", NESTED, "100 deep"),
        ("image", JPEG[:-200], "ends before"),
        ("image", b"<html>", "no image"),
        ("image", np.zeros((3, 8, 8), "u1"), "uint8 array of"),
        ("image", np.zeros((8, 8, 3)), "not float64"),
        ("new", 2**63, "64 bits"),
        ("new", date(2020, 1, 1), "a date cannot be stored"),
        ("new", np.array([None]), "not object"),
        ("new", np.ma.array([1], mask=[True]), "mask"),
        ("new", "\ud800", "surrogates"),
        ("new", np.broadcast_to(np.uint8(0), 2**29), "512 MiB"),
        ("n" * 256, 1, "255 bytes"),
        (5, 1, "a name is a str"),
    ],
    ids=range(23),
)
def test_a_refused_sample_names_field_and_key_and_changes_nothing(rec, name, value, cause):
    with recio.SampleWriter(rec, sync=False) as out:
        out.write(captioned(0))
        with pytest.raises(ValueError, match=f"a.rec: field {name!r} .* key 'k': .*{cause}"):
            out.write({"late": 1, name: value}, "k")
        out.write({"late": "text"}, "k")
    assert stored(rec) == comparable([captioned(0), {"late": "text"}])


def test_a_mask_never_stands_in_for_an_absent_image(rec):
    mask = Image.fromarray(picture())
    write_samples(rec, [{"image": None, "mask": mask}])
    with pytest.raises(recio.CorruptionError, match="no image"):
        recio.ImageDataset(rec)[0]
    with pytest.raises(ValueError, match="their own image"):
        write_samples(rec, [{"mask": mask}, {"image": JPEG, "mask": mask}])


def test_files_must_number_their_classes_alike(tmp_path):
    paths = [write_samples(tmp_path / f"{n}.rec", [text(0)], classes=list(n)) for n in ("xy", "yx")]
    with pytest.raises(ValueError, match="number their classes differently"):
        recio.SampleDataset(paths)
    assert len(recio.SampleDataset(paths, ["text"])) == 2
    assert recio.SampleDataset(paths[1]).classes == ["y", "x"]


def test_a_late_field_must_be_declared(rec):
    with recio.SampleWriter(rec, schema={"rare": "int"}) as out:
        for _ in range(1000):
            out.write({"a": 1, "b": None})
        out.write({"rare": 1, "b": "text"})
        with pytest.raises(ValueError, match=r"'typo' .* key 1001: .*schema="):
            out.write({"typo": 1})
    assert recio.SampleDataset(rec, ["rare", "b"])[-1] == {"rare": 1, "b": "text"}
    with pytest.raises(ValueError, match=r"no sample has a field 'typo'\. The fields are 'a', 'b'"):
        recio.SampleDataset(rec, ["typo"])


def test_damage_deep_in_a_jpeg_is_raised_with_its_own_key(rec):
    write_samples(rec, [text(0)])
    before = snapshot(rec.parent)
    with pytest.raises(ValueError, match="key 1 is left out: field 'image'"):
        write_samples(rec, [{"image": image} for image in (JPEG, JPEG[:-300] + b"\xff\xd9", JPEG)])
    assert snapshot(rec.parent) == before


@pytest.mark.slow
def test_a_last_sample_that_is_barely_too_large_costs_no_other(rec):
    with recio.SampleWriter(rec) as out:
        out.write({"x": b"first"})
        with pytest.raises(ValueError, match="key 1 is left out"):
            out.write({"x": bytes(2**29 - 20)})
    assert list(recio.SampleDataset(rec)) == [{"x": b"first"}]


def test_only_the_fields_asked_for_are_decoded(rec):
    write_samples(rec, map(captioned, range(3)))
    records = [
        record.replace(b"\xff\xd8", b"no").replace(b'{"', b"!!") for record in recio.Reader(rec)
    ]
    samples = recio.SampleDataset(write(rec, records), ["score", "label"])
    assert list(samples[2].items()) == [("score", 2 / 7), ("label", 2)]
    assert comparable(samples.column("label")) == comparable(np.arange(3))
    assert samples.column("tokens").shape == (3, 4)
    assert samples.column("caption") == [captioned(n)["caption"] for n in range(3)]
    with pytest.raises(recio.CorruptionError, match='the field "image"'):
        samples.column("image")


def test_shards_appear_together_and_replace_a_longer_run(rec):
    samples = [captioned(n) if n % 2 else {"caption": "x" * 900} for n in range(30)]
    write_samples(rec, samples * 2, shard_size=8000)
    before = snapshot(rec.parent)
    with pytest.raises(ValueError, match="key 3 is taken"):
        write_samples(rec, samples, [*range(29), 3], shard_size=8000)
    assert snapshot(rec.parent) == before
    write_samples(rec, samples, shard_size=8000, classes=["a", "b", "c"])
    sizes = [path.stat().st_size for path in sorted(rec.parent.glob("*.rec"))]
    assert len(sizes) > 3 and min(sizes[:-1]) > 5000 and max(sizes) <= 8000
    assert len(snapshot(rec.parent)) == 4 * len(sizes)
    assert stored(rec.with_stem("a-*")) == comparable(samples)
    assert recio.SampleDataset(rec.with_stem("a-*")).keys == range(30)


def test_shards_are_counted_so_that_a_missing_one_is_noticed(rec):
    (rec.parent / ".a.rec.shards").mkdir()  # As a killed writer leaves it.
    with recio.SampleWriter(rec, shard_size=1) as out:
        for key in "xyz":
            out.write(captioned(0), key)
        with pytest.raises(BlockingIOError):
            recio.SampleWriter(rec, shard_size=1)
    assert out.paths == [str(rec.with_stem(f"a-0000{n}-of-00003")) for n in range(3)]
    assert list(recio.SampleDataset(out.paths).keys) == list("xyz")
    assert len(list(rec.parent.iterdir())) == 9
    rec.with_stem("a-00002-of-00003").unlink()
    with pytest.raises(FileNotFoundError, match="one of 3"):
        recio.SampleDataset(rec.with_stem("a-*"))


@pytest.mark.parametrize("count", [0, 2])
def test_a_shard_has_the_files_of_an_unsharded_dataset(rec, count):
    photo = encoded(picture(0, 400, 400))
    for options in ({}, {"shard_size": 1 << 30}):
        write_samples(rec, [{"image": photo, "text": "a"}] * count, classes=["a"], **options)
    for ending in ("rec", "idx", "recx", "classes.json"):
        shard = rec.with_name(f"a-00000-of-00001.{ending}")
        assert shard.read_bytes() == rec.with_name(f"a.{ending}").read_bytes()


def test_appending_keeps_the_schema_and_the_keys(rec):
    write_samples(rec, map(text, range(3)), append=True)
    with recio.SampleWriter(rec, append=True) as out:
        with pytest.raises(ValueError, match="schema has text"):
            out.write({"text": 1})
        out.write(text(3))
    with pytest.raises(ValueError, match="closed"):
        out.write(captioned(0) | text(4))
    assert stored(rec) == comparable(list(map(text, range(4))))
    assert recio.SampleDataset(rec).keys == range(4)


def test_threads_share_a_writer(rec):
    with recio.SampleWriter(rec) as out, ThreadPoolExecutor(4) as pool:
        list(
            pool.map(lambda n: out.write({"n": n, "image": JPEG if n % 3 else None}, n), range(200))
        )
    samples = recio.SampleDataset(rec)
    assert samples.column("n").tolist() == samples.keys and len(samples) == 200


def test_ordinary_image_records_are_samples_too(rec):
    write_images(rec, [JPEG] * 3, [2, 0.5, [1, 2]])
    labels = 2, 0.5, np.array([1, 2], "f4")
    assert stored(rec) == comparable([{"image": JPEG, "label": label} for label in labels])
    faces = FIXTURES / "mxnet" / "faces.rec"
    assert (recio.SampleDataset(faces).column("label") == recio.ImageDataset(faces).labels).all()
    with pytest.raises(ValueError, match="neither fields nor an image"):
        recio.SampleDataset(write(rec, [bytes(40)]))[0]


def test_a_subset_pickles(rec):
    reader = recio.Reader(write_samples(rec, map(text, range(9))))
    samples = pickle.loads(
        pickle.dumps(recio.SampleDataset(reader[[7, 2]], ["text"], transform=str))
    )
    assert (
        list(samples) == samples.__getitems__([0, 1]) == ["{'text': 'row 7'}", "{'text': 'row 2'}"]
    )


@pytest.mark.slow
def test_tensors_in_and_a_dataloader_out(rec):
    import torch

    write_samples(rec, [{"x": torch.ones(2, requires_grad=True) * n, "t": "a"} for n in range(4)])
    (batch,) = torch.utils.data.DataLoader(recio.SampleDataset(rec), 4, num_workers=1)
    assert batch["x"][:, 0].tolist() == [0, 1, 2, 3] and batch["t"] == ["a"] * 4
