"""What the commands show in the terminal."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING

from rich import box
from rich.console import Console
from rich.markdown import Markdown
from rich.progress import Progress as Bars
from rich.table import Table

from nnpot.progress import Progress

if TYPE_CHECKING:
    from nnpot.analysis.results import Analysis
    from nnpot.report.tables import Ranking

SHOWN_ROWS = 8


@contextmanager
def progress_bar() -> Iterator[Progress]:
    """A bar for each stage in turn, on standard error, if that is a terminal."""
    console = Console(stderr=True)
    with Bars(console=console, transient=True, disable=not console.is_terminal) as bars:

        def update(stage: str, done: int, total: int | None) -> None:
            if not bars.tasks or bars.tasks[0].description != stage:
                for task in bars.task_ids:
                    bars.remove_task(task)
                bars.add_task(stage, total=total)
            bars.update(bars.task_ids[0], completed=done)

        yield update


def show_card() -> None:
    """Print the bundled model's card, as far as its finer measurements."""
    card = files("nnpot.models").joinpath("organic.md").read_text(encoding="utf-8")
    text = card.partition("\n## Against the teacher")[0]
    Console(width=100).print("", Markdown(text, hyperlinks=False))


def show(analysis: Analysis, folder: Path) -> None:
    """Print the notes and the head of each ranking."""
    from nnpot.report.tables import rankings

    notes = analysis.notes + ["There is no ring of four to eight atoms."] * analysis.rings.empty
    show_tables(notes, rankings(analysis), f"The report is {folder / 'report.html'}")


def show_tables(notes: list[str], rankings: list[Ranking], last_line: str) -> None:
    """Print the head of each ranking, between other lines."""
    console = Console(markup=False, highlight=False, emoji=False, width=100)
    for note in notes:
        console.print(note, soft_wrap=True)
    for ranking in rankings:
        console.print(f"\n{ranking.title}", style="bold")
        table = Table(*ranking.headings, box=box.SIMPLE_HEAD, show_edge=False)
        table.columns[3].justify = "right"
        for row in ranking.rows[:SHOWN_ROWS]:
            table.add_row(*row)
        console.print(table)
        if len(ranking.rows) > SHOWN_ROWS:
            console.print(f" and {len(ranking.rows) - SHOWN_ROWS} more")
    console.print(f"\n{last_line}", soft_wrap=True)
