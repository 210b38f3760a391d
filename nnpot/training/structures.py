"""Starting geometries derived from a molecule: conformers, ions, adducts and clusters."""

from __future__ import annotations

from functools import cache
from importlib.resources import files

import numpy as np
from ase import Atoms
from ase.data import vdw_radii
from scipy.spatial.distance import cdist
from scipy.spatial.transform import Rotation

from nnpot.chemistry.graph import Graph
from nnpot.dynamics.directions import open_directions
from nnpot.dynamics.probes import CARBON, HYDROGEN, PROBES, Probe

CLASH = 0.62
"""Share of the summed van der Waals radii below which two unbonded atoms clash."""


def twisted(atoms: Atoms, rng: np.random.Generator) -> Atoms | None:
    """A conformer with up to three bonds outside rings turned by random angles."""
    graph = Graph.from_atoms(atoms)
    result, n_turned, wanted = atoms.copy(), 0, rng.integers(1, 4)
    for index in rng.permutation(len(graph.bonds)):
        i, j = graph.bonds[index]
        if min(len(graph.neighbours[i]), len(graph.neighbours[j])) < 2:
            continue
        cut = Graph(graph.numbers, np.delete(graph.bonds, index, axis=0))
        side = next(fragment for fragment in cut.fragments if j in fragment)
        if i in side:
            continue
        positions = result.positions.copy()
        axis = positions[j] - positions[i]
        length = np.linalg.norm(axis)
        # A double bond twisted through 90° is a diradical, which the teacher does not know.
        limit = 0.7 if length < 1.31 or (length < 1.37 and _are_carbons(atoms, i, j)) else np.pi
        turn = Rotation.from_rotvec(axis / length * rng.uniform(-limit, limit))
        positions[side] = turn.apply(positions[side] - positions[j]) + positions[j]
        moving, fixed = side[side != j], np.setdiff1d(np.arange(len(atoms)), [*side, i])
        if _closeness(atoms.numbers, positions, moving, fixed) > CLASH:
            result.positions = positions
            n_turned += 1
        if n_turned == wanted:
            break
    return result if n_turned else None


def probed(atoms: Atoms, probe: Probe, rng: np.random.Generator) -> Atoms | None:
    """The molecule with a probe at a random site, as the analysis would place it."""
    graph = Graph.from_atoms(atoms)
    sites = probe.sites(graph)
    if not sites:
        return None
    weights = np.where(graph.numbers[sites] == CARBON, 0.2, 1.0)
    poses = probe.poses(graph, atoms.positions, rng.choice(sites, p=weights / weights.sum()))
    return probe.attach(atoms, poses[rng.integers(len(poses))])


def protonated(atoms: Atoms, rng: np.random.Generator) -> Atoms | None:
    """The molecule with one more proton."""
    return probed(atoms, PROBES["proton"], rng)


def deprotonated(atoms: Atoms, rng: np.random.Generator) -> Atoms | None:
    """The molecule with one proton fewer, most often an acidic one."""
    graph = Graph.from_atoms(atoms)
    hydrogens = [
        h for h in np.flatnonzero(graph.numbers == HYDROGEN).tolist() if graph.neighbours[h]
    ]
    if not hydrogens:
        return None

    def acidity(hydrogen: int) -> float:
        holder = graph.neighbours[hydrogen][0]
        conjugated = any(
            graph.numbers[other] != HYDROGEN and len(graph.neighbours[other]) < 4
            for other in graph.neighbours[holder]
        )
        if graph.numbers[holder] != CARBON:
            return 2.0 if conjugated else 1.0
        return 0.06 if conjugated and len(graph.neighbours[holder]) == 4 else 0.005

    weights = np.array([acidity(hydrogen) for hydrogen in hydrogens])
    result = atoms.copy()
    del result[int(rng.choice(hydrogens, p=weights / weights.sum()))]
    result.info["charge"] -= 1
    return result


