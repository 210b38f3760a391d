"""What the commands show in the terminal."""

from __future__ import annotations

import math
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING

from rich import box
from rich.console import Console
from rich.markdown import Markdown
from rich.progress import Progress as Bars
from rich.progress import ProgressColumn, Task
from rich.table import Table
from rich.text import Text

from nnpot.cli.output import print_json
from nnpot.progress import NS_PER_DAY, Progress

if TYPE_CHECKING:
    import pandas as pd

    from nnpot.analysis.results import Analysis
    from nnpot.report.tables import Ranking
    from nnpot.simulation.job import Run

SHOWN_ROWS = 8


@contextmanager
def progress_bar(in_femtoseconds: Sequence[str] = ()) -> Iterator[Progress]:
    """A bar for each stage in turn, on standard error, if that is a terminal.

    The stages `in_femtoseconds` show their speed.
    """
    console, columns = Console(stderr=True), (*Bars.get_default_columns(), _Speed())
    # Under torchrun, only the first process shows one.
    shown = console.is_terminal and os.environ.get("RANK", "0") == "0"
    options = {"transient": True, "redirect_stdout": sys.stdout.isatty(), "disable": not shown}
    with Bars(*columns, console=console, **options) as bars:  # type: ignore[arg-type]

        def update(stage: str, done: int, total: int | None) -> None:
            if not bars.tasks or bars.tasks[0].description != stage:
                for task in bars.task_ids:
                    bars.remove_task(task)
                bars.add_task(stage, total=total, completed=done, timed=stage in in_femtoseconds)
            bars.update(bars.task_ids[0], completed=done)

        yield update


class _Speed(ProgressColumn):
    def render(self, task: Task) -> Text:
        speed = task.speed if task.fields["timed"] else None
        return Text(f"{speed * NS_PER_DAY:.3g} ns/day" if speed else "")


def show_run(run: Run) -> None:
    """Print a simulation's notes, a summary of its log, and where it is."""
    log, lines = run.log, list(run.notes)
    summary = f"{len(log):,} frames over {log['time_ps'].max():g} ps"
    summary += f", at a mean of {log['temperature_k'].mean():.0f} K"
    if log["density_g_per_ml"].notna().any():
        summary += f" and {log['density_g_per_ml'].mean():.3f} g/mL"
    speed = "" if math.isnan(run.ns_per_day) else f" The speed was {run.ns_per_day:.3g} ns/day."
    where = f"The trajectory is {run.trajectory}, and its topology {run.topology}"
    show_tables([*lines, f"{summary}.{speed}"], [], where)


def show_errors(title: str, errors: pd.DataFrame, last_line: str) -> None:
    """Print `nnpot.Evaluation.errors`."""
    console = Console(markup=False, highlight=False, emoji=False, width=100)
    table = Table(
        "Quantity", "MAE", "RMSE", "Unit", "Numbers", box=box.SIMPLE_HEAD, show_edge=False
    )
    for name, row in errors.iterrows():
        mae = f"{row['mae']:.3g}" + (f" ± {row['spread']:.2g}" if "spread" in row else "")
        table.add_row(str(name), mae, f"{row['rmse']:.3g}", row["unit"], f"{row['n']:,}")
    console.print(f"\n{title}", style="bold")
    console.print(table)
    console.print(f"\n{last_line}".rstrip(), soft_wrap=True)


def show_card() -> None:
    """Print the bundled model's card, as far as its finer measurements."""
    card = files("nnpot.models").joinpath("organic.md").read_text(encoding="utf-8")
    text = card.partition("\n## Against the teacher")[0]
    Console(width=100).print("", Markdown(text, hyperlinks=False))


def show(analysis: Analysis, folder: Path, *, as_json: bool) -> None:
    """Print the notes and the head of each ranking, or all of them as JSON."""
    from nnpot.report.tables import rankings

    if as_json:
        tables = {name: getattr(analysis, name) for name in ("rings", "sites", "residues")}
        return print_json(report=folder / "report.html", notes=analysis.notes, **tables)
    notes = analysis.notes + ["There is no ring of four to eight atoms."] * (
        not analysis.graph.rings
    )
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
