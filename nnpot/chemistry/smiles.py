"""From SMILES to three-dimensional structures."""

from __future__ import annotations

import re

import numpy as np
from ase import Atoms
from rdkit import Chem, rdBase
from rdkit.Chem import rdDistGeom, rdForceFieldHelpers

from nnpot.errors import InputError

FRAGMENT_GAP = 3.0
"""Å between the molecules of a salt or mixture when they are first placed."""
MAX_BUILT_ATOMS = 500
"""With hydrogens. Building a conformer takes minutes beyond it."""
MAX_SMILES_LENGTH = 20_000
"""Characters. It serves as the template of a protein."""


def is_well_formed(smiles: str) -> bool:
    """Whether the text has the syntax of SMILES, whatever its valences."""
    return _as_written(smiles) is not None


def parse_smiles(smiles: str) -> Chem.Mol:
    """The heavy atoms in the order written, and then the hydrogens."""
    if len(smiles) > MAX_SMILES_LENGTH:
        raise InputError(
            f"The SMILES has {len(smiles):,} characters, and the limit is {MAX_SMILES_LENGTH:,}. "
            "Give a 3D structure file instead."
        )
    if (molecule := _as_written(smiles)) is None:
        raise InputError(
            f"{smiles!r} is neither an existing file nor valid SMILES. "
            "Check the path, or the brackets, ring numbers and element symbols."
        )
    with rdBase.BlockLogs():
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
    if molecule.GetNumAtoms() > MAX_BUILT_ATOMS:
        raise InputError(
            f"The molecule has {molecule.GetNumAtoms():,} atoms, and for building one the limit "
            f"is {MAX_BUILT_ATOMS}. Give a 3D structure file instead."
        )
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


def _as_written(smiles: str) -> Chem.Mol | None:
    # RDKit would drop accents at either end and all after a line break, and read the rest.
    # It would also take the ~ of SMARTS for a bond.
    if len(smiles) > MAX_SMILES_LENGTH or not re.fullmatch(r"\s*[!-}]+\s*", smiles):
        return None
    options = Chem.SmilesParserParams()
    options.removeHs = False
    options.sanitize = False
    # Otherwise "CO 2.xyz" would be methanol, named "2.xyz".
    options.parseName = False
    with rdBase.BlockLogs():
        molecule = Chem.MolFromSmiles(smiles.strip(), options)
    return molecule if molecule is not None and molecule.GetNumAtoms() else None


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
