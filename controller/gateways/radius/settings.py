"""The `radius` section of the configuration file."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial
from ipaddress import IPv4Network, IPv6Network, ip_address, ip_network
from pathlib import Path
from typing import TypeVar

from pyrad.dictionary import Dictionary

from headend.controller.config.settings import Config, parse_address, parse_flag, parse_whole
from headend.controller.config.yaml_reader import Section
from headend.controller.gateways.radius.attributes import (
    PRESETS,
    AttributeTemplate,
    find_attribute,
    load_dictionary,
)
from headend.controller.gateways.radius.spelling import normal_spelling
from headend.controller.gateways.settings import GATEWAY_KEYS, Gateway, read_gateway
from headend.controller.topics import is_level
from headend.errors import InputError
from headend.units import parse_duration, parse_number

T = TypeVar("T")

_COA_KEYS = ("coa", "coa_port", "coa_per_second", "coa_timeout", "message_authenticator")
"""A client takes these from the section, unless it has its own."""
_KEYS = (
    *("listen", "clients", "dictionary", "link_from", "user_from", "class_from"),
    *("link_map", "user_map", "class_map", "disconnect_denied", *_COA_KEYS, *GATEWAY_KEYS),
)
_CLIENT_KEYS = ("address", "secret_file", "coa_secret_file", "proxy", *_COA_KEYS)
_SECRET_BYTES = 8192


@dataclass(frozen=True)
class RadiusClient:
    """Access servers or proxies. It holds where secrets are, so that it is safe to log."""

    network: IPv4Network | IPv6Network
    secret_file: Path
    coa_secret_file: Path
    proxy: bool
    coa: tuple[AttributeTemplate, ...]
    coa_port: int
    coa_per_second: float
    coa_timeout: float
    message_authenticator: bool


@dataclass(frozen=True)
class NameSource:
    attributes: tuple[str, ...]
    """The first that a request has gives the name."""
    names: Mapping[str, str]
    """By the normal spelling of the attribute's value."""


@dataclass(frozen=True)
class RadiusSettings:
    config: Config
    gateway: Gateway
    listen: tuple[str, int]
    clients: tuple[RadiusClient, ...]
    link: NameSource
    user: NameSource
    user_class: NameSource
    disconnect_denied: bool
    dictionary: Dictionary = field(repr=False)

    def client_at(self, host: str) -> RadiusClient | None:
        """The client whose network holds that address most narrowly."""
        if client := self._by_host.get(host):
            return client
        try:
            address = ip_address(host)
        except ValueError:
            return None
        return next((each for each in self._by_network if address in each.network), None)

    def read_secrets(self) -> dict[Path, bytes]:
        files = {file for one in self.clients for file in (one.secret_file, one.coa_secret_file)}
        return {file: _read_secret(file) for file in sorted(files)}

    @cached_property
    def _by_host(self) -> dict[str, RadiusClient]:
        return {str(one.network[0]): one for one in self.clients if one.network.num_addresses == 1}

    @cached_property
    def _by_network(self) -> list[RadiusClient]:
        networks = (each for each in self.clients if each.network.num_addresses > 1)
        return sorted(networks, key=lambda each: each.network.num_addresses)


def read_radius(config: Config) -> RadiusSettings:
    """Opens no secret, since `check` may run as someone who can't."""
    section = config.gateway_section("radius", _KEYS)
    dictionary = section.get("dictionary", lambda name: load_dictionary(config.beside(name)), None)
    dictionary = dictionary or load_dictionary()
    clients: dict[object, RadiusClient] = {}
    for entry in section.sections("clients", _CLIENT_KEYS):
        client = _client(entry, section, config, dictionary)
        if clients.setdefault(client.network, client) is not client:
            raise entry.error("another client has this address; remove one", "address")
    if not clients:
        raise section.error("add the access server's `address` and `secret_file`", "clients")

    def link_name(name: str) -> str:
        if not (is_level(name) and config.entry_for(name)):
            raise ValueError(f"no entry under links matches {name!r}; check the name")
        return name

    source = partial(_source, section, dictionary)
    return RadiusSettings(
        config,
        read_gateway(config, "radius", section),
        section.get("listen", _listen, ("127.0.0.1", 1813)),
        tuple(clients.values()),
        source("link", ("Called-Station-Id",), link_name),
        source("user", ("Calling-Station-Id", "User-Name"), str),
        source("class", ("Class", "Filter-Id"), str),
        section.get("disconnect_denied", parse_flag, False),
        dictionary,
    )


