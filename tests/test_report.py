"""What the report says, and what it takes from the input."""

import html
import re
from dataclasses import replace

import ase.io
import numpy as np
import pandas as pd
import pytest
from ase.md.velocitydistribution import thermalize_momenta

import nnpot as api
from nnpot.analysis import spool
from nnpot.analysis.statistics import ranked
from nnpot.report import movie, page, series
from nnpot.report.answer import caveats, findings
from nnpot.report.checks import checks
from nnpot.report.tables import rankings
from samples import assert_close, molecule, water_cell

pytestmark = pytest.mark.usefixtures("engine")


@pytest.fixture(scope="module")
def phenol(engine):
    frames = [molecule("Oc1ccccc1", seed=seed) for seed in range(4)]
    return api.analyze(frames, probes=["donor", "charge"])


def words(markup):
    """The text that a reader sees."""
    visible = re.sub(r"<(script|style)\b.*?</\1>|<[^>]*>", "", markup, flags=re.DOTALL)
    return " ".join(html.unescape(visible).split())


def lengthened(result, n_frames, **columns):
    rows, index = np.arange(n_frames) % len(result.frames), pd.RangeIndex(n_frames, name="frame")
    return replace(
        result,
        frames=result.frames.iloc[rows].set_axis(index).assign(**columns),
        relevance=result.relevance.iloc[rows].set_axis(index),
        positions=result.positions[rows],
        charges=result.charges[rows],
    )


def test_the_page_opens_with_the_answer_and_ends_with_what_made_it(phenol):
    text, ring = words(page.render(phenol)), phenol.rings.iloc[0]
    parts = [
        f"The only 6-membered ring is atoms 1 2 3 4 5 6 (aromaticity {ring.score:.2f} ± 0.0",
        "The best hydrogen-bond acceptor is O0",
        "Site energies are gas-phase",
        *("Relevance: blue", "Best sites", "Rankings", "Along the trajectory", "Checks"),
        "nnpot.analyze(source=<list>, probes=['donor', 'charge'])",
        f"torch {phenol.versions['torch']}",
        phenol.model["Checksum"],
    ]
    places = [text.index(part) for part in parts]
    assert places == sorted(places)


@pytest.mark.parametrize(
    ("scores", "error", "ending"),
    [
        ([10, 5, 0], 1, "kcal/mol). It is clearly ahead of O1."),
        ([10, 8, 0], 1, "It is probably ahead of O1."),
        ([10, 9, 0], 1, "It ties with O1."),
        ([10, 9.5, 9, 9], 1, "It ties with O1, O2 and O3."),
        ([10] * 6, 1, "It ties with 5 others."),
        ([10, 5], np.nan, "(10.0 kcal/mol). Next is O1."),
        ([10], 1, "(10.0 ± 1.0 kcal/mol)."),
    ],
)
def test_the_answer_says_how_sure_the_lead_is(phenol, scores, error, ending):
    table = phenol.sites.iloc[[0] * len(scores)].assign(
        atoms=[*map(str, range(len(scores)))], score=scores, error=error, sampling_error=0.0
    )
    result = replace(phenol, sites=ranked(table))
    assert findings(rankings(result))[-1].rest.endswith(ending)
    assert ("trust only the order" in " ".join(caveats(result))) == np.isnan(error)


@pytest.mark.parametrize(
    ("smiles", "sentence"),
    [
        ("C1CCCCC1", "which is not aromatic"),
        ("C1=CC=C1", "which is antiaromatic"),
        ("[Cl-]", "There is no ring of four to eight atoms. ○ No site was probed."),
        ("[H][H]", "A drift shows only in 20 frames or more."),
    ],
)
def test_plain_molecules_get_a_plain_page(smiles, sentence):
    text = words(page.render(api.analyze(smiles, probes=[])))
    assert sentence in text
    assert "gas-phase" not in text
    assert not re.search(r"\bnan\b", text)


@pytest.mark.parametrize(
    ("name", "column", "values"),
    [
        ("Energy", "energy", np.linspace(0, 3, 200) > 1.5),
        ("Temperature", "temperature_k", 60.0),
        ("Uncertainty", "unfamiliar", np.arange(200) == 7),
    ],
)
def test_a_failed_check_joins_the_answer(phenol, name, column, values):
    noise = np.random.default_rng(0).normal(size=200)
    sound = {"energy": 0.1 * noise, "temperature_k": 300 + 40 * noise, "unfamiliar": False}
    result = replace(lengthened(phenol, 200, **sound), thermostat_k=300.0)
    assert {check.state for check in checks(result)} == {"passed"}
    result = replace(result, frames=result.frames.assign(**{column: sound[column] + values}))
    assert [check.name for check in checks(result) if check.state == "warning"] == [name]
    assert f"{name} check." in words(result._repr_html_())


