"""The commands, their files and their messages."""

import subprocess
import sys

import ase.io
import numpy as np
import pandas as pd
import pytest
from ase.io.cube import read_cube

from nnpot.models.storage import BUNDLED
from nnpot.report.folder import CUBES, RESULTS
from samples import ASPIRIN, assert_close, molecule

pytestmark = pytest.mark.usefixtures("engine")


def test_the_main_job(tmp_path):
    command = [sys.executable, "-m", "nnpot", "run", ASPIRIN, "--out", "aspirin"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert "Aromaticity of 6-membered rings" in done.stdout
    assert "Proton affinity" in done.stdout
    assert done.stderr == "" or "No C++ compiler" in done.stderr
    out = tmp_path / "aspirin"
    assert {path.name for path in out.iterdir()} == {*RESULTS} - {*CUBES} | {
        "charge.cube",
        "trajectory.extxyz",
    }

    rings, sites = pd.read_csv(out / "rings.csv"), pd.read_csv(out / "sites.csv")
    assert rings.atoms.tolist() == ["4 5 6 7 8 9"]
    assert 0.6 < rings.score[0] < 1
    best = sites[sites["rank"] == 1].set_index("probe").atoms
    assert {best["proton"], best["donor"], best["charge"]} <= {"2", "11"}
    assert (best["electrophile"] in "5 7", best["acceptor"]) == (True, "20")
    assert "CC(=O)Oc1ccccc1C(=O)O, with a total charge of 0" in done.stdout
    trajectory, frames = (
        ase.io.read(out / "trajectory.extxyz", ":"),
        pd.read_csv(out / "frames.csv"),
    )
    assert trajectory[-1].info["time_ps"] == 5
    assert_close(frames.energy, [atoms.get_potential_energy() for atoms in trajectory], 1e-4)
    assert 260 < pd.Series([atoms.info["temperature_k"] for atoms in trajectory]).mean() < 340
    assert "<svg" in (out / "report.html").read_text(encoding="utf-8")


def test_analysing_a_runs_trajectory_repeats_its_tables_and_keeps_it(nnpot, tmp_path):
    assert nnpot("run", "c1cc[nH+]cc1", "--out", "a", "--time", 0.1, "--probes", "charge")[0] == 0
    before = pd.read_csv("a/rings.csv"), (tmp_path / "a/trajectory.extxyz").read_bytes()
    assert (
        nnpot("analyze", "a/trajectory.extxyz", "--out", "a", "--probes", "none", "--overwrite")[0]
        == 0
    )
    pd.testing.assert_frame_equal(pd.read_csv("a/rings.csv"), before[0], atol=1e-4)
    assert (tmp_path / "a/trajectory.extxyz").read_bytes() == before[1]
    assert pd.read_csv("a/sites.csv").empty


@pytest.mark.parametrize("command", ["run", "analyze"])
def test_earlier_output_is_never_overwritten_unasked(nnpot, tmp_path, command):
    (tmp_path / "a").mkdir()
    (tmp_path / "a/sites.csv").write_text("mine")
    status, _, message = nnpot(command, "O", "--out", "a")
    assert (status, "--overwrite" in message) == (2, True)
    assert [path.read_text() for path in (tmp_path / "a").iterdir()] == ["mine"]


def test_a_run_that_blows_up_spares_the_earlier_results(nnpot, tmp_path):
    nnpot("run", "O", "--out", "a", "--time", 0.1)
    before = {path: path.read_bytes() for path in (tmp_path / "a").iterdir()}
    status, _, message = nnpot("run", "O", "--out", "a", "--timestep", 4, "--overwrite")
    assert (status, "blew up" in message) == (1, True)
    saved = ase.io.read(message.split()[-1].rstrip("."))
    assert f"at step {round(saved.info['time_ps'] * 250) + 1}:" in message
    assert all(path.read_bytes() == contents for path, contents in before.items())


def test_a_failed_run_does_not_block_the_next_and_no_run_replaces_its_input(nnpot, tmp_path):
    assert nnpot("run", "O", "--out", "O", "--timestep", 4)[0] == 1
    assert nnpot("run", "O", "--out", "O", "--time", 0.1)[0] == 0
    assert (tmp_path / "O/unfinished1.extxyz").exists()
    status, _, message = nnpot("run", "O/trajectory.extxyz", "--out", "O", "--overwrite")
    assert (status, "its own input" in message) == (2, True)
    assert "is not what was analysed" in nnpot("analyze", "N", "--out", "O", "--overwrite")[1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["C[Si](C)(C)C"], "Atom 1 is Si"),
        (["[O-]P([O-])([O-])=O"], "charge is -3"),
        (["[CH3]"], "9 electrons"),
        (["overlap.xyz"], "overlap"),
        (["nan.xyz"], "Atom 2 is at"),
        (["c1ccccc"], "valid SMILES"),
        (["aspirin.xyz"], "no file aspirin.xyz"),
        (["O", "--model", "damaged"], "damaged is damaged"),
        (["O", "--time", "-1"], "duration"),
        (["O", "--out", "nan.xyz/a"], "not a folder"),
    ],
)
def test_bad_input_gives_one_line_and_leaves_nothing(nnpot, tmp_path, arguments, message):
    """Pitfall 30."""
    (tmp_path / "overlap.xyz").write_text("3\n\nO 0 0 0\nH 1 0 0\nH 1 0 0\n")
    (tmp_path / "nan.xyz").write_text("3\n\nO 0 0 0\nH 1 0 0\nH 0 nan 0\n")
    (tmp_path / "damaged").write_bytes(BUNDLED.read_bytes()[:-100])
    status, printed, error = nnpot("run", "--out", "a", *arguments)
    assert (status, printed, error.count("\n")) == (2, "", 1)
    assert message in error
    assert not (tmp_path / "a").exists()


