"""The bond graph of a structure, with its rings, fragments and symmetry classes."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from ase import Atoms
from ase.data import covalent_radii
from rdkit import Chem
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from nnpot.chemistry import RING_SIZES
from nnpot.chemistry.pairs import find_pairs

# Wide enough for a hot bond and for H2, and short of the strongest hydrogen bonds.
BOND_TOLERANCE = 0.35
BENT_BELOW = np.cos(np.radians(145.0))
NONMETALS = (1, 5, 6, 7, 8, 9, 14, 15, 16, 17, 33, 34, 35, 52, 53)


def bonded_pairs(atoms: Atoms) -> np.ndarray:
    """[pairs, 2] By distance, once for each periodic image that is bonded."""
    radii = covalent_radii[atoms.numbers]
    reach = 2 * radii.max(initial=0.0) + BOND_TOLERANCE
    pairs = find_pairs(atoms.positions, reach, atoms.cell.array, atoms.pbc)
    bonded = pairs.distances < radii[pairs.first] + radii[pairs.second] + BOND_TOLERANCE
    # A metal ion is held by its charge, and the water around it is still water.
    covalent = np.isin(atoms.numbers, NONMETALS)
    bonded &= covalent[pairs.first] & covalent[pairs.second]
    return np.sort(np.c_[pairs.first, pairs.second][bonded], axis=1)


@dataclass(frozen=True, eq=False)
class Graph:
    """Which atoms are bonded. It has no bond orders, so resonance forms are alike.

    Attributes
    ----------
    numbers : [atoms]
        Atomic numbers.
    bonds : [bonds, 2]
        Atom indices.
    """

    numbers: np.ndarray
    bonds: np.ndarray

    @classmethod
    def from_atoms(cls, atoms: Atoms) -> Graph:
        """Perceive bonds from distances, across periodic boundaries too."""
        bonds = bonded_pairs(atoms)
        return cls(atoms.numbers.copy(), np.unique(bonds[bonds[:, 0] != bonds[:, 1]], axis=0))

    @cached_property
    def neighbours(self) -> list[list[int]]:
        """The atoms bonded to each atom."""
        neighbours: list[list[int]] = [[] for _ in self.numbers]
        for i, j in self.bonds.tolist():
            neighbours[i].append(j)
            neighbours[j].append(i)
        return neighbours

    @cached_property
    def bond_set(self) -> set[tuple[int, ...]]:
        """Each bond, with the lower index first."""
        return {*map(tuple, np.sort(self.bonds).tolist())}

    @cached_property
    def degrees(self) -> np.ndarray:
        """[atoms] How many bonds each atom has."""
        return np.bincount(self.bonds.ravel(), minlength=len(self.numbers))

    @cached_property
    def matrix(self) -> csr_array:
        """[atoms, atoms] One for each bond, on one side of the diagonal."""
        shape = (len(self.numbers),) * 2
        return csr_array((np.ones(len(self.bonds)), self.bonds.T), shape=shape)

    @cached_property
    def fragments(self) -> list[np.ndarray]:
        """The atom indices of each separate molecule."""
        labels = connected_components(self.matrix, directed=False)[1]
        return np.split(np.argsort(labels, kind="stable"), np.cumsum(np.bincount(labels))[:-1])

    def molecules(self) -> list[Graph]:
        """The graph of each of the `fragments`, with its atoms numbered from zero."""
        owner, local = np.empty((2, len(self.numbers)), dtype=int)
        for index, fragment in enumerate(self.fragments):
            owner[fragment], local[fragment] = index, np.arange(len(fragment))
        bond_owner = owner[self.bonds[:, 0]]
        ends = np.cumsum(np.bincount(bond_owner, minlength=len(self.fragments)))
        bonds = np.split(local[self.bonds[np.argsort(bond_owner, kind="stable")]], ends[:-1])
        return [Graph(self.numbers[f], b) for f, b in zip(self.fragments, bonds, strict=True)]

    def subset(self, atoms: np.ndarray) -> Graph:
        """The graph of these atoms alone, numbered in that order."""
        renumbered = np.full(len(self.numbers), -1)
        renumbered[atoms] = np.arange(len(atoms))
        bonds = renumbered[self.bonds]
        return Graph(self.numbers[atoms], bonds[(bonds >= 0).all(axis=1)])

    def bonds_leaving(self, atoms: np.ndarray) -> np.ndarray:
        """[bonds, 2] Covalent bonds from one of these atoms to another atom, in that order."""
        both_ways = np.r_[self.bonds, self.bonds[:, ::-1]]
        inside = np.isin(both_ways, atoms)
        covalent = np.isin(self.numbers[both_ways], NONMETALS).all(axis=1)
        return both_ways[inside[:, 0] & ~inside[:, 1] & covalent]

    def lengths(self, positions: np.ndarray, bonds: np.ndarray | None = None) -> np.ndarray:
        """[..., bonds] Å, of all bonds or those given, in whole molecules [..., atoms, 3]."""
        first, second = (self.bonds if bonds is None else bonds).T
        return np.linalg.norm(positions[..., first, :] - positions[..., second, :], axis=-1)

    def is_bent(self, positions: np.ndarray, atom: int) -> bool:
        """Whether the atom has two bonds, whose angle is on average far from straight."""
        if self.degrees[atom] != 2:
            return False
        arms = positions[..., self.neighbours[atom], :] - positions[..., atom, None, :]
        arms /= np.linalg.norm(arms, axis=-1, keepdims=True)
        return bool(np.vecdot(arms[..., 0, :], arms[..., 1, :]).mean() > BENT_BELOW)

    @cached_property
    def is_water(self) -> np.ndarray:
        """[atoms] True for the atoms of water molecules."""
        ends, others = self.bonds.ravel(), self.bonds[:, ::-1].ravel()
        hydrogens = np.bincount(ends, self.numbers[others] == 1, len(self.numbers))
        oxygens = (self.numbers == 8) & (hydrogens == 2) & (self.degrees == 2)
        water = np.zeros(len(self.numbers), dtype=bool)
        water[self.bonds[oxygens[self.bonds].any(axis=1)]] = True
        return water

    @cached_property
    def conjugated_rings(self) -> list[tuple[int, ...]]:
        """The `rings` without a tetrahedral atom."""
        return [ring for ring in self.rings if self.degrees[list(ring)].max() < 4]

    @cached_property
    def rings(self) -> list[tuple[int, ...]]:
        """The smallest rings of four to eight atoms, each in order around the ring."""
        rings = [tuple(ring) for ring in Chem.GetSymmSSSR(self.to_rdkit())]
        return sorted((ring for ring in rings if len(ring) in RING_SIZES), key=sorted)

    @cached_property
    def groups(self) -> list[np.ndarray]:
        """The atoms of each ring system and of each chain on one, with their hydrogens."""
        molecule = self.to_rdkit()
        Chem.FastFindRings(molecule)
        cyclic = np.array([bond.IsInRing() for bond in molecule.GetBonds()], dtype=bool)
        at_ring = np.isin(self.bonds, self.bonds[cyclic]).any(axis=1)
        heavy = (self.numbers[self.bonds] > 1).all(axis=1)
        return Graph(self.numbers, self.bonds[cyclic | ~at_ring | ~heavy]).fragments

    @cached_property
    def symmetry_classes(self) -> np.ndarray:
        """[atoms] One label for the atoms of a molecule that its constitution makes equivalent."""
        ranks = np.array(Chem.CanonicalRankAtoms(self.to_rdkit(), breakTies=False))
        for index, fragment in enumerate(self.fragments):
            ranks[fragment] += index * len(ranks)
        return ranks

    @classmethod
    def from_rdkit(cls, molecule: Chem.Mol) -> Graph:
        """The graph of a molecule whose hydrogens are atoms, with its bonds in the same order."""
        numbers = np.array([atom.GetAtomicNum() for atom in molecule.GetAtoms()])
        bonds = [(bond.GetBeginAtomIdx(), bond.GetEndAtomIdx()) for bond in molecule.GetBonds()]
        return cls(numbers, np.sort(np.array(bonds, dtype=int).reshape(-1, 2), axis=1))

    def to_rdkit(self) -> Chem.Mol:
        """An RDKit molecule with single bonds only and no implicit hydrogens."""
        molecule = Chem.RWMol()
        for number in self.numbers.tolist():
            atom = Chem.Atom(number)
            atom.SetNoImplicit(True)
            molecule.AddAtom(atom)
        for i, j in self.bonds.tolist():
            molecule.AddBond(i, j, Chem.BondType.SINGLE)
        molecule.UpdatePropertyCache(strict=False)
        return molecule.GetMol()
