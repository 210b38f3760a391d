"""The conformers and tautomers of a molecule whose hydrogens are atoms, as RDKit proposes them."""

from __future__ import annotations

import numpy as np
from rdkit import Chem, rdBase
from rdkit.Chem import rdDistGeom, rdForceFieldHelpers, rdMolDescriptors
from rdkit.Chem.MolStandardize import rdMolStandardize

from nnpot.chemistry.smiles import embed

MOST_CONFORMERS, MOST_TAUTOMERS = 6, 12
ATOMS_EMBEDDED = 2000
"""Over all trial conformers of one molecule."""
SAME_CONFORMER = 0.02
"""kcal/mol."""


def conformers(molecule: Chem.Mol) -> list[np.ndarray]:
    """[atoms, 3] each: the distinct conformers that MMFF puts lowest. A mixture has one."""
    if len(Chem.GetMolFrags(molecule)) > 1:
        return [embed(molecule).positions]
    molecule, options = Chem.Mol(molecule), rdDistGeom.ETKDGv3()
    options.randomSeed, options.maxIterations = 1, 20
    rotors = molecule.GetSubstructMatches(Chem.MolFromSmarts("[!D1]-&!@[!D1;!$([CH3])]"))
    n_trials = 2 + 6 * (len(rotors) + rdMolDescriptors.CalcNumAliphaticRings(molecule))
    n_trials = min(n_trials, 40, max(2, ATOMS_EMBEDDED // molecule.GetNumAtoms()))
    with rdBase.BlockLogs():
        if not rdDistGeom.EmbedMultipleConfs(molecule, n_trials, options):
            return []
        status, energies = np.array(rdForceFieldHelpers.MMFFOptimizeMoleculeConfs(molecule)).T
    order = np.argsort(energies, kind="stable")
    if (status >= 0).all():
        order = order[np.diff(energies[order], prepend=-np.inf) > SAME_CONFORMER]
    found = molecule.GetConformers()
    return [found[int(index)].GetPositions() for index in order[:MOST_CONFORMERS]]


def tautomers(molecule: Chem.Mol) -> list[Chem.Mol]:
    """The likeliest other tautomers by RDKit's score, with the same element at every index."""
    enumerator = rdMolStandardize.TautomerEnumerator()
    enumerator.SetMaxTautomers(200)
    # Otherwise an amino acid would lose its stereocentre, because its enol has none.
    enumerator.SetRemoveSp3Stereo(False)
    enumerator.SetRemoveBondStereo(False)
    is_hydrogen = [atom.GetAtomicNum() == 1 for atom in molecule.GetAtoms()]
    slots = np.argsort(np.argsort(is_hydrogen, kind="stable")).tolist()
    with rdBase.BlockLogs():
        bare = Chem.RemoveAllHs(molecule)
        bare.RemoveAllConformers()
        own = Chem.MolToSmiles(bare, isomericSmiles=False)
        # The enumerator moves no proton between the ends of a zwitterion.
        seeds = [bare, rdMolStandardize.Uncharger().uncharge(bare)]
        seeds = [seed for seed in seeds if Chem.GetFormalCharge(seed) == Chem.GetFormalCharge(bare)]
        found = [form for seed in seeds[::-1] for form in enumerator.Enumerate(seed)]
    distinct = {Chem.MolToSmiles(form, isomericSmiles=False): form for form in found}
    distinct.pop(own, None)
    forms = sorted(distinct.values(), key=enumerator.ScoreTautomer, reverse=True)
    return [Chem.RenumberAtoms(Chem.AddHs(form), slots) for form in forms[: MOST_TAUTOMERS - 1]]
