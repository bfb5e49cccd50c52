"""The library names parameters, and the command line names the flags that stand for them."""

import ast
import re
from importlib import import_module
from pathlib import Path

import pytest
import typer

from headend.cli.main import COMMANDS
from headend.cli.options import as_flag
from headend.errors import InputError

ROOT = Path(__file__).parents[2]
EXEMPT = (
    "headend/cli/",
    "controller/gateways/",  # these run other programs, with flags of their own
    "controller/config/profiles.py",  # gives a whole command to paste
)


def library_strings():
    """Each string and docstring outside the command line, with its place."""
    for folder in "headend", "controller", "policies", "simulator":
        for path in sorted((ROOT / folder).rglob("*.py")):
            if not (name := path.relative_to(ROOT).as_posix()).startswith(EXEMPT):
                for node in ast.walk(ast.parse(path.read_text())):
                    if isinstance(node, ast.Constant) and isinstance(node.value, str):
                        yield f"{name}:{node.lineno}", node.value


def test_no_library_string_names_a_flag():
    flag = re.compile(r"(?<![\w-])--[a-z]| --$")  # the second comes before an f-string's field
    assert [place for place, text in library_strings() if flag.search(text)] == []


def test_every_parameter_that_the_library_names_has_a_flag():
    app = typer.Typer()
    for name in COMMANDS:
        app.command(name)(getattr(import_module(f"headend.cli.{name}"), name))
    commands = typer.main.get_command(app).commands.values()
    flags = {flag for command in commands for option in command.params for flag in option.opts}
    named = {
        as_flag(parameter)
        for _, text in library_strings()
        for parameter in re.findall(r"`([a-z_]+)=", text)
    }
    assert "--holding" in named
    assert named - flags == set()


@pytest.mark.parametrize(
    ("message", "respelled"),
    [
        ("Give `time_unit=` or `hours=`.", "Give --time-unit or --hours."),
        ("Use `method='exact'`.", "Use --method 'exact'."),
        ("Add `broker: embedded`; a=b.", "Add `broker: embedded`; a=b."),
    ],
)
def test_parameters_are_respelled_as_flags(message, respelled):
    assert InputError(message).respelled(as_flag) == respelled


def test_the_command_prints_the_flag(headend, tmp_path):
    (tmp_path / "log.csv").write_text("start,end\n45000.25,45000.5\n")
    done = headend("plan", ROOT / "examples/hfc.yaml", "--trace", "log.csv", status=2)
    assert "Give --time-unit 'd'" in done.stderr
