"""From SMILES to three-dimensional structures."""

from __future__ import annotations

import numpy as np
from ase import Atoms
from rdkit import Chem, rdBase
from rdkit.Chem import rdDistGeom, rdForceFieldHelpers

from nnpot.errors import InputError

FRAGMENT_GAP = 3.0
"""Å between the molecules of a salt or mixture when they are first placed."""


def parse_smiles(smiles: str) -> Chem.Mol:
    """The heavy atoms in the order written, and then the hydrogens."""
    options = Chem.SmilesParserParams()
    options.removeHs = False
    options.sanitize = False
    # Otherwise "CO 2.xyz" would be methanol, named "2.xyz".
    options.parseName = False
    with rdBase.BlockLogs():
        molecule = Chem.MolFromSmiles(smiles.strip(), options)
        if molecule is None or molecule.GetNumAtoms() == 0:
            raise InputError(
                f"{smiles!r} is neither an existing file nor valid SMILES. "
                "Check the path, or the brackets, ring numbers and element symbols."
            )
        try:
            Chem.SanitizeMol(molecule)
        except Chem.MolSanitizeException as error:
            raise InputError(
                f"The SMILES {smiles!r} is not a valid molecule: {str(error).strip()}. "
                "Check its charges and hydrogens (a pyrrole nitrogen is written [nH])."
            ) from None
    Chem.AssignStereochemistry(molecule, cleanIt=True, force=True)
    whole = Chem.AddHs(molecule)
    is_hydrogen = [atom.GetAtomicNum() == 1 for atom in whole.GetAtoms()]
    return Chem.RenumberAtoms(whole, np.argsort(is_hydrogen, kind="stable").tolist())


def embed(molecule: Chem.Mol, *, seed: int = 0, attempts: int = 20) -> Atoms:
    """Give a molecule with explicit hydrogens one conformer, tidied by MMFF where that applies."""
    members: list[tuple[int, ...]] = []
    fragments = Chem.GetMolFrags(molecule, asMols=True, fragsMolAtomMapping=members)
    positions = np.zeros((molecule.GetNumAtoms(), 3))
    edge = 0.0
    for fragment, indices in zip(fragments, members, strict=True):
        placed = _conformer(fragment, seed, attempts)
        placed -= placed[placed[:, 0].argmin()] - [edge, 0.0, 0.0]
        positions[list(indices)] = placed
        edge = placed[:, 0].max() + FRAGMENT_GAP
    numbers = [atom.GetAtomicNum() for atom in molecule.GetAtoms()]
    charge = Chem.GetFormalCharge(molecule)
    return Atoms(numbers, positions - positions.mean(axis=0), info={"charge": charge})


def _conformer(molecule: Chem.Mol, seed: int, attempts: int) -> np.ndarray:
    options = rdDistGeom.ETKDGv3()
    # RDKit's generator degenerates at seed 0.
    options.randomSeed = seed % (2**31 - 2) + 1
    options.maxIterations = attempts
    with rdBase.BlockLogs():
        for random_start in (False, True):
            options.useRandomCoords = random_start
            if rdDistGeom.EmbedMolecule(molecule, options) == 0:
                break
        else:
            raise InputError(
                f"No 3D structure was found for {Chem.MolToSmiles(Chem.RemoveHs(molecule))!r}. "
                "Check its stereochemistry, or give a structure file instead."
            )
        positions = molecule.GetConformer().GetPositions()
        tidied = Chem.Mol(molecule)
        if rdForceFieldHelpers.MMFFOptimizeMolecule(tidied, maxIters=100) >= 0:
            positions = tidied.GetConformer().GetPositions()
    return positions
