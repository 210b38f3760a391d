"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Option

Out = Annotated[Path, Option(help="The folder for the results.")]
Charge = Annotated[int | None, Option(help="Total charge. Default: as stated, or from the bonds.")]
ModelFile = Annotated[Path | None, Option(help="A model file. Default: the bundled model.")]
AnyModel = Annotated[
    str | None,
    Option(help="A model file; or xtb, aimnet2 or module:function. Default: the bundled model."),
]
Device = Annotated[str, Option(help="auto, cpu, cuda or cuda:N.")]
Scheduler = Annotated[
    str | None, Option(help="A Dask scheduler's address. Default: this machine's cores.")
]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace earlier results.")]
Json = Annotated[bool, Option("--json", help="Print the result as one JSON document.")]
Top = Annotated[Path | None, Option(help="The topology, if the file has none.")]
Template = Annotated[str | None, Option(help="SMILES or SDF, for bond orders.")]
Elements = Annotated[str, Option(help="By atom name, as in CL1=Cl,LP1=none.")]


def by_name(elements: str) -> dict[str, str]:
    """The `Elements` option as the Python API takes it."""
    return dict(pair.partition("=")[::2] for pair in elements.replace(",", " ").split())
