"""The probes: what each is made of, where it is placed, and what relaxes around it.

Training and analysis both place probes through this module, so the model is trained on the
geometries that it will be asked about.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from ase import Atoms
from ase.data import covalent_radii

from nnpot.chemistry.electrons import stated_state
from nnpot.chemistry.graph import Graph
from nnpot.dynamics.directions import across, landmark, open_directions

HYDROGEN, CARBON, NITROGEN, OXYGEN, PHOSPHORUS, SULFUR = 1, 6, 7, 8, 15, 16
LONE_PAIR_ELEMENTS = (NITROGEN, OXYGEN, PHOSPHORUS, SULFUR)


@dataclass(frozen=True)
class Probe:
    """A small object that is brought up to a site to measure how strongly it binds there.

    Attributes
    ----------
    numbers, positions
        Its atoms, in Å. The contact atom is at the origin, and +z points away from the site.
        A point charge has none.
    gap : Å
        Distance from the site to the contact point, beyond the site's covalent radius.
    is_site
        Whether an atom of a graph is a candidate site.
    """

    name: str
    numbers: tuple[int, ...]
    positions: tuple[tuple[float, float, float], ...]
    charge: int
    gap: float
    is_site: Callable[[Graph, int], bool]

    def sites(self, graph: Graph) -> list[int]:
        """The candidate atoms."""
        return [atom for atom in range(len(graph.numbers)) if self.is_site(graph, atom)]

    def poses(self, graph: Graph, positions: np.ndarray, site: int) -> np.ndarray:
        """[..., poses, max(1, probe atoms), 3] The probe along each open direction of `site`.

        `positions` is [..., atoms, 3]: one frame or many.
        """
        shape = np.array(self.positions or [(0.0, 0.0, 0.0)])
        shape[:, 2] += covalent_radii[graph.numbers[site]] + self.gap
        axes = open_directions(graph, positions, site)
        sides = across(axes, landmark(graph, positions, site)[..., None, :])
        frames = np.stack([sides, np.cross(axes, sides), axes], axis=-2)
        return positions[..., site, None, None, :] + shape @ frames

    def alone(self) -> Atoms:
        """The probe with nothing to bind to."""
        return Atoms(self.numbers, self.positions, info={"charge": self.charge})

    def attach(self, atoms: Atoms, pose: np.ndarray) -> Atoms:
        """`atoms` with the probe's atoms appended at `pose`, and its charge added."""
        return Atoms(
            numbers=[*atoms.numbers, *self.numbers],
            positions=np.concatenate([atoms.positions, pose]),
            info={"charge": stated_state(atoms) + self.charge},
        )


def _has_lone_pair(graph: Graph, atom: int) -> bool:
    limit = 2 if graph.numbers[atom] == OXYGEN else 3
    return graph.numbers[atom] in LONE_PAIR_ELEMENTS and len(graph.neighbours[atom]) <= limit


def _is_basic(graph: Graph, atom: int) -> bool:
    unsaturated = graph.numbers[atom] == CARBON and len(graph.neighbours[atom]) < 4
    return unsaturated or _has_lone_pair(graph, atom)


def _is_aromatic_ch(graph: Graph, atom: int) -> bool:
    bonded = graph.numbers[graph.neighbours[atom]].tolist()
    if graph.numbers[atom] != CARBON or len(bonded) != 3 or HYDROGEN not in bonded:
        return False
    return any(atom in ring for ring in graph.conjugated_rings)


def _is_polar_hydrogen(graph: Graph, atom: int) -> bool:
    bonded = graph.numbers[graph.neighbours[atom]].tolist()
    return graph.numbers[atom] == HYDROGEN and bonded in ([NITROGEN], [OXYGEN], [SULFUR])


def atom_probe(number: int) -> Probe:
    """Where an atom of this element would sit, if it were bonded to a lone pair or a π face."""
    return Probe("atom", (), (), 0, covalent_radii[number], _is_basic)


_AMMONIA = ((0.0, 0.0, 0.0), (0.938, 0.0, 0.381), (-0.469, 0.812, 0.381), (-0.469, -0.812, 0.381))

PROBES = {
    probe.name: probe
    for probe in (
        Probe("proton", (1,), ((0.0, 0.0, 0.0),), 1, 0.32, _is_basic),
        Probe("electrophile", (1,), ((0.0, 0.0, 0.0),), 1, 0.32, _is_aromatic_ch),
        Probe("donor", (1, 9), ((0.0, 0.0, 0.0), (0.0, 0.0, 0.93)), 0, 1.12, _has_lone_pair),
        Probe("acceptor", (7, 1, 1, 1), _AMMONIA, 0, 1.65, _is_polar_hydrogen),
        Probe("charge", (), (), 1, 1.3, _has_lone_pair),
    )
}
