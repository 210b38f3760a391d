"""Worker processes on this machine. They talk through pipes, and import no main script."""

from __future__ import annotations

import logging
import multiprocessing
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, Future
from contextlib import suppress
from functools import partial
from typing import Any

from nnpot.workers.jobs import run

BYTES_PER_WORKER = 1 << 30
THREAD_LIMITS = ("OMP", "MKL", "OPENBLAS")


def allowed_processes() -> int:
    """What ``OMP_NUM_THREADS`` allows. A worker of any pool or cluster starts no others."""
    dask = sys.modules.get("distributed.worker")
    if multiprocessing.parent_process() or (dask and hasattr(dask.thread_state, "key")):
        return 1
    stated = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return int(stated) if stated.isdecimal() and int(stated) else sys.maxsize


def usable_cores() -> int:
    """`allowed_processes`, within CPU affinity, a container's quota and the free memory."""
    import loky
    import psutil

    affordable = psutil.virtual_memory().available // BYTES_PER_WORKER
    return max(1, min(allowed_processes(), loky.cpu_count(), affordable))


class Pool:
    """`size` processes of one thread each."""

    def __init__(self, size: int) -> None:
        from loky import ProcessPoolExecutor
        from loky.backend import get_context

        self.size = size
        limits = {f"{library}_NUM_THREADS": "1" for library in THREAD_LIMITS}
        try:
            self._executor = ProcessPoolExecutor(
                size,
                context=get_context("loky"),
                initializer=_serve,
                initargs=(os.getpid(),),
                env={**limits, "PYTHONSAFEPATH": "1"},
            )
        except (OSError, NotImplementedError) as error:
            # Some containers have no semaphores.
            raise BrokenExecutor(f"It could not start: {error}") from None

    def sender(self, packed: bytes) -> Callable[[Any], Future[Any]]:
        """The function that hands one item to this job."""
        return partial(self._executor.submit, run, packed)

    def close(self) -> None:
        """End the workers at once, whatever they are doing."""
        queue = self._executor._call_queue
        self._executor.shutdown(kill_workers=True)
        # loky leaves the thread that feeds the queue blocked on a full pipe, with the tasks that it
        # holds, and warns of a leak if Python exits while that thread frees its semaphores.
        queue._reader.close()
        if queue._thread is not None:
            queue._thread.join(1.0)


def _serve(parent: int) -> None:
    """Leave Ctrl-C and warnings to the parent, and do not outlive it if it is killed."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    logging.getLogger("nnpot").setLevel(logging.ERROR)

    def watch() -> None:
        import psutil

        with suppress(psutil.NoSuchProcess):
            process = psutil.Process(parent)
            while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.5)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
