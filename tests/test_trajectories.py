"""Trajectories from a classical force field: selections, caps, surroundings and streaming."""

import tracemalloc

import mdtraj
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import nnpot
from nnpot.analysis import spool
from nnpot.analysis.statistics import sampling_error
from nnpot.chemistry.caps import cut_out
from nnpot.chemistry.charge import likeliest
from nnpot.chemistry.graph import Graph
from nnpot.reading import formats
from nnpot.reading.formats import plain_topology
from samples import PEPTIDE, assert_close, molecule

pytestmark = pytest.mark.usefixtures("engine")
TYROSINE = {"select": "resname TYR", "probes": ["donor", "acceptor"]}


@pytest.fixture(scope="module")
def trajectory():
    return mdtraj.load(PEPTIDE["source"], top=PEPTIDE["top"])


def atom(trajectory, selection):
    return str(trajectory.topology.select(selection)[0])


def test_a_wrapped_solute_in_four_site_water_with_constrained_bonds(trajectory):
    """Pitfall 37."""
    result = nnpot.analyze(**PEPTIDE, probes=[])
    assert result.atoms.atom.tolist() == trajectory.topology.select("protein").tolist()
    assert (len(result.frames), result.structure.info["charge"]) == (20, 0)
    assert 0.65 < result.rings.score[0] < 0.95
    last_water = trajectory.topology.select("water")[-4:]
    result = nnpot.analyze(trajectory, select=f"index >= {last_water[0]} and water", probes=[])
    assert result.atoms.atom.tolist() == last_water[:3].tolist()


def test_a_residue_is_capped_and_only_its_own_atoms_are_reported(trajectory):
    result = nnpot.analyze(trajectory, **TYROSINE)
    own = trajectory.topology.select("resname TYR").tolist()
    assert result.structure.get_chemical_formula() == "C12H16N2O3"
    assert result.relevance.columns.tolist() == [*own, "rest"]
    assert {int(index) for atoms in result.sites.atoms for index in atoms.split()} <= {*own}
    whole = nnpot.analyze(trajectory, probes=[])
    assert_close(result.rings.score, whole.rings.score, 0.05)


def test_in_water_a_site_keeps_its_strength_and_reads_occupied(trajectory):
    hydroxyl = atom(trajectory, "name HH")
    wet = nnpot.analyze(trajectory, **TYROSINE).sites.set_index("atoms").loc[hydroxyl]
    dry = trajectory.atom_slice(trajectory.topology.select("protein"))
    dry = nnpot.analyze(dry, **TYROSINE).sites.set_index("atoms").loc[hydroxyl]
    assert_close(wet.score, dry.score, 1e-3)
    assert (wet.state, dry.state, dry.occupancy, wet.accessibility) == ("occupied", "open", 0, 1)
    assert wet.occupancy > 0.6


def test_surroundings_join_the_calculation_wherever_the_box_is_cut(trajectory):
    options = {"select": "resname TYR", "probes": ["acceptor"], "stride": 7}
    alone, result = (nnpot.analyze(trajectory, around=reach, **options) for reach in (None, 3.5))
    assert result.residues.name.tolist() == ["water"]
    assert -80 < result.residues.energy[0] < -10
    assert_close(result.sites.score, alone.sites.score, 1e-6)
    assert 0 < abs(result.rings.score[0] - alone.rings.score[0]) < 0.08
    assert np.abs(result.atoms.relevance - alone.atoms.relevance).max() > 0.01

    moved = trajectory[:]
    moved.xyz = (
        ((moved.xyz + 0.83) @ np.linalg.inv(moved.unitcell_vectors)) % 1 @ moved.unitcell_vectors
    )
    again = nnpot.analyze(moved, around=3.5, **options)
    assert_close(again.relevance, result.relevance, 1e-3)
    assert_close(again.residues.energy, result.residues.energy, 0.01)
    assert again.sites.occupancy.tolist() == result.sites.occupancy.tolist()


def test_a_hydrogen_bond_to_the_backbone_counts_for_one_residue(trajectory):
    frame, carbonyl = trajectory[0], int(atom(trajectory, "resname TYR and name O"))
    hydrogens = trajectory.topology.select("water and element H")
    distances = mdtraj.compute_distances(frame, [[carbonyl, other] for other in hydrogens])
    water = trajectory.topology.atom(hydrogens[distances.argmin()]).residue.index
    result = nnpot.analyze(frame, select=f"resid {water}", around=6, probes=[])
    energy = result.residues.set_index("name").energy
    both = nnpot.analyze(frame, select=f"protein or resid {water}", probes=[]).structure
    parts = trajectory.topology.select("resname TYR SER"), range(len(both) - 3, len(both))
    assert_close(
        energy["TYR2"] + energy["SER3"], 23.0605 * nnpot.explain(both, between=parts).value, 2.5
    )
    assert energy["TYR2"] < -2


