"""`md`: a simulation from its input to its folder, or on from a checkpoint."""

from __future__ import annotations

import os
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from ase.calculators.singlepoint import SinglePointCalculator
from filelock import FileLock, Timeout

from nnpot.errors import InputError
from nnpot.external.base import External
from nnpot.external.calculators import CalculatorModel
from nnpot.external.lookup import AnyEngine, AnyModel, open_engine
from nnpot.files import check_folder, check_inputs
from nnpot.progress import Progress, silent
from nnpot.reading.source import Source, open_frames
from nnpot.runtime.batch import Batch
from nnpot.simulation import folder as stored
from nnpot.simulation.engines import Hardware, Setup
from nnpot.simulation.loop import Loop
from nnpot.simulation.prepare import prepare
from nnpot.simulation.records import Recorder
from nnpot.simulation.settings import Settings
from nnpot.simulation.start import given_atoms

Opened = tuple[stored.Description, Setup, stored.Checkpoint, AnyEngine]


@dataclass(frozen=True, eq=False)
class Run:
    """A finished simulation.

    Attributes
    ----------
    trajectory, topology
        The files, as `nnpot.analyze` takes them.
    log
        A row for each frame. docs/dynamics.md defines the columns.
    ns_per_day
        Of the dynamics in this call, with the writing of frames.
    notes
        What was built, inferred or doubtful.
    """

    trajectory: Path
    topology: Path
    log: pd.DataFrame = field(repr=False)
    ns_per_day: float
    notes: list[str]


def md(
    source: Source | None = None,
    *,
    out: str | os.PathLike[str],
    resume: bool = False,
    overwrite: bool = False,
    model: AnyModel = None,
    device: str | torch.device = "auto",
    platform: str | None = None,
    bridge: str = "auto",
    progress: Progress = silent,
    **settings: Any,
) -> Run:
    """Simulate a molecule or a cell, alone or in classical surroundings.

    Parameters
    ----------
    source
        SMILES, a structure file, ``Atoms`` or an ``mdtraj.Trajectory``. Its first frame is used.
    resume
        Go on from the checkpoint in `out`, if there is one. Only the duration may change.
    model
        An nnpot model or its path, an ASE calculator, or a torch module. The default is the
        calculator on the atoms, or else the bundled model.
    platform, bridge
        OpenMM's platform, and the bridge as in `nnpot_openmm.create_force`.
    settings
        The fields of `nnpot.simulation.settings.Settings`, which docs/dynamics.md explains.
    """
    folder, hardware = Path(out), Hardware(platform, bridge)
    given, model = _plain(settings), _attached(source) if model is None else model
    if resume and overwrite:
        raise InputError("resume keeps a run, and overwrite replaces it. Choose one.")
    check_folder(folder, (), overwrite=False)
    if resume and (folder / stored.CHECKPOINT).exists():
        with _locked(folder):
            return _run(folder, _reopen(folder, source, model, device, given), hardware, progress)
    if source is None:
        raise InputError(f"{folder} holds no run to resume. Give a molecule or a structure file.")

    wanted = Settings(**given)
    # A run that was killed before its first checkpoint has no frames to lose.
    is_stillborn = resume and (folder / stored.DESCRIPTION).exists()
    kept = [name for name in stored.FILES if name.startswith(("traj", "log")) or not is_stillborn]
    check_inputs(folder, stored.FILES, source, model, wanted.protein, wanted.system, wanted.top)
    check_folder(folder, tuple(kept), overwrite=overwrite)
    engine = _with_extras(open_engine(model, device=device), source, wanted)
    start, wanted, state = prepare(source, engine, wanted, hardware, progress)
    external = engine.name if isinstance(engine, External) else None
    description = stored.Description(_named(source), external, wanted, start.notes)
    checkpoint = stored.Checkpoint(-wanted.steps(wanted.equilibrate_ps), state)
    with _locked(folder):
        check_folder(folder, tuple(kept), overwrite=overwrite)
        stored.begin(folder, description, start, engine)
        stored.save_checkpoint(folder, checkpoint)
        return _run(folder, (description, start.setup, checkpoint, engine), hardware, progress)


