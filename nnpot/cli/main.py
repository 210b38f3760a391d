"""The ``nnpot`` command. Each subcommand imports what it needs, so that help comes at once."""

import logging
import sys
import warnings
from typing import Annotated

import typer

from nnpot.cli import analysis, info, models, simulation, training
from nnpot.errors import InputError, NNPotError

EXAMPLES = """\b
Examples:
  nnpot run "CC(=O)Oc1ccccc1C(=O)O" --out aspirin
  nnpot analyze md.xtc --top md.pdb --select "resname LIG" --out ligand
  nnpot rank library.smi --by proton --out basicity
  nnpot train dft.extxyz --from bundled --out my-model

Exit status: 0 done, 1 failed on the way, 2 bad input, 130 stopped by Ctrl-C.
"""
app = typer.Typer(
    help="A neural potential that ranks rings and binding sites, and explains itself.",
    epilog=EXAMPLES,
    no_args_is_help=True,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    *(analysis.run, simulation.md, analysis.analyze, analysis.rank),
    *(training.train, training.evaluate, models.distill, models.refit),
    *(simulation.export, info.info),
):
    app.command(short_help=(command.__doc__ or "").partition("\n")[0])(command)


def _version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        typer.echo(f"nnpot {version('nnpot')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_version, is_eager=True, help="Show it and exit.")
    ] = False,
) -> None:
    pass


def main() -> None:
    """Run a command. Bad input ends with one message and status 2; a failed run, with status 1."""
    logging.basicConfig(format="nnpot: %(message)s")
    warnings.filterwarnings("ignore", module="mdtraj")
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="replace")  # type: ignore[union-attr]
    try:
        app(prog_name="nnpot")
    except (NNPotError, OSError) as error:
        typer.echo(f"nnpot: {error}", err=True)
        sys.exit(2 if isinstance(error, InputError) else 1)
