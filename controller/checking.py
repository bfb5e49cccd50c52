"""Checks all of a configuration: what the daemon reads, and the gateways' sections."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from headend.controller.config.broker import Broker
from headend.controller.config.profiles import Profiles
from headend.controller.config.settings import Config, ConfigSource
from headend.controller.gateways.radius.settings import read_radius
from headend.controller.gateways.shaper.settings import read_shaper


def check_all(source: ConfigSource) -> Profiles:
    readers = ("radius", read_radius), ("shape", read_shaper)
    return Profiles.load(source, *(partial(_check_section, *reader) for reader in readers))


def _check_section(name: str, read: Callable[[Config], object], config: Config) -> None:
    if name in config.top.names():
        # Only commands that connect need a broker.
        read(replace(config, given_broker=config.given_broker or Broker()))
