"""A cheap baseline with a network's correction: a model from Δ-learning."""

from __future__ import annotations

import numpy as np

from nnpot.external.base import External
from nnpot.runtime.batch import Batch, Response, Surface
from nnpot.runtime.engine import Engine


class Corrected(External):
    """The sum of the two. Its charges are the network's."""

    def __init__(self, baseline: External, correction: Engine) -> None:
        self.baseline, self.correction = baseline, correction
        self.level_of_theory = f"{baseline.name} corrected to {correction.model.level_of_theory}"

    def bind(self, batch: Batch) -> Surface:
        """See `nnpot.runtime.batch.Potential`."""
        model, below = self.correction.model, self.baseline.bind(batch)
        above = self.correction.bind(batch, strict=False)
        references = batch.total(model.reference_energies(batch.numbers))

        def surface(positions: np.ndarray) -> Response:
            base, own = below(positions), above(positions)
            return Response(
                base.energy + own.energy + references, base.forces + own.forces, own.charges
            )

        return surface

    def _respond(self, batch: Batch, positions: np.ndarray) -> Response:
        return self.bind(batch)(positions)
