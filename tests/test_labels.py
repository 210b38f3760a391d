"""A user's labelled data: formats, keys, units, the data check and the splits."""

import ase.db
import ase.io
import numpy as np
import pytest
from ase import Atoms
from ase.build import bulk
from ase.calculators.emt import EMT
from ase.calculators.singlepoint import SinglePointCalculator
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

import nnpot
from labels import labelled, walk, with_labels
from nnpot.runtime.batch import Batch
from nnpot.training.data.identity import identify
from nnpot.training.data.splits import folds_of
from nnpot.training.own.corpus import Corpus
from nnpot.training.own.settings import Settings
from nnpot.units import BOHR, ENERGY_UNITS, FORCE_UNITS, STRESS_UNITS
from samples import assert_close, molecule

CHAINS = [f"{'C' * n}{end}" for n in range(1, 7) for end in ("O", "N", "C=O", "C#N")]


def assert_same(data, frames, tolerance=1e-6):
    assert_close(data.batch.positions, np.concatenate([a.positions for a in frames]), tolerance)
    assert_close(data.labels.energy, [a.info["energy"] for a in frames], tolerance)
    assert_close(
        data.labels.forces, np.concatenate([a.arrays["forces"] for a in frames]), tolerance
    )


def scaled(frames, energy=1.0, forces=1.0, length=1.0):
    copies = [atoms.copy() for atoms in frames]
    for atoms in copies:
        atoms.info["energy"] /= energy
        atoms.arrays["forces"] /= forces
        atoms.positions /= length
    return copies


def copper(n_frames=30):
    """Of an element that the bundled model does not know."""
    frames = walk(bulk("Cu", cubic=True), n_frames)
    for atoms in frames:
        atoms.info.update(energy=EMT().get_potential_energy(atoms), stress=EMT().get_stress(atoms))
        atoms.arrays["forces"] = EMT().get_forces(atoms)
    return frames


@pytest.mark.parametrize("kind", ["extxyz", "REF", "windows", "db", "traj", "MD17", "rMD17", "own"])
def test_every_format_gives_the_same_labels(kind, tmp_path):
    frames = labelled(["CO"], 20)
    copies, path = labelled(["CO"], 20), tmp_path / f"données @1.{kind}"
    z, kcal = frames[0].numbers, ENERGY_UNITS["kcal/mol"]
    r = np.array([atoms.positions for atoms in frames])
    e, f = (
        np.array([a.info["energy"] for a in frames]),
        np.array([a.arrays["forces"] for a in frames]),
    )
    arrays = {
        "MD17": {"z": z, "R": r, "E": e[:, None] / kcal, "F": f / kcal},
        "rMD17": {
            "nuclear_charges": z,
            "coords": r,
            "energies": e / kcal,
            "forces": f / kcal,
            "old_energies": 0 * e,
        },
        "own": {
            "numbers": np.tile(z, 20),
            "positions": r.reshape(-1, 3),
            "n_atoms": [6] * 20,
            "energy": e,
            "forces": f.reshape(-1, 3),
        },
    }
    for atoms in copies:
        own = {"energy": atoms.info.pop("energy"), "forces": atoms.arrays.pop("forces")}
        if kind == "REF":
            atoms.info["REF_energy"], atoms.arrays["REF_forces"] = own.values()
        else:
            atoms.calc = SinglePointCalculator(atoms, **own)
    if kind in arrays:
        np.savez(path := path.with_suffix(".npz"), **arrays[kind])
    else:
        path = path if kind in ("db", "traj") else path.with_suffix(".XYZ")
        ase.io.write(
            tmp_path / "plain", copies, format=kind if kind in ("db", "traj") else "extxyz"
        ) if kind != "db" else ase.io.write(tmp_path / "plain.db", copies)
        next(tmp_path.glob("plain*")).rename(path)
    if kind == "windows":
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n") + b"\r\n\r\n")
    assert_same(nnpot.read_data(path), frames)


def test_a_database_gives_its_own_keys(tmp_path):
    frames = labelled(["C[O-]"], 10)
    with ase.db.connect(tmp_path / "own.db") as database:
        for atoms in frames:
            own = {"dft_energy": atoms.info["energy"], "total_charge": -1}
            database.write(
                Atoms(atoms.numbers, atoms.positions), own, {"dft_forces": atoms.arrays["forces"]}
            )
    assert_same(data := nnpot.read_data(tmp_path / "own.db"), frames)
    assert data.batch.charge.tolist() == [-1] * 10


