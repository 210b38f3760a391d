"""`nnpot.md` with every atom on the model: ensembles, files and bad requests."""

import ase.io
import mdtraj
import numpy as np
import pytest
import torch
from ase.build import bulk
from ase.calculators.emt import EMT
from ase.constraints import FixAtoms

import nnpot as package
from nnpot import InputError, md
from nnpot.simulation import folder
from nnpot.simulation.settings import FORMATS
from samples import assert_close, bond_fixed, exact, molecule, positions_of, water_cell
from toys import argon

pytestmark = pytest.mark.usefixtures("engine")
ENGINES = pytest.mark.parametrize("name", ["openmm", "ase"])


@ENGINES
def test_nve_conserves_energy_and_logs_what_the_model_gives(name, tmp_path, trained):
    options = {"ensemble": "nve", "timestep_fs": 0.5, "save_every_fs": 10, "format": "extxyz"}
    run = md("CC(=O)[O-]", out=tmp_path, engine=name, duration_ps=0.2, **options)
    assert run.log.step.tolist() == list(range(20, 401, 20))
    assert np.ptp(run.log.total_energy) < 0.02 < np.ptp(run.log.energy)
    assert 200 < run.log.temperature_k.mean() < 400
    last, row = exact(ase.io.read(run.trajectory)), run.log.iloc[-1]
    references = trained.reference_energies(last.numbers).sum()
    assert_close(row.energy, last.get_potential_energy() - references, 1e-4)
    assert_close(row.energy_std, last.calc.results["energy_std"], 1e-4)
    assert_close(row.force_std, last.calc.get_property("forces_std", last).max(), 1e-4)


@ENGINES
def test_the_thermostat_holds_the_temperature(name, tmp_path):
    options = {"temperature_k": 450, "friction_per_ps": 100, "save_every_fs": 10}
    run = md(molecule("CCCC"), out=tmp_path, engine=name, duration_ps=0.8, **options)
    assert_close(run.log.temperature_k[10:].mean(), 450, 45)


@ENGINES
def test_pressure_squeezes_the_cell(name, tmp_path):
    """Pitfall 10: the sign and the unit of the pressure are the same in both engines."""
    solid, densities = bulk("Ar", "fcc", a=5.6, cubic=True), []
    for bar in (1, 20_000):
        options = {"ensemble": "npt", "pressure_bar": bar, "temperature_k": 20, "timestep_fs": 4}
        run = md(
            solid,
            out=tmp_path / str(bar),
            engine=name,
            model=argon(),
            charge=0,
            duration_ps=2,
            **options,
        )
        densities.append(run.log.density_g_per_ml.mean())
    assert densities[1] > 1.04 * densities[0]


@ENGINES
@pytest.mark.parametrize("pbc", [(True, True, True), (True, False, True)])
def test_a_turned_skewed_cell_keeps_its_energy(name, pbc, tmp_path, trained):
    atoms = water_cell()
    atoms.rotate(40, (1, 2, 3), rotate_cell=True)
    atoms.cell[2] += 2 * atoms.cell[0]
    atoms.cell[0] *= -1
    atoms.positions[5] += 7 * atoms.cell[0]
    atoms.pbc = pbc
    run = md(atoms, out=tmp_path, engine=name, duration_ps=1e-5, timestep_fs=0.01)
    expected = exact(atoms).get_potential_energy() - trained.reference_energies(atoms.numbers).sum()
    assert_close(run.log.energy[0], expected, 0.01)
    assert not run.log.unfamiliar.any()


@pytest.mark.parametrize("ending", FORMATS)
def test_the_files_hold_frames_times_cells_and_bonds(ending, tmp_path):
    run = md(water_cell(), out=tmp_path, format=ending, duration_ps=0.006, save_every_fs=2)
    assert mdtraj.load(run.topology).topology.n_bonds == 16
    if ending == "extxyz":
        last = ase.io.read(run.trajectory)
        time_ps, cell = last.info["time_ps"], last.cell.cellpar()
    else:
        last = mdtraj.load(run.trajectory, top=run.topology)[-1]
        time_ps, cell = last.time[0], np.r_[10 * last.unitcell_lengths[0], last.unitcell_angles[0]]
    if ending == "dcd":
        header = np.frombuffer(run.trajectory.read_bytes()[:48], "i4")
        time_ps = header[2] * header[4] * header[11:].view("f4")[0] * 0.04888821
    assert_close([time_ps, *cell], [0.006, *water_cell().cell.cellpar()], 1e-4)
    with np.load(tmp_path / folder.CHECKPOINT) as state:
        assert_close(positions_of(run)[-1], state["positions"], 0.006)


def test_the_topology_of_mingled_molecules_keeps_their_order_and_charges(tmp_path):
    run = md("C[NH3+].O", out=tmp_path, duration_ps=0.002)
    result = package.analyze(run.trajectory, top=run.topology, probes=[])
    assert result.structure.get_chemical_symbols() == [*"CNO", *"H" * 8]
    assert (result.structure.info["charge"], mdtraj.load(run.topology).topology.n_bonds) == (1, 9)


