"""Reads users' retained rates, for the daemon and the gateways.

A broker drops the retained messages that its queue can't hold, and tells nobody. So many rates are
asked for a few links at a time.
"""

from collections.abc import Iterator, Mapping

from headend.controller.core.outputs import KnownRates, RateUpdate, Update
from headend.controller.mqtt.broker_traits import USUAL_QUEUE_LIMIT
from headend.controller.mqtt.client import Session
from headend.controller.mqtt.payloads import Message, read
from headend.controller.topics import Topics


def filters_by_link(topics: Topics, most_users: Mapping[str, int]) -> Iterator[list[str]]:
    """Filters for the rates of these links, in groups that fit a usual queue."""
    group, size = list[str](), 0
    for link, users in most_users.items():
        if group and size + users > USUAL_QUEUE_LIMIT:
            yield group
            group, size = [], 0
        group.append(topics.link_rates(link))
        size += max(users, 1)
    if group:
        yield group


def link_size(topics: Topics, message: Message) -> dict[str, int]:
    """From a link's `channels`, which on a per-user link is the most users that it admits."""
    link, kind = topics.split(message.topic)
    update = read(message.payload, Update) if kind == "channels" else None
    return {link: update.channels} if update else {}


async def read_rates(session: Session, topics: Topics, expect_many: bool) -> KnownRates:
    """A broker may still leave some out, or all."""
    sizes: dict[str, int] = {}
    rates: dict[str, dict[str, tuple[str, int, float]]] = {}

    def hear(batch: list[Message]) -> None:
        for message in batch:
            rate = read(message.payload, RateUpdate)
            if rate and message.topic == topics.rates(rate.link, rate.user):
                rates.setdefault(rate.link, {})[rate.user] = rate.epoch, rate.seq, rate.rate_bps
            else:
                sizes.update(link_size(topics, message))

    if not expect_many:
        await session.fetch([topics.all_rates], topics.marker, hear)
        return rates
    await session.fetch([topics.channels("+")], topics.marker, hear)
    for filters in list(filters_by_link(topics, sizes)):
        await session.fetch(filters, topics.marker, hear)
        session.unsubscribe(*filters)
    return rates
