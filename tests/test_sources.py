"""Every kind of input gives the same result, or a message."""

import ase.io
import mdtraj
import numpy as np
import pytest
from ase import Atoms
from rdkit import Chem
from rdkit.Chem import rdDepictor

import nnpot
from nnpot.chemistry.graph import Graph
from nnpot.chemistry.smiles import parse_smiles
from nnpot.reading.formats import plain_topology
from samples import assert_close, molecule, water_cell

SMILES = "[O-]c1ccc(Cl)cc1"


def analyzed(source, **options):
    return nnpot.analyze(source, probes=["charge"], **options)


def assert_same(actual, expected, tolerance=0.02):
    assert actual.structure.info["charge"] == expected.structure.info["charge"]
    assert_close(actual.rings.score, expected.rings.score, tolerance)
    assert_close(actual.sites.score, expected.sites.score, 20 * tolerance)


def as_mdtraj(frames, cell=None):
    topology = plain_topology(Graph.from_atoms(frames[0]))
    trajectory = mdtraj.Trajectory([atoms.positions / 10 for atoms in frames], topology)
    if cell is not None:
        trajectory.unitcell_vectors = np.array([cell / 10] * len(frames))
    return trajectory


@pytest.fixture(scope="module")
def frames():
    return [molecule(SMILES, 0.02, seed) for seed in range(3)]


@pytest.fixture(scope="module")
def expected(frames):
    return analyzed(frames)


@pytest.mark.parametrize("ending", ["dcd", "xtc", "trr", "nc", "pdb", "pdb.gz"])
def test_mdtraj_formats(frames, expected, tmp_path, ending):
    trajectory = as_mdtraj(frames)
    trajectory[0].save(tmp_path / "top.pdb")
    trajectory.save(str(tmp_path / f"a b.{ending}"))
    result = analyzed(
        tmp_path / f"a b.{ending}", top=None if "pdb" in ending else tmp_path / "top.pdb"
    )
    assert_same(result, expected)
    assert len(result.frames) == 3
    assert "-1, was inferred" in " ".join(result.notes)


@pytest.mark.parametrize("name", ["a.xyz", "a.extxyz", "a.traj", "a@1.traj", "é.XYZ"])
def test_ase_formats(frames, expected, tmp_path, name):
    form = "traj" if "traj" in name else "extxyz"
    ase.io.write(tmp_path / "written", frames, form)
    (tmp_path / "written").rename(tmp_path / name)
    assert_same(analyzed(str(tmp_path / name)), expected, 1e-4)


@pytest.mark.parametrize(
    "change",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text + "\n\n",
        lambda text: text.rstrip(),
        lambda text: text.replace("frame", "Charge -1 multiplicity: 1"),
        lambda text: text.replace("frame", "an ion with a charge"),
        lambda text: text.replace("Cl", "Cl1").replace("C ", "C12 "),
        lambda text: text.replace("Cl", "CL").replace("O ", "o "),
        lambda text: text.replace("Cl", "17").replace("C ", "6 ").replace("O ", "8 "),
        lambda text: text.replace("frame", 'Phénolate "made by hand'),
        lambda text: text.replace("\n12\n", "\n\n12\n"),
    ],
)
def test_xyz_files_as_people_save_them(frames, expected, tmp_path, change):
    ase.io.write(tmp_path / "a.xyz", frames, "xyz", comment="frame")
    (tmp_path / "b.xyz").write_bytes(change((tmp_path / "a.xyz").read_text()).encode())
    result = analyzed(tmp_path / "b.xyz")
    assert len(result.frames) == 3
    assert_same(result, expected, 1e-4)


def test_stated_charges_are_read_from_pdb_and_gaussian_files(tmp_path):
    paraquat = molecule("C[n+]1ccc(cc1)-c1cc[n+](C)cc1")
    trajectory = as_mdtraj([paraquat])
    for index in (1, 10):
        trajectory.topology.atom(index).formal_charge = 1
    trajectory.save(tmp_path / "a.pdb")
    ase.io.write(tmp_path / "a.gjf", paraquat, charge=2, mult=1)
    for name in ("a.pdb", "a.gjf"):
        assert analyzed(tmp_path / name).structure.info["charge"] == 2
    ase.io.write(tmp_path / "a.gjf", paraquat, charge=2, mult=3)
    with pytest.raises(nnpot.InputError, match="closed shells"):
        analyzed(tmp_path / "a.gjf")


@pytest.mark.parametrize("ending", ["rst7", "ncrst", "cif", "gro"])
def test_single_frames(frames, tmp_path, ending):
    trajectory = as_mdtraj(frames[:1], 30 * np.eye(3))
    trajectory.save(str(tmp_path / f"a.{ending}"))
    top = None if ending == "cif" else trajectory.topology
    path = (tmp_path / f"a.{ending}").rename(tmp_path / f"B.{ending.upper()}")
    assert_same(analyzed(path, top=top), analyzed(frames[0]), 0.05)


def test_one_odd_first_frame_does_not_set_the_bonds(frames):
    odd = frames[0].copy()
    odd.set_distance(2, 8, 1.7, fix=0)
    assert analyzed([odd, *frames]).frames.index.tolist() == [1, 2, 3]


