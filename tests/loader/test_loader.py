import itertools
import json
import os
import pickle
import signal
from pathlib import Path
from random import Random

import numpy as np
import pytest

import recio
from tests.support import encoded, flip, picture, python, write_images

IMAGES = [encoded(picture(n, 24, 32)) for n in range(23)]
TRAIN = {"batch_size": 4, "size": 8, "crop": "random", "flip": True, "shuffle": True}


@pytest.fixture
def images(rec):
    return write_images(rec, IMAGES)


def samples(batches):
    return [
        (int(key), int(label), image.tobytes())
        for batch in batches
        for key, image, label in zip(batch.keys, *batch, strict=True)
    ]


def keys(batches):
    return [key for key, _, _ in samples(batches)]


def loader_threads():
    names = Path("/proc/self/task").glob("*/comm")
    return sum(name.read_text() in ("recio-loader\n", "recio-fetch\n") for name in names)


def test_plain_order(images):
    loader = recio.ImageLoader(images, 10, (6, 8))
    assert [batch.images.shape for batch in loader] == [(10, 6, 8, 3)] * 2 + [(3, 6, 8, 3)]
    assert [sample[:2] for sample in samples(loader)] == [(n, n) for n in range(23)]
    assert next(iter(loader)).crops.tolist() == [[0, 0, 32, 24]] * 10
    assert (len(loader), len(recio.ImageLoader(images, 10, drop_last=True))) == (3, 2)
    center = recio.ImageLoader(images, size=(6, 8), crop="center", resize=12)
    assert next(iter(center)).crops[0].tolist() == [8, 6, 16, 12]


@pytest.mark.parametrize("dtype", ["uint8", "float16", "float32"])
@pytest.mark.parametrize("layout", ["NHWC", "NCHW"])
def test_types_and_layouts(images, dtype, layout):
    options = {"size": (37, 45), "flip": True, "batch_size": 23}
    [(expected, _)] = recio.ImageLoader(images, **options)
    if dtype != "uint8":
        options |= {"mean": (0.1, 0.5, 0.9), "std": (0.2, 0.4, 0.8)}
        expected = (expected / 255 - options["mean"]) / options["std"]
    [(actual, _)] = recio.ImageLoader(images, dtype=dtype, layout=layout, **options)
    expected = expected.transpose(0, 3, 1, 2) if layout == "NCHW" else expected
    assert (actual.dtype, actual.flags.c_contiguous) == (dtype, True)
    np.testing.assert_allclose(actual, expected, atol=3e-3 if dtype == "float16" else 1e-6)


@pytest.mark.parametrize("framework", [None, "torch", "jax"])
def test_a_kept_batch_is_never_overwritten(images, framework):
    options = {**TRAIN, "batch_size": 1, "dtype": "float32"}
    plain, loader = (
        recio.ImageLoader(images, **options),
        recio.ImageLoader(images, framework=framework, **options),
    )
    expected = [batch.images.copy() for batch in plain]
    kept = [batch.images[:, 1:] if n % 2 else batch.images for n, batch in enumerate(loader)]
    list(loader)
    assert type(kept[0]).__module__.startswith(framework or "numpy")
    assert all(np.array_equal(kept[n], expected[n][:, n % 2 :]) for n in range(23))


@pytest.mark.parametrize("framework", ["torch", "jax"])
def test_frameworks_take_the_memory_without_a_copy(images, framework):
    loader = recio.ImageLoader(images, 23, 8, framework=framework)
    # Given back at once, so it is the memory that the batch gets.
    address = loader._passes.work.feeds[0]().lend(1).ctypes.data
    assert np.from_dlpack(next(iter(loader)).images).ctypes.data == address


