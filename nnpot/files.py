"""Writing files so that nothing is lost, and neither a reader nor a kill meets half of one."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from nnpot.errors import InputError


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary path, and rename it to `path` if the block succeeds."""
    partial = path.with_name(f".partial.{os.getpid()}.{path.name}")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def unfinished(folder: Path, suffix: str) -> Path:
    """A free name for what a stopped job leaves, in a folder that now exists."""
    folder.mkdir(parents=True, exist_ok=True)
    paths = (folder / f"unfinished{number}{suffix}" for number in count(1))
    return next(path for path in paths if not os.path.lexists(path))


def check_folder(folder: Path, names: tuple[str, ...], *, overwrite: bool) -> None:
    """Refuse, before any work is done, a folder that holds such files or cannot be written to."""
    nearest = next(path for path in (folder, *folder.absolute().parents) if os.path.lexists(path))
    if not nearest.is_dir() or not os.access(nearest, os.W_OK | os.X_OK):
        raise InputError(f"{nearest} is not a folder that you can write to. Choose another.")
    taken = [name for name in names if os.path.lexists(folder / name)]
    if taken and not overwrite:
        raise InputError(
            f"{folder} already holds {taken[0]}. Choose another folder, or add --overwrite."
        )


def is_among(folder: Path, names: tuple[str, ...], source: object) -> bool:
    """Whether `source` is one of these files in the folder."""
    if not isinstance(source, str | os.PathLike):
        return False
    own = (folder / name for name in names)
    return os.path.isfile(source) and any(path.is_file() and path.samefile(source) for path in own)


def check_inputs(folder: Path, names: tuple[str, ...], *sources: object) -> None:
    """Refuse an input that writing these files would destroy."""
    for source in (source for source in sources if is_among(folder, names, source)):
        raise InputError(f"The job would replace its own input, {source}. Choose another folder.")
