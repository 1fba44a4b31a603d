"""Runs a job under many faults, each in a forked process. Arguments: the job, and the trials."""

import ctypes
import errno
import os
import shutil
import signal
import sys
import time
import traceback
from collections import Counter
from pathlib import Path
from random import Random

import recio
from faults.jobs import JOBS, contents, leftovers, prepare_inputs

DONE, RAISED, KILLED = 0, 3, -signal.SIGKILL


def shim(name):
    return ctypes.c_int.in_dll(ctypes.CDLL(None), name)


def start(work):
    if child := os.fork():
        return child
    status = 1
    try:
        work()
        status = DONE
    except OSError as error:
        if error.errno in (errno.EIO, errno.ENOSPC) and error.filename:
            status = RAISED
        else:
            traceback.print_exc()
    except BaseException:
        traceback.print_exc()
    os._exit(status)


def status_of(child):
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert status in (DONE, RAISED, KILLED), status
    return status


class Trials:
    def __init__(self, job):
        self.job, self.seen = job, Counter()
        self.reset()
        self.old = contents()
        job(1)
        self.new = contents()

    def reset(self):
        for path in Path("out").iterdir():
            path.unlink()
        self.job(0)

    def judge(self, status):
        """The user has the old data, the new data, or an error whose advice brings one back."""
        try:
            found, outcome = contents(), "readable"
        except recio.CorruptionError as error:
            assert status != DONE
            if "`recio index` finishes the job" in str(error):
                recio.tools.index(error.path)
            else:
                assert "Run that command again" in str(error), error
                self.job(1)
            found, outcome = contents(), "recovered"
        assert found == self.new or (found == self.old and status != DONE)
        self.seen[f"{outcome} {'new' if found == self.new else 'old'}"] += 1
        self.job(1)
        assert not leftovers(), leftovers()

    def with_fault(self, **settings):
        def work():
            shim("calls").value = 0
            for name, value in settings.items():
                shim(name).value = value
            self.job(1)

        self.reset()
        try:
            self.judge(status := status_of(start(work)))
        except BaseException as error:
            error.add_note(f"With {settings}")
            raise
        return status

    def at_every_call(self):
        self.reset()
        shim("calls").value = shim("renamed_unsynced").value = 0
        self.job(1)
        calls = range(1, shim("calls").value + 1)
        assert not shim("renamed_unsynced").value
        assert {self.with_fault(kill_at=call) for call in calls} == {KILLED}
        assert RAISED in {self.with_fault(fail_at=call) for call in calls}
        assert RAISED in {self.with_fault(fail_at=call, disk_stays_full=1) for call in calls}
        # A kill while it cleans up after a failure.
        random = Random(0)
        for call in calls:
            self.with_fault(fail_at=call, kill_at=call + random.randrange(1, 7))

    def at_random_moments(self, kills=12):
        self.reset()
        began = time.perf_counter()
        status_of(start(lambda: self.job(1)))
        duration, random = time.perf_counter() - began, Random(0)
        for _ in range(kills):
            self.reset()
            child = start(lambda: self.job(1))
            time.sleep(random.uniform(0, duration))
            os.kill(child, signal.SIGKILL)
            self.judge(status_of(child))

    def on_a_full_disk(self):
        """`out` is a small file system. Each trial leaves a little more room."""
        free, status = 0, RAISED
        while status == RAISED:
            self.reset()
            Path("out/.filler").write_bytes(bytes(shutil.disk_usage("out").free - free))
            status = status_of(start(lambda: self.job(1)))
            os.unlink("out/.filler")
            self.judge(status)
            free = free * 3 // 2 + 4096


if __name__ == "__main__":
    prepare_inputs()
    os.makedirs("out", exist_ok=True)
    trials = Trials(JOBS[sys.argv[1]])
    for trial in sys.argv[2:]:
        getattr(trials, trial)()
    print(dict(trials.seen))
