"""The commands that make a model from a teacher, and fit its read-outs."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from nnpot.cli.info import info
from nnpot.cli.options import Charge, Device, Json, ModelFile, Out, Overwrite, Scheduler
from nnpot.cli.output import if_stopped, resuming
from nnpot.errors import InputError
from nnpot.files import check_folder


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
    as_json: Json = False,
) -> None:
    """Train or fine-tune a model for your molecules. Repeat the command to resume it.

    Example: nnpot distill "CC(=O)Oc1ccccc1C(=O)O" --from bundled --out aspirin-model
    """
    from nnpot.cli.display import progress_bar
    from nnpot.external.lookup import find_external
    from nnpot.models.storage import load
    from nnpot.reading.library import read_molecules, read_smiles
    from nnpot.training import distill as job
    from nnpot.training.sampling.library import Library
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
    with if_stopped(resuming), progress_bar() as progress:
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
        info(out / job.MODEL_FILE, as_json)
        if not as_json:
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
    as_json: Json = False,
) -> None:
    """Fit a model's uncertainty, ring read-out and probe calibrations again.

    Example: nnpot refit labels --model trained.safetensors --out ready.safetensors
    """
    from nnpot.cli.display import progress_bar
    from nnpot.training.dataset import Dataset
    from nnpot.training.readouts.refit import refit as refit_model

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
    info(out, as_json)
