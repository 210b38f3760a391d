"""What the core asks of an MD engine, and how it finds one."""

from __future__ import annotations

from dataclasses import dataclass
from importlib.metadata import entry_points
from typing import Any, NamedTuple, Protocol

import numpy as np
from ase import Atoms

from nnpot.chemistry.graph import Graph
from nnpot.errors import check_choice
from nnpot.external.lookup import AnyEngine
from nnpot.runtime.region import Region
from nnpot.simulation.settings import Settings


class State(NamedTuple):
    """`positions` [particles, 3] and `cell` [3, 3] in Å, and `velocities` in Å/fs."""

    positions: np.ndarray
    velocities: np.ndarray
    cell: np.ndarray


@dataclass(frozen=True, eq=False)
class Setup:
    """What stays the same throughout a simulation.

    Attributes
    ----------
    graph
        All particles. A virtual site has the number 0, and is bonded to an atom of its molecule.
    masses : [particles], u
        Zero for a particle that the integrator does not move.
    pbc : [3]
    classical
        The XML of an OpenMM System for all particles, unless the model is the only energy.
    """

    graph: Graph
    masses: np.ndarray
    pbc: np.ndarray
    region: Region
    classical: str | None = None

    @property
    def has_fixed_atoms(self) -> bool:
        """Whether any particle but a virtual site has no mass."""
        return not self.masses[self.graph.numbers > 0].all()

    @property
    def n_collective(self) -> int:
        """The drift and spin of the whole, which a start is without and NVE never gains."""
        if len(self.masses) == 1 or self.has_fixed_atoms:
            return 0
        return 3 if self.pbc.any() else min(6, 3 * len(self.masses) - 1)

    def region_atoms(self, state: State) -> Atoms:
        """What the model sees."""
        piece, pbc = self.region.piece, self.pbc & self.region.sees_images(len(self.masses))
        positions, info = (
            piece.capped(state.positions[piece.indices]),
            {"charge": self.region.charge},
        )
        return Atoms(piece.graph.numbers, positions, cell=state.cell, pbc=pbc, info=info)


class Hardware(NamedTuple):
    """OpenMM's platform and bridge. A run can go on with others."""

    platform: str | None = None
    bridge: str = "auto"


class Driver(Protocol):
    """One ensemble's integrator. A failure is a `SimulationError` or an `InputError`.

    Attributes
    ----------
    n_held
        The degrees of freedom that its constraints remove.
    """

    n_held: int

    def __init__(
        self, setup: Setup, engine: AnyEngine, settings: Settings, hardware: Hardware
    ) -> None: ...

    def load(self, state: State) -> None:
        """Go on from here."""

    def advance(self, steps: int) -> None:
        """Integrate."""

    def state(self) -> State:
        """Where it is."""

    def energies(self) -> tuple[float, float]:
        """The potential energy, less an nnpot model's references, and the kinetic one, in eV."""


def find_plugin(name: str) -> Any:
    """The module that the entry-point group ``nnpot.engines`` has under this name.

    It has a `Driver`. One that handles classical atoms also has ``solvated``, ``ready`` and
    ``minimised``; see `nnpot_openmm.driver`.
    """
    known = entry_points(group="nnpot.engines")
    check_choice("engine", name, sorted(known.names))
    return known[name].load()
