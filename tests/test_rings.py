"""Ring scores beside the classical measures, and rankings of whole molecules."""

import numpy as np
import pytest
from ase import Atoms
from rdkit import Chem

import nnpot
from nnpot.reading.library import read_entries
from samples import assert_close

pytestmark = pytest.mark.usefixtures("engine")


def kekule_benzene(alternation):
    turns = np.radians(60 * np.arange(6))
    lengths = 1.39 + alternation / 2 * (-1) ** np.arange(6)
    carbons = np.cumsum(lengths[:, None] * np.c_[np.cos(turns), np.sin(turns), 0 * turns], axis=0)
    carbons -= carbons.mean(axis=0)
    return Atoms("C6H6", np.r_[carbons, carbons * (1 + 1.085 / np.linalg.norm(carbons[0]))])


def test_benzenes_score_falls_as_its_bonds_alternate():
    rows = [nnpot.analyze(kekule_benzene(gap), probes=[]).rings.iloc[0] for gap in (0, 0.1, 0.2)]
    assert rows[0].score > rows[1].score > rows[2].score + 0.05
    assert_close(rows[2].homa, 1 - 257.7 * (0.1**2 + 0.002**2), 1e-9)


def test_ring_energy_and_relevance_are_those_of_its_atoms():
    result = nnpot.analyze("Cc1ccco1", probes=[])
    assert_close(result.rings.relevance[0], result.atoms.relevance[1:6].sum(), 1e-9)
    assert np.isfinite(result.rings.energy[0])


@pytest.mark.parametrize(
    ("smiles", "sizes"),
    [
        ("C1=CC=C1", [4]),
        ("C1=CC2=CC=CC2=C1", [5, 5]),
        ("O=C1C=CC=C1", [5]),
        ("c1ccc2c(c1)-c1ccccc1-2", [4]),
        *((smiles, []) for smiles in ("C1=CC=CC=CC=C1", "c1ccc2cccc2cc1", "c1ccn2cccc2c1")),
        *((smiles, []) for smiles in ("O=C1C=CC(=O)N1", "O=c1cccc[nH]1")),
    ],
)
def test_antiaromatic_rings_are_flagged(smiles, sizes):
    rings = nnpot.analyze(smiles, probes=[]).rings
    assert rings["size"][rings.flag == "antiaromatic"].tolist() == sizes


def test_a_library_is_ranked_within_each_ring_size(tmp_path):
    with Chem.SDWriter(tmp_path / "a.sdf") as file:
        for name, smiles in {
            "furan": "c1ccoc1",
            "indole": "c1ccc2[nH]ccc2c1",
            "ethanol": "CCO",
        }.items():
            record = Chem.MolFromSmiles(smiles)
            record.SetProp("_Name", name)
            file.write(record)
    table = nnpot.rank([tmp_path / "a.sdf", "c1ccccc1", "c1cc[nH]c1"])
    assert table.name[table.among == "6-membered rings"].tolist() == ["c1ccccc1", "indole"]
    assert table.name[table.among == "5-membered rings"].iloc[0] == "c1cc[nH]c1"
    assert table["rank"].tolist()[:5] == [1, 2, 3, 1, 2]
    assert (table.name.iloc[-1], "no such ring" in table.note.iloc[-1]) == ("ethanol", True)


def test_isomers_that_hold_a_group_are_ranked_by_stability():
    table = nnpot.rank(["CCC=O", "CC(C)=O", "C=CCO", "CC=O"], "stability", group="C=O").set_index(
        "name"
    )
    assert table.loc[["CC(C)=O", "CCC=O", "CC=O"], "rank"].tolist() == [1, 2, 1]
    # Their heats of formation differ by 7 kcal/mol.
    assert_close(table.score[["CC(C)=O", "CCC=O"]], [0, -7], 2.5)
    assert "does not hold the group" in table.note["C=CCO"]


def test_a_group_chooses_the_site_and_tautomers_are_named():
    table = nnpot.rank("NCCO", "proton", group="[OH]")
    assert table.atoms[0] == "3"
    table = nnpot.rank("OC(C)=N", "donor", tautomers=True)
    assert (table.smiles[0], table.atoms[0], table.charge[0]) == ("CC(N)=O", "0", 0)


def test_the_search_finds_the_internal_hydrogen_bond_and_keeps_stereochemistry():
    table = nnpot.rank(
        ["Oc1ccccc1C=O", "Oc1ccc(C=O)cc1", "C[C@H](O)/C=C/F"], "stability"
    ).set_index("name")
    assert table.score["Oc1ccc(C=O)cc1"] < -3
    assert table.smiles["C[C@H](O)/C=C/F"] == "C[C@H](O)/C=C/F"


@pytest.mark.parametrize(
    ("options", "message"),
    [({"by": "size"}, "Or rank by rings"), ({"group": "C(("}, "not valid SMARTS")],
)
def test_bad_rankings(options, message):
    with pytest.raises(nnpot.InputError, match=message):
        nnpot.rank("O", **options)


@pytest.mark.parametrize(
    ("smiles", "lowest"), [("[NH3+]CCC(=O)[O-]", "NCCC(=O)O"), ("C=CO.O", "CC=O.O")]
)
def test_tautomers_of_zwitterions_and_mixtures(smiles, lowest):
    assert nnpot.rank(smiles, "donor", tautomers=True).smiles[0] == lowest


@pytest.mark.parametrize("group", ["[OD1]C", "[OH]", "O[H]"])
def test_a_group_matches_however_it_counts_hydrogens(group):
    table = nnpot.rank(["CO", "CN", "CO.O"], "stability", group=group)
    assert table.name[table["rank"].notna()].tolist() == ["CO"]
    assert "arrangement" in table.note.iloc[-1]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", 'Name,mass,SMILES\r\n"CO, 1",46,CCO\r\n,,\r\n'),
        ("a.csv", "# a comment\nCCO;CO, 1;46\nsmiles;x;y"),
        ("a.tsv", "smiles\tname\nCCO\tCO, 1\n"),
        ("a.smi", "CCO CO, 1\n"),
    ],
)
def test_lists_and_tables_of_molecules(tmp_path, name, text):
    (tmp_path / name).write_bytes(text.encode())
    assert [(e.name, e.source) for e in read_entries([str(tmp_path / name)])] == [("CO, 1", "CCO")]
