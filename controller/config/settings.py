"""The configuration file. `read` checks it alone; `profiles` adds the policy files."""

import math
import os
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cached_property, partial
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from headend.controller.config.broker import Broker, parse_url
from headend.controller.config.sharing import SHARING_KEYS, read_sharing
from headend.controller.config.yaml_reader import Section
from headend.controller.topics import PROBE_LINK, PresenceTopic, Topics, is_level, is_topic
from headend.errors import Errors, InputError, some_of
from headend.policies.per_user.terms import Rates
from headend.policies.policy import Policy
from headend.policies.terms import Terms, channel_range
from headend.units import parse_duration, parse_number, parse_rate

ConfigSource = str | os.PathLike[str] | Mapping[str, Any]
"""A configuration file, or a mapping with the same keys. There, `policy` may be a `Policy`."""

_TIMERS = ("warmup", "expire_after")
_TOP_KEYS = (
    *("broker", "prefix", "http", "state_dir", "time_scale", "shadow", "links", *_TIMERS),
    *("radius", "shape"),
)
_LINK_KEYS = (
    *("capacity", "min_rate", "max_rate", "updates_per_hour", "bucket", "policy", "presence"),
    *SHARING_KEYS,
    *_TIMERS,
)
_BROKER_KEYS = (
    *("url", "embedded", "username", "password_file", "password_env"),
    *("ca_file", "cert_file", "key_file", "queue_limit"),
)


@dataclass(frozen=True)
class Entry:
    """One entry of `links`, before `time_scale`. A duration of None is `auto`."""

    name: str
    terms: Terms
    policy: Path | None
    """None runs on the built-in tables."""
    warmup: float | None = None
    expire_after: float | None = None
    presence: PresenceTopic | None = None
    per_user: bool = False
    given_rates: Rates | None = None

    @property
    def rates(self) -> Rates:
        return self.given_rates or Rates.of(self.terms)

    @property
    def is_glob(self) -> bool:
        return is_glob(self.name)


def is_glob(name: str) -> bool:
    return any(mark in name for mark in "*?[")


@dataclass(frozen=True)
class Config:
    path: Path
    given_broker: Broker | None
    topics: Topics
    http: tuple[str, int]
    state_dir: Path
    time_scale: float
    entries: tuple[Entry, ...]
    top: Section = field(compare=False, repr=False)
    policies: Mapping[Path, Policy] = field(default_factory=dict)
    """Those that a program gave as objects, under the names that the entries use."""

    @property
    def broker(self) -> Broker:
        if self.given_broker is None:
            raise InputError(
                f"{self.path}: broker is missing. Add `broker: mqtt://HOST:1883`, or "
                "`broker: embedded` for a trial."
            )
        return self.given_broker

    def beside(self, name: str) -> Path:
        """A file that the configuration names."""
        return _beside(self.path, name)

    def gateway_section(self, name: str, keys: Collection[str]) -> Section:
        return self.top.strict_section(name, keys)

    def entry_for(self, link: str) -> Entry | None:
        """The first entry that matches a link's name."""
        place = self._named.get(link, len(self.entries))
        for index in self._globs:
            if index < place and fnmatchcase(link, self.entries[index].name):
                return self.entries[index]
        return self.entries[place] if place < len(self.entries) else None

    def pick(self, name: str | None) -> Entry:
        """The entry that `name` means: by its own name, or by that of a link it matches."""
        if name is None and len(self.entries) == 1:
            return self.entries[0]
        own = next((entry for entry in self.entries if entry.name == name), None)
        if entry := own or (name and self.entry_for(name)):
            return entry
        names = some_of([entry.name for entry in self.entries], 10)
        cause = f"no entry matches {name!r}" if name else "there are several entries"
        raise InputError(f"{self.path}: {cause} under links. Choose `link=` from {names}.")

    @cached_property
    def _named(self) -> dict[str, int]:
        return {entry.name: i for i, entry in enumerate(self.entries) if not entry.is_glob}

    @cached_property
    def _globs(self) -> list[int]:
        return [index for index, entry in enumerate(self.entries) if entry.is_glob]


def read(source: ConfigSource) -> Config:
    config = read_valid_parts(source, errors := Errors())
    errors.raise_any()
    return config


def read_valid_parts(source: ConfigSource, errors: Errors) -> Config:
    """Whatever is wrong is left out, and added to `errors`."""
    policies: dict[Path, Policy] = {}

    def describe(value: object) -> str:
        if not isinstance(value, Policy):
            return str(value)
        policies[name := Path(f"<policy {len(policies) + 1}>")] = value
        return str(name)

    if isinstance(source, Mapping):
        top = Section.of(path := Path("configuration"), source, _TOP_KEYS, describe, errors)
    else:
        top = Section.read(path := Path(source), _TOP_KEYS, errors)

    beside = partial(_beside, path)
    prefix = top.get("prefix", _prefix, "headend")
    return Config(
        path,
        errors.attempt(read_broker, top, beside) if "broker" in top.names() else None,
        Topics(prefix, top.get("shadow", parse_flag, False)),
        top.get("http", parse_address, ("127.0.0.1", 9464)),
        top.get("state_dir", beside, beside("state")),
        top.get("time_scale", _time_scale, 1.0),
        errors.attempt(_entries, top, prefix, beside, errors) or (),
        top,
        policies,
    )


