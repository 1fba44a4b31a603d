"""`recio pack` from WebDataset tars, and from class folders in a tar or a zip."""

import gzip
import io
import os
import pickle
import tarfile
import tracemalloc
from pathlib import Path
from random import Random

import numpy as np
import pytest

import recio
from recio.cli.main import main
from recio.tools import pack
from tests.support import encoded, make_files, picture, shared, snapshot
from tests.tools.sources import A, B, C, classes, images, in_scratch, labels, samples, tar, zipped

__all__ = ["in_scratch"]
SHARD = {"0.cls": b"3", "0.jpg": A, "0.txt": b"one", "1.cls": b"4\n", "1.JPG": B, "1.txt": b"two"}
FOLDERS = {"cat/1.jpg": A, "cat/deep/2.jpg": B, "dog/1.jpg": C}


def npy_with(dtype):
    header = f"{{'descr': {dtype}, 'fortran_order': False, 'shape': (1,)}}".encode()
    return b"\x93NUMPY\1\0" + len(header).to_bytes(2, "little") + header + bytes(8)


def npy(array):
    np.save(buffer := io.BytesIO(), array)
    return buffer.getvalue()


def test_each_ending_becomes_a_field():
    mask, vector = encoded(picture(0, 4, 4), "PNG"), np.arange(6, dtype="f2").reshape(2, 3).T
    others = {"json": b'{"w": [1]}', "npy": npy(vector), "pkl": pickle.dumps(1), "seg.png": mask}
    files = {"./d/0.jpg": A, "./d/0.txt": "é\n".encode(), "./d/0.cls": b"7"}
    files |= {f"./d/0.{ending}": data for ending, data in others.items()}
    pack(
        tar("in.tar", {"README": b"", **files, "d/._1.png": b"", "d/1.png": mask, "d/1.cls": b"2"}),
        "a.rec",
    )
    first, second = samples("a.rec")
    assert np.array_equal(first.pop("npy"), vector)
    assert {name: first[name] for name in ("label", "txt", "json", "pkl")} == {
        "label": 7,
        "txt": "é\n",
        "json": {"w": [1]},
        "pkl": others["pkl"],
    }
    assert recio.SampleDataset("a.rec").schema["seg.png"] == "image"
    assert (second["label"], second.get("txt"), labels("a.rec")) == (2, None, [7, 2])
    assert images("a.rec")[0].startswith(A)
    assert Path("a.lst").read_text() == "0\t7.000000\td/0.jpg\n1\t2.000000\td/1.png\n"


@pytest.mark.parametrize(
    "source", [["s-{08..10}.tar"], ["s-*.tar"], ["s-{08,09}.tar", "s-10.tar"], ["."]]
)
def test_many_tars(source):
    for n, mode in zip((8, 9, 10), ("w", "w:gz", "w:xz"), strict=True):
        tar(f"s-{n:02}.tar", {"0.jpg": A, "0.cls": b"%d" % n}, mode)
    assert main(["pack", *source, "out/a.rec"]) == 0
    assert (labels("out/a.rec"), images("out/a.rec")) == ([8, 9, 10], [A] * 3)


def test_a_pattern_with_a_gap_or_a_repeat():
    tar("s-0.tar", SHARD)
    with pytest.raises(FileNotFoundError, match=r"s-1\.tar"):
        pack("s-{0..99999999999}.tar", "a.rec")
    with pytest.raises(ValueError, match="given twice"):
        pack(["s-0.tar", "./s-0.tar"], "a.rec")
    with pytest.raises(FileNotFoundError, match="1-of-2"):
        pack(os.path.dirname(tar("./t-0-of-2.tar", SHARD)), "a.rec")


