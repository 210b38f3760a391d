"""Starting geometries derived from a molecule: conformers, ions, adducts and clusters."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache
from importlib.resources import files
from typing import NamedTuple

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


class Rotor(NamedTuple):
    """A bond outside rings, the atoms on the side of `second`, and how far it may turn."""

    first: int
    second: int
    side: np.ndarray
    limit: float

    def turned(self, atoms: Atoms, angle: float, clash: float = CLASH) -> Atoms | None:
        """A copy turned by `angle` radians, unless that brings atoms closer than `clash`."""
        result = atoms.copy()
        positions, side = result.positions, self.side
        pivot = positions[self.second].copy()
        axis = pivot - positions[self.first]
        turn = Rotation.from_rotvec(axis / np.linalg.norm(axis) * angle)
        positions[side] = turn.apply(positions[side] - pivot) + pivot
        fixed = np.setdiff1d(np.arange(len(atoms)), [*side, self.first])
        free = _closeness(atoms.numbers, positions, side[side != self.second], fixed) > clash
        return result if free else None


def rotors(atoms: Atoms, graph: Graph, bonds: np.ndarray) -> Iterator[Rotor]:
    """Those of the graph's bonds, by index, about which something can turn."""
    for index in bonds:
        i, j = graph.bonds[index].tolist()
        if min(graph.degrees[i], graph.degrees[j]) < 2:
            continue
        side, frontier = {j}, [k for k in graph.neighbours[j] if k != i]
        while frontier and i not in side:
            side.add(atom := frontier.pop())
            frontier += [k for k in graph.neighbours[atom] if k not in side]
        if i not in side:
            length = atoms.get_distance(i, j)
            # A double bond twisted through 90° is a diradical, which the teacher does not know.
            double = length < 1.31 or (length < 1.37 and (atoms.numbers[[i, j]] == CARBON).all())
            yield Rotor(i, j, np.array(sorted(side)), 0.7 if double else np.pi)


def twisted(atoms: Atoms, rng: np.random.Generator) -> Atoms | None:
    """A conformer with up to three bonds outside rings turned by random angles."""
    graph = Graph.from_atoms(atoms)
    result, n_turned, wanted = atoms, 0, rng.integers(1, 4)
    for rotor in rotors(atoms, graph, rng.permutation(len(graph.bonds))):
        if turned := rotor.turned(result, rng.uniform(-rotor.limit, rotor.limit)):
            result, n_turned = turned, n_turned + 1
        if n_turned == wanted:
            break
    return result if n_turned else None


def scanned(
    atoms: Atoms, n_points: int, rng: np.random.Generator
) -> tuple[list[Atoms], list[int]] | None:
    """Rigid turns about one single bond, spread over the circle, and the atoms of its dihedral."""
    graph = Graph.from_atoms(atoms)
    heavy_degree = np.array([(graph.numbers[row] != HYDROGEN).sum() for row in graph.neighbours])
    choices, weights = [], []
    for rotor in rotors(atoms, graph, np.arange(len(graph.bonds))):
        i, j = rotor.first, rotor.second
        a, b = (
            max((k for k in graph.neighbours[near] if k != far), key=graph.numbers.__getitem__)
            for near, far in ((i, j), (j, i))
        )
        if rotor.limit == np.pi and max(atoms.get_angles([[a, i, j], [i, j, b]])) < 155:
            choices.append((rotor, [a, i, j, b]))
            # Conjugation is what makes a torsion hard to learn, and a methyl group is the easiest.
            flat = (graph.degrees[[i, j]] < 4) | (graph.numbers[[i, j]] != CARBON)
            substituted = np.where(heavy_degree[[i, j]] > 1, 1, 0.1 + flat / 4)
            weights.append(np.prod((1 + flat) * substituted))
    if not choices:
        return None
    rotor, quartet = choices[rng.choice(len(choices), p=np.array(weights) / sum(weights))]
    angles = 2 * np.pi * (np.arange(1, n_points + 1) + rng.uniform(-0.5, 0.5, n_points))
    points = (rotor.turned(atoms, angle / (n_points + 1), CLASH - 0.2) for angle in angles)
    return [point for point in points if point], quartet


def probed(atoms: Atoms, probe: Probe, rng: np.random.Generator) -> Atoms | None:
    """The molecule with a probe at a random site, as the analysis would place it."""
    graph = Graph.from_atoms(atoms)
    sites = probe.sites(graph)
    if not sites:
        return None
    weights = np.where(graph.numbers[sites] == CARBON, 0.2, 1.0)
    site = int(rng.choice(sites, p=weights / weights.sum()))
    poses = probe.poses(graph, atoms.positions, site)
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


def dimer(
    atoms: Atoms, partner: Atoms, rng: np.random.Generator, *, gap: float | None = None
) -> Atoms:
    """Two molecules `gap` Å beyond contact, or at random up to 10 Å apart; half are H-bonded."""
    if gap is None:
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


def solvated(
    solute: Atoms | None, n_waters: int, rng: np.random.Generator, *, density: float = 1.0
) -> Atoms:
    """The waters of a classical liquid that lie nearest a point, around the solute if given."""
    waters = _liquid_water() - rng.uniform(-6.0, 6.0, 3)
    waters += (density ** (-1 / 3) - 1) * waters[:, :1]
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
        site = int(rng.choice(sites))
        direction = rng.choice(open_directions(graph, molecule.positions, site))
        direction = direction + rng.normal(0.0, 0.15, 3)
        ends.append((site, direction / np.linalg.norm(direction)))
    (site, axis), (partner_site, partner_axis) = ends
    turn = Rotation.from_rotvec(axis * rng.uniform(-np.pi, np.pi))
    turn = turn * Rotation.align_vectors(-axis, partner_axis)[0]
    length = 0.7 * (vdw_radii[atoms.numbers[site]] + vdw_radii[partner.numbers[partner_site]])
    placed = turn.apply(partner.positions - partner.positions[partner_site])
    return placed + atoms.positions[site] + length * axis, axis


def _closeness(numbers: np.ndarray, positions: np.ndarray, a: np.ndarray, b: np.ndarray) -> float:
    """The closest approach of two sets of atoms, as a share of their van der Waals radii."""
    radii = vdw_radii[numbers]
    return float((cdist(positions[a], positions[b]) / (radii[a, None] + radii[b])).min())
