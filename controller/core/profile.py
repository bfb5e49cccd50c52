"""The settings that a link runs by."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from headend.policies.per_user.terms import PerUserRules
from headend.policies.policy import Policy
from headend.policies.rules import Rules
from headend.policies.terms import Terms


@dataclass(frozen=True, eq=False, slots=True)
class Profile:
    """Shared by the links of one entry of the configuration. Times have `time_scale` applied."""

    terms: Terms
    policy: Policy | Terms
    """The terms alone stand for the built-in tables."""
    rules: Rules
    long_silence: float
    """With no heartbeats, a user who has been silent this long gives way to a newcomer."""
    warmup: float | None = None
    """None lets the evidence decide. So it does for `expire_after`."""
    expire_after: float | None = None
    presence: str | None = None
    """Names the source of presence reports, if there is one."""
    per_user: PerUserRules | None = None
    class_numbers: Mapping[str, int] = field(default_factory=dict)

    @property
    def expected_stay(self) -> float | None:
        """What a warm-up assumes of the mean stay. None makes it wait until it has seen stays.

        Presence devices are all known from the start, so their link can't be made to wait.
        """
        return None if self.rules.built_in and not self.presence else self.rules.holding


class ProfileSource(Protocol):
    @property
    def named(self) -> Sequence[str]:
        """The links that exist before their first event."""

    def get(self, link: str) -> Profile | None: ...
