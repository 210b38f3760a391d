"""The ``nnpot`` command. Each subcommand imports what it needs, so that help comes at once."""

import logging
import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from nnpot.errors import InputError, NNPotError

app = typer.Typer(
    help="A neural potential that ranks rings and binding sites, and explains itself.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

Out = Annotated[Path, Option(help="The folder for the results.")]
Charge = Annotated[int | None, Option(help="Total charge. Default: as stated, or from the bonds.")]
Probes = Annotated[str, Option(help="Probes to use, separated by commas, or 'none'.")]
ModelFile = Annotated[Path | None, Option(help="A model file. Default: the bundled model.")]
Device = Annotated[str, Option(help="auto, cpu, cuda or cuda:N.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace earlier results.")]
ALL_PROBES = "proton,charge"


@app.command()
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
    names, written = _probe_list(probes), (*folder.RESULTS, folder.TRAJECTORY, folder.UNFINISHED)
    folder.check_folder(out, overwrite=overwrite, names=written)
    engine = Engine(model, device=device)
    subject = open_source(molecule, engine.model, charge=charge)
    with progress_bar() as progress, folder.writing_trajectory(out, overwrite=overwrite) as file:
        analysis = run_job(engine, subject, settings, names, file, progress)
        folder.write_folder(analysis, out, overwrite=overwrite)
    show(analysis, out)


@app.command()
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
    from nnpot.report.folder import check_folder, write_folder

    check_folder(out, overwrite=overwrite)
    with progress_bar() as progress:
        arguments = (trajectory, top, select, charge, _probe_list(probes))
        analysis = analyze_source(*arguments, model=model, device=device, progress=progress)
    write_folder(analysis, out, overwrite=overwrite)
    show(analysis, out)


@app.command()
def refit(
    labels: Annotated[Path, Argument(help="The folder of labels that the model was trained on.")],
    out: Annotated[Path, Option(help="The new model file.")],
    model: ModelFile = None,
    rings: Annotated[Path | None, Option(help="Reference ring indices (.jsonl).")] = None,
    proton_affinities: Annotated[Path | None, Option(help="Measured values (.csv).")] = None,
    n_ring_structures: Annotated[int, Option(min=20, help="How many GFN2-xTB labels.")] = 6000,
    device: Device = "auto",
    overwrite: Overwrite = False,
) -> None:
    """Fit a model's uncertainty, ring read-out and probe calibrations again.

    Example: nnpot refit labels --model trained.safetensors --out ready.safetensors
    """
    from nnpot.cli.display import progress_bar
    from nnpot.report.folder import check_folder
    from nnpot.training.dataset import Dataset
    from nnpot.training.refit import refit as refit_model

    check_folder(out.parent, overwrite=overwrite, names=(out.name,))
    with progress_bar() as progress:
        fitted = refit_model(
            model,
            Dataset.load(labels),
            rings=rings,
            proton_affinities=proton_affinities,
            n_ring_structures=n_ring_structures,
            device=device,
            progress=progress,
        )
    out.parent.mkdir(parents=True, exist_ok=True)
    fitted.save(out)
    info(out)


@app.command()
def info(model: ModelFile = None) -> None:
    """Describe a model, and what this machine can run it on."""
    from importlib.metadata import version
    from importlib.util import find_spec

    from nnpot.models.storage import resolve
    from nnpot.runtime.engine import Engine
    from nnpot.runtime.programs import cache_folder, find_compiler

    engine = Engine(resolve(model))
    found, shape = engine.model, engine.network.shape
    lines = {
        "nnpot": f"{version('nnpot')}, torch {version('torch')}",
        "model": found.description,
        "level of theory": found.level_of_theory,
        "elements": " ".join(found.symbols),
        "total charge": "{:+d} to {:+d}, closed shells".format(*found.charge_range),
        "cutoff": f"{shape.cutoff:g} Å; {shape.long_cutoff:g} Å for Coulomb and dispersion",
        **{
            f"{name} error": f"{c.error:.2g} {c.unit} RMS on {c.n_cases} of {c.reference}"
            for name, c in found.calibrations.items()
        },
        "device": engine.device,
        "compiler": find_compiler() or "none; install g++ to run several times faster",
        "compiled code": f"{'ready' if engine.compiled else 'not built yet'}, in {cache_folder()}",
        "OpenMM bridges": "torch, python" if find_spec("openmmtorch") else "python",
    }
    for name, value in lines.items():
        typer.echo(f"{name:<17}{value}")


def _probe_list(text: str) -> list[str]:
    from nnpot.analysis.pipeline import probe_names

    names = text.lower().replace(",", " ").split()
    return probe_names([] if names == ["none"] else names)


def main() -> None:
    """Run a command. Bad input ends with one message and status 2; a failed run, with status 1."""
    logging.basicConfig(format="nnpot: %(message)s")
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="replace")  # type: ignore[union-attr]
    try:
        app(prog_name="nnpot")
    except (NNPotError, OSError) as error:
        typer.echo(f"nnpot: {error}", err=True)
        sys.exit(2 if isinstance(error, InputError) else 1)
