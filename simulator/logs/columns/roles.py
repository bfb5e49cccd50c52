"""Which columns hold each stay's times, and which say whose it is and on what link."""

from dataclasses import dataclass

from headend.simulator.delimited import Sheet
from headend.simulator.logs.columns import names
from headend.simulator.logs.columns.search import Group, best_guess, given_column, update_column
from headend.simulator.logs.columns.time_roles import find_times
from headend.simulator.logs.options import LogOptions


@dataclass(frozen=True)
class Columns:
    start: Group
    end: Group
    duration: Group
    event: Group
    """If there is one, rows are events, and `start` holds the time of each."""
    update: Group
    """When the stay was last known to be going on."""
    delay: Group
    """How long a RADIUS packet had waited to be sent."""
    call: Group
    """An id that a call's legs share, or FreeSWITCH's two: a leg's own and its partner's."""
    session: Group
    user: Group
    server: Group
    cause: Group
    """Why the stay ended."""
    user_class: Group
    link: Group
    """The one that was named, or else all that may tell links apart."""
    names_users: bool
    """Whether some column tells users apart, so that a repeated row can't be a second user."""

    @property
    def times(self) -> Group:
        return (*self.start, *self.end, *self.duration)


def find_columns(sheet: Sheet, options: LogOptions) -> Columns:
    start, end, duration, event = find_times(sheet, options)
    times = *start, *end, *duration
    other_names = [name for column, name in enumerate(sheet.header) if column not in times]
    call, user = _call(sheet), given_column(sheet, options.user_column)
    user = user or (*best_guess(sheet, "device"), *best_guess(sheet, "user"))
    if call and sheet.find("linkedid", "leg", "legid") is not None:
        user = ()  # a call's legs may name different users
    likely_links = () if options.one_link else names.candidates(sheet.header, "link")
    return Columns(
        start,
        end,
        duration,
        event,
        update=() if event else update_column(sheet, times),
        delay=best_guess(sheet, "delay"),
        call=call,
        session=best_guess(sheet, "session"),
        user=tuple(column for column in user if column not in times),
        server=best_guess(sheet, "server"),
        cause=best_guess(sheet, "cause"),
        user_class=given_column(sheet, options.class_column) or best_guess(sheet, "class"),
        link=given_column(sheet, options.link_column) or likely_links,
        names_users=bool(options.user_column) or any(map(names.is_identity, other_names)),
    )


def _call(sheet: Sheet) -> Group:
    own, partner, channel = map(sheet.find, ("uuid", "bleg_uuid", "channel"))
    if own is not None and partner is not None:
        return own, partner
    caller = () if channel is None or sheet.find("dstchannel") is None else (channel,)
    return best_guess(sheet, "call") or caller
