"""Joins each entry of the configuration to its policy file. The daemon and `check` share this."""

import shlex
from collections.abc import Callable
from pathlib import Path

from headend.controller.config.settings import Config, ConfigSource, Entry, read_valid_parts
from headend.controller.core.profile import Profile
from headend.controller.topics import PresenceTopic, is_level
from headend.errors import Errors, InputError
from headend.policies import policy_file
from headend.policies.per_user.terms import PerUserRules
from headend.policies.policy import Policy
from headend.policies.rules import Rules
from headend.policies.terms import Terms

_LONG_SILENCE_STAYS = 50
_LONG_SILENCE_SECONDS = 86400.0
"""For the built-in tables, whose own estimate of the stay would grow with each lost departure."""


def make_profile(entry: Entry, policy: Policy | Terms, time_scale: float = 1.0) -> Profile:
    rules = Rules.of(policy, time_scale).uncompiled()
    silence = (
        _LONG_SILENCE_SECONDS / time_scale
        if rules.built_in
        else _LONG_SILENCE_STAYS * rules.holding
    )
    warmup, expire_after = (
        None if seconds is None else seconds / time_scale
        for seconds in (entry.warmup, entry.expire_after)
    )
    presence = "/".join(entry.presence.levels) if entry.presence else None
    per_user = PerUserRules.of(entry.terms, entry.rates, time_scale) if entry.per_user else None
    timers, classes = (silence, warmup, expire_after), entry.rates.class_numbers()
    return Profile(entry.terms, policy, rules, *timers, presence, per_user, classes)


class Profiles:
    """A profile for each entry of a configuration. Entries that share a file share its tables."""

    def __init__(self, config: Config, by_entry: dict[str, Profile]) -> None:
        self.config, self.by_entry = config, by_entry
        self.named = [entry.name for entry in config.entries if not entry.is_glob]
        self.any_per_user = any(entry.per_user for entry in config.entries)
        self.presence: dict[PresenceTopic, list[str]] = {}
        """For each presence topic, the entries that use it."""
        for entry in config.entries:
            if entry.presence:
                self.presence.setdefault(entry.presence, []).append(entry.name)

    @staticmethod
    def load(source: ConfigSource, *more_checks: Callable[[Config], object]) -> "Profiles":
        """Read and check all that the daemon needs before it starts, and report every error."""
        config = read_valid_parts(source, errors := Errors())
        if broker := config.given_broker:
            errors.attempt(broker.password)
            errors.attempt(broker.tls_context)
        loaded = dict(config.policies)
        by_entry = {
            entry.name: make_profile(entry, policy, config.time_scale)
            for entry in config.entries
            if (policy := errors.attempt(load_policy, config, entry, loaded))
        }
        for check in more_checks:
            errors.attempt(check, config)
        errors.raise_any()
        return Profiles(config, by_entry)

    def get(self, link: str) -> Profile | None:
        entry = self.config.entry_for(link) if is_level(link) else None
        return self.by_entry.get(entry.name) if entry else None


def load_policy(
    config: Config, entry: Entry, loaded: dict[Path, Policy] | None = None
) -> Policy | Terms:
    """The entry's policy, once it is known to exist, to be whole and to match the link.

    An entry with none gives its terms, which stand for the built-in tables.
    """
    if entry.policy is None:
        return entry.terms
    loaded = dict(config.policies) if loaded is None else loaded
    if entry.policy not in loaded:
        if not entry.policy.exists():
            load = f"{entry.terms.k_max * 0.2:.3g}:{entry.terms.k_max * 0.85:.3g}"
            raise InputError(
                f"{config.path}: links.{entry.name}: the policy file {entry.policy} doesn't exist. "
                "Leave `policy` out to use the built-in tables, or make it, with your own load and "
                f"mean stay: {_train(config, entry, load, 180)}"
            )
        loaded[entry.policy] = policy_file.load(entry.policy)
    header = loaded[entry.policy].header
    differences = [
        f"{key} {getattr(header.terms, key):g} (the link has {getattr(entry.terms, key):g})"
        for key in ("k_min", "k_max", "bucket", "updates_per_hour")
        if getattr(header.terms, key) != getattr(entry.terms, key)
    ]
    if differences:
        load = ":".join(dict.fromkeys(f"{header.levels[end].load:g}" for end in (0, -1)))
        command = _train(config, entry, load, header.holding)
        raise InputError(
            f"{config.path}: links.{entry.name}: {entry.policy} was trained for "
            f"{', '.join(differences)}. "
            "Leave `policy` out to use the built-in tables, or train it again"
            + (f": {command}" if config.path.is_file() else ".")
        )
    return loaded[entry.policy]


def _train(config: Config, entry: Entry, load: str, holding: float) -> str:
    link = ["--link", entry.name] if len(config.entries) > 1 else []
    options = ["--load", load, "--holding", f"{holding:g}s"]
    return shlex.join(["headend", "train", str(config.path), *link, *options])
