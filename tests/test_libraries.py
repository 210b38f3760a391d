"""Lists, tables and files of many molecules, of which some are bad."""

import csv
import io
from pathlib import Path

import pytest
from hypothesis import given, seed
from hypothesis import strategies as st

import nnpot
from nnpot import InputError
from nnpot.reading.library import read_entries
from nnpot.simulation import folder
from written import WRITERS, text_of


def entries(path, text):
    path.write_bytes(text.encode())
    return [(entry.source, entry.name) for entry in read_entries([path])]


@pytest.mark.parametrize(
    ("ending", "text"),
    [
        ("smi", "CCO ethanol\nCN methyl amine\n"),
        (
            "SMI",
            "\ufeffSMILES Name\r\n\r\n  CCO   ethanol  # solvent\r\n# c\r\nCN\tmethyl amine\r\n",
        ),
        ("smi", "CCO\tethanol\t46\nCN\tmethyl amine\t31"),
        ("cxsmiles", "CCO |$;;$|\tethanol\nCN\tmethyl amine\n"),
        ("txt", "ethanol CCO\nmethyl amine CN\n"),
        ("txt", "No\tName\tSMILES\n1\tethanol\tCCO\n2\tmethyl amine\tCN\n"),
        ("csv", "ethanol,CCO,N\nmethyl amine,CN,N\n"),
        (
            "csv",
            "sep=;\nMine;;\n;;\nM;Drug name;Structure\n4,6;ethanol;CCO\n3;methyl amine;CN",
        ),
        ("csv", "chembl_id, canonical_smiles\nethanol, CCO\nmethyl amine, CN\n"),
        (
            "csv",
            "cid,CanonicalSMILES,IsomericSMILES,Title\n1,OCC,CCO,ethanol\n2,NC,CN,methyl amine",
        ),
        ("csv", 'name,remark,smiles\nethanol,"two\nlines",CCO\nmethyl amine,,CN\n'),
        ("tsv", 'smiles\tname\tremark\nCCO\tethanol\t"open\nCN\tmethyl amine\t\n'),
    ],
)
def test_layouts(tmp_path, ending, text):
    assert entries(tmp_path / f"é b.{ending}", text) == [("CCO", "ethanol"), ("CN", "methyl amine")]


@seed(3)
@given(
    st.lists(st.text("aé1 ,;\"'<>&-", max_size=9).map(lambda text: f"x{text}y"), min_size=1),
    st.sampled_from(",;\t"),
    st.permutations(["SMILES", "Name", "mass"]),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_any_table_keeps_its_names(tmp_path_factory, names, delimiter, columns, quoting):
    expected = [("C" * k + "O", name) for k, name in enumerate(names, 1)]
    table = csv.DictWriter(text := io.StringIO(), columns, delimiter=delimiter, quoting=quoting)
    table.writeheader()
    table.writerows({"SMILES": smiles, "Name": name, "mass": "4,6"} for smiles, name in expected)
    assert entries(tmp_path_factory.mktemp("a") / "a.csv", text.getvalue()) == expected


def test_no_molecule_is_dropped_in_silence(tmp_path):
    found = entries(tmp_path / "a.csv", "not_smiles,first\n,second\nCO,third\n")
    assert found == [("not_smiles", "first"), ("", "second"), ("CO", "third")]
    with pytest.raises(InputError, match="holds no molecules"):
        entries(tmp_path / "a.csv", "name,smiles\n")


def test_other_encodings_are_named(tmp_path):
    (path := tmp_path / "a.txt").write_text("CO\tméthanol\n", "cp1252")
    assert "Save the file as UTF-8" in read_entries([path])[0].open(None).notes[-1]
    path.write_text("CO\tméthanol\n", "utf-16")
    with pytest.raises(InputError, match="Unicode text"):
        read_entries([path])


@pytest.mark.parametrize("name", ["CO.CIF", "CO.Sdf", "CO.smi", "C/C.xyz", "CCé", Path("CO")])
def test_a_missing_file_is_not_read_as_smiles(name):
    with pytest.raises(InputError, match=r"no file|neither an existing file"):
        read_entries([name])[0].open(None)


@pytest.mark.parametrize("ending", WRITERS)
def test_each_record_is_a_molecule_with_its_name_and_a_bad_one_stands_alone(tmp_path, ending):
    texts = [text_of(ending, smiles, smiles.lower()) for smiles in ("CCO", "C[CH2]", "COC")]
    (path := tmp_path / f"a.{ending}").write_text("".join(texts))
    first, bad, last = read_entries([path])
    assert [first.name, bad.name, last.name] == ["cco", "c[ch2]", "coc"]
    assert [entry.open(None).graph.numbers[1] for entry in (first, last)] == [6, 8]
    with pytest.raises(InputError, match="record 2: "):
        bad.open(None)


def test_isomers_are_a_library_and_conformers_a_trajectory(tmp_path):
    for second, count in (("CC(C)C", 2), ("CCCC", 1)):
        assert (
            len(entries(tmp_path / "a.xyz", text_of("xyz", "CCCC") + text_of("xyz", second)))
            == count
        )


@pytest.mark.usefixtures("engine")
def test_a_bad_record_is_reported_by_name_and_the_others_go_on(tmp_path, caplog):
    bad = text_of("sdf", "C", "<b>bad").replace(" C  ", " O  ")
    (path := tmp_path / "a.sdf").write_text(f"{bad}\n{text_of('sdf', 'N', 'ammonia')}")
    table = nnpot.rank(path, by="stability")
    assert (table.name.tolist(), table["rank"][0]) == (["ammonia", "<b>bad"], 1)
    assert "valence" in table.note[1]
    assert [(own.info["entry"], own.info["name"]) for own in nnpot.relax(path)] == [(1, "ammonia")]
    assert "Molecule 0 (<b>bad)" in caplog.text
    assert [run.molecule for run in nnpot.replicas(path, duration_ps=0.002)] == [1]


@pytest.mark.usefixtures("engine")
@pytest.mark.parametrize("ending", ["mol2", "smi"])
def test_dynamics_of_one_record(tmp_path, ending):
    texts = [f"{own} {own}\n" if ending == "smi" else text_of(ending, own, own) for own in "ON"]
    (path := tmp_path / f"a.{ending}").write_text("".join(texts))
    with pytest.raises(InputError, match="2 records: O, N"):
        nnpot.md(path, out=tmp_path / "a", duration_ps=0.001)
    nnpot.md(path, out=tmp_path / "a", duration_ps=0.001, record="N")
    assert folder.load(tmp_path / "a")[1].graph.numbers.tolist() == [7, 1, 1, 1]
