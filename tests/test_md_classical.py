"""`nnpot.md` with classical surroundings, and the terms that a ligand gets for them."""

import mdtraj
import numpy as np
import openmm
import pytest
from openmm import app, unit
from rdkit import Chem
from scipy.spatial.distance import cdist

import nnpot
from mm import whole_peptide
from nnpot import InputError, md
from nnpot.chemistry.graph import Graph
from nnpot.chemistry.lewis import lewis_structure
from nnpot.chemistry.smiles import parse_smiles
from nnpot.chemistry.template import to_molecule
from nnpot.simulation import folder
from nnpot_openmm.ligand import ligand_terms
from nnpot_openmm.topologies import graph_of
from samples import PEPTIDE, assert_close, molecule

pytestmark = pytest.mark.usefixtures("engine")
BRIEF = {"duration_ps": 0.002, "minimise": False, "padding_angstrom": 10, "ligand_field": "mmff"}
AMBER = app.ForceField("amber14/protein.ff14SB.xml", "amber14/tip3p.xml")


def nonbonded(system):
    """[particles, 3] Charges, sigmas and epsilons."""
    (force,) = (f for f in system.getForces() if isinstance(f, openmm.NonbondedForce))
    rows = map(force.getParticleParameters, range(force.getNumParticles()))
    return np.array([[value._value for value in row] for row in rows])


def classical_of(out):
    return openmm.XmlSerializer.deserialize(folder.load(out)[1].classical)


@pytest.fixture(scope="module")
def dry_peptide():
    modeller, _ = whole_peptide()
    modeller.delete([r for r in modeller.topology.residues() if r.name in ("HOH", "NA", "CL")])
    return modeller


@pytest.fixture
def complex_files(dry_peptide, tmp_path):
    """Methanol, 3 Å from a peptide that has a crystal's cell and no hydrogens."""
    bare = app.Modeller(dry_peptide.topology, dry_peptide.positions)
    bare.delete([atom for atom in bare.topology.atoms() if atom.element.symbol == "H"])
    bare.topology.setUnitCellDimensions((0.9, 0.9, 0.9))
    app.PDBFile.writeFile(bare.topology, bare.positions, str(tmp_path / "protein.pdb"))
    positions = np.array(bare.positions.value_in_unit(unit.angstrom))

    def ligand(gap):
        atoms = molecule("CO", 0)
        atoms.positions += positions[positions[:, 0].argmax()] + (gap, 0, 0)
        graph = Graph.from_atoms(atoms)
        Chem.MolToMolFile(
            to_molecule(graph, lewis_structure(graph), atoms.positions),
            str(tmp_path / "ligand.sdf"),
        )
        return tmp_path / "ligand.sdf"

    return ligand, tmp_path / "protein.pdb"


def test_the_ligands_terms_are_close_to_ambers_on_a_peptide(dry_peptide):
    graph = graph_of(dry_peptide.topology)
    terms = ligand_terms(to_molecule(graph, lewis_structure(graph)), "mmff")
    charges, sigmas, epsilons = nonbonded(AMBER.createSystem(dry_peptide.topology)).T
    has_core = epsilons > 0
    assert_close(terms.sigmas[has_core], sigmas[has_core], 1e-4)
    assert_close(terms.epsilons, epsilons, 1e-3)
    # Single charges are not observable. What the water feels is their potential.
    positions = np.array(dry_peptide.positions.value_in_unit(unit.angstrom))
    points = positions.mean(0) + np.random.default_rng(0).normal(0, 5, (2000, 3))
    gaps = cdist(points, positions)
    ours, ambers = np.array([terms.charges, charges]) @ (1 / gaps[gaps.min(1) > 2.5]).T
    assert np.std(ours - ambers) < 0.2 * np.std(ambers)


@pytest.mark.parametrize("smiles", ["CC(=O)[O-]", "NC(N)=[NH2+]", "c1ccccc1[N+](=O)[O-]", "ICCBr"])
def test_the_charges_sum_to_the_total_and_respect_symmetry(smiles):
    own = parse_smiles(smiles)
    charges, classes = ligand_terms(own, "mmff").charges, Graph.from_rdkit(own).symmetry_classes
    assert_close(charges.sum(), Chem.GetFormalCharge(own), 1e-9)
    assert all(np.ptp(charges[classes == label]) < 1e-9 for label in classes)


def test_openff_serves_where_it_is_installed():
    pytest.importorskip("openff.toolkit")
    salt = parse_smiles("CC(=O)[O-].[NH4+]")
    terms = ligand_terms(salt, "auto")
    assert "OpenFF" in terms.origin
    assert np.corrcoef(terms.charges, ligand_terms(salt, "mmff").charges)[0, 1] > 0.9


