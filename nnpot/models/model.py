"""A trained model: the network, what it was trained for, and what was fitted on top of it."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from ase.data import chemical_symbols
from numpy.typing import ArrayLike

from nnpot.files import replacing
from nnpot.models.network import Network
from nnpot.models.readout import RingReadout


@dataclass(frozen=True, kw_only=True)
class Calibration:
    """What a comparison with a reference showed about one score, in that score's unit.

    Attributes
    ----------
    error
        The root-mean-square error, on cases that nothing was fitted to.
    n_cases
        How many of those there were.
    reference
        What they were compared with.
    shift
        Added to the raw score.
    """

    error: float
    unit: str
    n_cases: int
    reference: str
    shift: float = 0.0

    @classmethod
    def of(cls, errors: ArrayLike, unit: str, reference: str, shift: float = 0.0) -> Calibration:
        """The summary of these errors."""
        squares = np.square(errors)
        error = float(np.sqrt(squares.mean()))
        return cls(error=error, unit=unit, n_cases=squares.size, reference=reference, shift=shift)


@dataclass(frozen=True, eq=False, kw_only=True)
class Model:
    """An energy model. `nnpot.load` returns one.

    Attributes
    ----------
    references : [elements], eV, float64
        Added to the network's energy for each atom, in the order of `elements`.
    charge_range
        The lowest and highest total charge.
    committee : [head, members], eV
        How each member's last layer differs from the network's. None until it is fitted.
    calibrations
        By score: ``ring``, ``energy``, and the names of probes.
    description
        Where the weights came from.
    """

    network: Network = field(repr=False)
    references: np.ndarray = field(repr=False)
    charge_range: tuple[int, int]
    level_of_theory: str
    committee: np.ndarray | None = field(default=None, repr=False)
    ring_readout: RingReadout | None = field(default=None, repr=False)
    calibrations: dict[str, Calibration] = field(default_factory=dict, repr=False)
    description: str = ""

    @property
    def elements(self) -> tuple[int, ...]:
        """The atomic numbers that the model knows."""
        return self.network.shape.elements

    @property
    def symbols(self) -> tuple[str, ...]:
        """The same, as symbols."""
        return tuple(chemical_symbols[number] for number in self.elements)

    @property
    def cutoff(self) -> float:
        """Å. The reach of one message; `network.shape` has the other settings."""
        return self.network.shape.cutoff

    def reference_energies(self, numbers: np.ndarray) -> np.ndarray:
        """[atoms] eV. Their sum is the difference between ASE's energy and OpenMM's."""
        return self.references[self.network.shape.species(numbers)]

    def uncertainty(self, last: np.ndarray) -> np.ndarray:
        """eV. The committee's spread, for the last hidden layer of atoms or summed structures."""
        if self.committee is None:
            return np.full(last.shape[:-1], np.nan)
        deviations = last @ self.committee
        return np.sqrt(np.vecdot(deviations, deviations) / self.committee.shape[1])

    def save(self, path: str | Path) -> None:
        """Write the model file, whole or not at all."""
        from nnpot.models.storage import to_bytes

        with replacing(Path(path)) as partial:
            partial.write_bytes(to_bytes(self))

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle as the versioned file, which later releases read, and not as today's classes."""
        from nnpot.models.storage import from_bytes, to_bytes

        return from_bytes, (to_bytes(self),)
