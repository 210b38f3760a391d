"""The commands that rank rings and sites."""

import shlex
import sys
from dataclasses import replace
from typing import Annotated, Any

from typer import Argument, Option

from nnpot.cli.options import (
    AnyModel,
    Charge,
    Device,
    Elements,
    Json,
    Out,
    Overwrite,
    Scheduler,
    Template,
    Top,
    by_name,
)
from nnpot.cli.output import if_stopped, print_json
from nnpot.errors import InputError
from nnpot.files import check_folder, check_inputs, is_among, unfinished

Probes = Annotated[str, Option(help="Probes to use, separated by commas, or 'none'.")]
Tautomers = Annotated[bool, Option("--tautomers", help="Use the lowest tautomer, not the given.")]
DEFAULT_PROBES = "proton,electrophile,donor,acceptor,charge"
RANKING = "ranking.csv"


def run(
    molecule: Annotated[str, Argument(help="SMILES, or a structure file.")],
    out: Out,
    charge: Charge = None,
    tautomers: Tautomers = False,
    time: Annotated[float, Option(help="Picoseconds of dynamics.")] = 5.0,
    temperature: Annotated[float, Option(help="Kelvin.")] = 300.0,
    timestep: Annotated[float, Option(help="Femtoseconds.")] = 1.0,
    seed: Annotated[int, Option(help="For the velocities and the thermostat.")] = 0,
    probes: Probes = DEFAULT_PROBES,
    model: AnyModel = None,
    device: Device = "auto",
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Find a molecule's lowest conformer, simulate it, and rank its rings and sites.

    Example: nnpot run "CC(=O)Oc1ccccc1C(=O)O" --out aspirin
    """
    from nnpot.analysis.run import run as run_job
    from nnpot.cli.display import progress_bar, show
    from nnpot.dynamics.langevin import Langevin
    from nnpot.external.lookup import open_engine
    from nnpot.reading.source import Reading, open_source
    from nnpot.report import folder

    settings = Langevin(
        duration_ps=time, temperature_k=temperature, timestep_fs=timestep, seed=seed
    )
    names, written = _probe_list(probes), (*folder.RESULTS, folder.TRAJECTORY)
    check_inputs(out, written, molecule)
    check_folder(out, written, overwrite=overwrite)
    engine = open_engine(model, device=device)
    subject = open_source(molecule, engine.model, Reading(charge=charge))
    with (
        folder.writing_trajectory(out) as file,
        if_stopped(lambda: f"The frames so far are in {file.name}." * bool(file.tell())),
        progress_bar() as progress,
    ):
        analysis = run_job(engine, subject, settings, names, file, progress, tautomers=tautomers)
        folder.write_folder(replace(analysis, command=_command()), out, overwrite=overwrite)
    show(analysis, out, as_json=as_json)


def analyze(
    trajectory: Annotated[str, Argument(help="A trajectory, a structure file, or SMILES.")],
    out: Out,
    top: Top = None,
    select: Annotated[str | None, Option(help="The atoms, in mdtraj's syntax.")] = None,
    around: Annotated[float | None, Option(help="Keep residues within so many Å of them.")] = None,
    charge: Charge = None,
    template: Template = None,
    elements: Elements = "",
    stride: Annotated[int, Option(help="Use every so many frames.")] = 1,
    rule: Annotated[str, Option(help="Of relevance: 0, epsilon, gamma or z+.")] = "0",
    probes: Probes = DEFAULT_PROBES,
    model: AnyModel = None,
    device: Device = "auto",
    scheduler: Scheduler = None,
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Rank the rings and sites of a trajectory, and explain its energy.

    Example: nnpot analyze md.xtc --top md.pdb --select "resname LIG" --out ligand
    """
    from nnpot.analysis.pipeline import analyze as analyze_source
    from nnpot.cli.display import progress_bar, show
    from nnpot.report.folder import RESULTS, TRAJECTORY, write_folder

    check_inputs(out, RESULTS, trajectory)
    check_folder(out, RESULTS, overwrite=overwrite)
    with progress_bar() as progress:
        analysis = analyze_source(
            *(trajectory, top, select, charge, _probe_list(probes)),
            around=around,
            template=template,
            elements=by_name(elements),
            stride=stride,
            rule=rule,
            model=model,
            device=device,
            scheduler=scheduler,
            progress=progress,
        )
    if (out / TRAJECTORY).exists() and not is_among(out, (TRAJECTORY,), trajectory):
        analysis.notes.append(f"The {TRAJECTORY} in this folder is not what was analysed.")
    write_folder(replace(analysis, command=_command()), out, overwrite=overwrite)
    show(analysis, out, as_json=as_json)


def rank(
    molecules: Annotated[list[str], Argument(help="SMILES, lists of them (.smi), or SDF files.")],
    out: Out,
    by: Annotated[str, Option(help="rings, ring-energy, stability, or a probe.")] = "rings",
    group: Annotated[str | None, Option(help="SMARTS that the molecules must hold.")] = None,
    tautomers: Tautomers = False,
    model: AnyModel = None,
    device: Device = "auto",
    scheduler: Scheduler = None,
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Order molecules by their most aromatic ring, their strongest site, or their stability.

    Example: nnpot rank library.smi --by proton --out basicity
    """
    from nnpot.analysis.ranking import rank as rank_library
    from nnpot.cli.display import progress_bar, show_tables
    from nnpot.report.folder import write_table
    from nnpot.report.tables import library_rankings

    check_inputs(out, (RANKING,), *molecules)
    check_folder(out, (RANKING,), overwrite=overwrite)
    left: list[str] = []

    def keep(so_far: Any) -> None:
        write_table(so_far, path := unfinished(out, ".csv"))
        left.append(f"The molecules so far are ranked in {path}.")

    with if_stopped(lambda: "".join(left)), progress_bar() as progress:
        table = rank_library(
            molecules,
            by,
            group=group,
            tautomers=tautomers,
            model=model,
            device=device,
            scheduler=scheduler,
            progress=progress,
            on_stop=keep,
        )
    unranked = table[table["rank"].isna()]
    if len(unranked) == len(table):
        raise InputError(f"No molecule could be ranked. {table['name'][0]}: {table['note'][0]}")
    out.mkdir(parents=True, exist_ok=True)
    write_table(table, out / RANKING)
    if as_json:
        return print_json(file=out / RANKING, ranking=table)
    notes = [f"{len(unranked)} molecule(s) have no rank; the file says why."] * bool(len(unranked))
    show_tables(notes, library_rankings(table), f"The ranking is {out / RANKING}")


def _command() -> str:
    return shlex.join(["nnpot", *sys.argv[1:]])


def _probe_list(text: str) -> list[str]:
    from nnpot.analysis.sites import probe_names

    names = text.lower().replace(",", " ").split()
    return probe_names([] if names == ["none"] else names)