def test_the_shared_webdatasets():
    source = shared("containers/webdataset/sample.tgz")
    with tarfile.open(source) as archive:
        files = [archive.extractfile(member).read() for member in archive]
    pack(source, "a.rec")
    assert (labels("a.rec"), images("a.rec")) == (list(map(int, files[::2])), files[1::2])
    source = shared("containers/dalle2/0.tar")
    with tarfile.open(source) as archive:
        texts = [archive.extractfile(m).read().decode() for m in archive if m.name.endswith("txt")]
    pack(source, "b.rec")
    assert [sample["txt"] for sample in samples("b.rec")] == texts


@pytest.mark.parametrize("make", [zipped, tar, lambda path, files: tar(path, files, "w:gz")])
@pytest.mark.parametrize("wrapper", ["", "pets/v1/"])
@pytest.mark.parametrize("options", [{}, {"shuffle": True, "shards": 2, "resize": 8}])
def test_class_folders_give_the_files_that_a_folder_gives(tmp_path, make, wrapper, options):
    files = {wrapper + name: data for name, data in FOLDERS.items()}
    source = make("in.dat", {**files, "__MACOSX/cat/._1.jpg": b"", "LICENSE.txt": b""})
    result = pack(source, "ours/a.rec", **options)
    pack(make_files(tmp_path / "in", FOLDERS), "theirs/a.rec", **options)
    ours, theirs = (snapshot(tmp_path / name) for name in ("ours", "theirs"))
    assert {name: data.replace(wrapper.encode(), b"") for name, data in ours.items()} == theirs
    assert result.notes == ["left out 1 files not named as images: 1 .txt"]


def test_dots_in_names_do_not_make_a_webdataset():
    pack(tar("in.tar", {"cat/cat.1.jpg": A, "cat/cat.2.jpg": B, "dog/dog.1.jpg": C}), "a.rec")
    assert (labels("a.rec"), classes("a.rec")) == ([0, 0, 1], ["cat", "dog"])


def test_a_layout_in_doubt():
    sidecars = {"cat/1.jpg": A, "cat/1.txt": b"x", "dog/1.jpg": B, "dog/1.txt": b"y"}
    apart = {"0.jpg": A, "1.jpg": B, "0.cls": b"1", "1.cls": b"0"}
    bare = [tar(f"n0{n}.tar", {"1.jpg": A}) for n in (2, 1)]
    for source in (tar("a.tar", sidecars), tar("b.tar", apart), bare):
        with pytest.raises(ValueError, match="--layout webdataset"):
            pack(source, "a.rec")
    assert pack("a.tar", "a.rec", layout="folders").classes == ["cat", "dog"]
    assert pack(bare, "b.rec", layout="folders").classes == ["n01", "n02"]
    assert labels("b.rec") == [1, 0]
    pack("a.tar", "c.rec", layout="webdataset")
    assert [sample["txt"] for sample in samples("c.rec")] == ["x", "y"]


def test_the_image_and_the_label_can_be_named():
    tar(
        "in.tar",
        {
            f"{n}.{e}": d
            for n in "01"
            for e, d in [("jpg", A), ("png", B), ("kind", n.encode() + b"x")]
        },
    )
    with pytest.raises(ValueError, match=r"in\.tar, sample 0: which of jpg, png.*--image-column"):
        pack("in.tar", "a.rec")
    assert pack("in.tar", "a.rec", image_column="png", label_column="kind").classes == ["0x", "1x"]
    assert labels("a.rec") == [0, 1] and images("a.rec")[0].startswith(B)


