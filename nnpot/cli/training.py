"""The commands that train and test on a user's own labels."""

import json
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from nnpot.cli.options import Device, ModelFile, Out, Overwrite
from nnpot.errors import InputError
from nnpot.progress import silent

Data = Annotated[list[Path], Argument(help="Extended XYZ, ASE databases or .npz files.")]
Key = Annotated[str | None, Option(help="Its name in the file, or none. Default: detected.")]
Unit = Annotated[str | None, Option(help="Default: detected, or asked for.")]
HeldOut = Annotated[
    str | None, Option(help="A file, a share or a count. Default: the data's split, or 5% and 10%.")
]


def train(
    context: typer.Context,
    data: Data,
    out: Out,
    start: Annotated[str | None, Option("--from", help="'bundled', or a model file.")] = None,
    family: Annotated[
        str, Option(help="nnpot, dtnn, schnet, coulomb-kernel or coulomb-network.")
    ] = "nnpot",
    baseline: Annotated[str | None, Option(help="xtb or aimnet2, to learn a correction.")] = None,
    noise: Annotated[bool, Option("--noise", help="Learn the labels' variance too.")] = False,
    minutes: Annotated[float, Option(help="Of training, for each fold.")] = 10.0,
    epochs: Annotated[float | None, Option(help="In place of minutes; reproducible.")] = None,
    patience: Annotated[int, Option(help="Stop after so many of 40 checks with no gain.")] = 10,
    validation: HeldOut = None,
    test: HeldOut = None,
    folds: Annotated[int | None, Option(help="Cross-validate with so many folds.")] = None,
    split_by: Annotated[str, Option(help="auto, molecule or frame.")] = "auto",
    size: Annotated[int | None, Option(help="Train on only so many structures.")] = None,
    check: Annotated[bool, Option("--check", help="Check the data, and stop.")] = False,
    architecture: Annotated[str, Option(help="As in layers=3,cutoff=6.")] = "",
    learning_rate: Annotated[float | None, Option(help="Default: to suit the data.")] = None,
    energy_weight: Annotated[float | None, Option(help="Beside forces. Default: 1.")] = None,
    level_of_theory: Annotated[str, Option(help="Of the labels, for the record.")] = "not stated",
    seed: Annotated[int, Option(help="For the split, the first weights and the order.")] = 0,
    energy_key: Key = None,
    forces_key: Key = None,
    stress_key: Key = None,
    charges_key: Key = None,
    length_unit: Unit = None,
    energy_unit: Unit = None,
    forces_unit: Unit = None,
    stress_unit: Unit = None,
    device: Device = "auto",
) -> None:
    """Train or fine-tune a model on your own labels. Repeat the command to resume it.

    Example: nnpot train dft.extxyz --from bundled --out my-model
    """
    from dataclasses import fields

    from nnpot.cli.display import progress_bar, show_errors
    from nnpot.training import job
    from nnpot.training.settings import Settings
    from nnpot.training.team import is_first

    if folds is not None and test is not None:
        raise InputError("Each fold is tested in turn. Leave out --test or --folds.")
    options = {field.name: context.params[field.name] for field in fields(Settings)}
    options["architecture"] = _numbers(architecture)

    def on_check(lines: list[str]) -> None:
        print(*lines, sep="\n", flush=True)
        if check:
            raise typer.Exit

    with progress_bar() if is_first() else nullcontext(silent) as progress:
        progress("Reading", 0, None)
        labelled = _read(context, data, start)
        options |= {"start": start, "device": device, "progress": progress, "on_check": on_check}
        options["validation"] = _held_out(context, validation, start)
        if folds is None:
            result = job.train(labelled, out, test=_held_out(context, test, start), **options)
            errors, where = result.errors, f"The model is {out / job.MODEL_FILE}"
        else:
            errors = job.cross_validate(labelled, out, folds=folds, **options).errors
            where = f"Each fold's model is in {out}"
    if is_first():
        show_errors(f"Errors on the {'folds' if folds else f'{result.role} set'}", errors, where)


def evaluate(
    context: typer.Context,
    data: Data,
    model: ModelFile = None,
    split: Annotated[str | None, Option(help="Only this split of the file, such as test.")] = None,
    out: Annotated[Path | None, Option(help="A folder for the tables and parity plot.")] = None,
    energy_key: Key = None,
    forces_key: Key = None,
    stress_key: Key = None,
    charges_key: Key = None,
    length_unit: Unit = None,
    energy_unit: Unit = None,
    forces_unit: Unit = None,
    stress_unit: Unit = None,
    device: Device = "auto",
    overwrite: Overwrite = False,
) -> None:
    """Measure a model's errors on labelled structures.

    Example: nnpot evaluate test.extxyz --model my-model/model.safetensors
    """
    from nnpot.cli.display import progress_bar, show_errors
    from nnpot.training import evaluation

    with progress_bar() as progress:
        progress("Reading", 0, None)
        options: dict[str, Any] = {"split": split, "out": out, "overwrite": overwrite}
        labelled = _read(context, data, model)
        result = evaluation.evaluate(labelled, model, device=device, progress=progress, **options)
    print(*result.notes, sep="\n")
    show_errors("Errors", result.errors, f"The parity plot is {out / 'parity.png'}" if out else "")


def _read(context: typer.Context, files: list[Path], model: str | Path | None) -> Any:
    from nnpot.training.data.reading import read_data
    from nnpot.training.evaluation import witness_for

    given = {k: value for k, value in context.params.items() if k.endswith(("_key", "_unit"))}
    return read_data(files, witness=witness_for(None if model == "bundled" else model), **given)


def _held_out(context: typer.Context, typed: str | None, model: str | None) -> Any:
    if typed is None:
        return None
    with suppress(ValueError):
        return float(typed.removesuffix("%")) / (100 if typed.endswith("%") else 1)
    return _read(context, [Path(typed)], model)


def _numbers(text: str) -> dict[str, Any]:
    try:
        pairs = (pair.split("=") for pair in text.replace(",", " ").split())
        return {name: json.loads(value.lower()) for name, value in pairs}
    except ValueError:
        raise InputError(f"--architecture is {text!r}. Write it as in layers=3,cutoff=6.") from None
