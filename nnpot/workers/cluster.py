"""The workers of a Dask cluster that the user has started."""

from __future__ import annotations

import logging
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from functools import partial
from typing import Any

from nnpot.errors import InputError, NNPotError, reason_of
from nnpot.workers.jobs import Unusable, run

CONNECT_WITHIN = 5.0
"""Seconds."""


class Cluster:
    """A connection to a scheduler, which repeats the tasks of any worker that dies."""

    def __init__(self, address: str) -> None:
        if not isinstance(address, str) or not address.strip():
            raise InputError(f"The scheduler is {address!r}. Give its address, as tcp://HOST:8786.")
        from distributed import Client
        from distributed.comm import get_address_host_port

        self._address = address
        try:
            # A client with a malformed address hangs when it is collected.
            get_address_host_port(address)
            self._client = Client(address, timeout=CONNECT_WITHIN, set_as_default=False)
        except (OSError, ValueError, RuntimeError) as error:
            raise InputError(
                f"No Dask scheduler answers at {address} ({reason_of(error)}). Check the address, "
                "or leave it out to use this machine."
            ) from None
        if not self.size:
            logging.getLogger("nnpot").warning(f"Waiting for a worker to join {address}.")

    @property
    def size(self) -> int:
        """The tasks that it can run at once, as of now."""
        return sum(self._client.nthreads().values())

    def sender(self, packed: bytes) -> Callable[[Any], Any]:
        """The function that hands one item to this job."""
        # As a task's result the job reaches each worker once, and outlives any of them.
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            job = self._client.submit(bytes, packed, pure=False)
        return partial(self._client.submit, run, job, pure=False)

    @contextmanager
    def explaining(self) -> Iterator[None]:
        """A block in which the cluster's own failures become errors for the user."""
        from distributed import KilledWorker
        from distributed.comm import CommClosedError

        try:
            yield
        except Unusable as error:
            raise InputError(
                f"A worker of {self._address} cannot load the model ({error}). Give the workers "
                "the same packages as this process."
            ) from None
        except KilledWorker:
            raise NNPotError(
                f"Several workers of {self._address} died on the same task. Look at their logs; "
                "they may need more memory."
            ) from None
        except (CancelledError, CommClosedError) as error:
            raise NNPotError(
                f"The scheduler at {self._address} dropped the job ({reason_of(error)}). Look at "
                "its log, and run again."
            ) from None

    def close(self) -> None:
        """Give up the tasks that are left. The cluster goes on."""
        self._client.close()
