"""The settings that a link runs by."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from headend.policies.decision import Rules
from headend.policies.policy import Policy
from headend.policies.terms import Terms


@dataclass(frozen=True, eq=False, slots=True)
class Profile:
    """Shared by the links of one entry of the configuration. Times have `time_scale` applied."""

    terms: Terms
    policy: Policy
    rules: Rules
    warmup: float | None = None
    """None lets the evidence decide. So it does for `expire_after`."""
    expire_after: float | None = None
    presence: str | None = None
    """Names the source of presence reports, if there is one."""


class ProfileSource(Protocol):
    @property
    def named(self) -> Sequence[str]:
        """The links that exist before their first event."""

    def get(self, link: str) -> Profile | None: ...
