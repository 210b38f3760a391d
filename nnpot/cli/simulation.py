"""The commands that run dynamics, here or elsewhere."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from nnpot.cli.options import (
    AnyModel,
    Charge,
    Device,
    Elements,
    Json,
    Out,
    Overwrite,
    Template,
    Top,
    by_name,
)
from nnpot.cli.output import if_stopped, print_json

Number = float | None
Select = Annotated[str | None, Option(help="The model's atoms, in mdtraj's syntax.")]
Record = Annotated[str | None, Option(help="The name or number of a library's molecule.")]


def md(
    out: Out,
    molecule: Annotated[str | None, Argument(help="SMILES, or a structure file.")] = None,
    time: Annotated[Number, Option(help="Picoseconds of dynamics. Default: 10.")] = None,
    ensemble: Annotated[
        str | None, Option(help="nve, nvt or npt. Default: npt in added water, else nvt.")
    ] = None,
    engine: Annotated[str | None, Option(help="openmm, the default, or ase.")] = None,
    temperature: Annotated[Number, Option(help="Kelvin. Default: 300.")] = None,
    pressure: Annotated[Number, Option(help="Bar. Default: 1.")] = None,
    timestep: Annotated[Number, Option(help="Femtoseconds. Default: 1.")] = None,
    friction: Annotated[Number, Option(help="Per picosecond. Default: 1.")] = None,
    hydrogen_mass: Annotated[Number, Option(help="Repartition; 3 allows steps of 2 fs.")] = None,
    seed: Annotated[int | None, Option(help="Give each replica its own. Default: 0.")] = None,
    save_every: Annotated[
        Number, Option(help="Femtoseconds. Default: 100, or more for at most 1,000 frames.")
    ] = None,
    format: Annotated[str | None, Option(help="dcd, the default, xtc or extxyz.")] = None,
    solvate: Annotated[bool, Option("--solvate", help="Add classical water.")] = False,
    protein: Annotated[
        Path | None, Option(help="A PDB file, in which the ligand is posed.")
    ] = None,
    system: Annotated[Path | None, Option(help="A classical System XML or Amber prmtop.")] = None,
    select: Select = None,
    top: Top = None,
    charge: Charge = None,
    template: Template = None,
    elements: Elements = "",
    record: Record = None,
    padding: Annotated[Number, Option(help="Å of water between images. Default: 12.")] = None,
    ligand_field: Annotated[
        str | None, Option(help="mmff or openff. Default: openff if it is installed.")
    ] = None,
    minimise: Annotated[
        bool | None, Option(help="Default: yes, but for an all-neural cell.")
    ] = None,
    equilibrate: Annotated[
        Number, Option(help="Picoseconds. Default with classical atoms: --time, up to 10.")
    ] = None,
    model: AnyModel = None,
    device: Device = "auto",
    platform: Annotated[str | None, Option(help="OpenMM's. Default: the fastest.")] = None,
    bridge: Annotated[str, Option(help="auto, python, torch or graph.")] = "auto",
    resume: Annotated[bool, Option("--resume", help="Go on from the last checkpoint.")] = False,
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Simulate a molecule or a cell: alone, in classical water, or in a protein.

    Example: nnpot md "CC(=O)Oc1ccccc1C(=O)O" --solvate --time 20 --out aspirin-in-water
    """
    from nnpot.cli.display import progress_bar, show_run
    from nnpot.simulation.folder import CHECKPOINT
    from nnpot.simulation.job import md as simulate
    from nnpot.simulation.loop import STAGES

    def advice() -> str:
        return "Add --resume to go on." * (out / CHECKPOINT).exists()

    with if_stopped(advice), progress_bar(in_femtoseconds=STAGES) as progress:
        run = simulate(
            molecule,
            out=out,
            resume=resume,
            overwrite=overwrite,
            model=model,
            device=device,
            platform=platform,
            bridge=bridge,
            progress=progress,
            duration_ps=time,
            ensemble=ensemble,
            engine=engine,
            temperature_k=temperature,
            pressure_bar=pressure,
            timestep_fs=timestep,
            friction_per_ps=friction,
            hydrogen_mass=hydrogen_mass,
            seed=seed,
            save_every_fs=save_every,
            format=format,
            solvate=solvate or None,
            protein=protein,
            system=system,
            select=select,
            record=record,
            top=top,
            template=template,
            elements=by_name(elements) or None,
            charge=charge,
            padding_angstrom=padding,
            ligand_field=ligand_field,
            minimise=minimise,
            equilibrate_ps=equilibrate,
        )
    if as_json:
        files = {"trajectory": run.trajectory, "topology": run.topology}
        return print_json(**files, ns_per_day=run.ns_per_day, notes=run.notes, log=run.log)
    show_run(run)


def export(
    structure: Annotated[
        str, Argument(help="A structure file with the System's atoms, or SMILES.")
    ],
    out: Annotated[Path, Option(help="The TorchScript file, such as model.pt.")],
    top: Top = None,
    select: Select = None,
    charge: Charge = None,
    template: Template = None,
    elements: Elements = "",
    record: Record = None,
    model: AnyModel = None,
    dtype: Annotated[str, Option(help="float32 or float64.")] = "float32",
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Write a file that openmmtorch.TorchForce runs where nnpot is not installed.

    Example: nnpot export complex.pdb --select "resname LIG" --out ligand.pt
    """
    from nnpot.simulation.export import export as write

    region = write(
        *(structure, out),
        top=top,
        select=select,
        charge=charge,
        template=template,
        elements=by_name(elements),
        record=record,
        model=model,
        dtype=dtype,
        overwrite=overwrite,
    )
    if as_json:
        return print_json(file=out, atoms=region.atoms.tolist(), charge=int(region.charge))
    typer.echo(
        f"{out} describes {len(region.atoms)} atoms, with a total charge of {region.charge}."
    )
