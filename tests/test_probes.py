"""What each probe finds, and what it says of sites that are taken."""

import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from ase import Atoms
from scipy.spatial.transform import Rotation

import nnpot
from nnpot.analysis import protons
from nnpot.analysis.statistics import ranked
from nnpot.dynamics.ghost import ghost_energies
from nnpot.dynamics.solvent import solvation
from nnpot.runtime.batch import Batch
from samples import assert_close, exact, molecule

pytestmark = pytest.mark.usefixtures("engine")


def sites(source, probe, **options):
    return nnpot.analyze(source, probes=[probe], **options).sites.set_index("atoms")


@pytest.mark.parametrize(
    ("smiles", "site"), [("COc1ccccc1", "5"), ("c1ccc2[nH]ccc2c1", "6"), ("c1ccsc1", "2 4")]
)
def test_the_electrophile_goes_where_halogens_do(smiles, site):
    found = sites(smiles, "electrophile")
    assert found.index[0] == site
    assert_close(found.binding[site], sites(smiles, "proton").binding[site], 1e-3)


def test_acceptors_come_in_the_order_of_their_pkbhx():
    """2.44, 1.86, 0.91 and -0.4, from Laurence et al., J. Med. Chem. 52, 4073 (2009)."""
    best = [
        sites(smiles, "donor").iloc[0] for smiles in ("CC(=O)N(C)C", "c1ccncc1", "CC#N", "c1ccoc1")
    ]
    assert [row.elements for row in best] == ["O", "N", "N", "O"]
    assert pd.Series([row.score for row in best]).is_monotonic_decreasing
    assert_close([row.score / 1.364 for row in best], [2.44, 1.86, 0.91, -0.4], 0.8)


def test_the_binding_of_hf_is_a_difference_of_the_calculators_energies():
    amine = nnpot.analyze("N", probes=[]).structure
    bonds = amine.get_distances(0, [1, 2, 3], vector=True)
    axis = -bonds.sum(axis=0) / np.linalg.norm(bonds.sum(axis=0))
    probe = Atoms("HF", amine.positions[0] + np.outer([1.83, 2.76], axis))
    energies = [exact(atoms).get_potential_energy() for atoms in (amine, probe, amine + probe)]
    assert_close(sites(amine, "donor").binding["0"], 23.0605 * np.dot([1, 1, -1], energies), 0.01)


def test_donors_come_in_the_order_of_their_acidity():
    scores = [sites(smiles, "acceptor").score.iloc[0] for smiles in ("Oc1ccccc1", "CO", "CNC")]
    assert scores[0] > scores[1] + 1 > scores[2] + 2


def test_a_hydroxyl_in_an_internal_hydrogen_bond_is_occupied_and_a_free_one_is_open():
    atoms = molecule("Oc1ccccc1C=O", 0)
    atoms.set_dihedral(1, 6, 7, 8, 0, indices=[8, 14])
    states = []
    for angle in (0, 180):
        atoms.set_dihedral(6, 1, 0, 9, angle, indices=[9])
        states.append(
            sites(atoms, "acceptor").loc["9", ["state", "occupancy", "accessibility"]].tolist()
        )
    assert states == [["occupied", 1, 0], ["open", 0, 1]]


def test_the_atom_probe_sends_nothing_and_turns_with_the_molecule(engine):
    host = Batch.from_atoms([molecule("C=O")])
    points = host.positions[1] + np.array([[0, 0, 1.0], [0.8, 0.9, 0], [0, 0, 0], [9, 9, 9]])
    together = ghost_energies(engine, host, 1, points)
    assert together[2:].tolist() == [np.inf, 0]
    assert abs(together[0]) > 0.01
    assert_close(
        [ghost_energies(engine, host, 1, point[None])[0] for point in points[:2]],
        together[:2],
        1e-5,
    )
    turn = Rotation.random(rng=0)
    turned = ghost_energies(
        engine, host.moved(turn.apply(host.positions)), 1, turn.apply(points[:2])
    )
    assert_close(turned, together[:2], 1e-4)
    assert sites("c1ccncc1", "atom:o").probe.iloc[0] == "atom:O"


def test_a_probe_that_the_model_cannot_describe_is_skipped(trained):
    result = nnpot.analyze(
        "CO", model=replace(trained, elements=(1, 6, 8)), probes=["donor", "atom:Si"]
    )
    assert result.sites.empty
    assert sum("not trained on what the probe" in note for note in result.notes) == 2


