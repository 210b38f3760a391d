"""Starting from a classical system that is already built."""

from __future__ import annotations

from pathlib import Path

import mdtraj
import numpy as np
import openmm
from ase import Atoms
from openmm import app, unit

from nnpot.chemistry.graph import Graph
from nnpot.chemistry.whole import LONGEST_BOND, Unwrapper
from nnpot.errors import InputError, reason_of
from nnpot.models.model import Model
from nnpot.reading.elements import settle_elements
from nnpot.reading.source import Source, choose_atoms, open_frames
from nnpot.reading.subject import System
from nnpot.simulation.engines import Setup
from nnpot.simulation.settings import Settings
from nnpot.simulation.start import Start, with_bonds
from nnpot_openmm.systems import check_sizes, embedded_region
from nnpot_openmm.topologies import graph_of

CLASSICAL = {"nonbondedCutoff": 9 * unit.angstrom, "constraints": app.HBonds}
LARGEST_SOLUTE = 300
"""Atoms. A larger one is not put on the model unless it is selected."""


def ready(source: Source, model: Model | None, settings: Settings) -> Start:
    """The System XML or Amber topology `settings.system`, at the coordinates of `source`."""
    topology, system = _read(Path(str(settings.system)))
    named = topology and mdtraj.Topology.from_openmm(topology)
    stream = open_frames(source, named or settings.top)[1]
    if stream.topology is None:
        raise InputError("A System XML has no names or bonds. Give its coordinates as a PDB file.")
    first, notes = stream.first, list(stream.notes)
    if topology is None:
        topology = stream.topology.to_openmm()
        check_sizes(topology, system)
        first.numbers = settle_elements(first, stream.topology, settings.reading.elements, notes)
        _complete(topology, first)
    cell = np.zeros((3, 3))
    if system.usesPeriodicBoundaryConditions():
        default = [
            row.value_in_unit(unit.angstrom) for row in system.getDefaultPeriodicBoxVectors()
        ]
        cell = first.cell.array if first.pbc.all() else np.array(default)
    graph = graph_of(topology)
    # Some programs wrap atom by atom.
    if (graph.lengths(first.positions) > LONGEST_BOND).any() and cell.any():
        (first.positions,) = Unwrapper(graph)(first.positions[None], cell[None], np.ones(3, bool))
    if settings.select is not None:
        everything = System(graph, np.arange(len(first)), first.pbc, stream.topology)
        indices = choose_atoms(settings.select, everything)
    else:
        indices = np.flatnonzero(~graph.is_water & (graph.degrees > 0) & (graph.numbers > 0))
        if not 0 < len(indices) <= LARGEST_SOLUTE:
            raise InputError(
                f"The solute has {len(indices):,} atoms. Choose the model's atoms with --select "
                "(select= in Python), such as 'resname LIG'."
            )
    notes.append(
        f"The model describes {len(indices)} atoms. They meet the others through the system's "
        "charges and Lennard-Jones terms; the embedding is mechanical."
    )
    return classical_start(
        topology, system, first.positions, cell, indices, model, settings.charge, notes
    )


def classical_start(
    topology: app.Topology,
    system: openmm.System,
    positions: np.ndarray,
    cell: np.ndarray,
    indices: np.ndarray,
    model: Model | None,
    charge: int | None,
    notes: list[str],
) -> Start:
    """The start of a classical System, in Å, of which the model is to describe `indices`."""
    region, graph = embedded_region(topology, system, indices, model, charge), graph_of(topology)
    particles = range(system.getNumParticles())
    sites = [
        (system.getVirtualSite(k).getParticle(0), k) for k in particles if system.isVirtualSite(k)
    ]
    bonds = np.r_[graph.bonds, np.array(sites, dtype=int).reshape(-1, 2)]
    graph = Graph(graph.numbers, np.unique(np.sort(bonds, axis=1), axis=0))
    masses = np.array([system.getParticleMass(k).value_in_unit(unit.dalton) for k in particles])
    pbc = np.full(3, system.usesPeriodicBoundaryConditions())
    setup = Setup(graph, masses, pbc, region, openmm.XmlSerializer.serialize(system))
    return Start(
        setup, with_bonds(mdtraj.Topology.from_openmm(topology), graph), positions, cell, notes
    )


def _read(path: Path) -> tuple[app.Topology | None, openmm.System]:
    if not path.is_file():
        raise InputError(f"There is no system file {path}. Check the path.")
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    # Loading a PythonForce runs the code that its pickle names.
    if 'type="PythonForce"' in text or 'type="TorchForce"' in text:
        raise InputError(
            f"{path} already holds a neural force. Give the classical System, and select the atoms."
        )
    try:
        if path.suffix.lower() == ".xml":
            if not isinstance(system := openmm.XmlSerializer.deserialize(text), openmm.System):
                raise ValueError("it holds no System")
            return None, system
        amber = app.AmberPrmtopFile(str(path))
        method = app.PME if amber.topology.getPeriodicBoxVectors() else app.NoCutoff
        return amber.topology, amber.createSystem(method, **CLASSICAL)
    except Exception as error:
        raise InputError(
            f"{path} could not be read ({reason_of(error)}). "
            "Give a System as .xml, or an Amber prmtop."
        ) from error


def _complete(topology: app.Topology, first: Atoms) -> None:
    """Give it the elements of `first`, and the bonds that a file without CONECT records lacks."""
    known, atoms = graph_of(topology), list(topology.atoms())
    for atom, number in zip(atoms, first.numbers.tolist(), strict=True):
        atom.element = app.Element.getByAtomicNumber(number) if number else None
    perceived = Graph.from_atoms(first).bonds
    for one, other in perceived[(known.degrees[perceived] == 0).any(axis=1)].tolist():
        topology.addBond(atoms[one], atoms[other])