@pytest.mark.parametrize(
    ("members", "message", "can_skip"),
    [
        ({"2.cls": b"1", "2.txt": b"x"}, "sample 2: it has no image, only cls, txt", True),
        ({"2.cls": b"1", "2.jpg": A[:-90]}, "sample 2: damaged JPEG", True),
        ({"2.cls": b"1", "2.jpg": A, "2.json": b"{"}, r"member 2\.json cannot be read", True),
        ({"2.cls": b"1", "2.jpg": A, "2.json": b"[" * 10**5}, r"member 2\.json", True),
        (
            {
                "2.jpg": A,
                "2.npy": npy(np.zeros(9)).replace(b"(9,), }" + b" " * 9, b"(9999999999,), }"),
            },
            "not an array",
            True,
        ),
        ({"2.jpg": A, "2.npy": npy(np.array([{}]))}, "not an array of object", True),
        # NumPy's own reader crashes on the first of these, and raises no ValueError for the others.
        ({"2.jpg": A, "2.npy": npy_with("'<M8[s/0]'")}, r"2\.npy .* is no dtype", True),
        ({"2.jpg": A, "2.npy": npy_with("(")}, r"2\.npy .* cannot be parsed", True),
        ({"2.jpg": A, "2.npy": npy_with("{[]}")}, r"2\.npy cannot be read", True),
        ({"../2.cls": b"1", "../2.jpg": A}, "leads out of the archive", True),
        ({"2.jpg": A}, "sample 2: its label is missing, and .* a number", False),
        ({"2.cls": b"cat", "2.jpg": A}, "sample 2: its label is a name", False),
        ({"2.cls": b"0.5", "2.jpg": A}, "sample 2: .*label.* float", False),
        ({"a/" * 200 + "2.jpg": A}, "at most 4096 characters and 100 levels", False),
    ],
)
def test_a_bad_sample_is_named_and_changes_nothing(tmp_path, members, message, can_skip):
    pack(tar("in.tar", SHARD), "out/a.rec")
    before = snapshot(tmp_path / "out")
    with pytest.raises(ValueError, match=rf"^in\.tar, .*{message}|^in\.tar, {message}"):
        pack(tar("in.tar", SHARD | members), "out/a.rec", force=True)
    assert snapshot(tmp_path / "out") == before
    if can_skip:
        result = pack("in.tar", "b.rec", skip_bad=True)
        assert (result.records, len(result.skipped)) == (2, 1)


