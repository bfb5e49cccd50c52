"""Tells which of a resumed session's first messages were applied before it was interrupted.

Packet ids can't: brokers reuse them at once, or number each connection afresh. Order can. The
messages that come again are the last of those that were received, so they are the longest tail of
the receipts that the new connection begins with.
"""

from array import array
from collections.abc import Iterable
from zlib import crc32

from headend.controller.mqtt.payloads import Message
from headend.controller.store.format import Receipt


def checksum(message: Message) -> int:
    return crc32(message.payload, crc32(message.topic.encode()))


class Overlap:
    def __init__(self, receipts: Iterable[Receipt]) -> None:
        self._receipts = list(receipts)
        sums = (receipt if isinstance(receipt, int) else receipt[0] for receipt in self._receipts)
        self._old, self._new = array("I", sums), array("I")

    def extend(self, messages: Iterable[Message]) -> None:
        self._new.extend(checksum(message) for message in messages if message.id)

    @property
    def may_grow(self) -> bool:
        """Whether further messages could make it longer."""
        return bool(self._old) and self._new.tobytes() in self._old[:-1].tobytes()

    def repeats(self) -> list[Receipt]:
        """The receipts of the messages that have come again."""
        old, new = memoryview(self._old), memoryview(self._new)
        for length in range(min(len(old), len(new)), 0, -1):
            if old[-length:] == new[:length]:
                return self._receipts[-length:]
        return []