@ENGINES
def test_a_seed_fixes_the_path(name, tmp_path):
    a, b, c = (
        positions_of(md("O", out=tmp_path / str(k), engine=name, seed=seed, duration_ps=0.02))
        for k, seed in enumerate([3, 3, 4])
    )
    assert np.array_equal(a, b)
    assert np.abs(a - c).max() > 0.01


@ENGINES
def test_masses_are_repartitioned_and_fixed_atoms_stay(name, tmp_path):
    atoms = molecule("CO")
    atoms.set_constraint(FixAtoms([1]))
    run = md(atoms, out=tmp_path, engine=name, hydrogen_mass=3, timestep_fs=2, duration_ps=0.04)
    assert_close(folder.load(tmp_path)[1].masses, [12.011 - 3 * 1.992, 0, 3, 3, 3, 1.008], 1e-6)
    assert_close(positions_of(run)[-1, 1], atoms.positions[1], 1e-5)


def test_a_hot_molecule_keeps_its_bonds(tmp_path):
    """Pitfall 31."""
    run = md("CC(=O)Nc1ccc(O)cc1", out=tmp_path, temperature_k=700, duration_ps=1, save_every_fs=20)
    assert len(package.analyze(run.trajectory, top=run.topology, probes=[]).frames) == 50


def test_a_strange_frame_is_flagged(tmp_path):
    atoms = molecule("CC", 0)
    atoms.positions[2] += 0.5 * (atoms.positions[0] - atoms.positions[2])
    run = md(atoms, out=tmp_path, minimise=False, duration_ps=1e-5, timestep_fs=0.01)
    assert (run.log.unfamiliar[0], run.log.least_certain[0]) == (True, 0)
    assert "outside what the model knows" in run.notes[-1]


@ENGINES
def test_a_calculator_on_the_atoms_drives_it(name, tmp_path):
    from tblite.ase import TBLite

    ion = molecule("[NH4+]")
    ion.calc = TBLite(verbosity=0)
    run = md(ion, out=tmp_path, engine=name, duration_ps=0.01, format="extxyz")
    expected = TBLite(verbosity=0, charge=1).get_potential_energy(ase.io.read(run.trajectory))
    assert_close(run.log.energy[0], expected, 1e-4)
    assert run.log.energy_std.isna().all()
    assert "nnpot's own layers" in run.notes[-1]


def boxed(atoms):
    atoms.cell, atoms.pbc = [30] * 3, True
    return atoms


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        ("O", {"ensemble": "npt"}, "NPT needs a cell"),
        ("O", {"ensemble": "nph"}, "Choose from nve"),
        ("O", {"engine": "lammps"}, "Choose from ase, openmm"),
        ("O", {"engine": "ase", "solvate": True}, "no classical atoms"),
        ("O", {"platform": "abacus"}, "no platform"),
        ("O", {"temperature": 300}, "no setting 'temperature'"),
        ("O", {"duration_ps": float("nan")}, "duration"),
        ("O", {"duration_ps": 0.01, "save_every_fs": 100}, "interval"),
        ("C", {"hydrogen_mass": 4}, "too little mass"),
        ("O", {"pressure_bar": 5000}, "needs a barostat"),
        ("O", {"padding_angstrom": 20}, "for added water"),
        ("O", {"engine": "ase", "bridge": "torch"}, "OpenMM's"),
        ("CCS", {"model": EMT()}, "EMT failed"),
        ("O", {"model": torch.nn.Identity()}, "numbers, positions"),
        (boxed(molecule("Cc1ccccc1")[:7]), {"charge": 0}, "hydrogen"),
        (bond_fixed(), {"solvate": True}, "constraints or masses"),
        ("O", {"record": "2"}, "Only an SDF"),
        (None, {"resume": True}, "no run to resume"),
        (molecule("CO")[:-1], {}, "hydrogen|unclear|electrons"),
        (bond_fixed(), {}, "only FixAtoms"),
    ],
)
def test_bad_requests_write_nothing(source, options, message, tmp_path):
    with pytest.raises(InputError, match=message):
        md(source, out=tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


def test_the_commands(nnpot):
    status, printed, errors = nnpot("md", "O", "--time", 0.02, "--ensemble", "NVE", "--out", "a")
    assert (status, errors, "ns/day" in printed) == (0, "", True)
    assert "2 frames over 0.04 ps" in nnpot("md", "--resume", "--time", 0.04, "--out", "a")[1]
    toy = ("--model", "toys:Springs", "--time", 0.01, "--out", "b")
    assert "toys:Springs logs none" in nnpot("md", "O", *toy)[1]
    assert "give that model" in nnpot("md", "--resume", "--out", "b")[2]
    assert "3 atoms" in nnpot("export", "a/topology.pdb", "--out", "water.pt")[1]
    assert nnpot("export", "a/topology.pdb", "--out", "water.pt")[0] == 2
