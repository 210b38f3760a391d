"""The ``nnpot`` command. Each subcommand imports what it needs, so that help comes at once."""

import logging
import sys
import warnings

import typer

from nnpot.cli import analysis, models, simulation, training
from nnpot.errors import InputError, NNPotError

app = typer.Typer(
    help="A neural potential that ranks rings and binding sites, and explains itself.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    *(analysis.run, simulation.md, analysis.analyze, analysis.rank),
    *(training.train, training.evaluate, models.distill, models.refit),
    *(simulation.export, models.info),
):
    app.command()(command)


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
