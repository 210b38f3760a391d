"""Deciding where each item of a job runs, and giving the results in order."""

from __future__ import annotations

import logging
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor
from itertools import islice
from typing import Any, Self, TypeVar

from nnpot.errors import reason_of
from nnpot.workers.cluster import Cluster
from nnpot.workers.jobs import Unusable, pack
from nnpot.workers.pool import Pool, allowed_processes, usable_cores

Item = TypeVar("Item")
Result = TypeVar("Result")
START_UP = 5.0
"""Seconds that workers take to import their libraries. They start only to save more than that."""
WARM_UP = 2.0
"""Seconds of the very first item that may have gone into loading code, and predict nothing."""
MOST_AHEAD = 1000
"""Items. If so many do not repay the start-up, each is too small to be worth sending."""
QUEUED_PER_WORKER = 4
_log = logging.getLogger("nnpot")


class Workers:
    """Runs jobs on the Dask cluster at `scheduler`, or else on this machine. Use it in ``with``.

    Parameters
    ----------
    local
        Whether to start a process for each core, once the work in sight repays that.
    """

    def __init__(self, scheduler: str | None = None, *, local: bool = True) -> None:
        self._cluster = None if scheduler is None else Cluster(scheduler)
        self._pool: Pool | None = None
        self._local, self._warm_up, self._has_warned = local, WARM_UP, False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        for started in (self._cluster, self._pool):
            if started is not None:
                started.close()
        self._cluster = self._pool = None

    def map(self, job: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """``map(job, items)``, which reads only a bounded way ahead of the results.

        A job runs on copies, perhaps twice for one item, so it must give all that it does as its
        result. One that cannot be copied runs here.
        """
        waiting = _Queue(items)
        if self._cluster is not None:
            if packed := self._packed(job):
                with self._cluster.explaining():
                    yield from _in_order(self._cluster, packed, waiting)
        elif self._local and allowed_processes() > 1:
            yield from self._on_this_machine(job, waiting)
        yield from map(job, waiting)

    def _on_this_machine(self, job: Callable[[Item], Result], waiting: _Queue) -> Iterator[Result]:
        """Results, for as long as other processes are or may become of use."""
        size, seconds, done = 0, 0.0, 0
        while self._pool is None and size < 2:
            if not waiting.look_ahead(1):
                return
            result, took = _timed(job, next(waiting))
            seconds, done, self._warm_up = seconds + max(took - self._warm_up, 0), done + 1, 0
            yield result
            if seconds * MOST_AHEAD > done * START_UP:
                size = _worth_starting(waiting, seconds / done)
        if not (packed := self._packed(job)):
            return
        try:
            self._pool = self._pool or Pool(size)
            yield from _in_order(self._pool, packed, waiting)
        except (BrokenExecutor, Unusable) as error:
            _log.warning(f"A worker failed, so one process does the rest. {reason_of(error)}")
            self._local = False
            self.__exit__()

    def _packed(self, job: object) -> bytes | None:
        try:
            return pack(job)
        except Exception as error:  # A foreign model can refuse to be pickled in any way.
            if self._cluster is not None and not self._has_warned:
                self._has_warned = True
                _log.warning(f"The model cannot go to the cluster, so it runs here: {error}.")
            return None


class _Queue:
    """Items, of which some may have been read before their turn."""

    def __init__(self, items: Iterable[Any]) -> None:
        self._rest = iter(items)
        self.ahead: deque[Any] = deque()

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        return self.ahead.popleft() if self.ahead else next(self._rest)

    def look_ahead(self, n_items: int) -> int:
        """Read until so many are waiting, or to the end, and say how many are."""
        self.ahead.extend(islice(self._rest, max(n_items - len(self.ahead), 0)))
        return len(self.ahead)


def _timed(job: Callable[[Item], Result], item: Item) -> tuple[Result, float]:
    started = time.perf_counter()
    return job(item), time.perf_counter() - started


def _worth_starting(waiting: _Queue, seconds_each: float) -> int:
    """The number of workers, or 0 if they would not repay their start-up."""
    # Twice the start-up is what two workers need, to save it once.
    if waiting.look_ahead(int(2 * START_UP / seconds_each) + 2) * seconds_each <= START_UP:
        return 0
    in_sight = waiting.look_ahead(cores := usable_cores())
    size = min(cores, in_sight)
    return size if in_sight * seconds_each * (1 - 1 / size) >= START_UP else 0


def _in_order(workers: Pool | Cluster, packed: bytes, waiting: _Queue) -> Iterator[Any]:
    """An item leaves `waiting` only with its result, so that none is lost if the workers fail."""
    send, sent = workers.sender(packed), deque[Any]()
    while waiting.look_ahead(window := QUEUED_PER_WORKER * max(workers.size, 1)):
        sent.extend(map(send, islice(waiting.ahead, len(sent), max(window, len(sent)))))
        result = sent.popleft().result()
        next(waiting)
        yield result