def _client(
    entry: Section, section: Section, config: Config, dictionary: Dictionary
) -> RadiusClient:
    def owner(key: str) -> Section:
        return entry if key in entry.names() else section

    secret_file = entry.need("secret_file", config.beside)
    return RadiusClient(
        entry.need("address", _network),
        secret_file,
        entry.get("coa_secret_file", config.beside, secret_file),
        entry.get("proxy", parse_flag, False),
        _templates(owner("coa"), dictionary),
        owner("coa_port").get("coa_port", _port, 3799),
        owner("coa_per_second").get("coa_per_second", _pace, 100.0),
        owner("coa_timeout").get("coa_timeout", _timeout, 2.0),
        owner("message_authenticator").get("message_authenticator", parse_flag, True),
    )


def _source(
    section: Section,
    dictionary: Dictionary,
    what: str,
    default: tuple[str, ...],
    check: Callable[[str], str],
) -> NameSource:
    attributes, names = default, dict[str, str]()
    if (key := f"{what}_from") in section.names():
        attributes = _one_or_more(section, key, lambda name: find_attribute(dictionary, name).name)
    if (key := f"{what}_map") in section.names():
        values = section.section(key, None)
        for value in values.names():
            name = values.need(value, check)
            if names.setdefault(normal_spelling(value), name) != name:
                raise values.error("this is another spelling of an earlier key; remove one", value)
    return NameSource(attributes, names)


def _templates(owner: Section, dictionary: Dictionary) -> tuple[AttributeTemplate, ...]:
    def preset(name: str) -> tuple[AttributeTemplate, ...]:
        if name.lower() not in (*PRESETS, "none"):
            raise ValueError(f"write {', '.join(PRESETS)} or none; or `attribute: template` lines")
        pairs = PRESETS.get(name.lower(), {}).items()
        return tuple(AttributeTemplate.parse(dictionary, *pair) for pair in pairs)

    if "coa" not in owner.names() or owner.is_text("coa"):
        return owner.get("coa", preset, ())
    coa, templates = owner.section("coa", None), tuple[AttributeTemplate, ...]()
    for name in coa.names():
        templates += _one_or_more(coa, name, partial(AttributeTemplate.parse, dictionary, name))
    if not any(template.uses_rate for template in templates):
        raise owner.error("no template has the rate; put {rate_bps} or {rate_kbps} in one", "coa")
    if len(templates) > 12:
        raise owner.error("over 12 attributes may not fit in a packet; remove some", "coa")
    return templates


def _one_or_more(section: Section, key: str, parse: Callable[[str], T]) -> tuple[T, ...]:
    if section.is_text(key):
        return (section.need(key, parse),)
    try:
        section.each(key, str)
    except InputError:
        section.need(key, str)  # which says to quote a value that starts with a brace
    if values := tuple(section.each(key, parse)):
        return values
    raise section.error("give it at least one value", key)


def _listen(text: str) -> tuple[str, int]:
    try:
        host, port = parse_address(text)
        return str(ip_address("127.0.0.1" if host == "localhost" else host)), port
    except ValueError:
        raise ValueError(
            "give an IP address and a port, like 0.0.0.0:1813 or '[::]:1813'"
        ) from None


def _network(text: str) -> IPv4Network | IPv6Network:
    try:
        return ip_network(text)
    except ValueError:
        raise ValueError(
            f"{text!r} is no IP address or network; write it like 192.0.2.1 or 192.0.2.0/24"
        ) from None


def _port(text: str) -> int:
    if not 0 < (port := parse_whole(text)) < 65536:
        raise ValueError("give a port from 1 to 65535")
    return port


def _pace(text: str) -> float:
    if not 0.1 <= (pace := parse_number(text)) <= 1e6:
        raise ValueError("give a number from 0.1 to 1000000")
    return pace


def _timeout(text: str) -> float:
    if not 0.05 <= (seconds := parse_duration(text)) <= 60:
        raise ValueError("give from 0.05s to 60s")
    return seconds


def _read_secret(file: Path) -> bytes:
    try:
        with file.open(encoding="utf-8-sig") as opened:
            secret = opened.read(_SECRET_BYTES + 1).rstrip("\n")
    except (OSError, UnicodeError) as error:
        raise InputError(
            f"{file}: cannot read the RADIUS secret ({getattr(error, 'strerror', 'not UTF-8')}). "
            "Check the file's name and permissions."
        ) from None
    if not 0 < len(secret) <= _SECRET_BYTES or "\n" in secret:
        raise InputError(f"{file}: put the RADIUS secret alone in this file, on one line.")
    return secret.encode()