@given(
    energy=st.sampled_from(list(ENERGY_UNITS)),
    per=st.sampled_from(["angstrom", "bohr", "nm"]),
    sign=st.sampled_from([1, -1]),
)
def test_units_and_gradients_are_detected(energy, per, sign):
    frames = labelled(["CO"], 20)
    other = scaled(frames, ENERGY_UNITS[energy], sign * FORCE_UNITS[f"{energy}/{per}"])
    assert_same(nnpot.read_data(other), frames)


def test_forces_are_checked_against_energy_differences_where_no_model_knows_the_element():
    frames = copper()
    assert "true to the energy differences" in nnpot.read_data(frames).notes[0]
    assert_same(nnpot.read_data(scaled(frames, forces=-1 / BOHR)), frames)
    with pytest.raises(nnpot.InputError, match="forces to be in eV/bohr, not in eV/angstrom"):
        nnpot.read_data(scaled(frames, forces=1 / BOHR), energy_unit="eV", forces_unit="eV/Å")


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"length": BOHR}, {}, "look like bohr.*--length-unit"),
        ({}, {"length_unit": "bohr"}, "--length-unit"),
        ({"energy": 0.3}, {}, "fits no unit"),
        ({"energy": -1}, {}, "--energy-key=-energy"),
        ({}, {"energy_unit": "Ha"}, "in eV, not in hartree"),
        ({}, {"energy_unit": "joule"}, "not a unit"),
        ({}, {"energy_key": "U0"}, "no U0, only.*--energy-key"),
        ({}, {"forces_key": "energy"}, "energy is not the 18 number"),
    ],
)
def test_doubtful_units_and_keys_are_refused(change, options, message):
    with pytest.raises(nnpot.InputError, match=message):
        nnpot.read_data(scaled(labelled(["CO"], 20), **change), **options)


def test_stated_units_and_keys_settle_a_doubt():
    frames, hartree = labelled(["CO"], 20), ENERGY_UNITS["hartree"]
    atomic = scaled(frames, hartree, hartree / BOHR, BOHR)
    assert_same(nnpot.read_data(atomic, length_unit="Bohr"), frames)
    with pytest.raises(nnpot.InputError, match="totals in hartree"):
        nnpot.read_data(atomic[:2], length_unit="bohr")
    for atoms in frames:
        atoms.info["xtb_energy"] = 0.0
    with pytest.raises(nnpot.InputError, match="could be energy or xtb_energy"):
        nnpot.read_data(frames)
    assert not nnpot.read_data(frames, energy_key="energy", forces_key="none").has("forces")


def test_stress_comes_from_a_virial_or_another_unit():
    frames = copper()
    expected = nnpot.read_data(frames).columns["stress"]
    assert_close(expected[0], EMT().get_stress(frames[0])[[[0, 5, 4], [5, 1, 3], [4, 3, 2]]], 1e-12)
    for atoms in frames:
        atoms.info["stress"] /= STRESS_UNITS["GPa"]
    with pytest.raises(nnpot.InputError, match="--stress-unit"):
        nnpot.read_data(frames)
    assert_close(nnpot.read_data(frames, stress_unit="gpa").columns["stress"], expected, 1e-12)
    for atoms, stress in zip(frames, expected, strict=True):
        atoms.info = {"energy": atoms.info["energy"], "virial": -stress * atoms.get_volume()}
    assert_close(nnpot.read_data(frames).columns["stress"], expected, 1e-12)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("absent.xyz", None, "no such file"),
        ("empty.xyz", b"", "no structures"),
        ("cut.xyz", b"3\nenergy=1\nO 0 0 0\n", "1 of 3 atoms"),
        ("bare.xyz", b"2\n\nH 0 0 0\nH 0 0 0.7\n", "no energy"),
        ("noise.npz", b"PK\3\4 and no more", "cannot be read"),
    ],
)
def test_a_bad_file_is_named(tmp_path, name, content, message):
    if content is not None:
        (tmp_path / name).write_bytes(content)
    with pytest.raises(nnpot.InputError, match=f"{name}.*{message}"):
        nnpot.read_data(tmp_path / name)


