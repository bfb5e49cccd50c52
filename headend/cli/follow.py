from pathlib import Path
from typing import Annotated

import typer

from headend.cli.options import Link, duration
from headend.errors import InputError


def follow(
    link: Link,
    command: Annotated[
        list[str],
        typer.Argument(metavar="COMMAND", help="After --, what to run. No shell reads it."),
    ],
    url: Annotated[
        str, typer.Option("--broker", metavar="URL", help="mqtt://host:1883 or mqtts://host:8883.")
    ],
    user: Annotated[
        str | None, typer.Option(metavar="NAME", help="Follow this user's own rate.")
    ] = None,
    join: Annotated[
        bool, typer.Option("--join", help="Announce the user, and wait until it is admitted.")
    ] = False,
    user_class: Annotated[
        str | None, typer.Option("--class", metavar="NAME", help="The class to join in.")
    ] = None,
    presence: Annotated[
        bool,
        typer.Option("--presence", help="Join by the user's presence topic, and not by events."),
    ] = False,
    restart: Annotated[
        bool,
        typer.Option(
            "--restart", help="The command keeps running. Restart it for a new rate, or if it ends."
        ),
    ] = False,
    prefix: Annotated[str, typer.Option(metavar="TOPIC", help="The daemon's prefix.")] = "headend",
    username: Annotated[
        str | None, typer.Option(metavar="NAME", help="The login at the broker.")
    ] = None,
    password_file: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The file that holds the password.")
    ] = None,
    password_env: Annotated[
        str | None, typer.Option(metavar="NAME", help="The variable that holds the password.")
    ] = None,
    ca_file: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Trust this authority, not the system's.")
    ] = None,
    cert_file: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A client certificate.")
    ] = None,
    key_file: Annotated[Path | None, typer.Option(metavar="FILE", help="Its key.")] = None,
    http: Annotated[
        str | None, typer.Option(metavar="HOST:PORT", help="Serve metrics and health checks here.")
    ] = None,
    grace: Annotated[
        float | None,
        typer.Option(
            parser=duration,
            metavar="DURATION",
            help="Drop to the minimum rate once the daemon has been away this long."
            "  [default: 60s; 10s with --join]",
        ),
    ] = None,
    timeout: Annotated[
        float,
        typer.Option(
            parser=duration, metavar="DURATION", help="Kill and retry a command that takes longer."
        ),
    ] = "30s",  # type: ignore[assignment]
) -> None:
    """Run a command, such as an encoder, for each new rate of a link or a user.

    {rate_bps} and {rate_kbps} in its arguments stand for the rate. Its environment has
    HEADEND_RATE_BPS, HEADEND_LINK, HEADEND_REASON, HEADEND_EPOCH and HEADEND_SEQ, and for a rate
    that all users share, HEADEND_CHANNELS and HEADEND_USERS.
    """
    from headend.controller.config.broker import Broker, parse_url
    from headend.controller.config.settings import parse_address
    from headend.controller.gateways.follower import process
    from headend.controller.gateways.follower.command import Command
    from headend.controller.gateways.follower.joining import JOINED_GRACE, Joining
    from headend.controller.gateways.settings import GRACE, Gateway
    from headend.controller.topics import Topics

    try:
        host, port, tls = parse_url(url)
        login = username, password_file, password_env, ca_file, cert_file, key_file
        broker = Broker(host, port, tls, False, *login)
    except ValueError as error:
        raise InputError(f"--broker: {error}.") from None
    try:
        address = parse_address(http) if http else None
    except ValueError as error:
        raise InputError(f"--http: {error}.") from None
    if (presence or user_class) and not join:
        raise InputError("--class and --presence say how to join. Add --join.")
    if grace is None:
        grace = JOINED_GRACE if join else GRACE
    process.follow(
        Gateway("follow", broker, Topics(prefix.rstrip("/")), address, grace),
        link,
        Command(command, timeout, password_env, restart),
        user,
        Joining(user_class, presence) if join else None,
    )
