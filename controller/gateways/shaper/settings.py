"""The optional `shape` section of the configuration file."""

from dataclasses import dataclass
from fnmatch import fnmatchcase

from headend.controller.config.settings import Config, parse_flag
from headend.controller.gateways.settings import GATEWAY_KEYS, Gateway, read_gateway
from headend.errors import InputError, some_of

_KEYS = (*GATEWAY_KEYS, "links", "direction", "hard_cap")
_DIRECTIONS = {"download": ("download",), "upload": ("upload",), "both": ("download", "upload")}


@dataclass(frozen=True)
class ShaperSettings:
    config: Config
    gateway: Gateway
    links: tuple[str, ...]
    """Names or globs."""
    directions: tuple[str, ...]
    hard_cap: bool

    def covers(self, link: str) -> bool:
        return any(fnmatchcase(link, pattern) for pattern in self.links)


def read_shaper(config: Config) -> ShaperSettings:
    section = config.gateway_section("shape", _KEYS)
    per_user = [entry.name for entry in config.entries if entry.per_user]
    if not per_user:
        raise InputError(
            f"{config.path}: no link gives each user a rate, so there is nothing to shape. "
            "Add `sharing: per-user` to one."
        )

    def link(name: str) -> str:
        entry = config.entry_for(name)
        if not (entry and entry.per_user) and not any(fnmatchcase(own, name) for own in per_user):
            raise ValueError(f"{name!r} matches no per-user link; use {some_of(per_user, 10)}")
        return name

    links = ["*"]
    if "links" in section.names():
        links = (
            [section.need("links", link)]
            if section.is_text("links")
            else section.each("links", link)
        )
        if not links:
            raise section.error("name a link, or leave this out to shape all of them", "links")
    return ShaperSettings(
        config,
        read_gateway(config, "shape", section),
        tuple(links),
        section.get("direction", _directions, _DIRECTIONS["download"]),
        section.get("hard_cap", parse_flag, False),
    )


def _directions(text: str) -> tuple[str, ...]:
    if text.lower() not in _DIRECTIONS:
        raise ValueError(f"{text!r} is not a direction; write `download`, `upload` or `both`")
    return _DIRECTIONS[text.lower()]
