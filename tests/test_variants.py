"""No ordinary variant of a structure file is misread, and what cannot be read says why."""

import gzip
import re
import subprocess
import sys

import mdtraj
import numpy as np
import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st
from rdkit import Chem
from rdkit.Chem import rdDepictor

import nnpot
from nnpot import InputError
from nnpot.chemistry.graph import Graph
from nnpot.reading import binary, records, source
from nnpot.reading.source import Reading, open_source
from samples import PEPTIDE, assert_close, molecule
from written import GAFF, WRITERS, mol2, text_of, with_coordinates

ION = "[O-]c1ncc(Cl)cc1Br"
VIOLOGEN = "C[n+]1ccc(cc1)-c1cc[n+](C)cc1"


def sub(pattern, replacement):
    return lambda text: re.sub(pattern, replacement, text, flags=re.MULTILINE)


def lowered(pattern):
    return sub(pattern, lambda found: found[0].lower())


SAVED = {
    "clean": lambda data: data,
    "windows": lambda data: data.replace(b"\n", b"\r\n"),
    "mark": lambda data: b"\xef\xbb\xbf" + data,
    "blank lines after": lambda data: data + b"\n  \n\n",
    "no last line end": bytes.rstrip,
    "spaces after": lambda data: data.replace(b"\n", b"  \n"),
    "windows-1252": lambda data: data.replace(b"sample", b"\xe9chantillon"),
}
TYPED = [
    *((ending, lambda text: "\n" + text) for ending in WRITERS),
    *((ending, sub("sample", "")) for ending in WRITERS),
    *((ending, sub("^sample\n", "")) for ending in ("sdf", "mol", "xyz", "gro")),
    *((ending, sub("sample", "12")) for ending in WRITERS),
    ("sdf", lowered(r"(?<=\.\d{4} )[A-Z]")),
    ("sdf", sub("3D$", "2D")),
    ("xyz", str.lower),
    ("xyz", sub("^(Cl|Br)", lambda found: {"Cl": "17.0", "Br": "35"}[found[0]])),
    ("xyz", sub(r"^([A-Z]\w?) ", r"\1_1a ")),
    ("xyz", sub(r"(\.\d+)", r"\1D+00")),
    ("xyz", sub(" +", "\t")),
    ("xyz", sub(r"(\.\d+)$", r"\1 0.25 extra")),
    ("xyz", sub(r"^(\d+)$", r"\1 atoms")),
    ("xyz", sub("sample", "charge: 1-")),
    ("xyz", sub("sample", "Made with charge −1.")),
    (
        "xyz",
        lambda text: text.replace("sample", "Properties=species:S:1:pos:R:3").replace("Cl", "17"),
    ),
    ("pdb", sub(r"^(HETATM.{48}).*", r"\1")),
    ("pdb", sub(r"^(HETATM.{66}).*", r"\g<1>1ABC 123")),
    ("pdb", lowered(r"(?<=^HETATM.{70})..")),
    ("pdb", sub(r"^(HETATM.{6}) ([CNH])(..)(.{38}).*", r"\1\2E\3\4")),
    ("pdb", lambda text: "CRYST1    1.000    1.000    1.000  90.00  90.00  90.00 P 1\n" + text),
    ("gro", str.lower),
    ("gro", sub(r" H(\d+)", r"1H\1")),
    ("gro", sub("sample", "Protein t= 0 step= 0")),
    ("gro", sub(r"^(.{44})$", r"\1  0.1000 -0.2000  0.3000")),
    ("mol2", lambda text: "# created with PyMOL\n" + sub(" +", "\t")(text)),
    ("mol2", sub(" 1 LIG1 .*", "")),
    ("mol2", lambda _: mol2(with_coordinates(ION), GAFF.get)),
    ("mol2", lambda _: mol2(with_coordinates(ION), lambda symbol: GAFF[symbol].upper())),
]


