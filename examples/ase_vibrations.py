"""The harmonic frequencies of formaldehyde, by ASE's finite differences."""

import tempfile

from ase.build import molecule
from ase.optimize import LBFGS
from ase.vibrations import Vibrations

from nnpot_ase import NNPotCalculator

atoms = molecule("H2CO")
atoms.calc = NNPotCalculator()
LBFGS(atoms, logfile=None).run(fmax=0.001)

with tempfile.TemporaryDirectory() as folder:
    vibrations = Vibrations(atoms, name=folder)
    vibrations.run()
    for wavenumber in vibrations.get_frequencies()[6:]:
        print(f"{wavenumber.real:6.0f} /cm")
