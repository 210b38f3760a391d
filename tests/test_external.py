"""Other people's models in forces, dynamics and probes."""

import io
import pickle

import numpy as np
import pytest
import torch
from ase import Atoms
from tblite.ase import TBLite

import nnpot
from mm import KJ_PER_MOL, context_of, in_ev, topology_of
from nnpot import InputError, TorchModel
from nnpot.external.lookup import open_engine
from nnpot.report.folder import write_folder
from nnpot.runtime import jit
from nnpot.runtime.batch import Batch
from nnpot_ase import NNPotCalculator
from nnpot_openmm import create_system
from samples import assert_close, molecule, water_cell
from toys import Charged, Springs

STRETCHED = Atoms("H2", [(0, 0, 0), (1.5, 0, 0)])
EV = {"eV": 1, "kJ/mol": KJ_PER_MOL, "kcal/mol": 23.060548, "hartree": 1 / 27.211386}
ANGSTROM = {"angstrom": 1, "nm": 0.1, "bohr": 1.8897261}


@pytest.mark.parametrize(
    ("energy", "length"),
    [("eV", "angstrom"), ("kJ/mol", "nm"), ("kcal/mol", "nm"), ("hartree", "bohr")],
)
def test_a_module_in_any_units_is_the_same_spring(bridge, energy, length):
    """Pitfall 1: 0.5 Å on 10 eV/Å² is 1.25 eV and 5 eV/Å."""
    spring = Springs(10 * EV[energy] / ANGSTROM[length] ** 2, 1.0 * ANGSTROM[length])
    model = TorchModel(spring, energy_unit=energy, length_unit=length)
    system = create_system(topology_of(molecule("[H][H]")), model=model, bridge=bridge)
    found, forces = in_ev(context_of(system), STRETCHED.positions)
    assert_close(found, 1.25, 1e-6)
    assert_close(forces, [(5, 0, 0), (-5, 0, 0)], 1e-5)


@pytest.mark.parametrize("wrap", [lambda module: module, jit.script])
def test_a_module_gets_the_charge_and_the_cell(bridge, wrap):
    atoms = water_cell()
    system = create_system(topology_of(atoms), model=wrap(Charged()), charge=2, bridge=bridge)
    energy = in_ev(context_of(system), atoms.positions)[0]
    assert_close(energy, 2 * atoms.numbers @ atoms.positions[:, 0] + atoms.cell[0, 0], 1e-4)


def test_an_exported_module(tmp_path):
    nnpot.export(STRETCHED, tmp_path / "spring.pt", model=Springs(), charge=0)
    module = jit.load(io.BytesIO((tmp_path / "spring.pt").read_bytes()))
    assert_close(module(torch.tensor(STRETCHED.positions / 10)).item(), 1.25 * KJ_PER_MOL, 1e-4)


def test_what_a_module_or_calculator_cannot_do(tmp_path):
    with pytest.raises(ValueError, match="takes no `cell`"):
        TorchModel(Springs())(Batch.from_atoms([water_cell()]))
    with pytest.raises(InputError, match="Choose from eV"):
        TorchModel(Springs(), energy_unit="kJ")
    with pytest.raises(InputError, match="cannot become a TorchForce"):
        nnpot.export("O", tmp_path / "xtb.pt", model="xtb")
    with pytest.raises(InputError, match="nnpot's own layers"):
        nnpot.explain(molecule("O"), model=Springs())
    with pytest.raises(InputError, match="needs an nnpot model"):
        nnpot.analyze(molecule("O"), model="xtb", around=4)


def test_a_calculator_as_a_force_pickles_and_gets_the_charge():
    ion = molecule("[NH4+]")
    system = create_system(topology_of(ion), model=TBLite(verbosity=0))
    forces = in_ev(context_of(pickle.loads(pickle.dumps(system))), ion.positions)[1]
    assert_close(forces, TBLite(verbosity=0, charge=1).get_forces(ion), 1e-5)


def test_a_calculators_own_charge_gives_way_to_the_adducts_and_is_put_back():
    calculator, ion = TBLite(verbosity=0, charge=0), molecule("[NH4+]")
    energy = open_engine(calculator)(Batch.from_atoms([ion])).energy[0]
    assert_close(energy, TBLite(verbosity=0, charge=1).get_potential_energy(ion), 1e-5)
    assert calculator.parameters["charge"] == 0


def test_nnpots_own_calculator_keeps_its_layers(untrained):
    assert open_engine(NNPotCalculator(untrained)).model is untrained


def test_xtb_drives_the_probes(tmp_path):
    result = nnpot.analyze(molecule("c1ccncc1O", 0), model="xtb")
    best = result.sites[result.sites["rank"] == 1].set_index("probe")
    assert best.atoms.to_dict().keys() == {"proton", "electrophile", "donor", "acceptor"}
    assert (best.atoms["proton"], best.atoms["donor"], best.atoms["acceptor"]) == ("3", "3", "11")
    assert best.error.isna().all()
    assert result.atoms.relevance.isna().all()
    assert 0.6 < result.rings.score[0] < 1.1
    notes = " ".join(result.notes)
    assert "GFN2-xTB gave the energies" in notes
    assert "the bundled model scored the rings" in notes
    write_folder(result, tmp_path)
    assert "GFN2-xTB" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_elements_that_only_the_other_model_knows():
    result = nnpot.analyze("c1ccoc1[SiH3]", model="xtb", probes=["donor"])
    assert (result.rings.empty, result.sites.atoms.tolist()) == (True, ["3"])
    assert "rings were not scored" in " ".join(result.notes)


def test_a_probe_energy_is_the_toy_models_own_difference():
    water = molecule("O", 0)
    result = nnpot.analyze(water, model=Springs(1.0), probes=["proton"])
    # Three and four atoms on equal springs both relax to no strain at all.
    assert_close(result.sites.score[0], 0.0, 0.02)
    assert_close(result.frames.energy[0], Springs(1.0)(None, torch.tensor(water.positions)), 1e-9)
    assert np.isnan(result.frames.energy_std[0])
