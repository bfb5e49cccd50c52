from typing import Annotated

import typer

from headend.cli.options import ConfigFile, Link, parsed
from headend.cli.pin import OFFLINE
from headend.errors import InputError
from headend.units import format_rate, parse_rate

_LEAST_BARE_BPS = 10_000
"""A smaller number with no unit was meant as Mbps, and as bps would take the link down."""


def capacity(
    config: ConfigFile,
    link: Link,
    rate: Annotated[
        list[str], typer.Argument(metavar="RATE", help="Such as 50 Mbps. It may be 0.")
    ],
) -> None:
    """Tell the daemon what a link carries now. That holds until the next report."""
    from headend.controller.config.settings import read
    from headend.controller.mqtt.commands import send_capacity

    bps = parsed(parse_rate, text := " ".join(rate).strip())
    if 0 < bps < _LEAST_BARE_BPS and text[-1].isdigit():
        raise InputError(f"{text} has no unit. Write {text} Mbps, or {text} bps if you mean that.")
    online = send_capacity(read(config), link, bps)
    print(f"Reported {format_rate(bps)} for {link}.")
    if not online:
        print(OFFLINE)