def test_samples_depend_only_on_seed_epoch_and_record(images):
    loader = recio.ImageLoader(images, threads=1, **TRAIN)
    first, second = samples(loader), samples(loader)
    assert first == samples(recio.ImageLoader(images, **{**TRAIN, "threads": 5, "batch_size": 7}))
    assert sorted(first) == samples(recio.ImageLoader(images, **{**TRAIN, "shuffle": False}))
    assert sorted(first) != sorted(second)
    assert [s[0] for s in first] not in (
        keys(loader),
        keys(recio.ImageLoader(images, seed=1, **TRAIN)),
    )
    loader.set_epoch(1)
    assert samples(pickle.loads(pickle.dumps(loader))) == second


@pytest.mark.slow
def test_the_shuffle_is_uniform(images):
    loader = recio.ImageLoader(recio.Reader(images)[:4], size=1, shuffle=True, threads=1)
    _, counts = np.unique([keys(loader) for _ in range(2400)], axis=0, return_counts=True)
    assert len(counts) == 24
    assert ((counts - 100) ** 2 / 100).sum() < 50  # chi-squared, 23 degrees of freedom: p = 0.001


@pytest.mark.parametrize("shape", [(60, 80), (150, 20)])
@pytest.mark.slow
def test_crops_are_distributed_as_torchvisions(rec, shape):
    import torch
    from torchvision.transforms import RandomResizedCrop

    write_images(rec, [encoded(picture(0, *shape))] * 5000)
    [batch] = recio.ImageLoader(rec, 5000, 2, crop="random", flip=True)
    torch.manual_seed(0)
    arguments = torch.empty(3, *shape), (0.08, 1), (3 / 4, 4 / 3)
    theirs = np.array([RandomResizedCrop.get_params(*arguments) for _ in range(5000)])[
        :, [1, 0, 3, 2]
    ]
    limits = np.arange(151)[:, None, None]
    gaps = (batch.crops <= limits).mean(1) - (theirs <= limits).mean(1)
    assert np.abs(gaps).max() < 0.039  # Kolmogorov-Smirnov: p = 0.001
    assert 0.47 < batch.flipped.mean() < 0.53


@pytest.mark.parametrize("taken", range(7))
def test_a_state_resumes_at_the_first_batch_not_taken(images, taken):
    loader = recio.ImageLoader(images, seed=3, **TRAIN)
    loader.set_epoch(5)
    batches = iter(loader)
    list(itertools.islice(batches, taken))
    state = json.loads(json.dumps(loader.state_dict()))
    resumed = recio.ImageLoader(images, **TRAIN)
    resumed.load_state_dict(state)
    resumed.set_epoch(5)
    assert samples(resumed) == samples(batches)
    assert loader.state_dict() == resumed.state_dict() == {**state, "epoch": 6, "consumed": 0}


def test_a_state_of_version_1_keeps_its_meaning(rec):
    data = b"P5 1 1 255 \x80"
    loader = recio.ImageLoader(write_images(rec, [data] * 8), **TRAIN)
    loader.load_state_dict(
        {"version": 1, "dataset": 1256565637, "shuffle": 1, "seed": 9, "epoch": 2, "consumed": 4}
    )
    [batch] = loader
    assert (batch.keys.tolist(), batch.flipped.tolist()) == (
        [7, 4, 3, 2],
        [True, False, False, False],
    )


def test_another_datasets_state_is_refused(tmp_path, images):
    other = recio.ImageLoader(write_images(tmp_path / "b.rec", IMAGES[::-1]))
    with pytest.raises(ValueError, match="dataset"):
        other.load_state_dict(recio.ImageLoader(images).state_dict())


@pytest.mark.slow
def test_ranks_slice_one_order(images):
    random, reader = Random(0), recio.Reader(images)
    for _ in range(150):
        count, size, ranks = random.randint(1, 23), random.randint(1, 6), random.randint(1, 5)
        options = {**TRAIN, "batch_size": size, "threads": 1}
        order = keys(recio.ImageLoader(reader[:count], **options))
        options |= {"drop_last": random.random() < 0.3, "world_size": ranks}
        is_uneven = count < ranks or (size == 1 and count % ranks)
        if count < size * ranks if options["drop_last"] else is_uneven:
            with pytest.raises(ValueError, match="drop_last"):
                recio.ImageLoader(reader[:count], rank=0, **options)
            continue
        loaders = [recio.ImageLoader(reader[:count], rank=n, **options) for n in range(ranks)]
        batches = [batch for step in zip(*loaders, strict=True) for batch in step]
        assert keys(batches) == order[: count - count % (size * ranks) * options["drop_last"]]
        assert all(1 <= len(batch.keys) <= size for batch in batches)
        assert len(batches) == ranks * len(loaders[0])


