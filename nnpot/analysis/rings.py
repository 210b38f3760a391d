"""Scoring the rings of each frame."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
import torch

from nnpot.analysis.statistics import Series
from nnpot.chemistry.aromaticity import antiaromatic, homa
from nnpot.errors import InputError
from nnpot.external.lookup import AnyEngine
from nnpot.models.readout import ring_members
from nnpot.reading.subject import Subject
from nnpot.runtime.batch import Batch
from nnpot.runtime.checks import check_composition
from nnpot.runtime.engine import Engine


class RingScorer:
    """The engine's own read-out, or the bundled model's if it has none.

    Attributes
    ----------
    note
        Says so in the second case.
    """

    def __init__(self, engine: AnyEngine, subject: Subject) -> None:
        self.rings, self.note = [ring for ring in subject.graph.rings if subject.owns(ring)], ""
        self._borrowed = engine.model is None or engine.model.ring_readout is None
        if isinstance(engine, Engine) and not self._borrowed:
            self._engine = engine
        else:
            self._engine = Engine(device=getattr(engine, "device", "auto"))
        if self._borrowed and self.rings:
            self.note = "This model has no ring read-out, so the bundled model scored the rings."
            try:
                check_composition(self._engine.model, subject.graph.numbers, subject.charge)
            except InputError:
                self.rings = []
                self.note = (
                    "The rings were not scored: this model has no read-out, and the bundled one "
                    "does not cover these elements or this charge."
                )
        self._subject, self._members = subject, ring_members(self.rings)
        self._calibration = self._engine.model.calibrations.get("ring")
        self.shift = 0.0 if self._calibration is None else self._calibration.shift

    def __call__(self, batch: Batch, features: np.ndarray, own: np.ndarray) -> np.ndarray:
        """[frames, rings], from the engine's `features`, of which rows `own` are selected."""
        readout = self._engine.model.ring_readout
        if not self.rings or readout is None:
            return np.zeros((len(batch), 0))
        if self._borrowed:
            features = self._engine(batch).features
        with torch.no_grad(), self._engine.threads(0):
            return readout(torch.from_numpy(features[own]).float(), self._members).double().numpy()

    def homa(self, frames: np.ndarray) -> np.ndarray:
        """[frames, rings], of the subject's `frames` [frames, atoms, 3]."""
        indices = [homa(self._subject.graph, ring, frames) for ring in self.rings]
        return np.reshape(indices, (len(self.rings), len(frames))).T

    def series(
        self,
        scores: np.ndarray,
        numbers: np.ndarray,
        means: Mapping[str, np.ndarray],
        sample: np.ndarray,
    ) -> list[Series]:
        """One for each ring size, from the fields of a `Scan` and a `sample` of its frames."""
        subject, calibration = self._subject, self._calibration
        lewis = subject.lewis if subject.graph.conjugated_rings else None
        flagged = [] if lewis is None else antiaromatic(subject.graph, lewis, sample)
        entries = [
            {
                **subject.label(ring),
                "size": len(ring),
                "flag": "antiaromatic" if ring in flagged else "",
                "homa": index,
                "energy": means["energies"][list(ring)].mean(),
                "relevance": means["relevance"][list(ring)].sum(),
            }
            for ring, index in zip(self.rings, means["homa"], strict=True)
        ]
        series = []
        # Six-membered rings come first: they are the commonest, and benzene sets the scale.
        for size in sorted({len(ring) for ring in self.rings}, key=lambda size: (size != 6, size)):
            rows = [k for k, ring in enumerate(self.rings) if len(ring) == size]
            series.append(
                Series("ring", [entries[k] for k in rows], scores[:, rows], numbers, calibration)
            )
        return series
