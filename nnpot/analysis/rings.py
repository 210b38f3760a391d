"""Scoring the rings of each frame."""

from __future__ import annotations

import numpy as np
import torch

from nnpot.analysis.source import Subject
from nnpot.models.readout import ring_members
from nnpot.runtime.engine import Engine


class RingScorer:
    """The engine's own read-out, or the bundled model's if it has none."""

    def __init__(self, engine: Engine, subject: Subject) -> None:
        self.rings = subject.graph.rings
        self.borrowed = bool(self.rings) and engine.model.ring_readout is None
        self._engine = Engine(device=engine.device) if self.borrowed else engine
        self._subject, self._members = subject, ring_members(self.rings)
        self.calibration = self._engine.model.calibrations.get("ring")

    def __call__(self, frames: np.ndarray, features: np.ndarray) -> np.ndarray:
        """[frames, rings], given the engine's `features` [frames * atoms, features]."""
        readout = self._engine.model.ring_readout
        if not self.rings or readout is None:
            return np.zeros((len(frames), 0))
        if self.borrowed:
            features = self._engine(self._subject.batch(frames)).features
        with torch.no_grad(), self._engine.threads(0):
            by_frame = torch.from_numpy(features).float().unflatten(0, frames.shape[:2])
            return readout(by_frame, self._members).double().numpy()
