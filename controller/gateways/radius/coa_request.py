"""The CoA or Disconnect request that gives one session its limit."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from pyrad.dictionary import Dictionary

from headend.controller.gateways.radius import packets
from headend.controller.gateways.radius.accounting import identification
from headend.controller.gateways.radius.attributes import template_fields
from headend.controller.gateways.radius.sessions import AcctSession
from headend.controller.gateways.radius.settings import RadiusClient


class Limit(NamedTuple):
    bps: float
    max_bps: float


DISCONNECT = Limit(0, 0)


class CoaRequest(NamedTuple):
    packet: packets.Packet
    data: bytes
    limit: Limit
    context: str | None
    """The session's details when this was built."""


class RequestBuilder:
    def __init__(self, dictionary: Dictionary, secrets: Mapping[Path, bytes]) -> None:
        self._dictionary, self._secrets = dictionary, secrets

    def build(
        self, session: AcctSession, limit: Limit, client: RadiusClient, identifier: int, ts: float
    ) -> CoaRequest:
        attributes = identification(session.via, session.conn, session.context)
        fields, disconnect = template_fields(*limit, ts), limit == DISCONNECT
        attributes += (
            (template.name, template.fill(fields))
            for template in client.coa
            if not disconnect or template.name == "Event-Timestamp"
        )
        secret, signed = self._secrets[client.coa_secret_file], client.message_authenticator
        packet, data = packets.coa_request(
            disconnect, identifier, attributes, secret, self._dictionary, signed
        )
        return CoaRequest(packet, data, limit, session.context)