def saved(folder, name, text):
    (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return folder / name


def assert_is(path, smiles, n_frames=1):
    subject, expected = open_source(str(path), None), molecule(smiles, 0)
    assert subject.graph.numbers.tolist() == expected.numbers.tolist()
    assert subject.charge == expected.info["charge"]
    frames = np.concatenate([chunk.positions for chunk in subject.chunks])
    assert_close(frames, [expected.positions.round(2)] * n_frames, 1e-4)


@pytest.mark.parametrize("ending", WRITERS)
@pytest.mark.parametrize("how", SAVED)
def test_each_format_however_it_is_saved(tmp_path, ending, how):
    data = SAVED[how](text_of(ending, ION).encode())
    assert_is(saved(tmp_path, f"my mölécule.{ending.upper()}", data), ION)


@pytest.mark.parametrize(("ending", "change"), TYPED)
def test_each_format_however_it_is_laid_out(tmp_path, ending, change):
    assert_is(saved(tmp_path, f"a.{ending}", change(text_of(ending, ION))), ION)


@seed(3)
@settings(max_examples=60)
@given(
    st.sampled_from([ION, "CC(=O)[O-].[NH4+]", "OC1CC1", "CS(C)=O", "O"]),
    st.sampled_from(list(WRITERS)),
    st.sets(st.sampled_from(list(SAVED))),
    st.integers(1, 3),
    st.text("abé ß,;<=&'\"", min_size=1, max_size=8),
    st.booleans(),
)
def test_any_mixture_of_variants(tmp_path_factory, smiles, ending, ways, n_frames, name, packed):
    data = "\n".join([text_of(ending, smiles, f"sample {name}")] * n_frames).encode()
    for how in sorted(ways, key=list(SAVED).index, reverse=True):
        data = SAVED[how](data)
    name = f"{name.replace('<', '')}.{ending}{'.gz' * packed}"
    path = saved(tmp_path_factory.mktemp("a"), name, gzip.compress(data) if packed else data)
    assert_is(path, smiles, n_frames)


@pytest.mark.parametrize("ending", WRITERS)
def test_a_damaged_file_is_refused_or_read_rightly(tmp_path, ending):
    text, refused = text_of(ending, ION), 0
    for end in range(0, len(text), 67):
        try:
            # The atoms before the cut may be a molecule, but PDB alone does not count its atoms.
            subject = open_source(saved(tmp_path, f"a.{ending}", text[:end]), None)
            assert ending == "pdb" or len(subject.indices) == 11
        except InputError:
            refused += 1
    assert refused > 5
    with pytest.raises(InputError, match=r"UTF-16.*Save it as UTF-8"):
        open_source(saved(tmp_path, f"a.{ending}", text.encode("utf-16")), None)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1\n\nO 0,5 0,5 0,5\n", "'O 0,5 0,5 0,5' is not an element and three numbers"),
        ("1\n\nQq 0 0 0\n", "'Qq' is not an element"),
        ("1\n\nO 0 0 0\nH 1 0 0\n", "number of atoms should stand where 'H 1 0 0'"),
        ("9000000\n\n", "limit is 5,000,000"),
    ],
)
def test_a_bad_line_is_quoted(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        open_source(saved(tmp_path, "a.xyz", text), None)


def test_a_search_pattern_is_no_molecule(tmp_path):
    path = saved(tmp_path, "a.sdf", text_of("sdf", "CO").replace("  1  2  1", "  1  2  8"))
    with pytest.raises(InputError, match="search pattern"):
        open_source(path, None)


def drawing(smiles, hydrogens, scale):
    flat = Chem.MolFromSmiles(smiles)
    flat = Chem.AddHs(flat) if hydrogens == "drawn" else flat
    rdDepictor.Compute2DCoords(flat)
    flat.GetConformer().SetPositions(scale * flat.GetConformer().GetPositions())
    flat.SetProp("_Name", "drawing")
    return Chem.AddHs(flat, addCoords=True) if hydrogens == "added" else flat


@pytest.mark.parametrize("hydrogens", ["implicit", "drawn", "added"])
@pytest.mark.parametrize("scale", [1, 2 / 3])
def test_a_drawing_is_built_or_refused(tmp_path, hydrogens, scale):
    flat = drawing("[O-]c1ccccc1", hydrogens, scale)
    for mark in ("2D", "3D"):
        path = saved(tmp_path, "a.sdf", WRITERS["sdf"](flat).replace("2D", mark))
        assert open_source(path, None).built
    for ending in ("pdb", "xyz", "mol2", "gro"):
        with pytest.raises(InputError, match="2D drawing"):
            open_source(saved(tmp_path, f"a.{ending}", WRITERS[ending](flat)), None)


def test_a_real_molecule_in_the_plane_is_no_drawing(tmp_path):
    whole = with_coordinates("c1ccccc1")
    positions = whole.GetConformer().GetPositions()
    positions = positions @ np.linalg.svd(positions)[2].T * [1, 1, 0]
    whole.GetConformer().SetPositions(positions)
    for ending in ("sdf", "xyz"):
        path = saved(tmp_path, f"a.{ending}", WRITERS[ending](whole))
        assert_close(open_source(path, None).first_frame(), positions, 1e-3)


@pytest.mark.usefixtures("engine")
def test_a_drawing_and_a_list_of_one_score_as_their_smiles(tmp_path):
    expected = nnpot.analyze("Cc1ccco1", probes=[]).rings.score
    sdf = saved(tmp_path, "a.sdf", WRITERS["sdf"](drawing("Cc1ccco1", "implicit", 1)))
    for path in (sdf, saved(tmp_path, "a.smi", "smiles name\nCc1ccco1 sylvan\n")):
        assert_close(nnpot.analyze(path, probes=[]).rings.score, expected, 1e-3)


@pytest.mark.parametrize("smiles", ["OCCO", "O=c1cc[nH]c(=O)[nH]1", "NCC(=O)O", "ClC(Cl)C(=O)O"])
def test_a_file_with_only_polar_hydrogens_is_refused(smiles):
    atoms = molecule(smiles, 0)
    holders = [atoms.numbers[own[0]] for own in Graph.from_atoms(atoms).neighbours]
    atoms = atoms[(atoms.numbers > 1) | (np.array(holders) != 6)]
    atoms.info.clear()
    with pytest.raises(InputError, match="hydrogens are missing"):
        open_source(atoms, None)


@pytest.mark.parametrize("smiles", ["C[SiH3]", "C[SeH]"])
def test_silicon_and_selenium_are_not_taken_for_sulfur(tmp_path, smiles):
    path = saved(tmp_path, "a.gro", text_of("gro", smiles))
    with pytest.raises(InputError, match=f"Atom 1 is {smiles[2:4]}"):
        open_source(path, nnpot.load())


def test_the_charge_of_a_mol2_file(tmp_path):
    whole = with_coordinates(VIOLOGEN)
    formal = "@<TRIPOS>UNITY_ATOM_ATTR\n2 1\ncharge 1\n11 1\ncharge 1\n@<TRIPOS>BOND"
    for text in (mol2(whole, charge=2), mol2(whole).replace("@<TRIPOS>BOND", formal)):
        assert_is(saved(tmp_path, "a.mol2", text), VIOLOGEN)
    with pytest.raises(InputError, match="unclear"):
        open_source(saved(tmp_path, "a.mol2", mol2(whole)), None)


@pytest.mark.parametrize("ending", WRITERS)
def test_two_molecules_of_one_size_are_not_a_trajectory(tmp_path, ending):
    path = saved(tmp_path, f"a.{ending}", text_of(ending, "CO") + text_of(ending, "CS"))
    with pytest.raises(InputError, match=r"Frame 1 has other atoms.*nnpot rank"):
        open_source(path, None)


@pytest.mark.parametrize("named", ["pdb", "gro", "mol2"])
@pytest.mark.parametrize("ending", ["dcd", "xtc", "trr", "nc"])
def test_a_trajectory_and_its_topology_with_accents(tmp_path, named, ending):
    text = "\ufeff" + text_of(named, ION).replace("\n", "\r\n")
    top = saved(tmp_path, f"é t.{named.upper()}", text)
    topology = open_source(top, None).system.topology
    mdtraj.Trajectory([molecule(ION, 0).positions / 10] * 2, topology).save(
        tmp_path / f"a.{ending}"
    )
    path = (tmp_path / f"a.{ending}").rename(tmp_path / f"é t.{ending}")
    subject = open_source(path, None, Reading(top=top, select="resname LIG UNL"))
    assert_close(next(subject.chunks).positions, [molecule(ION, 0).positions] * 2, 0.01)


def test_a_topology_with_its_ending_in_capitals(tmp_path):
    mdtraj.load(PEPTIDE["top"]).save(tmp_path / "a.cif")
    top = (tmp_path / "a.cif").rename(tmp_path / "A.CIF")
    assert open_source(PEPTIDE["source"], None, Reading(top=top)).charge == 0


def test_a_dcd_file_is_read_in_silence(tmp_path):
    """C's buffer is emptied only when a process ends."""
    mdtraj.load(PEPTIDE["top"]).save(tmp_path / "a.dcd")
    code = f"import runpy, pathlib; own = runpy.run_path({binary.__file__!r}); print('a'); "
    code += "print(own['count_frames'](pathlib.Path('a.dcd')))"
    done = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True)
    assert done.stdout.split() == [b"a", b"1"]