def test_a_rank_is_required_under_torch_distributed(images):
    import torch.distributed

    earlier = recio.ImageLoader(images)
    torch.distributed.init_process_group(
        "gloo", store=torch.distributed.HashStore(), rank=0, world_size=1
    )
    try:
        for use in (lambda: recio.ImageLoader(images), lambda: iter(earlier)):
            with pytest.raises(ValueError, match="rank and world_size"):
                use()
        assert len(recio.ImageLoader(images, rank=0, world_size=1)) == 1
        assert recio.ImageLoader(images, rank="auto").world_size == 1
    finally:
        torch.distributed.destroy_process_group()


def test_an_automatic_rank_is_not_guessed_before_the_ranks_have_met(images, monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "2")
    loader = recio.ImageLoader(images, rank="auto")
    with pytest.raises(ValueError, match="cannot tell the rank"):
        len(loader)
    monkeypatch.delenv("WORLD_SIZE")
    assert keys(loader) == list(range(23))


@pytest.mark.parametrize(
    ("variables", "options", "threads"),
    [
        ({"LOCAL_WORLD_SIZE": "4"}, {}, 3),
        ({"SLURM_STEP_TASKS_PER_NODE": "2(x4)"}, {}, 6),
        ({"LOCAL_WORLD_SIZE": "16"}, {}, 1),
        ({}, {}, 12),
        ({"LOCAL_WORLD_SIZE": "4"}, {"threads": 5}, 5),
        ({"LOCAL_WORLD_SIZE": "4"}, {"world_size": 1}, 12),
    ],
)
def test_threads_are_this_ranks_share(images, monkeypatch, variables, options, threads):
    monkeypatch.setattr(recio._core, "cores", lambda: 12)
    monkeypatch.setattr(os, "environ", variables)
    monkeypatch.setattr(os, "sched_getaffinity", lambda process: set(range(12)), False)
    loader = recio.ImageLoader(
        images, 1, 2, drop_last=True, **{"rank": 0, "world_size": 8} | options
    )
    assert loader._passes.threads == threads
    monkeypatch.setattr(
        os, "sched_getaffinity", lambda process: set(range(24 if process else 12)), False
    )
    assert loader._passes.threads == options.get("threads", 12)


def test_a_batch_keeps_its_attributes_when_it_is_moved_or_rebuilt(images):
    [batch] = recio.ImageLoader(
        images, 23, views=[recio.transforms.Resize((2, 2))] * 2, framework="torch"
    )
    indices, moved = batch.indices, batch.to("meta")
    assert [one.device.type for one in (*moved.images, moved.labels)] == ["meta"] * 3
    same = batch.to("cpu")
    del batch
    rebuilt = recio.Batch([view.float() for view in same.images], same.labels)
    for one in (moved, rebuilt, pickle.loads(pickle.dumps(same)).to("meta")):
        assert one.keys.tolist() == one.indices.tolist() == indices.tolist()
        assert (one.crops.shape, one.flipped.shape) == ((2, 23, 4), (2, 23))
    assert not hasattr(recio.Batch(None, same.labels + 1), "indices")


def test_bad_images_raise_or_are_replaced(rec):
    write_images(rec, [*IMAGES[:5], IMAGES[5][:-50], b"junk", *IMAGES[7:]])
    flip(rec, 100)
    with pytest.raises(recio.CorruptionError, match=r"a\.rec, key 5"):
        list(recio.ImageLoader(recio.Reader(rec)[1:]))
    loaders = [recio.ImageLoader(rec, on_error="substitute", threads=n, **TRAIN) for n in (1, 4)]
    with pytest.warns(UserWarning, match=r"loader\.bad"):
        one, other = map(samples, loaders)
    assert (one, len(one)) == (other, 23)
    assert {key for key, label, _ in one if key == label} == set(range(23)) - {0, 5, 6}
    assert sorted(error.key for error in loaders[0].bad) == [0, 5, 6]
    with pytest.raises(recio.CorruptionError):
        list(recio.ImageLoader(recio.Reader(rec)[5:7], on_error="substitute"))


