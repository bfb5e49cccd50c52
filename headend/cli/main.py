"""The `headend` command. Each subcommand is the function of its name in the module of its name.

Those modules import what they need inside the function, so that `--help` answers at once.
"""

import os
import signal
import sys
from importlib import import_module
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

import headend
from headend.cli.options import as_flag
from headend.errors import InputError
from headend.files import remove_temporary_files

_TASKS = {
    "Try it": ("demo", "examples", "users"),
    "Plan a link": ("plan", "simulate", "train", "show"),
    "Run it": ("check", "run", "capacity", "pin"),
    "Connect equipment": ("radius", "shape", "follow"),
    "Studies": ("renegotiate", "route"),
}
COMMANDS = tuple(name for names in _TASKS.values() for name in names)


class _ByTask(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, COMMANDS))
        for task, names in _TASKS.items():
            with formatter.section(task):
                formatter.write_dl(
                    [(n.ljust(width), self.commands[n].get_short_help_str(200)) for n in names]
                )


app = typer.Typer(
    cls=_ByTask,
    help="Share a link among rate-adaptive users, within a budget of updates.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"headend {headend.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version and exit.")
    ] = False,
) -> None:
    """typer takes the options that come before a subcommand from this signature."""


def main() -> None:
    signal.signal(signal.SIGINT, _interrupt)
    for name in [name for name in COMMANDS if name in sys.argv[1:2]] or COMMANDS:
        app.command(name)(getattr(import_module(f"headend.cli.{name}"), name))
    try:
        app(prog_name="headend")
    except InputError as error:
        print(f"error: {error.respelled(as_flag)}", file=sys.stderr)
        sys.exit(2)
    except ModuleNotFoundError as error:
        # pip keeps the headend that is installed, and adds the dependencies that it lacks.
        cure = f"Add the rest with `{sys.executable} -m pip install headend=={headend.__version__}`"
        print(
            f"error: This needs {error.name}, which a light install lacks. {cure}.", file=sys.stderr
        )
        sys.exit(2)


def _interrupt(*_: object) -> None:
    # KeyboardInterrupt would wait for worker threads, and numba's compiler can swallow it.
    remove_temporary_files()
    if sys.stderr.isatty():
        os.write(2, b"\x1b[?25h\n")  # progress bars hide the cursor
    os._exit(130)
