"""Putting a neural ligand in classical water, with or without a protein."""

from __future__ import annotations

import io
import random
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import openmm
from openmm import app, unit
from scipy.spatial import KDTree

from nnpot.chemistry.graph import Graph
from nnpot.chemistry.template import to_molecule
from nnpot.errors import InputError, reason_of
from nnpot.models.model import Model
from nnpot.reading.subject import Subject
from nnpot.simulation.settings import Settings
from nnpot.simulation.start import LIGAND, Start, named_topology
from nnpot.units import ANGSTROM_PER_NM
from nnpot_openmm.ligand import Terms, ligand_terms
from nnpot_openmm.ready import CLASSICAL, classical_start

FIELDS = ("amber14/protein.ff14SB.xml", "amber14/tip3p.xml")
CLASH, WATER_CLASH, OUT_OF_REACH = 1.5, 2.2, 8.0
"""Å between heavy atoms."""
LARGEST_BOX = 200.0
"""Å across, which holds about half a million atoms."""


def solvated(subject: Subject, model: Model | None, settings: Settings) -> Start:
    """The ligand's atoms in their order, then any protein, then water and neutralising ions."""
    if subject.lewis is None:
        raise InputError("No bond orders fit the molecule. Give it as SMILES or SDF.")
    graph, positions, notes = subject.graph, subject.first_frame(), list(subject.notes)
    ligand = named_topology(graph, subject.lewis.charges, one_residue=True).to_openmm()
    modeller, field = app.Modeller(ligand, _nanometres(positions)), app.ForceField(*FIELDS)
    origin = "the solvent's own terms"
    if field.getUnmatchedResidues(ligand):
        terms = ligand_terms(to_molecule(graph, subject.lewis, positions), settings.ligand_field)
        field.loadFile(io.StringIO(_template(graph, terms)))
        origin = terms.origin
    with _seeded(settings.seed):
        if settings.protein is not None:
            if subject.built:
                raise InputError("SMILES has no pose. Give the docked ligand as an SDF file.")
            protein = _protein(Path(settings.protein), positions[graph.numbers > 1], notes)
            modeller.add(protein.topology, protein.positions)
        extent = np.ptp(np.array(modeller.positions.value_in_unit(unit.angstrom)), axis=0).max()
        if extent > LARGEST_BOX:
            raise InputError(f"The solute spans over {LARGEST_BOX:g} Å. Give a smaller part of it.")
        n_solute = modeller.topology.getNumResidues()
        modeller.addSolvent(
            field,
            padding=settings.padding_angstrom * unit.angstrom,
            # A small dodecahedron would be thinner than twice the cutoff.
            boxShape="dodecahedron" if extent > 20 else "cube",
        )
    topology = modeller.topology
    system = field.createSystem(topology, app.PME, **CLASSICAL)
    added = Counter(residue.name for residue in list(topology.residues())[n_solute:])
    notes += [
        f"The ligand is residue {LIGAND}, atoms 0 to {len(positions) - 1}. It meets its "
        f"surroundings through {origin}; the embedding is mechanical.",
        f"Added {', '.join(f'{count:,} {name}' for name, count in added.items())}. The water is "
        f"TIP3P{', and the protein Amber ff14SB' * (settings.protein is not None)}.",
    ]
    everything = np.array(modeller.positions.value_in_unit(unit.angstrom))
    cell = np.array(topology.getPeriodicBoxVectors().value_in_unit(unit.angstrom))
    indices = np.arange(len(positions))
    return classical_start(
        topology, system, everything, cell, indices, model, subject.charge, notes
    )


