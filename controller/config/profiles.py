"""Joins each entry of the configuration to its policy file. The daemon and `check` share this."""

import shlex
from pathlib import Path

from headend.controller.config.settings import Config, ConfigSource, Entry, read
from headend.controller.core.profile import Profile
from headend.controller.mqtt.topics import PresenceTopic, is_level
from headend.errors import InputError
from headend.policies import policy_file
from headend.policies.decision import Rules
from headend.policies.policy import Policy


def make_profile(entry: Entry, policy: Policy, time_scale: float = 1.0) -> Profile:
    rules = Rules.of(policy, time_scale)
    # A memoryview yields Python's own numbers, which are quicker than numpy's and don't wrap.
    rules = rules._replace(bank=rules.bank.data, thresholds=rules.thresholds.data)  # type: ignore[arg-type]
    warmup, expire_after = (
        None if seconds is None else seconds / time_scale
        for seconds in (entry.warmup, entry.expire_after)
    )
    presence = "/".join(entry.presence.levels) if entry.presence else None
    return Profile(entry.terms, policy, rules, warmup, expire_after, presence)


class Profiles:
    """A profile for each entry of a configuration. Entries that share a file share its tables."""

    def __init__(self, config: Config, by_entry: dict[str, Profile]) -> None:
        self.config, self.by_entry = config, by_entry
        self.named = [entry.name for entry in config.entries if not entry.is_glob]
        self.presence: dict[PresenceTopic, list[str]] = {}
        """For each presence topic, the entries that use it."""
        for entry in config.entries:
            if entry.presence:
                self.presence.setdefault(entry.presence, []).append(entry.name)

    @staticmethod
    def load(source: ConfigSource) -> "Profiles":
        """Read and check all that the daemon needs before it starts."""
        config = read(source)
        if broker := config.given_broker:
            broker.password()
            broker.tls_context()
        loaded = dict(config.policies)
        by_entry = {
            entry.name: make_profile(entry, load_policy(config, entry, loaded), config.time_scale)
            for entry in config.entries
        }
        return Profiles(config, by_entry)

    def get(self, link: str) -> Profile | None:
        entry = self.config.entry_for(link) if is_level(link) else None
        return self.by_entry.get(entry.name) if entry else None


def load_policy(config: Config, entry: Entry, loaded: dict[Path, Policy] | None = None) -> Policy:
    """The entry's policy, once it is known to exist, to be whole and to match the link."""
    loaded = dict(config.policies) if loaded is None else loaded
    if entry.policy not in loaded:
        if not entry.policy.exists():
            load = f"{entry.terms.k_max * 0.2:.3g}:{entry.terms.k_max * 0.85:.3g}"
            raise InputError(
                f"{config.path}: links.{entry.name}: the policy file {entry.policy} doesn't exist. "
                f"Make it, with your own load and mean stay: {_train(config, entry, load, 180)}"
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
        raise InputError(
            f"{config.path}: links.{entry.name}: {entry.policy} was trained for "
            f"{', '.join(differences)}. "
            f"Train it again: {_train(config, entry, load, header.holding)}"
        )
    return loaded[entry.policy]


def _train(config: Config, entry: Entry, load: str, holding: float) -> str:
    link = ["--link", entry.name] if len(config.entries) > 1 else []
    options = ["--load", load, "--holding", f"{holding:g}s"]
    return shlex.join(["headend", "train", str(config.path), *link, *options])
