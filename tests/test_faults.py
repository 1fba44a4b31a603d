"""A job that fails or is killed leaves the old data, the new data, or an error with the cure."""

import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

import recio
import recio.mxnet as mx
from faults.jobs import JOBS
from support import command, python, snapshot, write

TESTS = Path(__file__).parent
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="it preloads a library, or mounts")


@pytest.fixture(scope="module")
def shim(tmp_path_factory):
    library = tmp_path_factory.mktemp("shim") / "shim.so"
    build = ["cc", "-shared", "-fPIC", "-Wall", "-Werror", TESTS / "faults" / "shim.c"]
    subprocess.run([*build, "-o", library, "-ldl"], check=True)
    return library


def run_trials(folder, job, *trials, before=(), **variables):
    path = os.pathsep.join([str(TESTS), *sys.path[1:]])
    result = subprocess.run(
        [*before, sys.executable, "-B", "-m", "faults.trials", job, *trials],
        cwd=folder,
        env={**os.environ, "PYTHONPATH": path, **variables},
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert result.returncode == 0, result.stderr[-5000:]
    print(result.stdout)


@on_linux
@pytest.mark.parametrize("job", JOBS)
def test_a_failure_or_a_kill_at_every_call(tmp_path, shim, job):
    run_trials(tmp_path, job, "at_every_call", "at_random_moments", LD_PRELOAD=shim)


@on_linux
@pytest.mark.parametrize("job", JOBS)
def test_a_disk_that_is_really_full(tmp_path, job):
    mount = 'mkdir -p out && mount -t tmpfs -o size=8m none out && exec "$@"'
    before = ["unshare", "--map-root-user", "--mount", "sh", "-c", mount, "sh"]
    if subprocess.run([*before, "true"], cwd=tmp_path, capture_output=True).returncode:
        pytest.skip("this system lets no process mount a file system of its own")
    run_trials(tmp_path, job, "on_a_full_disk", before=before)


def test_readers_never_see_a_mix_while_a_writer_publishes(rec):
    code = """
import recio, sys
for version in range(400):
    with recio.Writer(sys.argv[1], checksums=version % 3 > 0, sync=False) as out:
        out.write_many([b"%04d" % (version + n) for n in (0, 1)], [version, version + 1])
"""
    write(rec, [b"0000"])
    seen = set()
    with subprocess.Popen([sys.executable, "-c", code, rec]) as writer:
        while writer.poll() is None:
            reader = recio.Reader(rec)
            assert list(map(int, reader)) == reader.keys
            seen.add(reader.keys[0])
    assert (writer.returncode, len(seen) > 1) == (0, True)


WRITERS = {
    "Writer": "recio.Writer(path)",
    "append": "recio.Writer(path, append=True)",
    "MXNet": "mx.recordio.MXRecordIO(path, 'w')",
}


@pytest.mark.parametrize("first", WRITERS)
def test_a_second_writer_is_refused(tmp_path, rec, first):
    others = [*WRITERS.values(), "recio.save(path, {})", "recio.tools.index(path)"]
    code = """
import sys, recio, recio.mxnet as mx
path = sys.argv[1]
for other in sys.argv[2:]:
    try: eval(other)
    except BlockingIOError as error: print(error.strerror)
"""
    with eval(WRITERS[first], {"recio": recio, "mx": mx, "path": rec}) as out:
        out.write(b"first")
        assert python(code, rec, *others).stdout == "another writer has this dataset open\n" * 5
    assert list(recio.Reader(rec)) == [b"first"]
    assert not list(tmp_path.glob(".*"))


def test_an_mxnet_program_may_read_and_reopen_what_it_writes(tmp_path, rec):
    earlier = mx.recordio.MXRecordIO(rec, "w")
    later = mx.recordio.MXRecordIO(rec, "w")
    earlier.close()
    assert list(recio.Reader(rec)) == []
    with pytest.raises(BlockingIOError):
        recio.Writer(rec)
    later.write(b"kept")
    later.close()
    assert (list(recio.Reader(rec)), os.listdir(tmp_path)) == ([b"kept"], ["a.rec"])


def test_what_a_killed_mxnet_writer_left_can_be_saved(tmp_path, rec):
    code = """
import os, sys, recio.mxnet as mx
out = mx.recordio.MXRecordIO(sys.argv[1], "w")
for _ in range(5): out.write(bytes((128 << 10) - 8))
os.kill(os.getpid(), 9)
"""
    python(code, rec)
    for use in (recio.Reader, recio.stream, recio.tools.index):
        with pytest.raises(recio.CorruptionError, match="has not finished"):
            use(rec)
    assert [problem.kind for problem in recio.tools.verify(rec).problems] == ["unfinished"]
    assert "has not finished" in command("recio", "info", rec).stdout
    assert recio.tools.repair(rec, tmp_path / "saved.rec").records == 4


@pytest.mark.parametrize("now", [None, b"", b"another and longer file"])
def test_an_interrupted_append_leaves_a_different_rec_alone(tmp_path, rec, now):
    (tmp_path / ".a.rec.append").write_bytes(b"tail" + (12).to_bytes(8, "little"))
    (tmp_path / ".a.idx.partial").write_text("0\t0\n1\t12\n")
    if now is not None:
        rec.write_bytes(now)
    recio.Writer(rec).discard()
    assert snapshot(tmp_path) == ({} if now is None else {"a.rec": now})


def test_old_leftovers_under_other_names_are_removed(tmp_path):
    abandoned = [".step1.rec.partial", ".step1.idx.partial", ".step2.h5.partial"]
    kept = [".notes.txt.partial", "visible.rec.partial", ".busy.rec.partial"]
    busy = recio.Writer(tmp_path / "busy.rec", checksums=False)
    for name in abandoned + kept:
        (tmp_path / name).touch()
        os.utime(tmp_path / name, (0, time.time() - 25 * 3600))
    (tmp_path / ".recent.rec.partial").touch()
    python("import recio, sys; recio.save(sys.argv[1], {})", tmp_path / "step3.rec")
    assert set(os.listdir(tmp_path)) == {*kept, ".recent.rec.partial", "step3.rec"}
    busy.discard()


def test_a_run_with_other_shards_removes_what_a_killed_one_left(tmp_path, folder, rec):
    for name in (
        "a-00000-of-00009.rec.partial",
        "a-00000-of-00009.lst.partial",
        "a.rec.unfinished",
    ):
        (tmp_path / f".{name}").touch()
    recio.tools.pack(folder, rec, shards=2)
    assert not list(tmp_path.glob(".*"))
