"""A simulation's folder, and what it stores in order to resume. docs/formats.md describes it."""

from __future__ import annotations

import json
import os
import zipfile
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import NamedTuple

import mdtraj
import numpy as np
from ase import Atoms
from ase.cell import Cell

from nnpot.chemistry.caps import Piece
from nnpot.chemistry.graph import Graph
from nnpot.errors import InputError
from nnpot.external.lookup import AnyEngine
from nnpot.files import replacing
from nnpot.runtime.batch import Batch
from nnpot.runtime.region import Region
from nnpot.simulation.engines import Setup, State
from nnpot.simulation.settings import FORMATS, Settings
from nnpot.simulation.start import Start
from nnpot.simulation.writers import Mark

FORMAT = 1
DESCRIPTION, TOPOLOGY, LOG, LAST_GOOD = "md.json", "topology.pdb", "log.csv", "last_good.extxyz"
SETUP, CHECKPOINT = "restart/setup.npz", "restart/checkpoint.npz"
CLASSICAL, MODEL = "restart/classical.xml", "restart/model.safetensors"
FILES = (
    *(CHECKPOINT, DESCRIPTION, TOPOLOGY, LOG, LAST_GOOD, SETUP, CLASSICAL, MODEL),
    *(f"trajectory.{ending}" for ending in FORMATS),
)
"""The checkpoint comes first: it is the first to be deleted and the last to be written."""


class Checkpoint(NamedTuple):
    """A `step`, negative in equilibration, and the ends of the trajectory and the log at it."""

    step: int
    state: State
    marks: tuple[Mark, Mark] = (Mark(), Mark())


@dataclass(frozen=True)
class Description:
    """`source` is the input as it was given, and `external` names a model that is not nnpot's."""

    source: str
    external: str | None
    settings: Settings
    notes: list[str]

    def save(self, folder: Path) -> None:
        """Write it."""
        text = json.dumps({"format": FORMAT, **asdict(self)}, indent=1, default=np.generic.item)
        with replacing(folder / DESCRIPTION) as path:
            path.write_text(text + "\n", encoding="utf-8")


def begin(folder: Path, description: Description, start: Start, engine: AnyEngine) -> None:
    """Replace any earlier run by all that a new one stores, but for its first checkpoint."""
    for name in FILES:
        (folder / name).unlink(missing_ok=True)
    description.save(folder)
    setup, piece = start.setup, start.setup.region.piece
    first = setup.region_atoms(State(start.positions, start.positions, start.cell))
    energy = engine(Batch.from_atoms([first])).energy[0]
    _save_arrays(
        folder / SETUP,
        numbers=setup.graph.numbers,
        bonds=setup.graph.bonds,
        masses=setup.masses,
        pbc=setup.pbc,
        charge=np.array(setup.region.charge),
        region_indices=piece.indices,
        region_numbers=piece.graph.numbers,
        region_bonds=piece.graph.bonds,
        region_holders=piece.holders,
        first_positions=first.positions,
        first_cell=first.cell.array,
        first_pbc=first.pbc,
        first_energy=np.array(energy),
    )
    if setup.classical is not None:
        (folder / CLASSICAL).write_text(setup.classical, encoding="utf-8")
    if engine.model is not None:
        engine.model.save(folder / MODEL)
    box = np.split(Cell(start.cell).cellpar(), 2) if setup.pbc.any() else (None, None)
    with mdtraj.formats.PDBTrajectoryFile(str(folder / TOPOLOGY), "w") as file:
        file.write(start.positions, start.topology, None, *box)


def first_energy(folder: Path) -> tuple[Atoms, float]:
    """The model's atoms at the start, and their energy, by which that model is known again."""
    with np.load(folder / SETUP) as fixed:
        atoms = Atoms(fixed["region_numbers"], fixed["first_positions"], cell=fixed["first_cell"])
        atoms.pbc, atoms.info["charge"] = fixed["first_pbc"], int(fixed["charge"])
        return atoms, float(fixed["first_energy"])


def save_checkpoint(folder: Path, checkpoint: Checkpoint) -> None:
    """Write it whole or not at all."""
    step, state, marks = checkpoint
    _save_arrays(folder / CHECKPOINT, step=np.array(step), marks=np.array(marks), **state._asdict())


def load(folder: Path) -> tuple[Description, Setup, Checkpoint]:
    """What `begin` and `save_checkpoint` wrote."""
    try:
        fields = json.loads((folder / DESCRIPTION).read_text(encoding="utf-8"))
        if fields.pop("format") > FORMAT:
            raise InputError(f"{folder} was written by a newer nnpot. Upgrade to resume it.")
        description = Description(**{**fields, "settings": Settings(**fields["settings"])})
        with np.load(folder / SETUP) as fixed, np.load(folder / CHECKPOINT) as last:
            indices, holders = fixed["region_indices"], fixed["region_holders"]
            own = Graph(fixed["region_numbers"], fixed["region_bonds"])
            region = Region(
                Piece(own, indices, len(indices) - len(holders), holders), int(fixed["charge"])
            )
            has_classical = description.settings.has_classical
            classical = (folder / CLASSICAL).read_text(encoding="utf-8") if has_classical else None
            graph = Graph(fixed["numbers"], fixed["bonds"])
            setup = Setup(graph, fixed["masses"], fixed["pbc"], region, classical)
            state = State(*(last[name] for name in State._fields))
            trajectory, log = (Mark(*row) for row in last["marks"].tolist())
            return description, setup, Checkpoint(int(last["step"]), state, (trajectory, log))
    except InputError:
        raise
    except (OSError, ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile) as error:
        raise InputError(
            f"The run in {folder} cannot be resumed ({error}). Put back its {DESCRIPTION} and its "
            "restart folder, or start again in another folder."
        ) from error


def _save_arrays(destination: Path, **arrays: np.ndarray) -> None:
    with replacing(destination) as path, path.open("wb") as file:
        np.savez(file, allow_pickle=False, **arrays)
        file.flush()
        os.fsync(file.fileno())