def test_sdf_with_hydrogens_without_them_and_as_a_drawing(frames, tmp_path):
    whole, path = parse_smiles(SMILES), tmp_path / "a.sdf"
    conformer = Chem.Conformer(whole.GetNumAtoms())
    conformer.SetPositions(frames[0].positions)
    whole.AddConformer(conformer)
    drawing = Chem.RemoveHs(whole)
    rdDepictor.Compute2DCoords(drawing)
    cases = ((whole, 1e-3, ""), (Chem.RemoveHs(whole), 0.1, "hydrogens"), (drawing, 0.3, "2D"))
    for version, tolerance, note in cases:
        path.write_text(Chem.MolToMolBlock(version) + "$$$$\n\n")
        assert_same(result := analyzed(path), analyzed(frames[0]), tolerance)
        assert note in " ".join(result.notes)


def test_a_molecule_split_over_a_box_corner_is_picked_out_of_water(frames, expected):
    cell = np.array([[20.0, 0, 0], [6, 19, 0], [-5, 4, 21]])
    water = molecule("O")
    water.positions += 9
    trajectory = as_mdtraj([water + atoms for atoms in frames], cell)
    trajectory.xyz = (trajectory.xyz @ np.linalg.inv(cell / 10)) % 1 @ cell / 10
    result = analyzed(trajectory, select="not water")
    assert_same(result, expected, 1e-4)
    assert result.rings.atoms[0] == "4 5 6 7 9 10"
    assert result.relevance.columns.tolist() == list(range(3, 15))


def test_by_default_a_solute_is_taken_out_of_its_box_of_water():
    box = water_cell(15 * np.eye(3), per_side=3)
    solute = molecule("CO")
    solute.positions += 5
    box += solute + Atoms("Na", [box.positions[0] - [0, 0, 2.2]])
    result = analyzed(box)
    assert result.atoms.atom.tolist() == list(range(81, 87))
    assert "Water and single ions were left out" in " ".join(result.notes)
    assert len(analyzed(box[:-1], select="all").atoms) == 87


def test_the_extra_sites_of_water_are_dropped_and_others_refused():
    trajectory = as_mdtraj([molecule("O")])
    trajectory.topology.add_atom("M", None, trajectory.topology.residue(0))
    trajectory = mdtraj.Trajectory(trajectory.xyz[:, [0, 1, 2, 0]], trajectory.topology)
    assert analyzed(trajectory).atoms.atom.tolist() == [0, 1, 2]
    trajectory.topology.residue(0).name = "LIG"
    with pytest.raises(nnpot.InputError, match=r"Atom 3 .* has no element"):
        analyzed(trajectory)


def without_hydrogens(smiles):
    atoms = molecule(smiles)
    return atoms[atoms.numbers > 1]


def uncharged(smiles):
    atoms = molecule(smiles)
    atoms.info.clear()
    return atoms


def misread_chlorine():
    atoms = molecule("ClCCCl")
    atoms.numbers[atoms.numbers == 17] = 6
    return atoms


def with_a_nan():
    atoms = molecule("O")
    atoms.positions[1, 2] = np.nan
    return [molecule("O"), atoms]


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        ("CO.pdb", {}, "no file CO.pdb"),
        ("[Na+].[Cl-]", {}, "Atom 0 is Na"),
        ("C" * 200, {}, "limit is 500"),
        ("CO", {"charge": 2}, "two total charges"),
        ("CO", {"stride": 0}, "stride is 0"),
        ("CO", {"around": 50}, "around is 50"),
        ("CO", {"rule": "occlusion"}, "no rule 'occlusion'"),
        ("CO", {"elements": {"X9": "Cl"}}, "No atom is named X9"),
        (molecule("CO"), {"template": "CS"}, "template has other atoms"),
        (molecule("CO"), {"template": "absent.sdf"}, "no SDF or MOL file"),
        (uncharged("[NH3+]CC[NH3+]"), {"charge": 0}, "given as \\+0, but .* those of \\+2"),
        (uncharged("CC(=O)OC"), {"charge": -2}, "given as -2, but .* those of \\+0"),
        (uncharged("CC=O")[:6], {"charge": 1}, "a radical or lacks atoms"),
        ("CO", {"select": "resname LIG"}, "selects no atoms.*MOL"),
        ("CO", {"select": "the ligand ("}, "not a selection"),
        ("CO", {"select": "name =~ '['"}, "not a selection"),
        ([], {}, "no atoms"),
        (parse_smiles("O"), {}, "A Mol is no input"),
        ([water_cell(), Atoms(water_cell().numbers, water_cell().positions)], {}, "has none"),
        ([molecule("O"), molecule("S")], {}, "Frame 1 has other atoms"),
        (with_a_nan(), {}, "frame 1, atom 1"),
        (without_hydrogens("c1ccccc1"), {}, "hydrogens are missing"),
        (misread_chlorine(), {}, "wrong element"),
        (Atoms("C2", [(0, 0, 0), (1.3, 0, 0)], cell=[2.6, 9, 9], pbc=True), {}, "own periodic"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_bad_sources(source, options, message):
    with pytest.raises(nnpot.InputError, match=message):
        analyzed(source, **options)


@pytest.mark.parametrize("name", ["a.xyz", "a.pdb", "a.sdf", "a.traj", "a.what", "a.dcd"])
@pytest.mark.parametrize("contents", [b"", b"3\nnonsense\n\xff\x00"])
def test_unreadable_files(tmp_path, name, contents):
    (tmp_path / name).write_bytes(contents)
    with pytest.raises(nnpot.InputError):
        analyzed(tmp_path / name)
