from pathlib import Path
from typing import Annotated

import typer

from headend.cli.options import duration
from headend.errors import InputError


def follow(
    link: Annotated[str, typer.Argument(metavar="LINK", help="The link's name.")],
    command: Annotated[
        list[str],
        typer.Argument(metavar="COMMAND", help="After --, what to run. No shell reads it."),
    ],
    url: Annotated[
        str, typer.Option("--broker", metavar="URL", help="mqtt://host:1883 or mqtts://host:8883.")
    ],
    prefix: Annotated[str, typer.Option(metavar="TOPIC", help="The daemon's prefix.")] = "headend",
    username: Annotated[str | None, typer.Option(metavar="NAME", help="Log in as this.")] = None,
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
        Path | None, typer.Option(metavar="FILE", help="This user's certificate.")
    ] = None,
    key_file: Annotated[Path | None, typer.Option(metavar="FILE", help="Its key.")] = None,
    grace: Annotated[
        float,
        typer.Option(
            parser=duration,
            metavar="DURATION",
            help="Drop to the minimum rate once the controller has been away this long.",
        ),
    ] = "60s",  # type: ignore[assignment]
    timeout: Annotated[
        float,
        typer.Option(
            parser=duration, metavar="DURATION", help="Kill and retry a command that takes longer."
        ),
    ] = "30s",  # type: ignore[assignment]
) -> None:
    """Run a command for each update of a link, at an end user.

    Its environment has HEADEND_RATE_BPS, HEADEND_CHANNELS, HEADEND_LINK, HEADEND_USERS,
    HEADEND_REASON, HEADEND_EPOCH and HEADEND_SEQ.
    """
    from headend.controller.config.broker import Broker, parse_url
    from headend.controller.gateways.follower import process as following

    try:
        host, port, tls = parse_url(url)
        login = username, password_file, password_env, ca_file, cert_file, key_file
        broker = Broker(host, port, tls, False, *login)
    except ValueError as error:
        raise InputError(f"--broker: {error}.") from None
    to_run = following.Command(command, timeout, password_env)
    following.follow(broker, prefix.rstrip("/"), link, to_run, grace)
