"""Widening a list of molecules: their small pieces, and copies with atoms or bonds swapped.

Small molecules give the most energies for each labelled atom, and screening libraries hold few of
them, or of the rarer heterocycles.
"""

from __future__ import annotations

import zlib
from collections.abc import Sequence

import numpy as np
from rdkit import Chem, rdBase
from rdkit.Chem import rdChemReactions

# The elements that can stand in for an atom with this many bonds to heavy atoms; repeats weight.
SUBSTITUTES = {
    1: (6, 6, 7, 7, 8, 8, 9, 9, 16, 17, 17, 35, 53),
    2: (6, 6, 7, 7, 7, 7, 8, 8, 8, 16, 16, 15),
    3: (6, 6, 7, 7, 7, 7, 7, 15),
}
GROUPS = "C N O F Cl C#N C=O OC C(=O)O c1ccccc1".split()
ON_ARENES = (
    GROUPS
    + """
C N Cl Br I OC N(C)C NC(C)=O C(F)(F)F [N+](=O)[O-] C(=O)OC C(N)=O C(C)=O SC S(C)(=O)=O S(N)(=O)=O
C=C C#C CO OC(C)=O C1CC1 c1ccccn1
""".split()
)
# What takes up or gives off a proton in water, or nearly does; the first atom carries the charge.
IONISABLE = (
    (1, "[NX3;+0;!$(N[!#6;!#1]);!$(N[#6;!X4])]"),
    (1, "[NX2;+0;$(N=C)]"),
    (1, "[nX2;+0]"),
    (-1, "[OH;$(O[C,S,P]=O),$(Oa),$(O[#7]),$(OC=C)]"),
    (-1, "[SH]"),
    (-1, "[NX3;!H0;+0;$(NS(=O)=O),$(N(C=O)C=O)]"),
    (-1, "[nH;+0]"),
)
AMINO_ACIDS = "GGAAASSCDEFHIKLMNPPQRTVWY"


def skeleton(molecule: Chem.Mol) -> str:
    """The first block of the InChIKey, which ignores stereochemistry, protons and tautomers."""
    with rdBase.BlockLogs():
        return Chem.MolToInchiKey(molecule)[:14]


def group_of(molecule: Chem.Mol) -> int:
    """The `Dataset.group` of every structure that is made from this molecule."""
    return zlib.crc32(skeleton(molecule).encode())


def piece(molecule: Chem.Mol, n_heavy: int, rng: np.random.Generator) -> Chem.Mol | None:
    """A connected piece of about `n_heavy` atoms, capped with hydrogens.

    Aromatic rings, multiple bonds and charged groups are never cut.
    """
    chosen: set[int] = set()
    frontier = [int(rng.integers(molecule.GetNumAtoms()))]
    while frontier and len(chosen) < n_heavy:
        unit = [frontier.pop(rng.integers(len(frontier)))]
        while unit:
            atom = molecule.GetAtomWithIdx(unit.pop())
            if atom.GetIdx() in chosen:
                continue
            chosen.add(atom.GetIdx())
            for bond in atom.GetBonds():
                other = bond.GetOtherAtom(atom)
                ylide = atom.GetFormalCharge() * other.GetFormalCharge() < 0
                cuttable = bond.GetBondType() == Chem.BondType.SINGLE and not ylide
                (frontier if cuttable else unit).append(other.GetIdx())
    edited = Chem.RWMol(molecule)
    for index in chosen:
        atom = edited.GetAtomWithIdx(index)
        lost = sum(other.GetIdx() not in chosen for other in atom.GetNeighbors())
        atom.SetNumExplicitHs(atom.GetTotalNumHs() + lost)
        atom.SetNoImplicit(True)
    for index in sorted(set(range(molecule.GetNumAtoms())) - chosen, reverse=True):
        edited.RemoveAtom(index)
    return _checked(edited)