def test_damaged_entry_points_are_caught(folder, rec):
    recio.tools.pack(folder, rec)
    flip(rec.with_suffix(".recx"), 50)
    with pytest.raises(recio.CorruptionError, match=r"key 0.*entry points"):
        list(recio.ImageLoader(rec))


@pytest.mark.parametrize("on_error", ["raise", "substitute"])
@pytest.mark.parametrize("suffix", [".rec", ".recx"])
def test_a_file_that_shrinks_under_the_loader(tmp_path, folder, on_error, suffix):
    shards, random = [tmp_path / "a.rec", tmp_path / "b.rec"], Random(0)
    for shard in shards:
        recio.tools.pack(folder, shard)
    victim = shards[0].with_suffix(suffix)
    whole, options = victim.read_bytes(), {**TRAIN, "on_error": on_error}
    loader = recio.ImageLoader(shards, **options)
    expected = [samples([batch]) for _ in range(3) for batch in loader]
    for _ in range(25):
        victim.write_bytes(whole)
        loader, cut_at = recio.ImageLoader(shards, **options), random.randrange(5)
        with pytest.raises(recio.CorruptionError, match="while it was open"):
            for step, batch in enumerate(batch for _ in range(3) for batch in loader):
                assert samples([batch]) == expected[step]
                if step == cut_at:
                    os.truncate(victim, random.randrange(len(whole.rstrip(b"\0"))))
        assert not loader.bad


@pytest.mark.parametrize("suffix", [".rec", ".recx"])
@pytest.mark.slow
def test_a_file_that_shrinks_under_a_dataloader_worker(images, suffix):
    """torch puts a SIGBUS handler of its own in each worker."""
    from torch.utils.data import DataLoader, IterableDataset

    dataset = recio.ImageDataset(images)

    class Cutting(IterableDataset):
        def __iter__(self):
            for image, _ in dataset:
                yield image
                os.truncate(images.with_suffix(suffix), 0)

    with pytest.raises(recio.CorruptionError, match="while it was open"):
        list(DataLoader(Cutting(), None, num_workers=1, multiprocessing_context="fork"))


def test_a_detection_set_is_neither_cropped_nor_flipped(rec):
    box = [0, 0.1, 0.1, 0.5, 0.5]
    write_images(rec, IMAGES[:2], [[2, 5, *box], [2, 5, *box, *box]])
    for options in ({"crop": "random"}, {"crop": "center"}, {"flip": True}):
        with pytest.raises(ValueError, match="boxes"):
            recio.ImageLoader(rec, labels="raw", **options)
    [(_, labels)] = recio.ImageLoader(rec, labels="raw")
    assert np.isnan(labels).sum(1).tolist() == [5, 0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"mean": 0.5}, "mean and std need a float dtype"),
        ({"mean": 127.5, "dtype": "float32"}, r"mean is one number or three, on the 0\.\.1 scale"),
        ({"std": 0, "dtype": "float32"}, "std must not be 0"),
        ({"dtype": "float64"}, "dtype is one of .*, not 'float64'"),
        ({"crop": "center", "resize": 100}, "resize must be from 224 to"),
        ({"resize": 256}, 'resize goes with crop="center"'),
        ({"rank": 0}, "rank and world_size go together"),
        ({"scale": (0.5, 1)}, 'scale and ratio go with crop="random"'),
        ({"drop_last": True}, "drop_last leaves no batch of the 23 images"),
        ({"rank": 2, "world_size": 2}, "rank must be from 0 to 1, not 2"),
        ({"batch_size": 0}, "batch_size must be from 1 to"),
        ({"size": (1, 2, 3)}, "size is a number or"),
        ({"layout": "CHW"}, "layout is one of .*, not 'CHW'"),
        ({"scale": (1, 0.5), "crop": "random"}, "scale is .low, high."),
    ],
)
def test_options_that_make_no_sense_are_named(images, options, message):
    with pytest.raises(ValueError, match=f"^{message}"):
        recio.ImageLoader(images, **options)


