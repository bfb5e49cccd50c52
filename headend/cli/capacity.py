from typing import Annotated

import typer

from headend.cli.options import ConfigFile, parsed
from headend.cli.pin import OFFLINE
from headend.units import format_rate, parse_rate


def _rate(text: str) -> float:
    return parsed(parse_rate, text)


def capacity(
    config: ConfigFile,
    link: Annotated[str, typer.Argument(metavar="LINK", help="The link's name.")],
    rate: Annotated[
        float, typer.Argument(metavar="RATE", parser=_rate, help="Such as 50Mbps. It may be 0.")
    ],
) -> None:
    """Tell the daemon what a link carries now. That holds until the next report."""
    from headend.controller.config.settings import read
    from headend.controller.mqtt.commands import send_capacity

    online = send_capacity(read(config), link, rate)
    print(f"Reported {format_rate(rate)} for {link}.")
    if not online:
        print(OFFLINE)
