"""The commands that train and test on a user's own labels."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from nnpot.cli.options import Device, Json, ModelFile, Overwrite
from nnpot.cli.output import if_stopped, print_json, resuming
from nnpot.errors import InputError

Data = Annotated[list[Path], Argument(help="Extended XYZ, ASE databases or .npz files.")]
Key = Annotated[str | None, Option(help="Its name in the file, or none. Default: detected.")]
Unit = Annotated[str | None, Option(help="Default: detected, or asked for.")]
HeldOut = Annotated[
    str | None, Option(help="A file, a share or a count. Default: the data's split, or 5% and 10%.")
]


def train(
    context: typer.Context,
    data: Data,
    out: Annotated[Path | None, Option(help="The folder for the model and its tests.")] = None,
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
    as_json: Json = False,
) -> None:
    """Train or fine-tune a model on your own labels. Repeat the command to resume it.

    Example: nnpot train dft.extxyz --from bundled --out my-model
    """
    from dataclasses import fields

    from nnpot.cli.display import progress_bar, show_errors
    from nnpot.training.folder import MODEL_FILE
    from nnpot.training.own import calls
    from nnpot.training.own.settings import Settings
    from nnpot.training.team import is_first

    if out is None and not check:
        raise InputError("Give a folder for the model with --out.")
    if folds is not None and (test is not None or check):
        raise InputError("Each fold is checked and tested in turn. Leave out --test and --check.")
    options = {field.name: context.params[field.name] for field in fields(Settings)}
    options["architecture"] = _numbers(architecture)

    notes: list[str] = []

    def on_check(lines: list[str]) -> None:
        notes.extend(lines)
        if not as_json:
            print(*lines, sep="\n", flush=True)

    with if_stopped(resuming), progress_bar() as progress:
        progress("Reading", 0, None)
        labelled = _read(context, data)
        options |= {"start": start, "validation": _held_out(context, validation)}
        if folds is None:
            options["test"] = _held_out(context, test)
        if check or out is None:
            on_check(calls.check_data(labelled, **options))
            return print_json(notes=notes) if as_json else None
        options |= {"device": device, "progress": progress, "on_check": on_check}
        if folds is None:
            result = calls.train(labelled, out, **options)
            runs, errors, title = [result], result.errors, f"Errors on the {result.role} set"
        else:
            crossed = calls.cross_validate(labelled, out, folds=folds, **options)
            runs, errors, title = crossed.folds, crossed.errors, f"Errors over {folds} folds"
    models = [str(run.folder / MODEL_FILE) for run in runs]
    if is_first() and as_json:
        print_json(models=models, tested_on=runs[0].role, errors=errors, notes=notes)
    elif is_first():
        show_errors(
            title, errors, f"The models are in {out}" if folds else f"The model is {models[0]}"
        )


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
    as_json: Json = False,
) -> None:
    """Measure a model's errors on labelled structures.

    Example: nnpot evaluate test.extxyz --model my-model/model.safetensors
    """
    from nnpot.cli.display import progress_bar, show_errors
    from nnpot.training.own import evaluation

    with progress_bar() as progress:
        progress("Reading", 0, None)
        options: dict[str, Any] = {"split": split, "out": out, "overwrite": overwrite}
        labelled = _read(context, data)
        result = evaluation.evaluate(labelled, model, device=device, progress=progress, **options)
    if as_json:
        return print_json(errors=result.errors, notes=result.notes)
    print(*result.notes, sep="\n")
    show_errors("Errors", result.errors, f"The parity plot is {out / 'parity.png'}" if out else "")


def _read(context: typer.Context, files: list[Path]) -> Any:
    from nnpot.training.data.reading import read_data

    given = {k: value for k, value in context.params.items() if k.endswith(("_key", "_unit"))}
    return read_data(files, **given)


def _held_out(context: typer.Context, typed: str | None) -> Any:
    if typed is None:
        return None
    with suppress(ValueError):
        return float(typed.removesuffix("%")) / (100 if typed.endswith("%") else 1)
    return _read(context, [Path(typed)])


def _numbers(text: str) -> dict[str, Any]:
    try:
        pairs = (pair.split("=") for pair in text.replace(",", " ").split())
        return {name: json.loads(value.lower()) for name, value in pairs}
    except ValueError:
        raise InputError(f"--architecture is {text!r}. Write it as in layers=3,cutoff=6.") from None