def test_no_thread_is_left_behind(images):
    if not os.path.exists("/proc/self/task"):
        pytest.skip("this system does not list threads")
    before = loader_threads()
    for _ in recio.ImageLoader(images, threads=1, **TRAIN):
        assert loader_threads() == before + 2
        break
    assert loader_threads() == before


@pytest.mark.slow
def test_abandoned_passes_leave_no_memory_behind(images):
    if not os.path.exists("/proc/self/statm"):
        pytest.skip("this system does not report memory")
    code = """
import gc, os, sys, recio
gc.disable()
kept = recio.ImageLoader(sys.argv[1], 4, 256, threads=2)
for _ in range(2):
    for _ in range(100):
        next(iter(kept)), next(iter(recio.ImageLoader(sys.argv[1], 4, 256, threads=2)))
    print(open("/proc/self/statm").read().split()[1], len(os.listdir("/proc/self/fd")))
"""
    pages, files, later_pages, later_files = map(int, python(code, images).stdout.split())
    # A pass has over 500 pages of batches.
    assert (later_pages - pages < 2500, later_files) == (True, files)


@pytest.mark.parametrize(
    ("ending", "status"),
    [
        (
            "signal.alarm(1); signal.signal(14, signal.default_int_handler); next(it)",
            -signal.SIGINT,
        ),
        ("", 0),
    ],
)
@pytest.mark.slow
def test_ctrl_c_and_exit_do_not_wait_for_the_batch(rec, ending, status):
    """Each batch here is minutes of work, so a wait would time out."""
    write_images(rec, [encoded(np.zeros((4000, 4000, 3), np.uint8), "PNG")], checksums=False)
    rec.with_suffix(".idx").write_text("0\t0\n" * 50_000)
    code = f"""
import signal, sys, threading, time, recio
it = iter(recio.ImageLoader(sys.argv[1], 50_000, 1, threads=2))
{ending or "threading.Thread(target=next, args=[it], daemon=True).start(); time.sleep(0.3)"}
"""
    assert python(code, rec).returncode == status


def test_a_forked_child_makes_passes_of_its_own(images):
    code = """
import os, sys, recio
loader = recio.ImageLoader(sys.argv[1], 4, 8)
batches = iter(loader); next(batches)
if os.fork() == 0:
    try: next(batches)
    except RuntimeError: print(len(list(loader)))
else:
    os.wait(); print(len(list(batches)))
"""
    assert python(code, images).stdout == "6\n5\n"


def test_a_block_shuffle_keeps_neighbours_together(images):
    loader = recio.ImageLoader(images, size=1, shuffle=True, shuffle_block=5)
    epochs = [keys(loader) for _ in range(20)]
    for order in epochs:
        assert sorted(order) == list(range(23))
        assert sum((after - key) % 23 != 1 for key, after in itertools.pairwise(order)) <= 4
    assert len({order[0] for order in epochs}) > 5
    with pytest.raises(ValueError, match="shuffle"):
        loader.load_state_dict(recio.ImageLoader(images, shuffle=True).state_dict())


def test_a_state_saved_at_the_last_batch_goes_on_like_its_loader(images):
    loader, resumed = (recio.ImageLoader(images, **TRAIN) for _ in range(2))
    list(itertools.islice(loader, len(loader)))
    resumed.load_state_dict(loader.state_dict())
    assert samples(resumed) == samples(loader) != []


def test_a_batch_is_a_jax_tree(images):
    import jax

    [batch] = recio.ImageLoader(images, size=4, framework="jax")
    assert jax.jit(lambda batch: batch.labels.sum())(batch) == sum(range(23))
