"""Relax the acetate ion in ASE, and ask which atoms its energy comes from."""

from ase.build import molecule
from ase.optimize import LBFGS

import nnpot
from nnpot_ase import NNPotCalculator

atoms = molecule("CH3COOH")
del atoms[3]
atoms.info["charge"] = -1
atoms.calc = NNPotCalculator()
LBFGS(atoms, logfile=None).run(fmax=0.01)

print(f"Energy: {atoms.get_potential_energy():.3f} ± {atoms.calc.results['energy_std']:.3f} eV")
why = nnpot.explain(atoms)
for symbol, charge, relevance in zip(atoms.symbols, atoms.get_charges(), why.atoms, strict=True):
    print(f"{symbol}  charge {charge:+.2f} e  relevance {relevance:+.2f} eV")
