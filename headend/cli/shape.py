from typing import Annotated

import typer

from headend.cli.options import ConfigFile


def shape(
    config: ConfigFile,
    devices: Annotated[
        list[str],
        typer.Option("--device", metavar="NAME", help="A device that faces the users. Repeatable."),
    ],
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Print what it would do now, as commands, and exit.")
    ] = False,
    remove: Annotated[
        bool, typer.Option("--remove", help="Take away all that it has made, and exit.")
    ] = False,
) -> None:
    """Apply every user's rate on this Linux router.

    It needs CAP_NET_ADMIN. When it stops, the rates stay in force.
    """
    import asyncio

    from headend.controller.config.settings import read
    from headend.controller.gateways.shaper import process
    from headend.controller.gateways.shaper.settings import read_shaper

    if remove:  # which must work whatever the configuration has become
        steps, notes = asyncio.run(process.remove(devices, dry_run))
    elif dry_run:
        steps, notes = asyncio.run(process.dry_run(read_shaper(read(config)), devices))
    else:
        process.run(read_shaper(read(config)), devices)
        return
    for note in notes:
        print(f"# {note}")
    print("\n".join(map(str, steps)) or "# Nothing to change.")