def test_a_long_trajectory_gives_a_small_page_that_keeps_its_extremes(phenol):
    result = lengthened(phenol, 30_001, force_std=np.where(np.arange(30_001) == 12_345, 9.0, 0.1))
    (line,) = series.check_panels(result)["Uncertainty"].lines
    assert (len(line.points) <= series.MOST_POINTS, line.points["max"].max()) == (True, 9.0)
    text = page.render(result)
    assert len(text) - len(page.library().code) < 1e6
    assert "One frame in 31 is shown" in text


def test_a_box_of_many_molecules_gets_no_drawing(tmp_path):
    result = api.analyze(water_cell(9.3 * np.eye(3), per_side=3), probes=["charge"])
    text = words(page.render(result))
    assert all(part in text for part in ("too many atoms or molecules", "Show 21 more"))
    with pytest.raises(api.InputError, match="Select fewer"):
        result.export(tmp_path / "a.svg")


def test_frames_are_superposed_and_never_mirrored():
    atoms = molecule("C[C@H](N)O")
    turned = atoms.copy()
    turned.rotate(70, (1, 2, 3))
    frames = np.array([atoms.positions, turned.positions + 5, -atoms.positions])
    moved = movie._superposed(frames, atoms.numbers > 1)
    assert_close(moved[1], atoms.positions, 1e-9)
    volumes = [np.linalg.det(frame[:, [0, 2, 3]] - frame[:, [1]]) for frame in (frames, moved)]
    assert_close(*volumes, 1e-9)


def test_without_the_viewer_the_rest_of_the_page_is_written(phenol, monkeypatch):
    monkeypatch.setattr(page, "BUNDLE", "moved.js")
    monkeypatch.setattr(page, "library", page.library.__wrapped__)
    text = words(page.render(phenol))
    assert all(part in text for part in ("pip install chemiscope", "Rankings"))


def test_notebooks_get_summaries_without_scripts_or_further_computing(phenol):
    result = replace(phenol, name="<b>x</b>", details=None)
    summary = result._repr_html_()
    assert all(part in summary for part in ("&lt;b&gt;x", "<svg", "best hydrogen-bond acceptor"))
    assert "<script" not in summary
    assert len(repr(phenol.show())) < 100
    why = api.explain(phenol.structure)
    assert isinstance(why, api.Explanation)
    assert all(part in why._repr_html_() for part in (f"{why.value:.4f}", "<svg", "<table"))


@pytest.mark.parametrize("mapped_from", [0, spool.MAPPED_FROM])
def test_a_result_holds_the_frames_that_it_analysed(monkeypatch, mapped_from):
    monkeypatch.setattr(spool, "MAPPED_FROM", mapped_from)
    frames = [molecule("CO", seed=seed) for seed in range(10)]
    frames[6].positions[-1] += 3
    for atoms in frames:
        thermalize_momenta(atoms, 300, rng=np.random.default_rng(len(atoms)))
    frames[8].info["temperature_k"] = 123.0
    result = api.analyze(frames, probes=[], stride=2)
    assert result.frames.index.tolist() == [0, 2, 4, 8]
    assert_close(result.positions, [frames[k].positions for k in result.frames.index], 1e-6)
    assert_close(result.charges.mean(axis=0), result.atoms.charge, 1e-6)
    assert_close(result.frames.temperature_k, [frames[0].get_temperature()] * 3 + [123], 1e-9)


def test_a_run_records_its_command_and_temperatures(nnpot):
    assert nnpot("run", "C=O", "--out", "a", "--time", 0.1, "--probes", "none")[0] == 0
    result = api.load_analysis("a")
    assert result.command == "nnpot run C=O --out a --time 0.1 --probes none"
    assert result.thermostat_k == 300
    written = [atoms.info["temperature_k"] for atoms in ase.io.read("a/trajectory.extxyz", ":")]
    for own in (result, api.analyze("a/trajectory.extxyz", probes=[])):
        assert own.frames.temperature_k.tolist() == written
        assert series.abscissa(own).iloc[-1] == 0.1


def test_temperatures_come_from_the_log_of_a_simulation(tmp_path):
    run = api.md("C=O", out=tmp_path, engine="ase", duration_ps=0.05, temperature_k=250)
    result = api.analyze(run.trajectory, run.topology, probes=[], stride=2)
    assert result.thermostat_k == 250
    assert result.frames.temperature_k.tolist() == run.log.temperature_k[::2].tolist()
    (tmp_path / "md.json").write_text("damaged")
    assert "temperature_k" not in api.analyze(run.trajectory, run.topology, probes=[]).frames
