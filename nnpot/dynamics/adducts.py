"""Binding a probe: screening its poses rigidly, and relaxing the adducts of a reactive one."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from ase import Atoms
from scipy.spatial.distance import cdist

from nnpot.chemistry.graph import Graph
from nnpot.dynamics.probes import Probe
from nnpot.dynamics.relax import Relaxed, relax
from nnpot.external.lookup import AnyEngine
from nnpot.runtime.batch import Batch
from nnpot.runtime.checks import CLOSEST
from nnpot.workers.sharing import Workers

FMAX = 0.02
"""eV/Å. It settles a binding energy to about 0.1 kcal/mol."""
MAX_STEPS = 150
ATOMS_PER_TASK = 3000
"""Over all poses of the frames that go to a worker together."""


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
    atoms: Atoms


def relax_hosts(
    engine: AnyEngine, structures: Sequence[Atoms], graphs: Sequence[Graph]
) -> list[Host]:
    """Each structure at the nearest minimum that has the bonds of its graph."""
    bonds = [graph.bonds for graph in graphs]
    relaxed, flags = _relax_intact(engine, Batch.from_atoms(structures), bonds, effort=2)
    rows = zip(relaxed.batch.to_atoms(), graphs, relaxed.energy.tolist(), flags, strict=True)
    return [Host(*row) for row in rows]


def site_classes(probe: Probe, graph: Graph, n_atoms: int | None = None) -> list[tuple[int, ...]]:
    """The probe's candidates among the first `n_atoms`, in groups of symmetry-equivalent ones."""
    groups: dict[int, list[int]] = {}
    for site in probe.sites(graph):
        if n_atoms is None or site < n_atoms:
            groups.setdefault(graph.symmetry_classes[site], []).append(site)
    return [tuple(group) for group in groups.values()]


def rigid_binding(engine: AnyEngine, probe: Probe, hosts: Batch, poses: np.ndarray) -> np.ndarray:
    """[frames, poses] eV released by the probe at `poses` [frames, poses, probe atoms, 3].

    `hosts` are frames of one molecule, and nothing relaxes. An overlapping pose gives -inf.
    """
    n_atoms, charge = hosts.sizes[0], int(hosts.charge[0]) + probe.charge
    frames, numbers = (
        hosts.positions.reshape(-1, n_atoms, 3),
        np.r_[hosts.numbers[:n_atoms], probe.numbers],
    )
    free = -engine.references(np.array(probe.numbers))
    if not probe.charge:
        free = engine(Batch.from_atoms([probe.alone()])).energy[0]
    binding = np.full(poses.shape[:2], -np.inf)
    for row, frame, own, alone in zip(binding, frames, poses, engine(hosts).energy, strict=True):
        apart = cdist(own.reshape(-1, 3), frame).reshape(len(own), -1).min(axis=1) > CLOSEST
        for rows in np.array_split(np.flatnonzero(apart), 1 + apart.sum() * n_atoms // 5000):
            if len(rows):
                joined = np.concatenate([np.tile(frame, (len(rows), 1, 1)), own[rows]], axis=1)
                row[rows] = alone + free - engine(Batch.of_frames(numbers, joined, charge)).energy
    return binding


def shared_binding(
    engine: AnyEngine, probe: Probe, hosts: Batch, poses: np.ndarray, workers: Workers
) -> np.ndarray:
    """`rigid_binding`, with the frames shared among workers."""
    groups = hosts.chunks(max(ATOMS_PER_TASK // poses.shape[1], 1))
    tasks = ((hosts.select(rows), poses[rows]) for rows in groups)
    return np.concatenate([*workers.map(partial(_rigid_task, engine, probe), tasks)])


def _rigid_task(engine: AnyEngine, probe: Probe, task: tuple[Batch, np.ndarray]) -> np.ndarray:
    return rigid_binding(engine, probe, *task)


def all_poses(
    probe: Probe, graph: Graph, frames: np.ndarray, sites: Sequence[int]
) -> tuple[np.ndarray, np.ndarray]:
    """The site [poses] of each pose, and the poses [frames, poses, probe atoms, 3]."""
    poses = [probe.poses(graph, frames, site) for site in sites]
    return np.repeat(sites, [own.shape[1] for own in poses]), np.concatenate(poses, axis=1)


def screen(
    engine: AnyEngine, probe: Probe, host: Host, classes: Sequence[tuple[int, ...]]
) -> list[tuple[int, np.ndarray, float]]:
    """For each class: the atom and pose that bind best with nothing relaxed, and that eV."""
    sites = [site for own in classes for site in own]
    owners, poses = all_poses(probe, host.graph, host.atoms.positions[None], sites)
    (binding,) = rigid_binding(engine, probe, Batch.from_atoms([host.atoms]), poses)
    rows = [np.flatnonzero(np.isin(owners, own)) for own in classes]
    best = [own[binding[own].argmax()] for own in rows]
    return [(int(owners[row]), poses[0, row], binding[row]) for row in best]


def bind(
    engine: AnyEngine, probe: Probe, placements: Sequence[tuple[Host, int, np.ndarray]]
) -> list[Adduct]:
    """Relax the adduct of each host, site and pose, with no bond allowed to break."""
    batch = Batch.from_atoms([probe.attach(host.atoms, pose) for host, _, pose in placements])
    bonds = [np.r_[host.graph.bonds, [[site, len(host.atoms)]]] for host, site, _ in placements]
    relaxed, flags = _relax_intact(engine, batch, bonds, effort=1)
    adducts = relaxed.energy + engine.references(np.array(probe.numbers))
    rows = zip(placements, adducts.tolist(), flags, relaxed.batch.to_atoms(), strict=True)
    return [Adduct(site, host.energy - energy, *rest) for (host, site, _), energy, *rest in rows]


def _relax_intact(
    engine: AnyEngine, batch: Batch, bonds: Sequence[np.ndarray], effort: int
) -> tuple[Relaxed, list[str]]:
    """Relax with each structure's bonds tethered, and flag those that end as something else."""
    tethers = np.concatenate([own + start for own, start in zip(bonds, batch.starts, strict=True)])
    relaxed = relax(
        engine, batch, fmax=FMAX / effort, max_steps=MAX_STEPS * effort, tethers=tethers
    )
    flags = []
    for row, atoms in enumerate(relaxed.batch.to_atoms()):
        new = Graph.from_atoms(atoms).bond_set - Graph(atoms.numbers, bonds[row]).bond_set
        flag = "" if relaxed.converged[row] else "unconverged"
        flags.append("held" if relaxed.held[row] else "rearranged" if new else flag)
    return relaxed, flags