def test_sites_are_screened_on_twenty_frames_and_the_best_survives(monkeypatch):
    frames = [molecule("CNc1ccncc1", 0.02, seed) for seed in range(45)]
    everything = sites(frames, "proton")
    monkeypatch.setattr(protons, "FEWEST_SITES", 2)
    monkeypatch.setattr(protons, "ATOMS_RELAXED", 0)
    result = nnpot.analyze(frames, probes=["proton", "acceptor"])
    found = result.sites.set_index(["probe", "rank"])
    assert found.atoms["proton"].tolist() == everything.index[:2].tolist()
    used = result.frames[f"acceptor {found.atoms['acceptor', 1]}"].dropna().index
    assert len(used) == 20
    assert f"screened on frames {', '.join(map(str, used))}." in " ".join(result.notes)


def test_every_probe_ignores_rotation_and_atom_order():
    frames = [molecule("NC(=O)c1ccoc1", 0.02, seed) for seed in range(2)]
    order, turn = np.random.default_rng(1).permutation(len(frames[0])), Rotation.random(rng=1)
    moved = [Atoms(a.numbers[order], turn.apply(a.positions[order])) for a in frames]
    probes = ["proton", "electrophile", "donor", "acceptor", "charge", "atom"]
    expected, actual = (nnpot.analyze(source, probes=probes).sites for source in (frames, moved))
    assert actual.elements.tolist() == expected.elements.tolist()
    assert_close(actual[["score", "accessibility"]], expected[["score", "accessibility"]], 0.1)


def test_ties_are_declared_within_the_errors():
    table = pd.DataFrame(
        {"score": [1.0, 5.0, 4.0, 1.1], "error": [0.1, 1, 1, np.nan], "sampling_error": 0.01}
    )
    assert ranked(table).ties.tolist() == ["1 to 2", "1 to 2", "3 to 4", "3 to 4"]
    assert ranked(table.assign(error=0.01)).ties.tolist() == [""] * 4
    assert nnpot.analyze("c1ccc2ccccc2c1", probes=[]).rings.ties.tolist() == ["1 to 2"] * 2


def test_a_result_can_be_pickled_before_its_explanations_are_made():
    result = nnpot.analyze("c1ccoc1", probes=["donor", "charge"])
    copy = pickle.loads(pickle.dumps(result))
    pd.testing.assert_frame_equal(copy.explained, result.explained)
    pd.testing.assert_frame_equal(copy.relevance, result.relevance)


def test_an_ion_has_borns_energy_and_two_far_apart_are_screened():
    born = 14.3996 * (1 - 1 / 80) / (2 * 1.75)
    assert_close(solvation(Atoms("Cl"), np.array([-1.0]), 80), born, 1e-4)
    pair = Atoms("Cl2", [(0, 0, 0), (30, 0, 0)])
    assert_close(
        solvation(pair, np.array([1.0, -1.0]), 80), 2 * born - 14.3996 * (79 / 80) / 30, 1e-3
    )


def test_a_born_radius_is_the_integral_over_the_displaced_solvent():
    points = np.random.default_rng(0).uniform(-1.36, 1.36, (400_000, 3))
    distances = np.linalg.norm(points[np.vecdot(points, points) < 1.36**2] + (1.5, 0, 0), axis=1)
    displaced = 2.72**3 * (distances[distances > 1.7] ** -4).sum() / 400_000 / (4 * np.pi)
    energy = solvation(Atoms("C2", [(0, 0, 0), (1.5, 0, 0)]), np.array([1.0, 0.0]), np.inf)
    assert_close(energy, 14.3996 / 2 * (1 / 1.7 - displaced), 2e-3)


def test_the_solvent_only_reorders_the_sigma_complexes(engine):
    sites = nnpot.analyze("Oc1ccccc1C", probes=["electrophile", "proton"]).sites
    sigma = sites[sites.probe == "electrophile"].set_index("atoms")
    gas = sites[sites.probe == "proton"].set_index("atoms").loc[sigma.index]
    assert_close(sigma.binding, gas.binding, 1e-6)
    assert_close(sigma.score.mean(), gas.score.mean(), 1e-6)
    assert 0.05 < (sigma.score - gas.score).abs().max() < 5