def _beside(path: Path, name: str) -> Path:
    if "\0" in name:
        raise ValueError("that is not a file's name")
    return path.parent / name


def read_broker(top: Section, beside: Callable[[str], Path]) -> Broker:
    if top.is_text("broker"):
        return top.need(
            "broker",
            lambda text: (
                Broker(embedded=True) if text.lower() == "embedded" else Broker(*parse_url(text))
            ),
        )
    section = top.section("broker", _BROKER_KEYS)
    try:
        return Broker(
            *section.need("url", parse_url),
            section.get("embedded", parse_flag, False),
            section.get("username", str, None),
            section.get("password_file", beside, None),
            section.get("password_env", str, None),
            section.get("ca_file", beside, None),
            section.get("cert_file", beside, None),
            section.get("key_file", beside, None),
            section.get("queue_limit", _queue_limit, None),
        )
    except ValueError as error:
        raise section.error(str(error)) from None


def _entries(
    top: Section, prefix: str, beside: Callable[[str], Path], errors: Errors
) -> tuple[Entry, ...]:
    warmup, expiry = top.get("warmup", _warmup, None), top.get("expire_after", _expiry, None)
    links = top.section("links", None)
    if not links.names():
        raise links.error("add at least one link")

    def entry(name: str) -> Entry | None:
        if not is_level(name):
            cure = "a link's name is one level of a topic; leave out /, + and #"
            errors.add(links.error(cure, name))
        if name == PROBE_LINK:
            errors.add(links.error("the daemon's probe has this name; choose another", name))
        link = links.section(name, _LINK_KEYS)
        bucket, policy = link.get("bucket", parse_whole, 10), link.get("policy", beside, None)
        timers = link.get("warmup", _warmup, warmup), link.get("expire_after", _expiry, expiry)
        presence = link.get("presence", lambda text: _presence(text, prefix), None)
        if is_glob(name) and presence and "{link}" not in presence.levels:
            cure = "a glob covers many links, so put {link} in the topic"
            errors.add(link.error(cure, "presence"))
        size = errors.attempt(link.need_all, capacity=parse_rate, updates_per_hour=parse_number)
        per_user, rates = read_sharing(link)
        if size is None:
            return None
        try:
            channels = channel_range(size[0], rates.min_rate, rates.max_rate, equal=not per_user)
            terms = Terms(size[0], *channels, size[1], bucket)
        except ValueError as error:
            raise links.error(str(error), name) from None
        return Entry(name, terms, policy, *timers, presence, per_user, rates)

    return tuple(filter(None, (errors.attempt(entry, name) for name in links.names())))


def _presence(text: str, prefix: str) -> PresenceTopic | None:
    if "/" in text:
        return PresenceTopic.parse(text)
    usual = Topics(prefix).presence("{link}", "{user}")
    return PresenceTopic.parse(usual) if parse_flag(text) else None


def parse_flag(text: str) -> bool:
    if text.lower() not in ("true", "yes", "on", "false", "no", "off"):
        raise ValueError(f"{text!r} is neither true nor false; write one of those")
    return text.lower() in ("true", "yes", "on")


def parse_whole(text: str) -> int:
    number = parse_number(text)
    if number != int(number):
        raise ValueError(f"{text} is not a whole number; round it")
    return int(number)


def _queue_limit(text: str) -> int:
    if (limit := parse_whole(text)) < 50:
        raise ValueError("give the broker's limit on a session's queue, and make it 50 or more")
    return limit


def _time_scale(text: str) -> float:
    if not 1e-3 <= (scale := parse_number(text)) <= 1e6:
        raise ValueError("give a number from 0.001 to 1000000")
    return scale


def _warmup(text: str) -> float | None:
    return None if text.lower() == "auto" else parse_duration(text)


def _expiry(text: str) -> float | None:
    if text.lower() == "auto":
        return None
    seconds = math.inf if text.lower() == "never" else parse_duration(text)
    if not seconds:
        raise ValueError("zero would expire every user at once; give a duration, or `never`")
    return seconds


def _prefix(text: str) -> str:
    prefix = text.rstrip("/")
    if not is_topic(prefix) or prefix.startswith("$"):
        raise ValueError("write it like `headend` or `isp/hub-3`, without +, # or a leading $")
    return prefix


def parse_address(text: str) -> tuple[str, int]:
    try:
        parts = urlsplit(f"//:{text}" if text.isdigit() else "//" + text.removeprefix("http://"))
        if parts.port is not None:
            return (parts.hostname or "127.0.0.1").encode("idna").decode(), parts.port
    except ValueError:
        pass
    raise ValueError(f"{text!r} is not an address; write it like 127.0.0.1:9464")
