"""The settings that every gateway has, from its own section of the configuration file."""

from dataclasses import dataclass

from headend.controller.config.broker import Broker
from headend.controller.config.settings import Config, parse_address, read_broker
from headend.controller.config.yaml_reader import Section
from headend.controller.topics import Topics
from headend.units import parse_duration

GATEWAY_KEYS = ("broker", "http", "grace")
GRACE = 60.0
_HTTP_PORTS = {"radius": 9465, "shape": 9466}


@dataclass(frozen=True)
class Gateway:
    name: str
    broker: Broker
    topics: Topics
    http: tuple[str, int] | None = None
    grace: float = GRACE
    """Users drop to the minimum rate once the daemon has been away this long."""
    shadow: bool = False


def read_gateway(config: Config, name: str, section: Section) -> Gateway:
    """With no `broker` of its own, it logs in as the daemon does. It never follows a shadow."""
    own_broker = "broker" in section.names()
    return Gateway(
        name,
        read_broker(section, config.beside) if own_broker else config.broker,
        Topics(config.topics.prefix),
        section.get("http", parse_address, ("127.0.0.1", _HTTP_PORTS[name])),
        section.get("grace", parse_duration, GRACE),
        config.topics.shadow,
    )
