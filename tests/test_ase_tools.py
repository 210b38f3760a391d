"""ASE's own algorithms, unchanged, on the calculator."""

import gc
import tracemalloc

import numpy as np
import pytest
from ase import units
from ase.build import molecule as g2_molecule
from ase.filters import FrechetCellFilter
from ase.md.bussi import Bussi
from ase.md.langevin import Langevin
from ase.md.nose_hoover_chain import IsotropicMTKNPT, NoseHooverChainNVT
from ase.md.verlet import VelocityVerlet
from ase.mep import NEB
from ase.optimize import BFGS, FIRE, LBFGS, BFGSLineSearch
from ase.vibrations import Vibrations

from nnpot_ase import NNPotCalculator
from samples import assert_close, molecule, water_cell

pytestmark = pytest.mark.usefixtures("engine")


def relaxed(atoms, optimiser=LBFGS, fmax=0.003):
    atoms.calc = NNPotCalculator()
    assert optimiser(atoms, logfile=None).run(fmax, steps=500)
    return atoms


def warmed(atoms):
    atoms.calc = NNPotCalculator()
    noise = np.random.default_rng(0).standard_normal(atoms.positions.shape)
    atoms.set_momenta(noise * np.sqrt(300 * units.kB * atoms.get_masses())[:, None])
    return atoms


def test_the_optimisers_find_one_minimum():
    optimisers = (BFGS, LBFGS, FIRE, BFGSLineSearch)
    energies = [relaxed(molecule("CO"), kind, 0.01).get_potential_energy() for kind in optimisers]
    assert np.ptp(energies) < 1e-3


def test_the_vibrations_of_water(tmp_path):
    vibrations = Vibrations(relaxed(molecule("O")), name=str(tmp_path / "water"))
    vibrations.run()
    wavenumbers = np.abs(vibrations.get_frequencies())
    # The harmonic ones, from experiment.
    assert_close(wavenumbers[-3:], [1649, 3832, 3943], 100)
    assert wavenumbers[:6].max() < 80


def test_a_band_finds_the_barrier_of_ethane():
    start, images = relaxed(g2_molecule("C2H6")), []
    for angle in np.linspace(0, 120, 6):
        images.append(start.copy())
        images[-1].rotate_dihedral(2, 0, 1, 5, angle, indices=[5, 6, 7])
        images[-1].calc = NNPotCalculator()
    assert FIRE(NEB(images, climb=True, method="improvedtangent"), logfile=None).run(0.02, 300)
    eclipsed = start.copy()
    eclipsed.rotate_dihedral(2, 0, 1, 5, 60, indices=[5, 6, 7])
    # Symmetry keeps it on the saddle.
    saddle = relaxed(eclipsed, fmax=0.01).get_potential_energy()
    assert saddle - start.get_potential_energy() > 0.05
    assert_close(max(image.get_potential_energy() for image in images), saddle, 2e-3)


def test_a_cell_filter_removes_the_stress():
    crystal = g2_molecule("CO2")
    crystal.cell, crystal.pbc = (3.6, 3.7, 5.6), True
    crystal.calc = NNPotCalculator()
    before = np.abs(crystal.get_stress()).max()
    assert LBFGS(FrechetCellFilter(crystal), logfile=None).run(0.003, steps=300)
    assert np.abs(crystal.get_stress()).max() < before / 10


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        (Langevin, {"friction": 1.0, "fixcm": False, "rng": np.random.default_rng(0)}),
        (Bussi, {"taut": 5 * units.fs, "rng": np.random.default_rng(0)}),
        (NoseHooverChainNVT, {"tdamp": 10 * units.fs}),
    ],
)
def test_thermostats(kind, options):
    atoms, temperatures = warmed(molecule("CCCC")), []
    dynamics = kind(atoms, units.fs, temperature_K=500, **options)
    dynamics.attach(lambda: temperatures.append(atoms.get_temperature()))
    dynamics.run(500)
    assert_close(np.mean(temperatures[100:]), 500, 60)


def test_a_barostat_conserves_its_own_energy():
    """Pitfall 10: it does so only if the stress is the energy's slope."""
    atoms, totals = warmed(water_cell()), []
    options = {"temperature_K": 300, "pressure_au": units.GPa, "tdamp": 5.0, "pdamp": 10.0}
    dynamics = IsotropicMTKNPT(atoms, 0.25 * units.fs, **options)
    dynamics.attach(lambda: totals.append(dynamics.get_conserved_energy()))
    dynamics.run(80)
    assert np.ptp(totals) < 0.02
    assert abs(atoms.get_volume() / water_cell().get_volume() - 1) > 0.01


def test_steps_keep_no_objects():
    """Pitfall 26. benchmarks/long_run.py measures the time and memory of 100,000 steps."""
    dynamics = VelocityVerlet(warmed(molecule("CO")), 0.5 * units.fs)
    dynamics.run(50)
    tracemalloc.start()
    sizes = []
    for _ in range(2):
        dynamics.run(500)
        gc.collect()
        sizes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert sizes[1] - sizes[0] < 500 * 8
    assert all(
        isinstance(value, float | np.ndarray) for value in dynamics.atoms.calc.results.values()
    )
