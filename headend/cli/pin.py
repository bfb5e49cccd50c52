from typing import Annotated

import typer

from headend.cli.options import ConfigFile, Link, duration
from headend.errors import InputError
from headend.units import format_duration

OFFLINE = "The daemon is not online. If it has used this broker, it gets the request on its return."


def pin(
    config: ConfigFile,
    link: Link,
    channels: Annotated[
        int | None, typer.Argument(metavar="CHANNELS", min=1, help="The least channel count.")
    ] = None,
    seconds: Annotated[
        float | None,
        typer.Option("--for", parser=duration, metavar="DURATION", help="How long, such as 1h."),
    ] = None,
    clear: Annotated[bool, typer.Option("--clear", help="Remove the pin.")] = False,
) -> None:
    """Hold a link at or above a channel count for a while.

    That keeps room as if so many users were present.
    """
    from headend.controller.config.settings import read
    from headend.controller.mqtt.commands import send_pin

    if (channels is None, seconds is None) != (clear, clear):
        raise InputError("Give a count and a duration, such as `60 --for 1h`; or only --clear.")
    online = send_pin(read(config), link, channels, seconds)
    if seconds:
        print(f"Pinned {link} at {channels} channels or more for {format_duration(seconds)}.")
    else:
        print(f"Cleared the pin on {link}.")
    if not online:
        print(OFFLINE)