@given(seed=st.integers(0, 1000))
def test_identity_ignores_order_and_orientation_and_tells_isomers_apart(seed):
    rng, atoms = np.random.default_rng(seed), molecule("CCO", seed=seed)
    copy = atoms[rng.permutation(len(atoms))]
    copy.positions = (copy.positions @ Rotation.random(rng=rng).as_matrix() + 9).round(5)
    same = identify(
        Batch.from_atoms([atoms, copy, molecule("CCO", seed=seed + 1), molecule("COC")])
    )
    assert (same.molecule == same.molecule[0]).tolist() == [True, True, True, False]
    assert (same.geometry == same.geometry[0]).tolist() == [True, True, False, False]


def test_splits_and_folds_keep_each_molecule_whole():
    corpus = Corpus.read(labelled(CHAINS, 4), {}, "auto")
    folds = folds_of(corpus.data, corpus.groups, 4, seed=0)
    assert np.bincount(folds).tolist() == [24] * 4
    for parts in (corpus.split(Settings()).roles, folds):
        assert len(set(parts)) >= 3
        assert (parts.reshape(-1, 4) == parts[::4, None]).all()


def test_the_check_finds_what_was_planted():
    frames = labelled(CHAINS, 4)
    frames[5].info["energy"] += 40
    frames[9].arrays["forces"] *= 100
    frames.append(frames[20].copy())
    test = [frames[30].copy(), *with_labels([molecule("CS"), molecule("CCOC")])]
    corpus = Corpus.read(frames, {"test": test}, "auto")
    split = corpus.split(Settings())
    found = {(kind, *structures.tolist()) for kind, _, structures in split.findings}
    assert found == {
        ("duplicate", 96, 97),
        ("outlier", 5),
        ("outlier", 9),
        ("leak", 30),
        ("leak", 97),
        ("missing element", 98),
    }
    assert split.roles[[30, 97, 98, 99]].tolist() == ["unused", "test", "unused", "test"]
    frames[7].positions[1] = frames[7].positions[0]
    with pytest.raises(nnpot.InputError, match=r"Structure 7: Atoms 0 \(C\) and 1"):
        Corpus.read(frames, {}, "auto")


def test_forces_in_an_unlikely_unit_are_asked_for():
    with pytest.raises(nnpot.InputError, match="--forces-unit"):
        nnpot.read_data(scaled(labelled(["CO"], 20), forces=FORCE_UNITS["hartree/angstrom"]))


def test_a_small_file_is_not_assumed_to_differ_from_the_others():
    frames, kcal = labelled(["CO"], 22, forces=False), ENERGY_UNITS["kcal/mol"]
    for index, atoms in enumerate(frames):
        atoms.info["energy"] = (atoms.info["energy"] + 3150) / kcal
        atoms.info["split"] = "test_600K" if index == 3 else "spare" if index == 4 else "train"
    large, small = nnpot.read_data(frames[:20]), frames[20:]
    with pytest.raises(nnpot.InputError, match=r"energy in kcal/mol.*--energy-unit"):
        nnpot.check_data(large, validation=small)
    both = [large, nnpot.read_data(small, energy_unit="kcal/mol")]
    assert np.ptp(nnpot.read_data(both).labels.energy) < 2
    assert Corpus.read(both, {}, "auto").split(Settings()).roles[3:5].tolist() == ["test", "unused"]


def test_an_npz_file_s_other_keys_are_read(tmp_path):
    frames = copper()
    arrays = {
        "z": frames[0].numbers,
        "R": [atoms.positions for atoms in frames],
        "E": [atoms.info["energy"] for atoms in frames],
        "gradient": [-atoms.arrays["forces"] for atoms in frames],
    }
    np.savez(
        tmp_path / "a.npz", **arrays, lattice=frames[0].cell.array, e_unit="eV", total_charge=-1
    )
    assert_same(data := nnpot.read_data(tmp_path / "a.npz"), frames)
    assert (data.batch.pbc.all(), data.batch.charge[0]) == (True, -1)


def test_small_displacements_in_a_crystal_are_no_copies():
    frames = [bulk("Cu", cubic=True).repeat(3) for _ in range(6)]
    for atoms, shift in zip(frames, (0.01, 0.014, 0.02, 0.03, 0.04, -0.02), strict=True):
        atoms.positions[0, 0] += shift
    assert identify(Batch.from_atoms(frames)).geometry.tolist() == [0, 1, 2, 3, 4, 2]
