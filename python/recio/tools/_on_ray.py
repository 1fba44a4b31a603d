"""Runs the packer's work for each file on a Ray cluster."""

import os
from collections import deque
from collections.abc import Callable, Generator, Sequence
from itertools import islice
from typing import TypeVar

from recio._extras import require

_T = TypeVar("_T")
_R = TypeVar("_R")
_FILES_PER_TASK = 32


def in_order_on_ray(
    work: Callable[[str, _T], _R], root: str, items: Sequence[_T], busy: int | None
) -> Generator[_R, None, None]:
    """`work(root, item)` for each item. Tasks write nothing, so Ray can retry them."""
    ray = require("ray", "ray", "packing with --ray")
    if not ray.is_initialized():
        # "auto" fails without a cluster, where the default would start one on this machine.
        ray.init(address="auto")
    busy = busy or int(ray.cluster_resources().get("CPU", 0)) or 1
    remote, root = ray.remote(_work_on), os.path.join(os.getcwd(), root)
    tasks = (
        remote.remote(work, root, items[start : start + _FILES_PER_TASK])
        for start in range(0, len(items), _FILES_PER_TASK)
    )
    waiting = deque(islice(tasks, 2 * busy))
    try:
        while waiting:
            results = ray.get(waiting.popleft())
            waiting.extend(islice(tasks, 1))
            yield from results
    except ray.exceptions.RayTaskError as error:
        raise error.cause from error
    finally:
        for task in waiting:
            ray.cancel(task)


def _work_on(work: Callable[[str, _T], _R], root: str, items: Sequence[_T]) -> list[_R]:
    if not os.path.isdir(root):
        raise FileNotFoundError(f"{root}: a Ray worker does not see it. All nodes must share it")
    return [work(root, item) for item in items]
