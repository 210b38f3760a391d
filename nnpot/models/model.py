"""A trained model: the network, what it was trained for, and what was fitted on top of it."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np
from ase.data import chemical_symbols
from numpy.typing import ArrayLike

from nnpot.files import replacing
from nnpot.models.base import EnergyNetwork
from nnpot.models.readout import RingReadout

BASELINES = ("xtb", "aimnet2")
"""A model file can name no other, so that loading one never imports code of its choosing."""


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
    weights
        Of the terms whose sum replaces the raw score; see `nnpot.dynamics.basicity`.
    """

    error: float
    unit: str
    n_cases: int
    reference: str
    shift: float = 0.0
    weights: dict[str, float] = field(default_factory=dict, repr=False, hash=False)

    @classmethod
    def of(cls, errors: ArrayLike, unit: str, reference: str, shift: float = 0.0) -> Calibration:
        """The summary of these errors."""
        squares = np.square(np.asarray(errors))
        error = float(np.sqrt(squares.mean()))
        return cls(error=error, unit=unit, n_cases=squares.size, reference=reference, shift=shift)


@dataclass(frozen=True, eq=False)
class Committee:
    """Other last layers, as their differences [head, members] from the network's own."""

    members: np.ndarray

    def spread(self, last: np.ndarray) -> np.ndarray:
        """Their standard deviation, for the last hidden layer [..., head] of some cases."""
        deviations = last @ self.members
        return np.sqrt(np.vecdot(deviations, deviations) / self.members.shape[1])


@dataclass(frozen=True, eq=False, kw_only=True)
class Model:
    """An energy model. `nnpot.load` returns one.

    Attributes
    ----------
    references : eV, float64
        Added to the network's energy for each atom, in the order of the network's elements.
    elements
        The atomic numbers that it was trained on. After fine-tuning the network may hold more.
    charge_range
        The lowest and highest total charge.
    committees
        For ``energy`` and ``force``, once they are fitted.
    calibrations
        By score: ``ring``, ``energy``, ``force``, and the names of probes.
    description
        Where the weights came from.
    noise
        For ``energy`` and ``force``, if learned: weights [head + 1] from an atom's last hidden
        layer, and a constant, to the logarithm of its variance in the labels.
    baseline
        ``"xtb"`` or ``"aimnet2"``, if the network gives only a correction to that.
    has_charges
        Whether its atomic charges were trained. If not, it gives NaN for them.
    closed_shells
        Whether it refuses an odd number of electrons.
    """

    network: EnergyNetwork = field(repr=False)
    references: np.ndarray = field(repr=False)
    elements: tuple[int, ...]
    charge_range: tuple[int, int]
    level_of_theory: str
    committees: dict[str, Committee] = field(default_factory=dict, repr=False)
    ring_readout: RingReadout | None = field(default=None, repr=False)
    calibrations: dict[str, Calibration] = field(default_factory=dict, repr=False)
    description: str = ""
    noise: dict[str, np.ndarray] = field(default_factory=dict, repr=False)
    baseline: str = ""
    has_charges: bool = True
    closed_shells: bool = True

    @property
    def symbols(self) -> tuple[str, ...]:
        """The elements as symbols."""
        return tuple(chemical_symbols[number] for number in self.elements)

    @property
    def cutoff(self) -> float:
        """Å. The reach of one message; `network.shape` has the other settings."""
        return self.network.shape.cutoff

    def reference_energies(self, numbers: np.ndarray) -> np.ndarray:
        """[atoms] eV. Their sum is the difference between ASE's energy and OpenMM's."""
        return self.references[self.network.shape.species(numbers)]

    def uncertainty(self, of: Literal["energy", "force"], last: np.ndarray) -> np.ndarray:
        """A standard deviation, or NaN if that committee has not been fitted.

        For the energy, in eV, `last` is summed over each structure's atoms. For each component of
        an atom's force, in eV/Å, it is that atom's own.
        """
        if of not in self.committees:
            return np.full(last.shape[:-1], np.nan)
        return self.committees[of].spread(last)

    def label_variance(self, of: Literal["energy", "force"], last: np.ndarray) -> np.ndarray:
        """[atoms] Each one's part of the energy labels' variance, or that of its force components.

        It is NaN unless the noise has been learned.
        """
        if of not in self.noise:
            return np.full(len(last), np.nan)
        return np.exp(last @ self.noise[of][:-1] + self.noise[of][-1])

    def save(self, path: str | Path) -> None:
        """Write the model file, whole or not at all."""
        from nnpot.models.storage import to_bytes

        with replacing(Path(path)) as partial:
            partial.write_bytes(to_bytes(self))

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle as the versioned file, which later releases read, and not as today's classes."""
        from nnpot.models.storage import from_bytes, to_bytes

        return from_bytes, (to_bytes(self),)