@pytest.mark.parametrize("kind", ["tar", "gz", "zip"])
def test_a_truncated_archive_never_packs(kind):
    data = Path((zipped if kind == "zip" else tar)("in", SHARD)).read_bytes()
    end = -(-len(data.rstrip(b"\0")) // 512) * 512 if kind == "tar" else None
    data = gzip.compress(data) if kind == "gz" else data
    for size in [*range(0, end or len(data), 256), end or len(data) - 1]:
        Path("in.tar").write_bytes(data[:size])
        with pytest.raises(ValueError, match=r"in\.tar.*truncated or damaged"):
            pack("in.tar", "a.rec", skip_bad=True)
    assert sorted(os.listdir()) == ["in", "in.tar"]


@pytest.mark.parametrize("make", [zipped, tar, lambda path, files: tar(path, files, "w:bz2")])
def test_damage_gives_only_errors_that_name_the_file(make):
    data, random = Path(make("in", SHARD)).read_bytes().rstrip(b"\0") + bytes(1536), Random(0)
    for trial in range(40):
        damaged = bytearray(data)
        damaged[random.randrange(len(data) - 1536)] ^= 1 << random.randrange(8)
        Path(path := f"{trial}.tar").write_bytes(damaged)
        try:
            pack(path, f"{trial}.rec", threads=1)
        except ValueError as error:
            assert type(error) is ValueError and str(error).startswith(path)


def test_damage_that_tarfile_takes_for_the_end():
    data = Path(tar("in.tar", SHARD)).read_bytes()
    header = data.index(b"1.cls")
    for bad in (data[:header] + b"X" + data[header + 1 :], data + data):
        Path("in.tar").write_bytes(bad)
        with pytest.raises(ValueError, match=r"in\.tar, after member .*damaged"):
            pack("in.tar", "a.rec")


@pytest.mark.parametrize(
    ("kind", "message"),
    [(b"0", "declares 1099511627776 bytes|truncated"), (b"x", "limit is 1 MiB")],
)
def test_a_declared_size_is_not_allocated(kind, message):
    member = tarfile.TarInfo("0.jpg")
    member.size, member.type = 1 << 40, kind
    Path("in.tar").write_bytes(member.tobuf(tarfile.GNU_FORMAT) + bytes(2048))
    with pytest.raises(ValueError, match=message):
        pack("in.tar", "a.rec", layout="webdataset")


def test_a_link_is_not_followed():
    Path("outside.jpg").write_bytes(A)
    with tarfile.open(tar("in.tar", FOLDERS), "a") as archive:
        link = tarfile.TarInfo("dog/2.jpg")
        link.type, link.linkname = tarfile.SYMTYPE, os.path.abspath("outside.jpg")
        archive.addfile(link)
    with pytest.raises(ValueError, match=r"member dog/2\.jpg: it is a link"):
        pack("in.tar", "a.rec")


def test_names_stay_inside_the_output(tmp_path):
    os.mkdir("deep")
    zipped("deep/in.zip", {"/train/a/1.jpg": A, "val/a/1.jpg": B, "../../val/a/2.jpg": C})
    result = pack("deep/in.zip", "deep/out/", skip_bad=True)
    assert (result.paths, len(result.skipped)) == (["deep/out/train.rec", "deep/out/val.rec"], 1)
    assert (os.listdir(), sorted(os.listdir("deep"))) == (["deep"], ["in.zip", "out"])
    with pytest.raises(ValueError, match="cannot name a file"):
        pack(tar("in.tar", {"train/a/1.jpg": A, "val/a/1.jpg": A, "C:\\x/a/1.jpg": A}), "out/")


@pytest.mark.slow
def test_memory_does_not_grow_with_a_tar():
    def peak(count):
        tar(
            "in.tar",
            ((f"{n}.{e}", d) for n in range(count) for e, d in [("jpg", A), ("txt", b"x")]),
        )
        tracemalloc.start()
        pack("in.tar", "a.rec", force=True, threads=2)
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    peak(10)
    assert peak(1200) < peak(200) + 100_000


@pytest.mark.parametrize("mode", ["w", "w:gz", "w:bz2", "w:xz"])
def test_pax_headers_with_and_without_a_name(mode):
    names = ["a.jpg", "b" * 120 + ".jpg", "c.jpg"]
    with tarfile.open("in.tar", mode, format=tarfile.PAX_FORMAT) as archive:
        for name in names:
            member = tarfile.TarInfo(name)
            member.size, member.mtime = len(A), 1.5
            archive.addfile(member, io.BytesIO(A))
    pack("in.tar", "a.rec")
    assert [line.split()[-1] for line in Path("a.lst").read_text().splitlines()] == names
    assert images("a.rec") == [A] * 3
    if mode == "w":
        data = Path("in.tar").read_bytes()
        Path("in.tar").write_bytes(data[: data.index(b"c.jpg")].ljust(len(data), b"\0"))
        with pytest.raises(ValueError, match="truncated or damaged"):
            pack("in.tar", "b.rec")


def test_shards_from_workers_are_kept_if_they_cannot_be_moved(tmp_path, monkeypatch):
    def on_this_machine(work, folder, tasks, *_):
        return (work(folder, task) for task in tasks)

    def refuse(*_):
        raise PermissionError(1, "Operation not permitted")

    monkeypatch.setattr("recio.tools._packing.spreading.map_on_ray", on_this_machine)
    sources = [tar(f"{n}.tar", {"a.jpg": image, "a.cls": b"0"}) for n, image in enumerate([A, B])]
    assert recio.tools.pack(sources, "moved/a.rec", ray=True).records == 2
    assert not list(tmp_path.glob("moved/.*"))
    monkeypatch.setattr("os.rename", refuse)
    with pytest.raises(PermissionError, match=r"kept in .*\.recio-pack-"):
        recio.tools.pack(sources, "kept/a.rec", ray=True)
    [listed] = tmp_path.glob("kept/.recio-pack-*/shards.txt")
    assert images([listed.parent / name for name in listed.read_text().split()]) == [A, B]
