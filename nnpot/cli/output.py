"""What a command says to programs, and when it is stopped."""

import json
import math
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import typer


def print_json(**fields: Any) -> None:
    """One document on standard output. A table is a list of rows, and a missing number null."""
    typer.echo(json.dumps(_plain(fields), allow_nan=False))


def _plain(value: Any) -> Any:
    if hasattr(value, "columns"):
        table = value.reset_index(drop=value.index.name is None)
        return json.loads(table.to_json(orient="records", double_precision=15))
    if isinstance(value, Mapping):
        return {key: _plain(own) for key, own in value.items()}
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return os.fspath(value) if isinstance(value, os.PathLike) else value


@contextmanager
def if_stopped(advice: Callable[[], str]) -> Iterator[None]:
    """A block after which Ctrl-C says what is left, if `advice` has anything to say."""
    try:
        yield
    except KeyboardInterrupt:
        typer.echo(f"nnpot: Stopped. {advice()}".rstrip(), err=True)
        raise


def resuming() -> str:
    """The advice for a training run."""
    return "Repeat the command to go on."
