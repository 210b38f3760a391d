"""How long jobs report their progress."""

from collections.abc import Callable

Progress = Callable[[str, int, int | None], None]
"""It is told the stage, how much of it is done, and of how much if that is known."""
NS_PER_DAY = 86400 / 1e6
"""One femtosecond of dynamics in each second."""


def silent(stage: str, done: int, total: int | None) -> None:
    """Show no progress."""