def dimer(atoms: Atoms, partner: Atoms, rng: np.random.Generator) -> Atoms:
    """Two molecules, from closer than contact to 10 Å apart, half of them hydrogen-bonded."""
    gap = rng.uniform(0.5, 7.0) if rng.random() < 0.25 else rng.normal(0.0, 0.15)
    charge = atoms.info["charge"] + partner.info["charge"]
    pair = Atoms([*atoms.numbers, *partner.numbers], info={"charge": charge})
    own, other = np.arange(len(atoms)), np.arange(len(atoms), len(pair))
    pair.positions[own] = atoms.positions

    bond = _hydrogen_bond(atoms, partner, rng) if rng.random() < 0.6 else None
    if bond is not None:
        pair.positions[other] = bond[0] + gap * bond[1]
        if _closeness(pair.numbers, pair.positions, own, other) > CLASH - 0.05:
            return pair
    direction = Rotation.random(rng=rng).apply([0.0, 0.0, 1.0])
    turned = Rotation.random(rng=rng).apply(partner.positions - partner.positions.mean(axis=0))
    if rng.random() < 0.35:
        # Flat side on flat side: stacks are too rare among random orientations.
        axes = np.linalg.svd(atoms.positions - atoms.positions.mean(axis=0))[2]
        flat = turned @ np.linalg.svd(turned)[2].T
        spin = Rotation.from_rotvec([*rng.normal(0.0, 0.12, 2), rng.uniform(-np.pi, np.pi)])
        direction, turned = axes[2], spin.apply(flat) @ axes
    turned += atoms.positions[rng.integers(len(atoms))]
    contact = rng.uniform(0.85, 1.05)
    for distance in np.arange(30.0, 0.0, -0.1):
        pair.positions[other] = turned + distance * direction
        if _closeness(pair.numbers, pair.positions, own, other) < contact:
            break
    pair.positions[other] += gap * direction
    return pair


def solvated(solute: Atoms | None, n_waters: int, rng: np.random.Generator) -> Atoms:
    """The waters of a classical liquid that lie nearest a point, around the solute if given."""
    waters = _liquid_water() - rng.uniform(-6.0, 6.0, 3)
    waters = Rotation.random(rng=rng).apply(waters.reshape(-1, 3)).reshape(-1, 3, 3)
    cluster, centre = Atoms(info={"charge": 0}), np.zeros(3)
    if solute is not None:
        cluster = solute.copy()
        cluster.positions -= cluster.positions.mean(axis=0)
        reach = CLASH * 1.1 * (vdw_radii[[8, 1, 1]][:, None] + vdw_radii[cluster.numbers])
        distances = cdist(waters.reshape(-1, 3), cluster.positions).reshape(len(waters), 3, -1)
        waters = waters[(distances > reach).all(axis=(1, 2))]
        weights = np.where(np.isin(cluster.numbers, [HYDROGEN, CARBON]), 0.1, 1.0)
        centre = rng.choice(cluster.positions, p=weights / weights.sum())
    nearest = np.argsort(np.linalg.norm(waters[:, 0] - centre, axis=1))[:n_waters]
    return cluster + Atoms([8, 1, 1] * n_waters, waters[nearest].reshape(-1, 3))


@cache
def _liquid_water() -> np.ndarray:
    """[waters, 3, 3] OpenMM's equilibrated box of TIP4P-Ew, as O, H, H around the origin."""
    lines = (files("openmm") / "app/data/tip4pew.pdb").read_text().splitlines()
    rows = [line for line in lines if line.startswith(("ATOM", "HETATM"))]
    sites = np.array([[float(row[k : k + 8]) for k in (30, 38, 46)] for row in rows])
    return (sites - sites.mean(axis=0)).reshape(-1, 4, 3)[:, :3]


def _hydrogen_bond(
    atoms: Atoms, partner: Atoms, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray] | None:
    """The partner's positions in a hydrogen bond with `atoms`, and the bond's direction."""
    ends = []
    for molecule, name in zip(
        (atoms, partner), rng.permutation(["donor", "acceptor"]), strict=True
    ):
        graph = Graph.from_atoms(molecule)
        sites = PROBES[name].sites(graph)
        if not sites:
            return None
        site = rng.choice(sites)
        direction = rng.choice(open_directions(graph, molecule.positions, site))
        direction = direction + rng.normal(0.0, 0.15, 3)
        ends.append((site, direction / np.linalg.norm(direction)))
    (site, axis), (partner_site, partner_axis) = ends
    turn = Rotation.from_rotvec(axis * rng.uniform(-np.pi, np.pi))
    turn = turn * Rotation.align_vectors(-axis, partner_axis)[0]
    length = 0.7 * (vdw_radii[atoms.numbers[site]] + vdw_radii[partner.numbers[partner_site]])
    placed = turn.apply(partner.positions - partner.positions[partner_site])
    return placed + atoms.positions[site] + length * axis, axis


def _are_carbons(atoms: Atoms, i: int, j: int) -> bool:
    return bool(atoms.numbers[i] == atoms.numbers[j] == CARBON)


def _closeness(numbers: np.ndarray, positions: np.ndarray, a: np.ndarray, b: np.ndarray) -> float:
    """The closest approach of two sets of atoms, as a share of their van der Waals radii."""
    radii = vdw_radii[numbers]
    return float((cdist(positions[a], positions[b]) / (radii[a, None] + radii[b])).min())
