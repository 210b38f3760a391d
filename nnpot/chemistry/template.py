"""Bond orders and formal charges, carried between RDKit's molecules and bond graphs."""

from __future__ import annotations

import numpy as np
from rdkit import Chem, rdBase

from nnpot.chemistry.graph import Graph
from nnpot.chemistry.lewis import Lewis


def apply_template(graph: Graph, template: Chem.Mol) -> tuple[np.ndarray, Lewis]:
    """Which atoms belong to a molecule of `template`, and the orders and charges that it gives.

    The template's hydrogens are atoms. Other molecules get single bonds and no charges.
    """
    known = {}
    for molecule in Chem.GetMolFrags(template, asMols=True):
        Chem.Kekulize(molecule, clearAromaticFlags=True)
        skeleton, by_rank = _canonical(Graph.from_rdkit(molecule))
        known[skeleton] = molecule, by_rank
    sizes = {molecule.GetNumAtoms() for molecule, _ in known.values()}
    covered = np.zeros(len(graph.numbers), dtype=bool)
    charges, orders = np.zeros(len(covered), dtype=int), {}
    for fragment, own in zip(graph.fragments, graph.molecules(), strict=True):
        if len(fragment) in sizes and (found := _canonical(own))[0] in known:
            molecule, by_rank = known[found[0]]
            place = fragment[found[1]][np.argsort(by_rank)]
            covered[place] = True
            charges[place] = [atom.GetFormalCharge() for atom in molecule.GetAtoms()]
            for bond in molecule.GetBonds():
                ends = frozenset(place[[bond.GetBeginAtomIdx(), bond.GetEndAtomIdx()]].tolist())
                orders[ends] = int(bond.GetBondTypeAsDouble())
    by_bond = [orders.get(frozenset(ends), 1) for ends in graph.bonds.tolist()]
    return covered, Lewis(np.array(by_bond, dtype=int), charges, 0.0)


def to_molecule(graph: Graph, lewis: Lewis | None, positions: np.ndarray | None = None) -> Chem.Mol:
    """The graph with its bond orders, if they are known, and the stereochemistry of `positions`."""
    molecule = graph.to_rdkit()
    if lewis is None:
        return molecule
    for bond, order in zip(molecule.GetBonds(), lewis.orders.tolist(), strict=True):
        bond.SetBondType(Chem.BondType.values[order])
    for atom, formal in zip(molecule.GetAtoms(), lewis.charges.tolist(), strict=True):
        atom.SetFormalCharge(formal)
    with rdBase.BlockLogs():
        Chem.SanitizeMol(molecule, Chem.SANITIZE_ALL ^ Chem.SANITIZE_PROPERTIES, catchErrors=True)
    if positions is not None:
        conformer = Chem.Conformer(len(positions))
        conformer.SetPositions(np.array(positions, dtype=float))
        molecule.AddConformer(conformer)
        Chem.AssignStereochemistryFrom3D(molecule)
    return molecule


def matching_atoms(molecule: Chem.Mol, query: Chem.Mol) -> set[int]:
    """The atoms in any match of a SMARTS query, whether or not that counts hydrogens as atoms."""
    heavy = [atom.GetIdx() for atom in molecule.GetAtoms() if atom.GetAtomicNum() > 1]
    with rdBase.BlockLogs():
        bare = Chem.RemoveAllHs(molecule, sanitize=False)
    bare.UpdatePropertyCache(strict=False)
    Chem.GetSymmSSSR(bare)
    found = {heavy[atom] for match in bare.GetSubstructMatches(query) for atom in match}
    return found or {atom for match in molecule.GetSubstructMatches(query) for atom in match}


def plain_smiles(molecule: Chem.Mol) -> str:
    """Canonical SMILES without explicit hydrogens."""
    with rdBase.BlockLogs():
        bare = Chem.RemoveHs(molecule, sanitize=False)
        again = Chem.MolFromSmiles(Chem.MolToSmiles(molecule))
    return Chem.MolToSmiles(again or bare)


def _canonical(graph: Graph) -> tuple[str, np.ndarray]:
    """A text that is the same for the same bonds, and the atoms in the order that it implies."""
    molecule = graph.to_rdkit()
    text = Chem.MolToSmiles(molecule)
    return text, np.array(molecule.GetPropsAsDict(True, True)["_smilesAtomOutputOrder"])
