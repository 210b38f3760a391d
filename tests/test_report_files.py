"""Loading a folder again, and exports, each read back by another library."""

import gzip
import json
import pickle
import shutil
from dataclasses import fields, replace
from xml.etree import ElementTree

import ase.io
import numpy as np
import pandas as pd
import pytest
from ase.io.cube import read_cube
from matplotlib.image import imread

import nnpot
from nnpot.report.stored import TABLES
from samples import PEPTIDE, assert_close

pytestmark = pytest.mark.usefixtures("engine")


@pytest.fixture(scope="module")
def tyrosine(engine):
    """A capped residue in water, whose atoms are not the input's first."""
    options = {"select": "resname TYR", "around": 3, "stride": 7}
    return nnpot.analyze(**PEPTIDE, probes=["donor", "charge"], **options)


@pytest.fixture(scope="module")
def water(engine):
    return nnpot.analyze("O", probes=[])


@pytest.fixture(scope="module")
def saved(water, tmp_path_factory):
    water.save(folder := tmp_path_factory.mktemp("saved"))
    return folder


@pytest.mark.parametrize("name", ["tyrosine", "water"])
def test_a_folder_loads_as_the_result_that_wrote_it(request, tmp_path, name):
    result = request.getfixturevalue(name)
    result.save(tmp_path)
    loaded = nnpot.load_analysis(tmp_path)
    assert type(loaded) is nnpot.Analysis
    for key in {*TABLES, *(field.name for field in fields(result))} - {"details"}:
        own, other = getattr(result, key), getattr(loaded, key)
        if isinstance(own, pd.DataFrame):
            assert (own.shape, list(own)) == (other.shape, list(other))
            if len(own):
                pd.testing.assert_frame_equal(own, other, check_dtype=False, atol=1e-6, rtol=0)
        elif key in ("graph", "lewis") and own is not None:
            np.testing.assert_equal(
                *({f.name: vars(x)[f.name] for f in fields(x)} for x in (own, other))
            )
        else:
            assert np.all(own == other), key
    for probe, grid in result.maps.items():
        for own, other in zip(grid, loaded.maps[probe], strict=True):
            assert_close(own, other, 1e-4)

    tables = {path: path.read_bytes() for path in tmp_path.glob("*.csv")}
    loaded.save(tmp_path, overwrite=True)
    assert tables == {path: path.read_bytes() for path in tables}


def test_names_stay_text_in_the_tables_and_come_back_as_they_were(tyrosine, tmp_path):
    names = ["=1+1", "NA", "007", ' @a,"b"\n']
    result = replace(tyrosine, residues=tyrosine.residues.iloc[[0] * 4].assign(name=names))
    replace(result, name="=\udcff").save(tmp_path)
    assert pd.read_csv(tmp_path / "residues.csv").name[[0, 3]].str.startswith("'").all()
    loaded = nnpot.load_analysis(tmp_path)
    assert (loaded.name, loaded.residues.name.tolist()) == ("=\udcff", names)


@pytest.mark.parametrize(
    ("file", "contents", "message"),
    [
        ("analysis.json", None, "older wrote it.*pandas.read_csv"),
        ("analysis.json", b'{"format": 2}', "format 2.*Upgrade"),
        ("analysis.json", b'{"format": 1}', "analysis.json is missing or damaged"),
        ("analysis.json", b"[1", "analysis.json is missing or damaged"),
        ("sites.csv", None, "sites.csv is missing or damaged"),
        ("sites.csv", b"mine\n1\n", "sites.csv is missing or damaged"),
        ("frames.csv", b"frame,energy,energy_std,force_std,unfamiliar\n", "other frames or atoms"),
        ("charges.npy", b"", "charges.npy is missing or damaged"),
        ("positions.npy", pickle.dumps([1]), "positions.npy is missing or damaged"),
    ],
)
def test_a_folder_that_cannot_be_loaded_says_why(saved, tmp_path, file, contents, message):
    folder = shutil.copytree(saved, tmp_path / "copy")
    (folder / file).unlink()
    if contents is not None:
        (folder / file).write_bytes(contents)
    with pytest.raises(nnpot.InputError, match=message):
        nnpot.load_analysis(folder)
    with pytest.raises(nnpot.InputError, match="holds no analysis"):
        nnpot.load_analysis(tmp_path)


