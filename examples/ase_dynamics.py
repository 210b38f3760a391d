"""Langevin dynamics of pyridine in ASE, with its ring scored as it runs."""

from ase import units
from ase.build import molecule
from ase.md.langevin import Langevin

from nnpot_ase import AnalysisObserver, NNPotCalculator

atoms = molecule("C5H5N")
atoms.calc = NNPotCalculator()
dynamics = Langevin(atoms, 1 * units.fs, temperature_K=300, friction=0.05 / units.fs, fixcm=False)
observer = AnalysisObserver(dynamics)
dynamics.attach(observer, interval=50)
dynamics.run(300)

print(observer.table[["time_ps", "ring 0 1 2 3 4 5", "relevance 0", "force_std"]])