def _protein(path: Path, ligand: np.ndarray, notes: list[str]) -> app.Modeller:
    """Without its cell, with all hydrogens, and checked against the ligand's heavy atoms."""
    if not path.is_file():
        raise InputError(f"There is no protein file {path}. Check the path.")
    reader = app.PDBxFile if path.suffix.lower() in (".cif", ".pdbx") else app.PDBFile
    try:
        file = reader(io.StringIO(path.read_text(encoding="utf-8-sig", errors="replace")))
        protein = app.Modeller(file.topology, file.positions)
    except Exception as error:
        raise InputError(
            f"{path} could not be read ({reason_of(error)}). Give a PDB or mmCIF file."
        ) from error
    protein.topology.setPeriodicBoxVectors(None)
    heavy = [atom for atom in protein.topology.atoms() if atom.element != app.element.hydrogen]
    positions = np.array(protein.positions.value_in_unit(unit.angstrom))
    gaps = KDTree(ligand).query(positions[[atom.index for atom in heavy]])[0]
    is_water = np.array([atom.residue.name == "HOH" for atom in heavy])
    if is_water.all() or gaps[~is_water].min() > OUT_OF_REACH:
        raise InputError(
            f"The ligand is over {OUT_OF_REACH:g} Å from any protein in {path}. Give a pose in the "
            "same coordinates."
        )
    for k in np.flatnonzero(~is_water & (gaps < CLASH)):
        raise InputError(
            f"The ligand overlaps {_name(heavy[k].residue)} of {path}. Remove any ligand from that "
            "file, and check the pose."
        )
    if displaced := [heavy[k].residue for k in np.flatnonzero(is_water & (gaps < WATER_CLASH))]:
        protein.delete(displaced)
        notes.append(f"{len(displaced)} crystal waters overlapped the ligand, and were removed.")
    field, n_atoms = app.ForceField(*FIELDS), protein.topology.getNumAtoms()
    if field.getUnmatchedResidues(protein.topology):
        protein.addHydrogens()
        added = protein.topology.getNumAtoms() - n_atoms
        notes.append(f"{added:,} hydrogens were added to the protein, for pH 7.")
    if unknown := field.getUnmatchedResidues(protein.topology):
        raise InputError(
            f"Amber ff14SB does not know {', '.join(map(_name, unknown[:8]))} of {path}. Remove "
            "other molecules, and complete the residues and chain ends, as PDBFixer does."
        )
    return protein


def _template(graph: Graph, terms: Terms) -> str:
    """A force field for the ligand's residue, with no bonded terms."""
    types, atoms, pairs = [], [], []
    for k, (number, charge, sigma, epsilon) in enumerate(
        zip(graph.numbers, *terms[:3], strict=True)
    ):
        element = app.Element.getByAtomicNumber(int(number))
        mass, name = element.mass.value_in_unit(unit.dalton), f"ligand{k}"
        types += [f'<Type name="{name}" class="{name}" element="{element.symbol}" mass="{mass}"/>']
        atoms += [f'<Atom name="{name}" type="{name}" charge="{charge}"/>']
        pairs += [f'<Atom type="{name}" sigma="{sigma}" epsilon="{epsilon}"/>']
    atoms += [f'<Bond from="{first}" to="{second}"/>' for first, second in graph.bonds]
    return f"""<ForceField>
        <AtomTypes>{"".join(types)}</AtomTypes>
        <Residues><Residue name="{LIGAND}">{"".join(atoms)}</Residue></Residues>
        <NonbondedForce coulomb14scale="{5 / 6}" lj14scale="0.5">
            <UseAttributeFromResidue name="charge"/>{"".join(pairs)}
        </NonbondedForce>
    </ForceField>"""


@contextmanager
def _seeded(seed: int) -> Iterator[None]:
    """Modeller places hydrogens and ions with Python's global generator."""
    before = random.getstate()
    random.seed(seed)
    try:
        yield
    finally:
        random.setstate(before)


def _nanometres(positions: np.ndarray) -> unit.Quantity:
    return [openmm.Vec3(*row) for row in (positions / ANGSTROM_PER_NM).tolist()] * unit.nanometer


def _name(residue: app.topology.Residue) -> str:
    return f"{residue.name} {residue.chain.id.strip()}{residue.id}"