def test_an_ion_in_water(tmp_path):
    options = {"padding_angstrom": 10, "hydrogen_mass": 3, "timestep_fs": 2, "ligand_field": "mmff"}
    run = md("CC(=O)[O-]", out=tmp_path, solvate=True, duration_ps=0.3, **options)
    assert "MMFF94 charges" in run.notes[0]
    assert_close(nonbonded(classical_of(tmp_path))[:, 0].sum(), 0, 1e-6)
    assert 240 < run.log.temperature_k.mean() < 340
    assert 0.85 < run.log.density_g_per_ml.iloc[-1] < 1.05
    setup = folder.load(tmp_path)[1]
    assert set(setup.masses[setup.graph.numbers == 1].round(2)) == {1.01, 3.0}

    frames = mdtraj.load(run.trajectory, top=run.topology)
    bonds = np.array([(a.index, b.index) for a, b in frames.topology.bonds])
    assert mdtraj.compute_distances(frames, bonds, periodic=False).max() < 0.17
    sites = nnpot.analyze(run.trajectory, top=run.topology, probes=["donor"]).sites
    assert (sites.atoms[0], sites.state[0]) == ("2 3", "occupied")


def test_ligands_that_look_like_the_solvent(tmp_path):
    md("O", out=tmp_path / "water", solvate=True, **BRIEF)
    assert_close(nonbonded(classical_of(tmp_path / "water"))[:3, 0], [-0.834, 0.417, 0.417], 1e-9)
    md(salt := "C[NH3+].[Cl-]", out=tmp_path / "salt", solvate=True, **BRIEF)
    charges = nonbonded(classical_of(tmp_path / "salt"))[:9, 0]
    assert_close(charges, ligand_terms(parse_smiles(salt), "mmff").charges, 1e-9)


def test_a_complex_gets_hydrogens_a_new_box_and_water(complex_files, dry_peptide, tmp_path):
    ligand, protein = complex_files
    run = md(ligand(4.5), out=tmp_path / "out", protein=protein, **BRIEF | {"minimise": True})
    start = mdtraj.load(run.topology)
    assert start.topology.select("resname LIG").tolist() == list(range(6))
    assert len(start.topology.select("not water")) == 6 + dry_peptide.topology.getNumAtoms()
    assert start.unitcell_lengths.min() > 2
    assert "hydrogens were added" in " ".join(run.notes)


def test_bad_complexes(complex_files, tmp_path):
    ligand, protein = complex_files
    for gap, message in ((0.5, "overlaps"), (40, "same coordinates")):
        with pytest.raises(InputError, match=message):
            md(ligand(gap), out=tmp_path / "out", protein=protein)
    with pytest.raises(InputError, match="no pose"):
        md("CO", out=tmp_path / "out", protein=protein)
    text = protein.read_text()
    protein.write_text("".join(line for line in text.splitlines(True) if " CZ " not in line))
    with pytest.raises(InputError, match="does not know TYR"):
        md(ligand(4.5), out=tmp_path / "out", protein=protein)


def test_a_record_is_chosen_by_name_or_number(tmp_path):
    with Chem.SDWriter(str(tmp_path / "two.sdf")) as file:
        for smiles in ("O first", "N second"):
            file.write(Chem.MolFromSmiles(smiles))
    with pytest.raises(InputError, match="2 records: first, second"):
        md(tmp_path / "two.sdf", out=tmp_path / "out")
    for record in ("second", 2):
        run = md(
            tmp_path / "two.sdf",
            out=tmp_path / "out",
            overwrite=True,
            record=record,
            duration_ps=0.002,
        )
        assert mdtraj.load(run.topology).n_atoms == 4


def test_a_ready_system_with_a_cut_selection_virtual_sites_and_a_barostat(dry_peptide, tmp_path):
    field = app.ForceField("amber14/protein.ff14SB.xml", "amber14/tip4pew.xml")
    wet = app.Modeller(dry_peptide.topology, dry_peptide.positions)
    wet.addSolvent(field, model="tip4pew", boxSize=(2.2, 2.2, 2.2))
    system = field.createSystem(wet.topology, app.PME, nonbondedCutoff=0.8, constraints=app.HBonds)
    system.addForce(openmm.MonteCarloBarostat(5000, 300, 1))
    (tmp_path / "system.xml").write_text(openmm.XmlSerializer.serialize(system))
    # Wrapped atom by atom, with the box's edge through the peptide.
    positions = np.array(wet.positions.value_in_unit(unit.angstrom))
    app.PDBFile.writeFile(
        wet.topology, (positions - positions[20]) % 22, str(tmp_path / "start.pdb")
    )

    options = {"system": tmp_path / "system.xml", "minimise": False, "save_every_fs": 2}
    select = "resname TYR and sidechain"
    run = md(tmp_path / "start.pdb", out=tmp_path / "a", select=select, duration_ps=0.01, **options)
    assert len(folder.load(tmp_path / "a")[1].region.piece.holders) == 1
    assert run.log.density_g_per_ml.nunique() == 1
    assert not run.log.unfamiliar.any()
    assert len(md(out=tmp_path / "a", resume=True, duration_ps=0.02).log) == 10
    assert len(nnpot.analyze(run.trajectory, run.topology, "protein", probes=[]).frames) == 10
    with pytest.raises(InputError, match="the topology that the System was made from"):
        md(PEPTIDE["top"], out=tmp_path / "b", **options)
