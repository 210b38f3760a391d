"""Rankings that chemistry settles, and the tables that hold them."""

import json
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from ase import Atoms
from scipy.signal import lfilter
from scipy.spatial.transform import Rotation
from scipy.stats import spearmanr

import nnpot
from nnpot.analysis.conformers import relaxed
from nnpot.analysis.statistics import sampling_error
from nnpot.chemistry.graph import Graph
from nnpot.dynamics.point_charge import ChargeSite, charge_binding
from nnpot.reading import formats
from nnpot.reading.source import Reading, open_source
from samples import assert_close, exact, molecule

pytestmark = pytest.mark.usefixtures("engine")


def best(result, probe):
    return result.sites[result.sites.probe == probe].iloc[0]


def test_benzene_above_pyridone_above_cyclohexane():
    molecules = ("c1ccccc1", "O=c1cccc[nH]1", "C1CCCCC1")
    benzene, pyridone, cyclohexane = (nnpot.analyze(m, probes=[]).rings.score[0] for m in molecules)
    assert benzene - 0.3 > pyridone > cyclohexane + 0.1
    assert_close([benzene, cyclohexane], [1, 0], 0.07)


def test_rings_follow_dft_on_molecules_that_the_readout_never_saw():
    own, reference = [], []
    for line in (Path(__file__).with_name("data") / "ring_mci.jsonl").read_text().splitlines():
        row = json.loads(line)
        atoms = Atoms(row["numbers"], row["positions"], info={"charge": row["charge"]})
        scores = nnpot.analyze(atoms, probes=[]).rings.set_index("atoms").score
        own += [scores[" ".join(map(str, sorted(ring)))] for ring in row["rings"]]
        reference += row["mci"]
    assert spearmanr(own, reference).statistic > 0.9


@pytest.mark.parametrize(
    ("smiles", "site", "measured"),
    [("Nc1ccncc1", "4", 979.7), ("CC(=O)N(C)C", "2", 908.0), ("c1c[nH]cn1", "4", 942.8)],
)
def test_the_proton_goes_where_it_is_found(smiles, site, measured):
    """The values are in kJ/mol, from Hunter and Lias, J. Phys. Chem. Ref. Data 27, 413 (1998)."""
    top = best(nnpot.analyze(smiles, probes=["proton"]), "proton")
    assert (top.atoms, top["rank"], top.flag) == (site, 1, "")
    assert_close(top.score, measured / 4.184, 2 * top.error)


def test_the_rankings_come_from_the_weights(untrained):
    sites = [
        nnpot.analyze(molecule("Nc1ccncc1"), probes=["charge"], model=m).sites
        for m in (None, untrained)
    ]
    assert sites[0].atoms[0] == "4"
    assert abs(sites[0].score[0] - sites[1].score[0]) > 3


def test_the_test_charge_tells_an_electron_rich_face_from_a_poor_one():
    rich, poor = (
        nnpot.analyze(s, probes=["charge"]).sites for s in ("c1ccccc1", "Fc1c(F)c(F)c(F)c(F)c1F")
    )
    assert rich.kind[0] == "ring face"
    assert rich.score[0] > 0 > poor.score[0]


def test_the_test_charge_obeys_coulombs_law():
    """Above a hexagon of 1.4 Å at 2.4 Å, a charge of -0.6 in all binds by 0.6 · 14.4 / 2.778 eV."""
    angles = np.radians(60 * np.arange(6))
    ring = 1.4 * np.c_[np.cos(angles), np.sin(angles), np.zeros(6)]
    graph, face = Graph.from_atoms(Atoms("C6", ring)), ChargeSite(tuple(range(6)), is_face=True)
    assert_close(charge_binding(graph, face, ring[None], np.full((1, 6), -0.1)), 3.1095, 1e-3)


@pytest.fixture(scope="module")
def frames():
    return [molecule("Oc1ccc(cc1)-c1cc[nH]c1", 0.02, seed) for seed in range(7)]


def test_the_tables(frames):
    result = nnpot.analyze(frames)
    assert list(result.rings.columns[:4]) == ["rank", "atoms", "score", "error"]
    assert list(result.sites.columns[:5]) == ["probe", "rank", "atoms", "score", "error"]
    assert result.rings[["rank", "atoms"]].values.tolist() == [
        [1, "1 2 3 4 5 6"],
        [1, "7 8 9 10 11"],
    ]
    assert "2 6" in set(result.sites.atoms)
    for _, table in result.sites.groupby("probe"):
        assert table["rank"].tolist() == list(range(1, len(table) + 1))
        assert table.score.is_monotonic_decreasing
        assert_close(table.share_first.sum(), 1, 1e-12)
    for table in (result.rings, result.sites):
        assert_close(table.error, np.hypot(table.sampling_error, table.model_error), 1e-12)
    for site in result.sites.itertuples():
        series = result.frames[f"{site.probe} {site.atoms}"].dropna()
        assert len(series) == site.frames
        assert_close(series.mean(), site.score, 1e-9)
    assert (result.sites.frames[result.sites.probe == "charge"] == 7).all()


