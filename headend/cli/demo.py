from typing import Annotated

import typer

from headend.cli.options import Json, Seed, duration
from headend.cli.users import conclude, say
from headend.errors import InputError
from headend.units import format_duration


def demo(
    seconds: Annotated[
        float, typer.Option("--duration", parser=duration, metavar="DURATION", help="Real time.")
    ] = "30s",  # type: ignore[assignment]
    http: Annotated[
        str, typer.Option(metavar="HOST:PORT", help="The status page and /metrics; 0 is any port.")
    ] = "127.0.0.1:0",
    seed: Seed = 0,
    json: Json = False,
) -> None:
    """See it work: a broker, the daemon and users, then an audit of the promises."""
    from headend.simulator.live.demo import SPEED, demo_runner
    from headend.simulator.live.view import view

    if not 1 <= seconds <= 86400:
        raise InputError("Give a --duration from 1s to 24h.")
    with demo_runner(seconds, http, seed) as (runner, address):
        say("A cable node, and a wireless sector with fades that is shared in two ways.")
        say(f"At {SPEED} times real speed, with a day's two peaks in {format_duration(seconds)}.")
        say(f"Status page: {address}/")
        with view() as show:
            report = runner.run(show)
    conclude(report, json, status_page=f"{address}/")
