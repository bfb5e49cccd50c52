"""What commands print: tables and JSON on stdout, progress on stderr."""

import json
import sys
import time
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager

from headend.progress import Progress, StageProgress, stage


def print_json(report: object) -> None:
    """Print dicts, lists, dataclasses and structs. A figure that is not finite becomes null."""
    import msgspec

    encoded = msgspec.json.encode(report, enc_hook=lambda value: value.tolist())
    print(json.dumps(json.loads(encoded), indent=2))


def print_table(
    headings: Sequence[str] | None, rows: Iterable[Sequence[object]], text: Collection[str] = ()
) -> None:
    """Print columns under `headings`, or names beside values if there are none.

    The columns under the headings in `text` are aligned to the left, and then no row is wrapped.
    """
    from rich import box
    from rich.console import Console
    from rich.table import Table

    table = Table(box=box.SIMPLE_HEAD, show_header=bool(headings), show_edge=False, pad_edge=False)
    for index, heading in enumerate(headings or ()):
        figures = index and heading not in text
        table.add_column(heading, justify="right" if figures else "left", overflow="fold")
    for row in rows:
        table.add_row(*map(_printable, row))
    width = 100_000 if text else None if sys.stdout.isatty() else 200
    console = Console(markup=False, highlight=False, emoji=False, width=width)
    with console.capture() as drawn:
        console.print(table)
    print("\n".join(line.rstrip() for line in drawn.get().splitlines()))


def _printable(cell: object) -> str:
    """A name from a user's file may hold a terminal's control codes."""
    text = str(cell)
    return text if text.isprintable() else repr(text)[1:-1]


@contextmanager
def progress(title: str) -> Iterator[Progress]:
    """`stages`, for a job that has only one."""
    with stages() as report:
        yield stage(report, title)


@contextmanager
def stages() -> Iterator[StageProgress]:
    """Show a progress bar while the block runs; or, off a terminal, a line now and then."""
    if not sys.stderr.isatty():
        yield _lines()
        return
    from rich import console, progress

    with progress.Progress(
        progress.SpinnerColumn(),
        *progress.Progress.get_default_columns(),
        console=console.Console(stderr=True),
        transient=True,
    ) as bar:
        task = bar.add_task("", total=1)

        def report(title: str, done: float) -> None:
            if title != bar.tasks[0].description:
                bar.reset(task, description=title)
            bar.update(task, completed=done)

        yield report


def _lines() -> StageProgress:
    due = time.monotonic() + 2

    def report(title: str, done: float) -> None:
        nonlocal due
        if time.monotonic() > due:
            due = time.monotonic() + 5
            print(f"{title}: {done:.0%}", file=sys.stderr)

    return report
