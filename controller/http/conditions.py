"""What is the matter with a link, and how much it matters."""

from headend.controller.core.link import Link

CONDITIONS = ("overfull", "down", "full", "starved", "warmup", "pinned", "ok")
"""Worst first."""
_TURN_USERS_AWAY = CONDITIONS[:3]
_EFFICIENT = 0.9
_NEARLY_FULL = 0.9


def conditions(link: Link, efficiency: float | None, now: float) -> list[str]:
    """All that hold, worst first. `efficiency` is that of the last hour."""
    state, tally, found = link.state, link.statistics.tally, []
    users, fit = len(link.roster.present), link.sharing.users_that_fit
    if users >= fit:
        found.append("overfull" if users > fit else "full" if fit else "down")
    # A link that is turning users away dips below its limit at each departure.
    elif now - link.statistics.denied_at < link.profile.rules.holding and users >= max(
        min(_NEARLY_FULL * fit, fit - 1), 1
    ):
        found.append("full")
    if tally.warming_up or now < state.warm_at:
        found.append("warmup")
    if now < state.pin_ends:
        found.append("pinned")
    # Good tables run the bucket low, and that matters only if users have lost by it, and still do.
    losing = efficiency is not None and efficiency < _EFFICIENT
    still_losing = losing and tally.used < _EFFICIENT * tally.ideal
    if not found and still_losing and link.sharing.tokens(now) < 2:
        found.append("starved")
    return found or ["ok"]


def rank(condition: str, efficiency: float | None) -> tuple[float, int]:
    """Links that turn users away come first, and then those whose users lose the most.

    Any other condition puts a link ahead of the efficient ones.
    """
    share = 1.0 if efficiency is None else round(efficiency, 3)  # as it is shown
    if condition in _TURN_USERS_AWAY:
        share = -1.0
    elif condition != "ok":
        share = min(share, _EFFICIENT)
    return share, CONDITIONS.index(condition)
