"""The model file: what it keeps, and what it refuses."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
import torch
from ase import Atoms
from hypothesis import given
from hypothesis import strategies as st

import nnpot
from nnpot.models import storage
from samples import assert_close, exact

DATA = Path(__file__).with_name("data")


def test_a_saved_model_loads_whole(trained, tmp_path):
    trained.save(tmp_path / "copy")
    copy = nnpot.load(tmp_path / "copy")
    assert copy.network.shape == trained.network.shape
    assert (copy.charge_range, copy.calibrations) == (trained.charge_range, trained.calibrations)
    assert copy.level_of_theory == trained.level_of_theory
    before, after = (safetensors.numpy.load(storage.to_bytes(m)) for m in (trained, copy))
    assert all(np.array_equal(before[name], after[name]) for name in before)
    assert list(tmp_path.iterdir()) == [tmp_path / "copy"]


def test_the_bundled_model_is_small_and_complete(trained):
    assert storage.BUNDLED.stat().st_size < 4e6
    assert set(trained.symbols) >= {"H", "C", "N", "O", "F", "S", "Cl"}
    assert set(trained.calibrations) == {
        "energy",
        "force",
        "ring",
        "proton",
        "donor",
        "acceptor",
        "charge",
    }


@pytest.mark.parametrize("name", ["format1", "format2", "bundled"])
def test_stored_models_still_give_their_energies(name):
    """Pitfalls 33 and 34. The ``format*.safetensors`` files must never be written again."""
    model = nnpot.load(None if name == "bundled" else DATA / f"{name}.safetensors")
    for case in json.loads((DATA / "pinned.json").read_text()):
        atoms = exact(
            Atoms(case["symbols"], case["positions"], info={"charge": case["charge"]}), model
        )
        assert_close(atoms.get_potential_energy(), case[name]["energy"], 1e-6)
        assert_close(atoms.calc.results["energy_std"], case[name]["energy_std"], 1e-6)
        assert_close(
            nnpot.analyze(atoms, probes=[], model=model).rings.score, case[name]["rings"], 1e-4
        )


@pytest.mark.parametrize("family", ["dtnn", "schnet", "coulomb-kernel", "coulomb-network"])
def test_stored_classic_models_still_give_their_results(family):
    """The files in ``format3`` must never be written again. That of SchNet corrects GFN2-xTB."""
    water = Atoms("OHH", [(0, 0, 0), (0.97, 0, 0), (-0.25, 0.92, 0)])
    atoms = exact(water, DATA / f"format3/{family}.safetensors")
    for name, value in json.loads((DATA / "format3/pinned.json").read_text())[family].items():
        assert_close(atoms.calc.get_property(name, atoms), value, 1e-4)


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


@pytest.mark.parametrize("dump", [lambda x, path: path.write_bytes(pickle.dumps(x)), torch.save])
def test_a_pickle_is_refused_unread(tmp_path, dump):
    """Pitfall 34."""
    dump(Trap(tmp_path / "sprung"), tmp_path / "model.pt")
    with pytest.raises(nnpot.ModelFileError, match="never opens pickles"):
        nnpot.load(tmp_path / "model.pt")
    assert not (tmp_path / "sprung").exists()


@given(where=st.floats(0, 0.999), truncate=st.booleans())
def test_any_damage_is_noticed(where, truncate):
    """Pitfall 34."""
    data = bytearray((DATA / "format1.safetensors").read_bytes())
    place = int(where**4 * len(data))
    data[place] ^= 0x41
    with pytest.raises(nnpot.ModelFileError):
        storage.from_bytes(bytes(data[:place] if truncate else data))


def test_a_newer_format_asks_for_an_upgrade(trained, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(storage, "FORMAT", 99)
        data = storage.to_bytes(trained)
    with pytest.raises(nnpot.ModelFileError, match=r"format 99.*Upgrade"):
        storage.from_bytes(data)


def test_other_files_are_named(tmp_path):
    safetensors.numpy.save_file({"a": np.zeros(1)}, tmp_path / "other")
    with pytest.raises(nnpot.ModelFileError, match="no nnpot model"):
        nnpot.load(tmp_path / "other")
    with pytest.raises(nnpot.ModelFileError, match="no model file"):
        nnpot.load(tmp_path / "absent")
