"""The commands that rank rings and sites."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from nnpot.cli.options import Charge, Device, ModelFile, Out, Overwrite
from nnpot.errors import InputError

Probes = Annotated[str, Option(help="Probes to use, separated by commas, or 'none'.")]
ALL_PROBES = "proton,charge"


def run(
    molecule: Annotated[str, Argument(help="SMILES, or a structure file.")],
    out: Out,
    charge: Charge = None,
    time: Annotated[float, Option(help="Picoseconds of dynamics.")] = 5.0,
    temperature: Annotated[float, Option(help="Kelvin.")] = 300.0,
    timestep: Annotated[float, Option(help="Femtoseconds.")] = 1.0,
    seed: Annotated[int, Option(help="For the velocities and the thermostat.")] = 0,
    probes: Probes = ALL_PROBES,
    model: ModelFile = None,
    device: Device = "auto",
    overwrite: Overwrite = False,
) -> None:
    """Relax a molecule, simulate it, and rank its rings and sites.

    Example: nnpot run "CC(=O)Oc1ccccc1C(=O)O" --out aspirin
    """
    from nnpot.analysis.run import run as run_job
    from nnpot.analysis.source import open_source
    from nnpot.cli.display import progress_bar, show
    from nnpot.dynamics.langevin import Langevin
    from nnpot.report import folder
    from nnpot.runtime.engine import Engine

    settings = Langevin(
        duration_ps=time, temperature_k=temperature, timestep_fs=timestep, seed=seed
    )
    names, written = _probe_list(probes), (*folder.RESULTS, folder.TRAJECTORY)
    if folder.is_trajectory_of(out, molecule):
        raise InputError(f"The run would replace its own input, {molecule}. Choose another folder.")
    folder.check_folder(out, overwrite=overwrite, names=written)
    engine = Engine(model, device=device)
    subject = open_source(molecule, engine.model, charge=charge)
    with progress_bar() as progress, folder.writing_trajectory(out) as file:
        analysis = run_job(engine, subject, settings, names, file, progress)
        folder.write_folder(analysis, out, overwrite=overwrite)
    show(analysis, out)


def analyze(
    trajectory: Annotated[str, Argument(help="A trajectory, a structure file, or SMILES.")],
    out: Out,
    top: Annotated[Path | None, Option(help="The topology, if the file has none.")] = None,
    select: Annotated[str | None, Option(help="Whole molecules, in mdtraj's syntax.")] = None,
    charge: Charge = None,
    probes: Probes = ALL_PROBES,
    model: ModelFile = None,
    device: Device = "auto",
    overwrite: Overwrite = False,
) -> None:
    """Rank the rings and sites of a trajectory, and explain its energy.

    Example: nnpot analyze md.xtc --top md.pdb --select "resname LIG" --out ligand
    """
    from nnpot.analysis.pipeline import analyze as analyze_source
    from nnpot.cli.display import progress_bar, show
    from nnpot.report.folder import TRAJECTORY, check_folder, is_trajectory_of, write_folder

    check_folder(out, overwrite=overwrite)
    with progress_bar() as progress:
        arguments = (trajectory, top, select, charge, _probe_list(probes))
        analysis = analyze_source(*arguments, model=model, device=device, progress=progress)
    if (out / TRAJECTORY).exists() and not is_trajectory_of(out, trajectory):
        analysis.notes.append(f"The {TRAJECTORY} in this folder is not what was analysed.")
    write_folder(analysis, out, overwrite=overwrite)
    show(analysis, out)


def _probe_list(text: str) -> list[str]:
    from nnpot.analysis.pipeline import probe_names

    names = text.lower().replace(",", " ").split()
    return probe_names([] if names == ["none"] else names)