def test_limits_on_frames_and_atoms(tmp_path, monkeypatch):
    monkeypatch.setattr(source, "MAX_FRAMES", 5)
    monkeypatch.setattr(source.formats, "CHUNK", 4)
    with pytest.raises(InputError, match=r"20 frames or more, and the limit is 5.*stride"):
        open_source(PEPTIDE["source"], None, Reading(top=PEPTIDE["top"]))
    with pytest.raises(InputError, match="limit is 5"):
        open_source([molecule("O")] * 6, None)
    path = saved(tmp_path, "a.xyz", text_of("xyz", "O") * 10)
    with pytest.raises(InputError, match="8 frames or more"):
        list(open_source(path, None).chunks)
    assert sum(len(own.numbers) for own in open_source(path, None, Reading(stride=2)).chunks) == 5
    with pytest.raises(InputError, match="limit is 2,000,000,000"):
        nnpot.replicas("O", copies=10**9)
    with pytest.raises(InputError, match="limit is 20,000"):
        open_source("C" * 10**6, None)
    monkeypatch.setattr(records, "MAX_INPUT_ATOMS", 2)
    for ending in WRITERS:
        with pytest.raises(InputError, match="limit is 2"):
            open_source(saved(tmp_path, f"a.{ending}", text_of(ending, "O")), None)
