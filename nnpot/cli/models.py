"""The commands that make and describe models."""

from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from nnpot.cli.options import Charge, Device, ModelFile, Out, Overwrite, Scheduler
from nnpot.errors import InputError
from nnpot.files import check_folder
from nnpot.progress import silent


def distill(
    molecules: Annotated[list[str], Argument(help="SMILES, lists of them (.smi), or structures.")],
    out: Out,
    teacher: Annotated[str, Option(help="aimnet2, xtb, or module:function.")] = "aimnet2",
    start: Annotated[str | None, Option("--from", help="'bundled', or a model file.")] = None,
    charge: Charge = None,
    general: Annotated[
        bool, Option("--general", help="Also learn their pieces, ions, dimers and solvates.")
    ] = False,
    labels: Annotated[
        int | None, Option(help="Structures to label. Default: 3000, or 50000 with --general.")
    ] = None,
    minutes: Annotated[
        float | None, Option(help="Minutes of training. Default: 6, or 20 with --general.")
    ] = None,
    seed: Annotated[int, Option(help="For the sampling and the order of training.")] = 0,
    device: Device = "auto",
    scheduler: Scheduler = None,
) -> None:
    """Train or fine-tune a model for your molecules. Repeat the command to resume it.

    Example: nnpot distill "CC(=O)Oc1ccccc1C(=O)O" --from bundled --out aspirin-model
    """
    from nnpot.analysis.library import read_molecules, read_smiles
    from nnpot.cli.display import progress_bar
    from nnpot.external.lookup import find_external
    from nnpot.models.storage import load
    from nnpot.training import distill as job
    from nnpot.training.library import Library
    from nnpot.training.team import is_first

    if general and charge is not None:
        raise InputError("With --general each SMILES has its own charge. Leave out --charge.")
    usual = job.Budget(labels=50_000, minutes=20.0) if general else job.Budget()
    budget = job.Budget(
        labels=usual.labels if labels is None else labels,
        minutes=usual.minutes if minutes is None else minutes,
        seed=seed,
    )
    base = None if start is None else load(None if start == "bundled" else start)
    source = find_external(teacher)
    with progress_bar() if is_first() else nullcontext(silent) as progress:
        structures = (
            Library.around(read_smiles(molecules))
            if general
            else read_molecules(molecules, charge=charge, progress=progress)
        )
        job.distill(
            structures,
            source,
            out,
            start=base,
            budget=budget,
            device=device,
            scheduler=scheduler,
            progress=progress,
        )
    if is_first():
        info(out / job.MODEL_FILE)
        typer.echo(f"\nThe model is {out / job.MODEL_FILE}")


def refit(
    labels: Annotated[Path, Argument(help="The folder of labels that the model was trained on.")],
    out: Annotated[Path, Option(help="The new model file.")],
    model: ModelFile = None,
    rings: Annotated[
        list[Path] | None, Option(help="Reference indices (.jsonl); repeatable.")
    ] = None,
    proton_affinities: Annotated[Path | None, Option(help="Measured values (.csv).")] = None,
    basicities: Annotated[Path | None, Option(help="Measured pKBHX (.csv).")] = None,
    n_ring_structures: Annotated[int, Option(min=20, help="How many GFN2-xTB labels.")] = 6000,
    device: Device = "auto",
    overwrite: Overwrite = False,
) -> None:
    """Fit a model's uncertainty, ring read-out and probe calibrations again.

    Example: nnpot refit labels --model trained.safetensors --out ready.safetensors
    """
    from nnpot.cli.display import progress_bar
    from nnpot.training.dataset import Dataset
    from nnpot.training.refit import refit as refit_model

    check_folder(out.parent, (out.name,), overwrite=overwrite)
    with progress_bar() as progress:
        fitted = refit_model(
            model,
            Dataset.load(labels),
            rings=rings,
            proton_affinities=proton_affinities,
            basicities=basicities,
            n_ring_structures=n_ring_structures,
            device=device,
            progress=progress,
        )
    out.parent.mkdir(parents=True, exist_ok=True)
    fitted.save(out)
    info(out)


def info(model: ModelFile = None) -> None:
    """Describe a model, and what this machine can run it on. The bundled one has a model card."""
    from importlib.metadata import version
    from importlib.util import find_spec

    from nnpot.cli.display import show_card
    from nnpot.runtime.engine import Engine
    from nnpot.runtime.programs import cache_folder, find_compiler

    engine = Engine(model, bare=True)
    found, shape = engine.model, engine.network.shape
    reach = f"{shape.cutoff:g} Å"
    reach += f"; {shape.long_cutoff:g} Å for Coulomb and dispersion" * (shape.family == "nnpot")
    lines = {
        "nnpot": f"{version('nnpot')}, torch {version('torch')}",
        "model": found.description,
        "level of theory": found.level_of_theory,
        "elements": " ".join(found.symbols),
        "total charge": "{:+d} to {:+d}".format(*found.charge_range)
        + ", closed shells" * found.closed_shells,
        "family": shape.family + f", as a correction to {found.baseline}" * bool(found.baseline),
        "cutoff": reach if shape.is_smooth else f"none; up to {shape.largest} atoms",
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
    if model is None:
        show_card()
