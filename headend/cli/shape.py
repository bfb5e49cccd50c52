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

    settings, trouble = read_shaper(read(config)), None
    if remove:
        steps = asyncio.run(process.remove(settings, devices, dry_run))
    elif dry_run:
        steps, trouble = asyncio.run(process.dry_run(settings, devices))
    else:
        process.run(settings, devices)
        return
    if trouble:
        print(f"# Not up to date: {trouble}.")
    print("\n".join(map(str, steps)) or "# Nothing to change.")