def mutant(molecule: Chem.Mol, rng: np.random.Generator) -> Chem.Mol | None:
    """The molecule with one element swapped, one bond order changed or one ring closed."""
    edited = Chem.RWMol(molecule)
    Chem.Kekulize(edited, clearAromaticFlags=True)
    atom = edited.GetAtomWithIdx(int(rng.integers(edited.GetNumAtoms())))
    touched = [atom]
    choice = rng.random()
    if choice < 0.65:
        atom.SetAtomicNum(int(rng.choice(SUBSTITUTES.get(atom.GetDegree(), (6,)))))
    elif choice < 0.9 and atom.GetDegree():
        bond = atom.GetBonds()[int(rng.integers(atom.GetDegree()))]
        order = int(bond.GetBondTypeAsDouble())
        order = 2 if order != 2 else int(rng.choice([1, 1, 3]))
        bond.SetBondType(Chem.BondType.values[order])
        touched.append(bond.GetOtherAtom(atom))
    else:
        steps = Chem.GetDistanceMatrix(molecule)[atom.GetIdx()]
        partners = np.flatnonzero((steps >= 2) & (steps <= 7))
        if not len(partners):
            return None
        touched.append(edited.GetAtomWithIdx(int(rng.choice(partners))))
        if any(end.IsInRing() for end in touched):
            return None
        edited.AddBond(atom.GetIdx(), touched[1].GetIdx(), Chem.BondType.SINGLE)
    for end in touched:
        valence = sum(bond.GetBondTypeAsDouble() for bond in end.GetBonds())
        if valence > Chem.GetPeriodicTable().GetDefaultValence(end.GetAtomicNum()):
            return None
        end.SetNumExplicitHs(0)
        end.SetNoImplicit(False)
    return _checked(edited)


def aza(molecule: Chem.Mol, rng: np.random.Generator) -> Chem.Mol | None:
    """The molecule with one aromatic CH turned into a nitrogen."""
    places = molecule.GetSubstructMatches(Chem.MolFromSmarts("[cH]"))
    if not places:
        return None
    edited = Chem.RWMol(molecule)
    edited.GetAtomWithIdx(places[rng.integers(len(places))][0]).SetAtomicNum(7)
    return _checked(edited)


def substituted(
    molecule: Chem.Mol, rng: np.random.Generator, groups: Sequence[str] = GROUPS
) -> Chem.Mol | None:
    """The molecule with one hydrogen replaced by one of `groups`, bound by its first atom."""
    holders = [atom.GetIdx() for atom in molecule.GetAtoms() if atom.GetTotalNumHs()]
    if not holders:
        return None
    edited = Chem.RWMol(Chem.CombineMols(molecule, Chem.MolFromSmiles(rng.choice(groups))))
    holder = edited.GetAtomWithIdx(int(rng.choice(holders)))
    holder.SetNumExplicitHs(max(holder.GetNumExplicitHs() - 1, 0))
    edited.AddBond(holder.GetIdx(), molecule.GetNumAtoms(), Chem.BondType.SINGLE)
    return _checked(edited)


def ionised(molecule: Chem.Mol, rng: np.random.Generator) -> Chem.Mol | None:
    """The molecule with one base protonated or one acid deprotonated."""
    sites = [
        (sign, match[0])
        for sign, pattern in IONISABLE
        for match in molecule.GetSubstructMatches(Chem.MolFromSmarts(pattern))
    ]
    if not sites:
        return None
    sign, index = sites[rng.integers(len(sites))]
    edited = Chem.RWMol(molecule)
    atom = edited.GetAtomWithIdx(index)
    atom.SetNumExplicitHs(atom.GetTotalNumHs() + sign)
    atom.SetNoImplicit(True)
    atom.SetFormalCharge(sign)
    return _checked(edited)


def peptide(n_residues: int, rng: np.random.Generator) -> Chem.Mol:
    """A random peptide, most often with acetyl and methylamide caps."""
    molecule = Chem.MolFromSequence("".join(rng.choice(list(AMINO_ACIDS), n_residues)))
    caps = ("[N;!H0;$(NCC=O);!$(NC=O):1]>>[N:1]C(C)=O", "[C;$(CCN):1](=O)[OH]>>[C:1](=O)NC")
    for cap in caps:
        if rng.random() < 0.75:
            molecule = rdChemReactions.ReactionFromSmarts(cap).RunReactants([molecule])[0][0]
            Chem.SanitizeMol(molecule)
    return molecule


def _checked(edited: Chem.RWMol) -> Chem.Mol | None:
    """The edit as a closed-shell molecule, or None if it is not one."""
    Chem.RemoveStereochemistry(edited)
    with rdBase.BlockLogs():
        if Chem.SanitizeMol(edited, catchErrors=True):
            return None
        molecule = Chem.MolFromSmiles(Chem.MolToSmiles(edited))
    if molecule is None or any(atom.GetNumRadicalElectrons() for atom in molecule.GetAtoms()):
        return None
    return molecule