def test_a_files_name_stays_text_in_the_page(nnpot, tmp_path):
    name = "<img src=x onerror=a>[bold].xyz"
    ase.io.write(tmp_path / name, molecule("O"))
    assert nnpot("analyze", name, "--out", "a")[0] == 0
    page = (tmp_path / "a/report.html").read_text(encoding="utf-8")
    assert "&lt;img src=x" in page
    assert "<img" not in page


def test_maps_are_cube_files_and_an_earlier_runs_do_not_stay(nnpot, tmp_path):
    assert nnpot("analyze", "C=O", "--out", "a", "--probes", "charge,atom:o")[0] == 0
    with (tmp_path / "a/charge.cube").open() as file:
        cube = read_cube(file)
    peak = np.unravel_index(cube["data"].argmax(), cube["data"].shape)
    distances = np.linalg.norm(
        cube["atoms"].positions - cube["origin"] - peak @ cube["spacing"], axis=1
    )
    assert cube["atoms"].symbols[distances.argmin()] == "O"
    surface = pd.read_csv("a/surface.csv")
    assert surface.nearest[surface.charge.idxmax()] == 1
    assert (tmp_path / "a/atom_O.cube").exists()
    assert "its own input" in nnpot("analyze", "a/charge.cube", "--out", "a", "--overwrite")[2]
    assert nnpot("analyze", "C=O", "--out", "a", "--probes", "none", "--overwrite")[0] == 0
    assert not list(tmp_path.glob("a/*.cube"))


def test_a_run_with_tautomers_says_what_it_scored(nnpot):
    status, printed, _ = nnpot(
        "run", "C=C(C)O", "--tautomers", "--time", 0.05, "--probes", "donor", "--out", "a"
    )
    assert status == 0
    assert "The molecule is CC(C)=O, with a total charge of 0" in printed
    assert pd.read_csv("a/sites.csv").atoms.tolist() == [3]


def test_ranking_a_list_keeps_names_as_text_and_bad_lines_as_notes(nnpot, tmp_path):
    (tmp_path / "list.smi").write_text("O =1+1\nN ammonia\nC(C broken\n")
    status, printed, _ = nnpot("rank", "list.smi", "--by", "proton", "--out", "a")
    table = pd.read_csv("a/ranking.csv")
    assert (status, table.name.tolist()) == (0, ["ammonia", "'=1+1", "broken"])
    assert "line 3" in table.note[2]
    assert "1 molecule(s) have no rank" in printed
    assert nnpot("rank", "list.smi", "--out", "a")[0] == 2
    assert "No molecule could be ranked" in nnpot("rank", "list.smi", "--out", "b")[2]


def test_info(nnpot):
    status, printed, _ = nnpot("info")
    assert status == 0
    assert "H C N O F P S Cl Br I" in printed
    assert all(words in printed for words in ("AIMNet2", "MIT", "Not for", "ANI-2x"))


def test_help_does_not_load_torch():
    script = "import sys, nnpot.cli.main; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
