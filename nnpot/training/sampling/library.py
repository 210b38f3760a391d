"""Drawing the molecules of a general model from a list of SMILES, and what must stay out."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from ase import Atoms
from rdkit import Chem

from nnpot.chemistry.graph import Graph
from nnpot.chemistry.smiles import embed, parse_smiles
from nnpot.errors import InputError
from nnpot.training.sampling.molecules import (
    ON_ARENES,
    aza,
    group_of,
    ionised,
    mutant,
    peptide,
    piece,
    skeleton,
    substituted,
)

LARGEST = 34
"""Heavy atoms."""
ATTEMPTS = 1000
# Common solvents, ions and gases, which no cut through a larger molecule yields often enough.
BASICS = """
O N F Cl Br I S P C [HH] N#N C#N C=O O=C=O [C-]#[O+] C=C C#C CO OO O=S=O OS(=O)(=O)O OP(=O)(O)O
O[N+](=O)[O-] [F-] [Cl-] [Br-] [I-] [OH-] [OH3+] [NH4+] C[NH3+] CC(=O)[O-] NC(N)=[NH2+] C[N+](C)(C)C
CS(C)=O ClC(Cl)Cl ClCl BrBr c1ccccc1 c1ccncc1 c1cc[nH]c1
""".split()
# Antiaromatic, cross-conjugated and charged rings, which screening libraries lack.
ODD_RINGS = """
C1=CC=C1 C1=CC=CC=CC=C1 C1=CC2=CC=CC2=C1 C1=Cc2ccccc21 c1ccc2c(c1)-c1ccccc1-2 O=C1C=CC=C1
C1=CC=COC=C1 C1=CC=CNC=C1 C1=CC=CSC=C1 C1=CNC=CN1 C1=COC=CO1 C=C1C=CC=C1 C=C1C=CC=CC=C1
O=C1C=CC=CC=C1 C1=CC=C2C=CC=C2C=C1 C1=CC=C2C=CC=CC=C2C=C1 C1=CC2=CC3=CC=CC3=CC2=C1
C1=Cc2cccc3cccc1c23 [cH+]1cccccc1 [cH-]1cccc1 c1cc[o+]cc1 c1cc[s+]cc1 O=C1C=CC1=O
""".split()

# Aromatic frames, in which `heteroarene` turns some CH into N. X is O, S, NH or N-methyl.
ARENES = """
c1ccccc1 c1ccccc1 c1ccXc1 c1ccXc1 c1ccXc1 c1ccc2Xccc2c1 c1ccc2Xccc2c1 c1ccc2cXcc2c1 c1ccn2cccc2c1
c1ccn2cccc2c1 c1ccc2ccccc2c1 c1cc2Xccc2X1 c1cc2Xccn2c1 O=c1ccccX1 O=c1ccXcc1 O=c1ccc2ccccc2X1
c1ccc(cc1)-c1ccXc1 c1ccc(cc1)-n1cccc1 c1ccc(cc1)-c1cccX1 c1cXc(c1)-c1ccXc1
""".split()

Maker = Callable[[np.random.Generator], Chem.Mol | None]


class Start(NamedTuple):
    """A geometry, with the `Dataset.group` and `Dataset.kind` of the labels made from it."""

    atoms: Atoms
    group: int
    kind: str


@dataclass(frozen=True)
class Library:
    """What may be labelled: these molecules, their pieces, and the chemistry around them.

    Attributes
    ----------
    smiles
        The source molecules.
    banned_skeletons
        InChIKey skeletons that must stay out of training.
    banned_dimers
        Pairs of formulas, each pair sorted, that must stay out of training.
    """

    smiles: Sequence[str]
    elements: frozenset[int]
    max_charge: int = 2
    banned_skeletons: frozenset[str] = frozenset()
    banned_dimers: frozenset[tuple[str, ...]] = frozenset()

    @classmethod
    def around(cls, smiles: Sequence[str]) -> Library:
        """The library of these molecules and their own elements."""
        found = {atom.GetAtomicNum() for text in smiles for atom in parse_smiles(text).GetAtoms()}
        return cls(smiles, frozenset({1, *found}))

    def allows(self, atoms: Atoms) -> bool:
        """Whether the structure is closed-shell, in range, and no banned dimer."""
        electrons = atoms.numbers.sum() - atoms.info["charge"]
        return (
            self.elements.issuperset(atoms.numbers.tolist())
            and abs(atoms.info["charge"]) <= self.max_charge
            and electrons > 0
            and electrons % 2 == 0
            and formulas(atoms) not in self.banned_dimers
        )

    def draw(self, make: Maker, kind: str, rng: np.random.Generator) -> Start | None:
        """A conformer of the first allowed molecule that `make` gives, if it ever gives one."""
        for _ in range(ATTEMPTS):
            molecule = make(rng)
            if molecule is None or molecule.GetNumHeavyAtoms() > LARGEST:
                continue
            if skeleton(molecule) in self.banned_skeletons:
                continue
            try:
                whole = parse_smiles(Chem.MolToSmiles(molecule))
                atoms = embed(whole, seed=int(rng.integers(2**31)), attempts=3)
            except InputError:
                continue
            if self.allows(atoms):
                return Start(atoms, group_of(molecule), kind)
        return None

    def draw_many(self, make: Maker, kind: str, n: int, rng: np.random.Generator) -> list[Start]:
        """Up to `n` of `draw`. It ends at the first failure, as for a peptide without nitrogen."""
        starts: list[Start] = []
        while len(starts) < n and (start := self.draw(make, kind, rng)):
            starts.append(start)
        return starts

    def anything(self, rng: np.random.Generator) -> Chem.Mol | None:
        """Mostly a piece with atoms or bonds swapped; sometimes a whole molecule or a solvent."""
        if rng.random() < 0.05:
            return _any_of(BASICS, rng)
        if rng.random() < 0.82:
            return self._piece((2, 15), (0, 0, 1, 2, 3), rng)
        return _any_of(self.smiles, rng)

    def fragment(self, rng: np.random.Generator) -> Chem.Mol | None:
        """A piece large enough to hold a rotor with what is conjugated to it."""
        return _sometimes_ionised(self._piece((4, 14), (0, 0, 0, 1, 2), rng), rng)

    def whole(self, rng: np.random.Generator) -> Chem.Mol | None:
        """A molecule of the list, or a large piece of one."""
        return _sometimes_ionised(self._piece((14, LARGEST), (0, 0, 1), rng), rng)

    def _piece(
        self, sizes: tuple[int, int], swaps: Sequence[int], rng: np.random.Generator
    ) -> Chem.Mol | None:
        molecule = _any_of(self.smiles, rng)
        molecule = molecule and piece(molecule, int(rng.integers(*sizes)), rng)
        for _ in range(rng.choice(swaps)):
            molecule = molecule and (mutant(molecule, rng) or molecule)
        return molecule


def short_peptide(rng: np.random.Generator) -> Chem.Mol | None:
    """One to three residues, capped or not."""
    return _sometimes_ionised(peptide(int(rng.integers(1, 4)), rng), rng)


def odd_ring(rng: np.random.Generator) -> Chem.Mol | None:
    """One of `ODD_RINGS`, with substituents and swapped atoms."""
    molecule = _any_of(ODD_RINGS, rng)
    for change in (substituted, substituted, mutant):
        if molecule is not None and rng.random() < 0.5:
            molecule = change(molecule, rng) or molecule
    return molecule


def heteroarene(rng: np.random.Generator) -> Chem.Mol | None:
    """One of `ARENES`, with up to three ring nitrogens and up to three substituents."""
    first, *rest = str(rng.choice(ARENES)).split("X")
    smiles = first + "".join(rng.choice(["o", "s", "[nH]", "n(C)"]) + part for part in rest)
    molecule = Chem.MolFromSmiles(smiles)
    changes = [aza] * rng.integers(4) + [partial(substituted, groups=ON_ARENES)] * rng.integers(4)
    for change in changes:
        molecule = molecule and (change(molecule, rng) or molecule)
    return molecule


def formulas(atoms: Atoms) -> tuple[str, ...]:
    """The sorted formulas of the separate molecules in a structure."""
    fragments = Graph.from_atoms(atoms).fragments
    return tuple(sorted(atoms[fragment].get_chemical_formula() for fragment in fragments))


def _any_of(smiles: Sequence[str], rng: np.random.Generator) -> Chem.Mol | None:
    return Chem.MolFromSmiles(smiles[int(rng.integers(len(smiles)))])


def _sometimes_ionised(molecule: Chem.Mol | None, rng: np.random.Generator) -> Chem.Mol | None:
    if molecule is None or rng.random() > 0.3:
        return molecule
    return ionised(molecule, rng) or molecule
