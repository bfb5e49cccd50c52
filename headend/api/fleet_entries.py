"""Joins each link of a log to its entry in the configuration, and to a policy file."""

import re
import zlib
from collections import Counter
from dataclasses import replace
from pathlib import Path

from headend.api.traffic import Log, with_links
from headend.controller.config.broker import Broker
from headend.controller.config.settings import Config, Entry
from headend.controller.gateways.radius.accounting import RecordReader
from headend.controller.gateways.radius.settings import read_radius
from headend.errors import InputError, some_of
from headend.files import AnyPath
from headend.simulator.logs.links import regrouped
from headend.simulator.per_user.chunks import Mix, check_mix

Entries = dict[str, Entry | None]
"""By the name of each link to work through."""


def match_entries(
    settings: Config, log: Log, link: str | None, mix: Mix | None
) -> tuple[Log, Entries]:
    """Each link's entry, as the daemon matches it. A chosen one that matches none is for all."""
    if not log.links:
        raise InputError(f"Read {log.path} with `link_column=`, to tell its links apart.")
    if "radius" in settings.top.names():
        log = _with_gateway_names(settings, log)
    entries = {name: settings.entry_for(name) for name in log.links}
    if link is not None or (len(settings.entries) == 1 and not any(entries.values())):
        chosen = settings.pick(link)
        if link in entries:
            entries = {link: chosen}
        else:
            matching = [name for name, entry in entries.items() if entry is chosen]
            entries = dict.fromkeys(matching or entries, chosen)
    elif not any(entries.values()):
        raise InputError(
            f"{settings.path}: no entry under links matches any link of {log.path}: "
            f"{some_of(list(entries), 5)}. Name entries after them, or with a pattern such as "
            "'*'; or choose one entry for them all with `link=`."
        )
    used = distinct_entries(entries)
    for entry in [each for each in used if each.rates.classes] or used[:1]:
        check_mix(mix, entry.rates)
    return log, entries


def distinct_entries(entries: Entries) -> list[Entry]:
    return list({entry.name: entry for entry in entries.values() if entry}.values())


def _with_gateway_names(settings: Config, log: Log) -> Log:
    """The RADIUS gateway follows `link_map`, and makes one link of an access point's SSIDs."""
    traces = {name: own.trace for name, own in log.links.items()}
    offline = replace(settings, given_broker=settings.given_broker or Broker())
    name_link = RecordReader(read_radius(offline)).name_link
    return with_links(log, regrouped(log.trace, traces, name_link))


def policy_paths(settings: Config, entries: Entries, save: bool | AnyPath) -> dict[str, Path]:
    beside = settings.path.with_name(f"{settings.path.stem}-policies")
    folder = beside if isinstance(save, bool) else Path(save)
    sharing = Counter(entry.policy.resolve() for entry in settings.entries if entry.policy)
    spellings, paths = Counter(name.casefold() for name in entries), {}
    for name, entry in entries.items():
        own = entry.policy if entry and entry.name == name and not entry.is_glob else None
        if save is True and own and sharing[own.resolve()] == 1 and own not in settings.policies:
            paths[name] = own
            continue
        # A name from a log may hold anything, and some file systems ignore letter case.
        stem = re.sub(r"^[-.]|[^A-Za-z0-9.-]", "_", name)[:100]
        if stem != name or spellings[name.casefold()] > 1:
            stem += f"+{zlib.crc32(name.encode()):08x}"
        paths[name] = folder / f"{stem}.npz"
    return paths
