"""Binding a reactive probe: screening its poses rigidly, and relaxing the adducts."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from ase import Atoms

from nnpot.chemistry.graph import Graph
from nnpot.dynamics.probes import CARBON, Probe
from nnpot.dynamics.relax import Relaxed, relax
from nnpot.runtime.batch import Batch
from nnpot.runtime.checks import CLOSEST
from nnpot.runtime.engine import Engine

FMAX = 0.02
"""eV/Å. It settles a binding energy to about 0.1 kcal/mol."""
MAX_STEPS = 150
CARBON_HEAD_START = 1.0
"""eV. About what a carbon gains over a heteroatom by relaxing, as it turns tetrahedral."""


@dataclass(frozen=True, eq=False)
class Host:
    """A relaxed molecule, which probes are attached to.

    `energy` is without references, in eV, and `flag` is as in `Adduct`.
    """

    atoms: Atoms
    graph: Graph
    energy: float
    flag: str


@dataclass(frozen=True)
class Adduct:
    """A probe at one site.

    Attributes
    ----------
    binding : eV
        The energy released when it binds. A bare proton has no energy of its own.
    flag
        Empty for a true minimum with the same bonds. ``held``: a bond would break, or the probe
        would move to another atom, if allowed. ``rearranged``: a new bond formed.
        ``unconverged``: the steps ran out.
    """

    site: int
    binding: float
    flag: str


def relax_hosts(engine: Engine, structures: Sequence[Atoms], graphs: Sequence[Graph]) -> list[Host]:
    """Each structure at the nearest minimum that has the bonds of its graph."""
    bonds = [graph.bonds for graph in graphs]
    relaxed, flags = _relax_intact(engine, Batch.from_atoms(structures), bonds, effort=2)
    rows = zip(relaxed.batch.to_atoms(), graphs, relaxed.energy.tolist(), flags, strict=True)
    return [Host(*row) for row in rows]


def site_classes(probe: Probe, graph: Graph) -> list[tuple[int, ...]]:
    """The probe's candidate atoms, in groups of symmetry-equivalent ones."""
    groups: dict[int, list[int]] = {}
    for site in probe.sites(graph):
        groups.setdefault(graph.symmetry_classes[site], []).append(site)
    return [tuple(group) for group in groups.values()]


def screen(
    engine: Engine, probe: Probe, host: Host, classes: Sequence[tuple[int, ...]]
) -> list[tuple[int, np.ndarray, float]]:
    """For each class: the atom and pose that bind best with nothing relaxed, and a rough eV."""
    candidates = [
        (index, site, pose)
        for index, sites in enumerate(classes)
        for site in sites
        for pose in probe.poses(host.graph, host.atoms.positions, site)
        if np.linalg.norm(host.atoms.positions - pose[0], axis=1).min() > CLOSEST
    ]
    batch = Batch.from_atoms([probe.attach(host.atoms, pose) for *_, pose in candidates])
    energies = np.concatenate([engine(batch.select(rows)).energy for rows in batch.chunks(5000)])
    best = {}
    for row in np.argsort(-energies, kind="stable"):
        index, site, pose = candidates[row]
        head_start = CARBON_HEAD_START * (host.graph.numbers[site] == CARBON)
        best[index] = (site, pose, host.energy - energies[row] + head_start)
    return [best[index] for index in range(len(classes))]


def bind(
    engine: Engine, probe: Probe, placements: Sequence[tuple[Host, int, np.ndarray]]
) -> list[Adduct]:
    """Relax the adduct of each host, site and pose, with no bond allowed to break."""
    batch = Batch.from_atoms([probe.attach(host.atoms, pose) for host, _, pose in placements])
    bonds = [np.r_[host.graph.bonds, [[site, len(host.atoms)]]] for host, site, _ in placements]
    relaxed, flags = _relax_intact(engine, batch, bonds, effort=1)
    adducts = relaxed.energy + engine.model.reference_energies(np.array(probe.numbers)).sum()
    rows = zip(placements, adducts.tolist(), flags, strict=True)
    return [Adduct(site, host.energy - energy, flag) for (host, site, _), energy, flag in rows]


def _relax_intact(
    engine: Engine, batch: Batch, bonds: Sequence[np.ndarray], effort: int
) -> tuple[Relaxed, list[str]]:
    """Relax with each structure's bonds tethered, and flag those that end as something else."""
    tethers = np.concatenate([own + start for own, start in zip(bonds, batch.starts, strict=True)])
    relaxed = relax(
        engine, batch, fmax=FMAX / effort, max_steps=MAX_STEPS * effort, tethers=tethers
    )
    flags = []
    for row, atoms in enumerate(relaxed.batch.to_atoms()):
        new = {*map(tuple, Graph.from_atoms(atoms).bonds)} - {*map(tuple, np.sort(bonds[row]))}
        flag = "" if relaxed.converged[row] else "unconverged"
        flags.append("held" if relaxed.held[row] else "rearranged" if new else flag)
    return relaxed, flags
