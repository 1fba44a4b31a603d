"""`map` in order, on threads or on a Ray cluster, with only a few results waiting at a time."""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from itertools import islice
from typing import Any, TypeVar

from recio import _core
from recio._extras import require

_T = TypeVar("_T")
_R = TypeVar("_R")
_ITEMS_PER_THREAD_TASK, _ITEMS_PER_RAY_TASK = 8, 32


def map_on_threads(
    work: Callable[[_T], _R], items: Iterable[_T], threads: int | None
) -> Generator[_R, None, None]:
    from concurrent.futures import Future, ThreadPoolExecutor

    threads = threads or _core.cores()
    with ThreadPoolExecutor(threads) as pool:
        tasks = (
            pool.submit(list, map(work, some)) for some in _chunks(items, _ITEMS_PER_THREAD_TASK)
        )
        yield from _in_order(tasks, threads, Future.result, Future.cancel)


def map_on_ray(
    work: Callable[[str, _T], _R],
    root: str,
    items: Iterable[_T],
    busy: int | None,
    at_once: int = _ITEMS_PER_RAY_TASK,
) -> Generator[_R, None, None]:
    """`work(root, item)` for each item. Ray may retry a task, so `work` must bear that."""
    ray = require("ray", "ray", "packing with --ray")
    if not ray.is_initialized():
        # "auto" fails without a cluster, where the default would start one on this machine.
        ray.init(address="auto")
    busy = busy or int(ray.cluster_resources().get("CPU", 0)) or 1
    remote, root = ray.remote(_work_on), os.path.join(os.getcwd(), root)
    tasks = (remote.remote(work, root, some) for some in _chunks(items, at_once))
    try:
        yield from _in_order(tasks, busy, ray.get, ray.cancel)
    except ray.exceptions.RayTaskError as error:
        raise error.cause from error


def _work_on(work: Callable[[str, _T], _R], root: str, items: Sequence[_T]) -> list[_R]:
    if not os.path.isdir(root):
        raise FileNotFoundError(f"{root}: a Ray worker does not see it. All nodes must share it")
    return [work(root, item) for item in items]


def _chunks(items: Iterable[_T], size: int) -> Iterator[list[_T]]:
    rest = iter(items)
    return iter(lambda: list(islice(rest, size)), [])


def _in_order(
    tasks: Iterator[_T], busy: int, wait: Callable[[_T], Any], cancel: Callable[[_T], object]
) -> Iterator[Any]:
    """Taking a task from `tasks` starts it."""
    waiting = deque(islice(tasks, 2 * busy))
    try:
        while waiting:
            results = wait(waiting.popleft())
            waiting.extend(islice(tasks, 1))
            yield from results
    finally:
        for task in waiting:
            cancel(task)
