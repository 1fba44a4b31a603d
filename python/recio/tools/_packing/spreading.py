"""Each archive goes to a Ray worker, which writes a shard. The driver only renames the shards."""

import contextlib
import os
import shutil
import tempfile
import uuid
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from recio import _core, _files
from recio._records.classes import CLASSES, format_classes
from recio.tools._outputs import Outputs
from recio.tools._packing.packer import BadFile
from recio.tools._packing.parallel import map_on_ray
from recio.tools._packing.sample_packer import Job, SamplePacker
from recio.tools._packing.sources.stream import Part, read_part

# A worker cannot know how many samples come before its own.
_KEYS_PER_SHARD = 10**9


class _Shard(NamedTuple):
    path: str
    records: int
    reencoded: int
    skipped: list[BadFile]
    types: dict[str, str]


def pack_on_workers(
    splits: Sequence[Sequence[tuple[Part, str]]],
    outputs: Outputs,
    job: Job,
    advance: Callable[[int], object],
) -> tuple[int, int, list[BadFile]]:
    """Packs each part into its path. Returns the records, the re-encoded ones and the skipped."""
    folder = os.path.dirname(os.path.abspath(outputs.paths[0]))
    hidden = tempfile.mkdtemp(".tmp", ".recio-pack-", folder)
    try:
        shutil.copymode(folder, hidden)  # Workers may run as another user.
        tasks = [(n, part) for parts in splits for n, (part, _) in enumerate(parts)]
        work = partial(_pack_shard, job._replace(ray=False, threads=1))
        shards: list[_Shard] = []
        types: dict[str, str] = {}
        with contextlib.closing(map_on_ray(work, hidden, tasks, job.threads, 1)) as results:
            for (number, part), shard in zip(tasks, results, strict=True):
                types = types if number else {}
                for name, kind in shard.types.items():
                    if types.setdefault(name, kind) != kind:
                        raise ValueError(
                            f"{_file_of(part)}: the field {name!r} is {kind}, and in the files "
                            f"before it {types[name]}"
                        )
                shards.append(shard)
                advance(shard.records)
        if not any(shard.records for shard in shards):
            raise ValueError(f"{_file_of(tasks[0][1])}: no image could be packed")
    except BaseException:
        _files.remove_busy_folder(hidden)  # Ray cancels a task without waiting for it.
        raise
    with _files.keeping_on_failure(hidden, [shard.path for shard in shards]):
        _publish([shard.path for shard in shards], outputs, hidden)
    _files.remove_busy_folder(hidden)
    skipped = [bad for shard in shards for bad in shard.skipped]
    return sum(s.records for s in shards), sum(s.reencoded for s in shards), skipped


def _file_of(part: Part) -> str:
    return str(part.args[0]) if isinstance(part, partial) else "the source"


def _pack_shard(job: Job, folder: str, task: tuple[int, Part]) -> _Shard:
    # Each attempt has a name of its own, since a worker that Ray gave up on may still write.
    path = os.path.join(folder, f"{uuid.uuid4().hex}.rec")
    packer = SamplePacker(job, task[0] * _KEYS_PER_SHARD)
    with _core.Writer(path) as writer:
        if job.names is not None:
            writer._write_side_file(CLASSES, format_classes(job.names))
        packer.write(writer, read_part(task[1], job.label_kind), True, lambda _: None)
    types = packer.schema | ({"label": packer.label_kind} if packer.label_kind else {})
    return _Shard(path, packer.records, packer.reencoded, packer.skipped, types)


def _publish(shards: Sequence[str], outputs: Outputs, hidden: str) -> None:
    """Every old `.rec` goes first and every new one comes last, so that the two never mix."""
    sides = [
        pair
        for shard, path in zip(shards, outputs.paths, strict=True)
        for pair in zip(_core.side_files(shard), _core.side_files(path), strict=True)
    ]
    old = dict.fromkeys([*outputs.paths, *outputs.outdated, *(target for _, target in sides)])
    old_files = sorted(filter(os.path.lexists, old), key=lambda path: not path.endswith(".rec"))
    kept = set(filter(outputs.is_input, old_files))
    backups = tempfile.mkdtemp("", ".recio-replaced-", os.path.dirname(hidden))
    moves = [(path, os.path.join(backups, os.path.basename(path))) for path in old_files]
    moves += [*filter(lambda move: os.path.exists(move[0]), sides)]
    moves += zip(shards, outputs.paths, strict=True)
    done = []
    try:
        for source, target in moves:
            if not kept.intersection((source, target)):
                os.rename(source, target)
                done.append((source, target))
        _core.sync_folder(os.path.dirname(hidden))
    except BaseException:
        for source, target in reversed(done):
            os.rename(target, source)
        os.rmdir(backups)
        raise
    shutil.rmtree(backups)
