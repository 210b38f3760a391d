"""Multicentre indices of four-, seven- and eight-membered rings from PySCF, as .jsonl.

The method is that of tests/data/ring_mci.jsonl: B3LYP/6-31G* in intrinsic atomic orbitals, here at
the bundled model's minima. Benzene comes first, to show that the scales agree. It needs `pyscf`.
"""

import argparse
import json
from pathlib import Path

import numpy as np
from pyscf import dft, gto, lo

import nnpot
from nnpot.training.readouts.multicentre import multicentre_index

SMILES = """
c1ccccc1 C1CCC1 C1=CCC1 C1=CC=C1 O=C1CCN1 O=C1C=CC1=O C1=Cc2ccccc21 Oc1c(O)c(=O)c1=O C=C1C=CC1=C
C1CCCCCC1 C1=CC=CCC=C1 O=C1C=CC=CC=C1 [cH+]1cccccc1 C=C1C=CC=CC=C1 C1=CC=COC=C1 c1ccc2cccc2cc1
[NH2+]=C1C=CC=CC=C1 C1=CC=CC=CC=C1 C1=CCCC=CCC1 C1=CC=CCCC=C1 [cH-]1cc[cH-]cccc1 C1=CC=NC=CC=C1
""".split()


def reference(smiles):
    result = nnpot.analyze(smiles, probes=[])
    atoms, charge = result.structure, result.structure.info["charge"]
    geometry = list(zip(atoms.symbols, atoms.positions, strict=True))
    molecule = gto.M(atom=geometry, basis="6-31g*", charge=charge, verbose=0)
    field = dft.RKS(molecule, xc="b3lyp").density_fit()
    field.grids.level, field.conv_tol = 1, 1e-6
    occupied, overlap = field.run().mo_coeff[:, field.mo_occ > 0], molecule.intor("int1e_ovlp")
    orbitals = lo.vec_lowdin(lo.iao.iao(molecule, occupied), overlap).T @ overlap @ occupied
    owners = np.array([label[0] for label in lo.iao.reference_mol(molecule).ao_labels(fmt=False)])
    rings = [ring for ring in result.graph.rings if len(ring) not in (5, 6) or smiles == SMILES[0]]
    return {
        "smiles": smiles,
        "charge": charge,
        "numbers": atoms.numbers.tolist(),
        "positions": atoms.positions.round(4).tolist(),
        "rings": rings,
        "mci": [round(multicentre_index(orbitals @ orbitals.T, owners, ring), 5) for ring in rings],
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    out = parser.parse_args().out
    out.write_text("".join(json.dumps(reference(smiles)) + "\n" for smiles in SMILES))
