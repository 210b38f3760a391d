"""What `md` and `export` make of their input: charges, crystals, and what the atoms carry."""

import ase.io
import numpy as np
import pytest
from ase.build import bulk, graphene
from ase.calculators.emt import EMT
from tblite.ase import TBLite

import nnpot
from nnpot import InputError, md
from nnpot.simulation import folder
from samples import assert_close, molecule
from toys import Springs

pytestmark = pytest.mark.usefixtures("engine")


@pytest.mark.parametrize("crystal", [bulk("C"), bulk("C", cubic=True), graphene(vacuum=5)])
def test_a_covalent_crystal_is_neutral(crystal, tmp_path):
    ase.io.write(tmp_path / "crystal.cif", crystal)
    md(tmp_path / "crystal.cif", out=tmp_path, duration_ps=0.001)
    assert folder.load(tmp_path)[1].region.charge == 0


def test_nve_has_the_temperature_that_was_asked_for(tmp_path):
    options = {"ensemble": "nve", "save_every_fs": 2}
    water = md("O", out=tmp_path / "a", duration_ps=0.3, timestep_fs=0.5, **options)
    assert_close(water.log.temperature_k.mean(), 300, 30)
    metal = bulk("Cu", cubic=True).repeat((2, 2, 1))
    options = {"ensemble": "nve", "timestep_fs": 4, "save_every_fs": 8, "engine": "ase"}
    run = md(metal, out=tmp_path / "b", model=EMT(), duration_ps=1, **options)
    assert_close(run.log.temperature_k.mean(), 300, 90)


def test_a_selection_keeps_the_files_charge(tmp_path):
    dianion = molecule("[O-]c1ccc([O-])cc1", 0)
    ase.io.write(tmp_path / "dianion.xyz", dianion)
    for select in (None, "all"):
        region = nnpot.export(tmp_path / "dianion.xyz", tmp_path / f"{select}.pt", select=select)
        assert region.charge == -2


@pytest.mark.parametrize("name", ["openmm", "ase"])
def test_a_calculator_gets_the_atoms_own_charges_and_tags(name, tmp_path):
    class Watching(EMT):
        def calculate(self, atoms, *arguments):
            seen.append([*atoms.get_initial_charges(), *atoms.get_tags()])
            super().calculate(atoms, *arguments)

    salt, seen = bulk("CuAu", "cesiumchloride", a=3.0), []
    salt.set_initial_charges([1, -1])
    salt.set_tags([0, 7])
    md(salt, out=tmp_path, engine=name, model=Watching(), duration_ps=0.002)
    assert np.unique(seen, axis=0).tolist() == [[1, -1, 0, 7]]


def test_resuming_needs_the_same_atoms_and_the_same_surface(tmp_path):
    md(molecule("CO"), out=tmp_path, model=TBLite(verbosity=0), duration_ps=0.002)
    for source, model, message in [
        (molecule("CN"), TBLite(verbosity=0), "has source"),
        (None, TBLite(method="GFN1-xTB", verbosity=0), "as it was"),
        (None, Springs(), "as it was"),
    ]:
        with pytest.raises(InputError, match=message):
            md(source, out=tmp_path, resume=True, model=model, duration_ps=0.004)
    run = md(
        molecule("CO"), out=tmp_path, resume=True, model=TBLite(verbosity=0), duration_ps=0.004
    )
    assert len(run.log) == 2


def test_a_misnamed_chlorine_gets_its_own_mass(tmp_path):
    """Pitfall 36."""
    md("CCl", out=tmp_path / "a", duration_ps=0.001)
    lines = (tmp_path / "a/topology.pdb").read_text().replace("Cl1 ", " CL1").splitlines()
    (tmp_path / "bare.pdb").write_text("\n".join(line[:66] for line in lines if line[:4] == "ATOM"))
    run = md(tmp_path / "bare.pdb", out=tmp_path / "b", duration_ps=0.001)
    assert "CL1 is Cl" in " ".join(run.notes)
    assert_close(folder.load(tmp_path / "b")[1].masses[:2], [12.011, 35.45], 1e-3)


def test_a_selected_molecule_that_does_not_come_first(tmp_path):
    water, methanol = molecule("O"), molecule("CO")
    methanol.positions += 6
    options = {"duration_ps": 0.005, "ensemble": "nve"}
    picked = md(water + methanol, out=tmp_path / "a", select="not water", **options)
    assert_close(picked.log.energy, md(methanol, out=tmp_path / "b", **options).log.energy, 1e-4)
