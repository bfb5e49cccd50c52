"""The `headend` command. Each subcommand is the function of its name in the module of its name.

Those modules import what they need inside the function, so that `--help` answers at once.
"""

import os
import signal
import sys
from importlib import import_module

import typer

from headend.errors import InputError
from headend.files import discard_drafts

COMMANDS = (
    *("demo", "plan", "train", "show", "simulate", "check", "run"),
    *("users", "follow", "pin", "renegotiate", "route"),
)

app = typer.Typer(
    help="Share a link among rate-adaptive users, within a budget of updates.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.callback()(lambda: None)


def main() -> None:
    signal.signal(signal.SIGINT, _interrupt)
    for name in [name for name in COMMANDS if name in sys.argv[1:2]] or COMMANDS:
        app.command(name)(getattr(import_module(f"headend.cli.{name}"), name))
    try:
        app(prog_name="headend")
    except InputError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)


def _interrupt(*_: object) -> None:
    # KeyboardInterrupt would wait for worker threads, and numba's compiler can swallow it.
    discard_drafts()
    if sys.stderr.isatty():
        os.write(2, b"\x1b[?25h\n")  # progress bars hide the cursor
    os._exit(130)