def test_results_ignore_chunk_size_rotation_and_atom_order(frames, monkeypatch):
    expected = nnpot.analyze(frames, probes=["charge"])
    monkeypatch.setattr(formats, "CHUNK", 2)
    order, turn = np.random.default_rng(0).permutation(len(frames[0])), Rotation.random(rng=0)
    moved = [Atoms(a.numbers[order], turn.apply(a.positions[order])) for a in frames]
    actual = nnpot.analyze(moved, probes=["charge"])
    assert_close(actual.relevance, expected.relevance.to_numpy()[:, order], 1e-4)
    for own, other in ((actual.rings, expected.rings), (actual.sites, expected.sites)):
        assert_close(own[["score", "error"]], other[["score", "error"]], 1e-3)
        back = [" ".join(map(str, sorted(order[list(map(int, a.split()))]))) for a in own.atoms]
        assert back == other.atoms.tolist()


@pytest.mark.parametrize(("first", "second", "distance"), [(0, 12, 2.0), (2, 6, 1.6)])
def test_frames_in_which_a_bond_breaks_or_forms_are_left_out(frames, first, second, distance):
    broken = frames[2].copy()
    broken.set_distance(first, second, distance)
    result = nnpot.analyze([*frames[:2], broken, frames[3]], probes=[])
    assert result.frames.index.tolist() == [0, 1, 3]
    assert "1 of 4 frames were left out" in " ".join(result.notes)


@pytest.mark.parametrize(
    ("smiles", "reason"), [("CC", "no lone pair"), ("[NH3+]CC(O)C[NH3+]", "limit of +2")]
)
def test_a_probe_that_cannot_run_says_why(smiles, reason):
    result = nnpot.analyze(smiles)
    assert result.rings.empty
    assert "proton" not in set(result.sites.probe)
    assert any("proton probe was skipped" in note and reason in note for note in result.notes)


def test_an_input_that_reacts_as_it_relaxes_is_reported(engine):
    """A proton halfway off its oxygen is no bond at first, and one after relaxing."""
    atoms = molecule("CO", 0)
    atoms.set_distance(1, 5, 1.4, fix=0)
    subject = relaxed(engine, open_source(atoms, engine.model, Reading(charge=0)))
    assert 5 in subject.graph.neighbours[1]
    assert "formed or broke as it relaxed (1-5)" in subject.notes[-1]


def test_a_model_without_fits_gives_no_made_up_numbers(trained):
    bare = replace(trained, calibrations={}, ring_readout=None, committees={})
    result = nnpot.analyze("CO", model=bare)
    assert pd.isna(result.sites.error).all()
    assert pd.isna(result.frames.energy_std).all()
    assert "proton probe is not calibrated" in " ".join(result.notes)


def test_a_model_without_a_readout_borrows_the_bundled_one(untrained, frames):
    own = nnpot.analyze(frames, probes=[], model=replace(untrained, ring_readout=None))
    assert "the bundled model scored the rings" in " ".join(own.notes)
    columns = ["score", "error", "sampling_error"]
    assert_close(own.rings[columns], nnpot.analyze(frames, probes=[]).rings[columns], 1e-4)


def test_frames_that_the_model_does_not_know_are_flagged(frames):
    strange = frames[1].copy()
    strange.set_distance(1, 0, 0.85, fix=0)
    result = nnpot.analyze([frames[0], strange], probes=[])
    assert result.frames.unfamiliar.tolist() == [False, True]
    assert re.search("1 of 2 frames lie outside .* atom [01] in frame 1", " ".join(result.notes))


def test_an_attached_calculator_lends_its_model(untrained):
    atoms = exact(molecule("O"), replace(untrained, level_of_theory="mine"))
    assert nnpot.analyze([atoms], probes=[]).level_of_theory == "mine"


def test_a_host_that_is_not_stable_in_vacuum_is_reported():
    """A proton leaves ammonium for a hydroxide beside it with no barrier."""
    ammonium = molecule("[NH4+]", 0)
    axis = ammonium.get_distance(0, 1, vector=True) / ammonium.get_distance(0, 1)
    oxygen = ammonium.positions[0] + 2.6 * axis
    pair = ammonium + Atoms(
        "OH", [oxygen, oxygen + 0.96 * ammonium.get_distance(2, 0, vector=True)]
    )
    notes = nnpot.analyze(Atoms(pair.numbers, pair.positions), probes=["proton"]).notes
    assert "not stable in vacuum" in " ".join(notes)


def test_an_unknown_probe():
    with pytest.raises(nnpot.InputError, match="Choose from proton, electrophile"):
        nnpot.analyze("O", probes=["protn"])


@pytest.mark.parametrize("memory", [0.0, 0.9])
def test_the_sampling_error_is_the_scatter_of_the_mean(memory):
    series = lfilter([1], [1, -memory], np.random.default_rng(0).normal(size=(1000, 400)), axis=0)
    assert_close(sampling_error(series).mean() / series.mean(axis=0).std(), 1, 0.12)
