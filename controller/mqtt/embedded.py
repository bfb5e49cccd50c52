"""A broker inside the process, for trials."""

import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from amqtt.broker import Broker
from amqtt.errors import BrokerError
from amqtt.plugins.base import BaseAuthPlugin

from headend.errors import InputError


class AdmitAll(BaseAuthPlugin):  # type: ignore[misc]
    """amqtt's own anonymous plugin would turn off persistent sessions."""

    async def authenticate(self, **_: Any) -> bool:
        return True


class _Broker(Broker):  # type: ignore[misc]
    """Mends two faults that stall amqtt once clients come and go. Its version is pinned."""

    async def _handle_disconnect(self, session: Any, *rest: Any) -> None:
        # It would keep every client that it ever had, and go through them all for each message.
        await super()._handle_disconnect(session, *rest)
        if session.clean_session and self._sessions.get(session.client_id, [None])[0] is session:
            await self._delete_session(session.client_id)

    async def _publish_retained_messages_for_subscription(self, wanted: Any, session: Any) -> None:
        # A new client would get what others subscribed to, and hang if one did so meanwhile.
        if any(owner is session for owner, _ in self._subscriptions.get(wanted[0], ())):
            await super()._publish_retained_messages_for_subscription(wanted, session)


@asynccontextmanager
async def embedded_broker(port: int) -> AsyncIterator[Broker]:
    for name in ("amqtt", "transitions"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
    broker = _Broker(
        {
            "listeners": {"default": {"type": "tcp", "bind": f"127.0.0.1:{port}"}},
            "plugins": {f"{__name__}.{AdmitAll.__name__}": {}},
        }
    )
    try:
        await broker.start()
    except BrokerError as error:
        raise InputError(
            f"The embedded broker cannot listen on 127.0.0.1:{port}. If a broker runs there, "
            f"use it with `broker: mqtt://127.0.0.1:{port}`; or choose another port with "
            "`broker: {url: mqtt://127.0.0.1:1884, embedded: true}`."
        ) from error
    try:
        yield broker
    finally:
        await broker.shutdown()