def _plain(settings: dict[str, Any]) -> dict[str, Any]:
    """The settings as the folder stores them."""
    known = [own.name for own in fields(Settings)]
    for name in settings.keys() - set(known):
        raise InputError(f"md has no setting {name!r}. It has {', '.join(known)}.")
    plain = {name: value for name, value in settings.items() if value is not None}
    for name in plain.keys() & {"ensemble", "engine", "format", "ligand_field"}:
        plain[name] = str(plain[name]).lower()
    return plain | {
        name: str(plain[name])
        for name in plain.keys() & {"protein", "system", "record", "top", "template"}
    }


def _attached(source: Source | None) -> AnyModel:
    """The calculator on the atoms, unless it holds only results that were read from a file."""
    calculator = getattr(source, "calc", None)
    return None if isinstance(calculator, SinglePointCalculator) else calculator


def _named(source: Source) -> str:
    if isinstance(source, str | os.PathLike):
        return os.fspath(source)
    return open_frames(source, None)[0]


def _locked(folder: Path) -> Any:
    (folder / stored.CHECKPOINT).parent.mkdir(parents=True, exist_ok=True)
    try:
        return FileLock((folder / stored.CHECKPOINT).with_name("lock")).acquire(blocking=False)
    except Timeout:
        raise InputError(f"Another run is writing to {folder}. Wait for it, or stop it.") from None


def _reopen(
    folder: Path, source: Source | None, model: AnyModel, device: str | torch.device, given: dict
) -> Opened:
    description, setup, checkpoint = stored.load(folder)
    settings, duration = description.settings, given.pop("duration_ps", None)
    before = {**vars(settings), "source": description.source}
    for name, value in (given | ({} if source is None else {"source": _named(source)})).items():
        if value != before[name] and not _same_file(value, before[name]):
            raise InputError(
                f"The run in {folder} has {name} {before[name]!r}, not {value!r}. Leave that out "
                "to resume it, or choose another folder."
            )
    if description.external is None and model is None:
        model = folder / stored.MODEL
    # A name in the folder is never imported: opening a run must not execute what it says.
    engine = _with_extras(open_engine(model, device=device), source, settings)
    if not _is_same_model(folder, description.external, engine):
        raise InputError(
            f"The run in {folder} used {description.external or 'the model stored there'}. To "
            f"resume it, give {'that' if description.external else 'no other'} model, as it was."
        )
    if duration is not None:
        if settings.steps(duration) < checkpoint.step:
            reached = checkpoint.step * settings.timestep_fs / 1000
            raise InputError(f"The run in {folder} is at {reached:g} ps. Give a longer duration.")
        description = replace(description, settings=replace(settings, duration_ps=duration))
        description.save(folder)
    return description, setup, checkpoint, engine


def _same_file(first: object, second: object) -> bool:
    names = [name for name in (first, second) if isinstance(name, str) and os.path.isfile(name)]
    return len(names) == 2 and os.path.samefile(*names)


def _is_same_model(folder: Path, external: str | None, engine: AnyEngine) -> bool:
    if external != (engine.name if isinstance(engine, External) else None):
        return False
    atoms, energy = stored.first_energy(folder)
    tolerance = 1e-3 + 1e-6 * abs(energy)
    return bool(abs(engine(Batch.from_atoms([atoms])).energy[0] - energy) < tolerance)


def _with_extras(engine: AnyEngine, source: Source | None, settings: Settings) -> AnyEngine:
    """A calculator may read the input's own tags and atomic charges."""
    if isinstance(engine, CalculatorModel) and source is not None and settings.system is None:
        engine.given = given_atoms(source, settings.reading)
    return engine


def _run(folder: Path, opened: Opened, hardware: Hardware, progress: Progress) -> Run:
    description, setup, checkpoint, engine = opened
    settings, notes = description.settings, list(description.notes)
    with Recorder(folder, setup, engine, settings, checkpoint) as recorder:
        loop = Loop(setup, engine, settings, hardware, recorder, progress)
        speed = loop.run(checkpoint.step, checkpoint.state)
    log = pd.read_csv(folder / stored.LOG)
    if len(odd := log[log["unfamiliar"].eq(True)]):
        notes.append(
            f"{len(odd)} of {len(log)} frames lie outside what the model knows, first at step "
            f"{odd['step'].iloc[0]} and atom {odd['least_certain'].iloc[0]}."
        )
    if isinstance(engine, External):
        notes.append(f"The uncertainty needs nnpot's own layers, so {engine.name} logs none.")
    trajectory = folder / f"trajectory.{settings.format}"
    return Run(trajectory, folder / stored.TOPOLOGY, log, speed, notes)
