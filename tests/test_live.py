"""The reporter and the observer, against the analysis of the saved frames."""

import mdtraj
import numpy as np
import openmm
import pandas as pd
import pytest
from ase.md.verlet import VelocityVerlet
from ase.optimize import LBFGS
from openmm import app

import nnpot
from mm import solute_of, whole_peptide
from nnpot_ase import AnalysisObserver, NNPotCalculator
from nnpot_openmm import AnalysisReporter, create_mixed_system
from samples import PEPTIDE, assert_close, molecule
from toys import argon

pytestmark = pytest.mark.usefixtures("engine")


def assert_like_afterwards(table, result):
    shared = [name for name in result.frames if name in table and name != "unfamiliar"]
    assert any(name.startswith("ring") for name in shared)
    assert_close(table[shared], result.frames[shared], 2e-4)
    relevance = table[[f"relevance {atom}" for atom in result.atoms.atom]]
    assert_close(relevance, result.relevance[result.atoms.atom.tolist()], 2e-4)


def test_the_observer(tmp_path):
    atoms, frames = molecule("Cc1cc[nH+]cc1"), []
    atoms.calc = NNPotCalculator()
    dynamics = VelocityVerlet(atoms, 0.05)
    kept, written = AnalysisObserver(dynamics), AnalysisObserver(dynamics, tmp_path / "live.csv")
    for observer in (kept, written, lambda: frames.append(atoms.copy())):
        dynamics.attach(observer, interval=5)
    dynamics.run(20)
    assert kept.table.step.tolist() == [0, 5, 10, 15, 20]
    assert_close(kept.table.time_ps.iloc[-1], 0.01018, 1e-5)
    pd.testing.assert_frame_equal(kept.table, written.table, check_dtype=False)
    assert_like_afterwards(kept.table, nnpot.analyze(frames, probes=[]))


def test_the_reporter_on_a_part_of_a_solvated_peptide(tmp_path):
    pdb, field = whole_peptide()
    classical = field.createSystem(pdb.topology, app.PME, nonbondedCutoff=0.8)
    solute = [atom.index for atom in solute_of(pdb.topology)]
    system = create_mixed_system(pdb.topology, classical, solute, bridge="python")
    simulation = app.Simulation(pdb.topology, system, openmm.VerletIntegrator(0.001))
    simulation.context.setPositions(pdb.positions)
    reporter = AnalysisReporter(None, 4, select="resname TYR")
    simulation.reporters += [reporter, app.DCDReporter(str(tmp_path / "a.dcd"), 4)]
    simulation.step(12)
    frames = mdtraj.load(tmp_path / "a.dcd", top=PEPTIDE["top"])
    assert_close(reporter.table.time_ps, [0.004, 0.008, 0.012], 1e-9)
    assert_like_afterwards(reporter.table, nnpot.analyze(frames, select="resname TYR", probes=[]))


def test_a_file_is_never_replaced_and_is_continued_on_request(tmp_path):
    def observed(smiles, **options):
        atoms = molecule(smiles)
        atoms.calc = NNPotCalculator()
        observer = AnalysisObserver(LBFGS(atoms, logfile=None), tmp_path / "live.csv", **options)
        observer()
        return observer.table

    assert np.isnan(observed("O").time_ps[0])
    with pytest.raises(nnpot.InputError, match="append=True"):
        observed("O")
    with pytest.raises(nnpot.InputError, match="other columns"):
        observed("N", append=True)
    assert len(observed("O", append=True)) == 2


def test_another_model_has_no_layers_to_read():
    atoms = molecule("O")
    atoms.calc = argon()
    with pytest.raises(nnpot.InputError, match="nnpot's own layers"):
        AnalysisObserver(VelocityVerlet(atoms, 0.1))