def test_residues_of_a_mixture_whose_hydrogens_come_last():
    atoms = nnpot.analyze("CO.O.N", probes=[]).structure
    table = nnpot.analyze(atoms, select="resid 0", around=8, probes=[]).residues.set_index("name")
    methanol, _, ammonia = Graph.from_atoms(atoms).fragments
    expected = 23.0605 * nnpot.explain(atoms, between=(methanol, ammonia)).value
    assert sorted(table.index) == ["MOL2", "water"]
    assert_close(table.energy["MOL2"], expected, 0.01)


@given(st.sets(st.integers(0, 20), min_size=1))
def test_any_piece_is_a_closed_shell_whose_caps_are_apart(chosen):
    atoms = molecule("[NH3+]C(CCO)C(=O)N1CCCC1C(=O)NC(C)C(=O)[O-]", 0)
    piece = cut_out(Graph.from_atoms(atoms), np.array(sorted(chosen)))
    capped = atoms[piece.indices]
    capped.numbers, capped.positions = piece.graph.numbers, piece.capped(capped.positions)
    assert {*map(tuple, Graph.from_atoms(capped).bonds)} == {*map(tuple, piece.graph.bonds)}
    real = piece.indices[: piece.n_real]
    assert likeliest(piece.graph).charges.sum() == int(0 in real) - int(19 in real)


@pytest.mark.parametrize("ending", ["xtc", "DCD", "trr", "nc", "pdb"])
@pytest.mark.parametrize(("chunk", "stride"), [(3, 1), (4, 3), (2, 5)])
def test_frames_do_not_depend_on_chunks_strides_or_formats(
    trajectory, tmp_path, monkeypatch, ending, chunk, stride
):
    """Pitfall 39."""
    small = trajectory.atom_slice(trajectory.topology.select("protein"))[:11]
    expected = nnpot.analyze(small, probes=[]).frames.iloc[::stride]
    small.save(str(tmp_path / f"a.{ending.lower()}"))
    path = (tmp_path / f"a.{ending.lower()}").rename(tmp_path / f"b.{ending}")
    monkeypatch.setattr(formats, "CHUNK", chunk)
    actual = nnpot.analyze(path, top=small.topology, stride=stride, probes=[]).frames
    pd.testing.assert_frame_equal(actual, expected, rtol=0, atol=0.03)


def test_each_model_of_a_pdb_file_has_its_own_box_and_alternate_locations_are_skipped(tmp_path):
    atoms, lines = molecule("c1ccccc1"), []
    for edge in (15.0, 18.0):
        lines += [f"CRYST1{edge:9.3f}{edge:9.3f}{edge:9.3f}  90.00  90.00  90.00 P 1", "MODEL"]
        for index, (symbol, (x, y, z)) in enumerate(
            zip(atoms.symbols, atoms.positions % edge, strict=True)
        ):
            for place, shift in (("A", 0), ("B", 0.7)) if index == 2 else ((" ", 0),):
                lines.append(
                    f"HETATM{index + 1:5} {symbol + str(index):<4}{place}LIG A   1    "
                    f"{x + shift:8.3f}{y:8.3f}{z:8.3f}  1.00  0.00          {symbol:>2}"
                )
        lines.append("ENDMDL")
    (tmp_path / "a.pdb").write_bytes(("\ufeff" + "\r\n".join(lines)).encode())
    energies = nnpot.analyze(tmp_path / "a.pdb", probes=[]).frames.energy
    assert_close(energies, [nnpot.analyze(atoms, probes=[]).frames.energy[0]] * 2, 0.02)


def test_a_charmm_box_is_its_symmetric_matrix():
    atoms, cell = molecule("c1ccccc1"), np.array([[20.0, 3, -4], [3, 18, 2], [-4, 2, 19]])
    wrapped = (atoms.positions @ np.linalg.inv(cell)) % 1 @ cell
    topology = plain_topology(Graph.from_atoms(atoms))
    boxed = mdtraj.Trajectory(
        wrapped / 10, topology, unitcell_lengths=[2, 1.8, 1.9], unitcell_angles=[2, -4, 3]
    )
    assert_close(*(nnpot.analyze(x, probes=[]).frames.energy for x in (boxed, atoms)), 1e-3)


