"""What all other people's models share."""

from __future__ import annotations

from abc import ABC, abstractmethod
from functools import partial

import numpy as np

from nnpot.runtime.batch import Batch, Response, Surface


class External(ABC):
    """A potential with total energies, which are NaN for structures that it fails on.

    Attributes
    ----------
    model
        None, where an `Engine` has the nnpot model whose layers can be read.
    """

    model = None
    level_of_theory: str

    @property
    def name(self) -> str:
        """What messages and reports call it."""
        return self.level_of_theory

    def bind(self, batch: Batch) -> Surface:
        """See `nnpot.runtime.batch.Potential`."""
        return partial(self._respond, batch)

    def __call__(self, batch: Batch) -> Response:
        return self.bind(batch)(batch.positions)

    def references(self, numbers: np.ndarray) -> float:
        """What its energies leave out, as in `Engine.references`: nothing."""
        return 0.0

    @abstractmethod
    def _respond(self, batch: Batch, positions: np.ndarray) -> Response: ...
