"""`nnpot.relax` and `nnpot.replicas`."""

import tracemalloc

import ase.io
import numpy as np
import pytest
import torch
from ase import Atoms
from ase.constraints import FixAtoms

import nnpot
from nnpot.analysis import many
from nnpot.dynamics import relax as descent
from nnpot.dynamics.inverse import DenseInverse, suits_dense
from nnpot.dynamics.stiffness import Stiffness
from nnpot.runtime.batch import Batch
from nnpot.runtime.engine import Engine
from samples import assert_close, bond_fixed, exact, molecule, water_cell
from toys import Springs


def test_every_kind_of_input_comes_back_in_order_with_the_calculators_energy(tmp_path, monkeypatch):
    monkeypatch.setattr(many, "ATOMS_PER_GROUP", 12)
    (tmp_path / "list.smi").write_text("CO methanol\n[OH-]\n")
    ase.io.write(tmp_path / "water.xyz", molecule("O"))
    ion = molecule("[NH4+]")
    ion.info = {"label": "mine"}
    before = ion.copy()
    found = nnpot.relax(["CC#N", ion, tmp_path / "list.smi", tmp_path / "water.xyz"])
    assert [atoms.get_chemical_formula() for atoms in found] == "C2H3N H4N CH4O HO H2O".split()
    assert [atoms.info["charge"] for atoms in found] == [0, 1, 0, -1, 0]
    assert (found[1].info["label"], found[2].info["name"]) == ("mine", "methanol")
    assert (ion, ion.info, ion.calc) == (before, before.info, None)
    for atoms in found:
        assert atoms.info["converged"]
        assert np.abs(atoms.get_forces()).max() < 0.01
        assert_close(atoms.get_potential_energy(), exact(atoms).get_potential_energy(), 1e-4)
        assert_close(atoms.get_forces(), exact(atoms).get_forces(), 1e-3)


def test_cells_and_fixed_atoms_stay_and_too_few_steps_are_flagged():
    cell, held = water_cell(), molecule("CO", 0.1)
    held.set_constraint(FixAtoms([0, 1]))
    relaxed = nnpot.relax([cell, held], max_steps=3)
    assert not any(atoms.info["converged"] for atoms in relaxed)
    assert np.array_equal(relaxed[0].cell, cell.cell)
    for end in (relaxed[1], nnpot.replicas(held, duration_ps=0.005)[0][-1]):
        assert (end.positions == held.positions).all(axis=1).tolist() == [True] * 2 + [False] * 4


def test_another_model():
    (atoms,) = nnpot.relax("O", model=Springs(length=1.3), fmax=1e-4)
    assert_close(atoms.get_all_distances()[np.triu_indices(3, 1)], 1.3, 1e-4)


def test_replicas_are_independent_repeatable_and_ready_to_analyse(tmp_path):
    options = {"copies": 2, "duration_ps": 0.025, "save_every_fs": 10}
    runs, again = (nnpot.replicas(["c1ccoc1", "[OH-]"], **options) for _ in range(2))
    assert [(run.molecule, run.positions.shape) for run in runs] == [
        *[(0, (3, 9, 3))] * 2,
        *[(1, (3, 2, 3))] * 2,
    ]
    assert [frame.info["time_ps"] for frame in runs[0]] == [0.01, 0.02, 0.025]
    assert np.array_equal(runs[1].positions, again[1].positions)
    assert np.abs(runs[0].positions - runs[1].positions).max() > 0.05
    for run in runs:
        assert_close(run[-1].get_potential_energy(), exact(run[-1]).get_potential_energy(), 1e-4)
    assert_close(nnpot.analyze(runs[0], probes=[]).frames["energy"], runs[0].energy, 1e-4)
    ase.io.write(tmp_path / "run.xyz", runs[3][1:])
    assert ase.io.read(tmp_path / "run.xyz").info["charge"] == -1


def test_masses_are_those_of_the_atoms():
    light, heavy = molecule("O"), molecule("O")
    heavy.set_masses(4 * light.get_masses())
    options = {"friction_per_ps": 0, "minimise": False}
    (fast,) = nnpot.replicas(light, duration_ps=0.005, timestep_fs=0.5, **options)
    (slow,) = nnpot.replicas(heavy, duration_ps=0.01, timestep_fs=1, **options)
    assert_close(slow.positions, fast.positions, 1e-6)


def test_a_blow_up_names_its_molecule():
    with pytest.raises(nnpot.SimulationError, match=r"of molecule 0: atom [12] \(H\)"):
        nnpot.replicas(["O", "[Cl-]"], timestep_fs=4)


@pytest.mark.parametrize(
    ("molecules", "options", "message"),
    [
        ([], {}, "no molecules"),
        (None, {}, "Molecule 0 is a NoneType"),
        (["O", "C(O"], {}, r"Molecule 1 \(C\(O\): .* valid SMILES"),
        (["O", "absent.xyz"], {}, "There is no file absent.xyz"),
        (["O", Atoms()], {}, "Molecule 1: .* no atoms"),
        (["O", molecule("[SiH4]")], {}, "Molecule 1: Atom 0 is Si"),
        (Atoms("H2", info={"charge": 0}), {}, "Molecule 0: Atoms 0 .* overlap"),
        (Atoms("H2", [[0, 0, 0], [np.nan, 0, 0]], info={"charge": 0}), {}, "Molecule 0: "),
        (molecule("[OH-]"), {"charge": 1}, "two total charges"),
        (bond_fixed(), {}, "only FixAtoms"),
        ("O", {"fmax": np.nan}, "above 0"),
        ("O", {"max_steps": 0}, "whole number"),
        ("O", {"copies": 1.5}, "whole number"),
    ],
)
def test_bad_input(molecules, options, message):
    with pytest.raises(nnpot.InputError, match=message):
        (nnpot.replicas if "copies" in options else nnpot.relax)(molecules, **options)


def test_memory_is_linear_in_the_molecules(trained):
    def peak(n_molecules):
        tracemalloc.start()
        nnpot.relax([molecule("O")] * n_molecules, max_steps=1, model=trained)
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return most

    peak(1)
    assert peak(800) < 4.5 * peak(200)


def test_the_dense_matrices_of_a_gpu_equal_the_sparse_ones(monkeypatch):
    engine = Engine(device="cpu", compile="never")
    batch = Batch.from_atoms([molecule(s, 0.05) for s in ("CCO", "[F-]", "O", "c1ccsc1", "CS")])
    frozen, cpu = np.arange(len(batch.numbers)) % 7 == 0, torch.device("cpu")
    forces = np.random.default_rng(0).normal(size=batch.positions.shape)
    assert_close(
        DenseInverse(batch, anchor=0.1, frozen=frozen, device=cpu).displacement(forces),
        Stiffness(batch, anchor=0.1, frozen=frozen).displacement(forces),
        1e-10,
    )
    monkeypatch.setattr(descent, "STEPS_PER_BATCH", 4)
    sparse = descent.relax(engine, batch, fmax=0, max_steps=7, frozen=frozen)
    monkeypatch.setattr(descent, "DENSE_ON", ("cpu",))
    monkeypatch.delattr(descent, "Stiffness")
    dense = descent.relax(engine, batch, fmax=0, max_steps=7, frozen=frozen)
    assert_close(dense.batch.positions, sparse.batch.positions, 1e-3)
    assert descent.relax(engine, batch, frozen=frozen).converged.all()
    assert not suits_dense(Batch.from_atoms([water_cell()]))