@pytest.mark.parametrize("with_bonds", [False, True])
def test_a_shuffled_ring_across_a_box_corner(with_bonds):
    """Pitfall 38."""
    atoms = molecule("Oc1ccncc1")
    shuffled = atoms[np.random.default_rng(0).permutation(len(atoms))]
    graph = Graph.from_atoms(shuffled)
    topology = plain_topology(graph)
    for first, second in graph.bonds[::-1] if with_bonds else ():
        topology.add_bond(topology.atom(second), topology.atom(first))
    boxed = mdtraj.Trajectory(
        shuffled.positions % 14 / 10, topology, unitcell_lengths=[1.4] * 3, unitcell_angles=[90] * 3
    )
    actual, expected = (nnpot.analyze(x, probes=["donor", "charge"]) for x in (boxed, atoms))
    assert_close(actual.rings.score, expected.rings.score, 1e-4)
    assert_close(actual.sites.score, expected.sites.score, 1e-2)


def gro_file(path, atoms, names, residues):
    rows = zip(residues, names, atoms.positions / 10 + 1, strict=True)
    lines = [
        f"{1 + (residue != 'LIG') * k:5}{residue:<5}{name:>5}{k + 1:5}{x:8.3f}{y:8.3f}{z:8.3f}"
        for k, (residue, name, (x, y, z)) in enumerate(rows)
    ]
    path.write_text("\n".join(["a title", str(len(lines)), *lines, "3 3 3", ""]))
    return path


def test_elements_that_were_guessed_from_names(tmp_path):
    """Pitfalls 36 and 37."""
    atoms = molecule("ClCCBr") + molecule("[Li+]") + molecule("[Na+]")
    atoms.positions[-2:] = [[6, 0, 0], [0, 6, 0]]
    names, residues = "CL1 C1 C2 BR1 H1 H2 H3 H4 LI NA".split(), [*["LIG"] * 8, "LI", "NA"]
    path = gro_file(tmp_path / "a.gro", atoms, names, residues)
    result = nnpot.analyze(path, select="resname LIG", around=8, probes=[])
    assert result.atoms.element.tolist()[:4] == ["Cl", "C", "C", "Br"]
    assert "LI9 (which the model does not cover)" in " ".join(result.notes)
    with pytest.raises(nnpot.InputError, match="Atom 8 is Li"):
        nnpot.analyze(path)

    names[0], names[8], residues[8] = "CX", "X1", "LIG"
    path = gro_file(path, atoms[:9], names[:9], residues[:9])
    with pytest.raises(nnpot.InputError, match="X1=none"):
        nnpot.analyze(path)
    with pytest.raises(nnpot.InputError, match="wrong element"):
        nnpot.analyze(path, elements={"X1": "none"})
    result = nnpot.analyze(path, elements={"cx": "CL", "X1": "none"}, probes=[])
    assert result.structure.get_chemical_formula() == "C2H4BrCl"


@pytest.mark.parametrize(
    ("smiles", "charge"), [("[cH+]1cccccc1", 1), ("[O-]c1c([O-])c(=O)c1=O", -2)]
)
def test_a_template_settles_a_charge_that_the_bonds_leave_open(smiles, charge):
    atoms = molecule(smiles)
    atoms = (atoms + molecule("O"))[::-1]
    atoms.positions[:3] += 6
    atoms.info.clear()
    assert nnpot.analyze(atoms, template=smiles, probes=[]).structure.info["charge"] == charge
    with pytest.raises(nnpot.InputError, match="two total charges"):
        nnpot.analyze(atoms[3:], template=smiles, charge=0)


def test_a_spool_gives_the_mean_and_error_of_its_rows_without_holding_them(monkeypatch):
    monkeypatch.setattr(spool, "MOST_BLOCKS", 200)
    rows, store = np.random.default_rng(0).normal(size=(20_050, 50)), spool.Spool()
    tracemalloc.start()
    for start in range(0, len(rows), 100):
        store.append(rows[start : start + 100])
    (mean, error), mapped = store.statistics(), store.finish()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < rows.nbytes / 10
    assert np.array_equal(mapped, rows)
    assert_close(mean, rows.mean(axis=0), 1e-12)
    assert_close(error.mean() / sampling_error(rows).mean(), 1, 0.1)