def test_extended_xyz_has_each_frames_own_values(tyrosine, tmp_path):
    tyrosine.export(tmp_path / "a.extxyz", stride=2)
    first, last = ase.io.read(tmp_path / "a.extxyz", ":")
    n_atoms, best = len(tyrosine.atoms), tyrosine.sites.iloc[0]
    assert (first.info["frame"], last.info["frame"]) == (0, 14)
    assert last.arrays["input_index"].tolist() == tyrosine.atoms.atom.tolist()
    assert_close(last.get_potential_energy(), tyrosine.frames.energy[14], 1e-6)
    assert_close(last.positions, tyrosine.positions[2, :n_atoms], 1e-6)
    assert_close(last.arrays["relevance"], tyrosine.relevance.loc[14].iloc[:n_atoms], 1e-6)
    assert_close(last.arrays["partial_charge"], tyrosine.charges[2, :n_atoms], 1e-6)
    assert str(last.arrays["input_index"][np.nanargmax(last.arrays["donor_score"])]) == best.atoms
    assert np.isfinite(last.arrays["ring_score"]).sum() == 6


def test_a_whole_molecules_export_can_be_analysed_again(tmp_path):
    result = nnpot.analyze("[NH4+]", probes=[])
    result.export(tmp_path / "a.xyz")
    again = nnpot.analyze(tmp_path / "a.xyz", probes=[])
    assert_close(again.frames.energy, result.frames.energy, 1e-4)
    assert again.command == f"nnpot.analyze(source={str(tmp_path / 'a.xyz')!r}, probes=[])"


@pytest.mark.parametrize("what", [None, "donor"])
def test_pdb_has_the_values_as_b_factors_and_the_inputs_names(tyrosine, tmp_path, what):
    tyrosine.export(tmp_path / "a.pdb", what)
    atoms, values = ase.io.read(tmp_path / "a.pdb"), tyrosine.atom_values[what or "relevance"]
    assert_close(atoms.arrays["bfactor"], values.fillna(0), 0.0051)
    assert_close(atoms.arrays["occupancy"], values.notna(), 0)
    assert_close(atoms.positions, tyrosine.structure.positions[: len(atoms)], 6e-4)
    assert atoms.get_chemical_symbols() == tyrosine.atoms.element.tolist()
    assert {"CA", "OH", "HB2"} < set(atoms.arrays["atomtypes"])
    assert {name.strip() for name in atoms.arrays["residuenames"]} == {"TYR"}


def test_pdb_names_atoms_that_had_no_names_by_their_index(water, tmp_path):
    water.export(tmp_path / "a.PDB")
    atoms = ase.io.read(tmp_path / "a.PDB", format="proteindatabank")
    assert atoms.arrays["atomtypes"].tolist() == ["O0", "H1", "H2"]


def test_a_cube(tyrosine, tmp_path):
    tyrosine.export(tmp_path / "a.cube")
    with (tmp_path / "a.cube").open() as file:
        assert_close(read_cube(file)["data"], tyrosine.maps["charge"].values, 1e-4)


def test_chemiscope_gets_every_atom_of_every_frame(tyrosine, tmp_path):
    tyrosine.export(tmp_path / "a.json.gz")
    document = json.loads(gzip.decompress((tmp_path / "a.json.gz").read_bytes()))
    assert (document["meta"]["name"], len(document["structures"])) == ("peptide.xtc", 3)
    values = {name: own["values"] for name, own in document["properties"].items()}
    assert_close(values["relevance"], np.ravel(tyrosine.relevance.drop(columns="rest")), 1e-5)
    assert_close(values["energy"], tyrosine.frames.energy, 1e-9)


@pytest.mark.parametrize("what", [None, "sites", "ring:6", "scores", "series"])
def test_figures(tyrosine, tmp_path, what):
    tyrosine.export(tmp_path / "a.svg", what)
    assert len(ElementTree.parse(tmp_path / "a.svg").findall(".//{*}path")) > 20
    tyrosine.export(tmp_path / "a.png", what)
    assert np.ptp(imread(tmp_path / "a.png")[..., :3], axis=2).max() > 0.3


@pytest.mark.parametrize(
    ("file", "options", "message"),
    [
        ("a.docx", {}, "names no format. Choose from .extxyz"),
        ("a.pdb", {"what": "proton"}, "Choose from relevance, partial_charge"),
        ("a.svg", {"what": "series"}, "no figure 'series'. Choose from relevance"),
        ("a.cube", {}, "has no map"),
        ("a.xyz", {"what": "relevance"}, "Leave out 'relevance'"),
        ("a.pdb", {"stride": 2}, "Leave out the stride"),
        ("a.xyz", {"stride": 0}, "whole number"),
        ("nowhere/a.xyz", {}, "no folder"),
        ("mine.xyz", {}, "overwrite=True"),
    ],
)
def test_an_export_that_is_refused_leaves_nothing(water, tmp_path, file, options, message):
    (tmp_path / "mine.xyz").write_text("mine")
    with pytest.raises(nnpot.InputError, match=message):
        water.export(tmp_path / file, **options)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
