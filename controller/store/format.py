"""A row of the journal: one commit, in MessagePack. Rows of earlier versions are migrated."""

import math

import msgspec
from msgspec import Struct

from headend.controller.core.records import Metadata, Record
from headend.controller.core.roster import Member

VERSION = 2

Receipt = int | tuple[int, bytes]
"""A message's checksum. If any of its events were refused, the bytes have a bit set for each."""


class Commit(Struct, omit_defaults=True, gc=False):
    header: Metadata
    records: list[Record]
    receipts: list[Receipt]
    """The messages received since the last commit, so that they are known if they come again."""
    cursor: bytes = b""
    """Marks how far the broker's queue has been read. Empty if that has not changed."""
    applied: int = 0
    """How many messages there have been in all, probes aside."""


encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(Commit).decode


def decode(body: bytes, version: int) -> Commit:
    commit = _decode(body)
    if version == 1:
        _migrate_version_1(commit)
    return commit


def _migrate_version_1(commit: Commit) -> None:
    """Its receipts also held packet ids, and it marked presence users by an infinite time."""
    commit.receipts = [
        receipt & 0xFFFFFFFF if isinstance(receipt, int) else (receipt[0] & 0xFFFFFFFF, receipt[1])
        for receipt in commit.receipts
    ]
    for record in commit.records:
        for member in record.users.values():
            if isinstance(member, Member) and member.heard == math.inf:
                member.presence, member.heard = True, commit.header.clock
