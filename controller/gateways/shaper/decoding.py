"""The shaper's parts, from netlink dumps of qdiscs, classes and filters.

They are unpacked here because pyroute2 is slow enough at it to hold up a restart for seconds.
"""

import sys
from collections.abc import Iterator
from struct import iter_unpack, unpack_from
from typing import NamedTuple

from pyroute2.netlink import NLA_F_NESTED
from pyroute2.netlink.rtnl import TC_H_ROOT

from headend.controller.gateways.shaper.addresses import Prefix
from headend.controller.gateways.shaper.encoding import (
    ROOT,
    TCA_HTB_CEIL64,
    TCA_HTB_PARMS,
    TCA_HTB_RATE64,
    TCA_KIND,
    TCA_OPTIONS,
    TCA_TBF_PARMS,
    TCA_U32_CLASSID,
    TCA_U32_LINK,
    TCA_U32_SEL,
)
from headend.controller.gateways.shaper.steps import (
    MARK,
    ROOT_TABLE,
    HashTable,
    HtbClass,
    Jump,
    LeafQdisc,
    Match,
    Part,
    address_offset,
)


class TcMessage(NamedTuple):
    """A qdisc, a class or a filter."""

    device: int
    handle: int
    parent: int
    priority: int
    kind: str
    options: bytes


def split_messages(datagram: bytes) -> Iterator[tuple[int, bytes]]:
    """Each netlink message's type and body."""
    at = 0
    while at < len(datagram):
        length, message_type = unpack_from("IH", datagram, at)
        yield message_type, datagram[at + 16 : at + length]
        at += length + -length % 4


def decode(body: bytes) -> TcMessage:
    device, handle, parent, info = unpack_from("4xiIII", body)
    attributes = _attributes(body[20:])
    kind = attributes[TCA_KIND].rstrip(b"\0").decode()
    return TcMessage(device, handle, parent, info >> 16, kind, attributes.get(TCA_OPTIONS, b""))


def is_own_root(qdisc: TcMessage) -> bool:
    return (qdisc.parent, qdisc.handle, qdisc.kind) == (TC_H_ROOT, ROOT, "htb")


def read_leaf(qdisc: TcMessage) -> LeafQdisc | None:
    if qdisc.parent >> 16 != MARK or qdisc.kind != "tbf":
        return None
    (limit,) = unpack_from("24xI", _attributes(qdisc.options)[TCA_TBF_PARMS])
    return LeafQdisc(qdisc.parent & 0xFFFF, 0, limit)


def read_class(message: TcMessage) -> HtbClass:
    options = _attributes(message.options)
    rate, ceil, quantum = unpack_from("8xI8xI8xI", options[TCA_HTB_PARMS])
    return HtbClass(
        message.handle & 0xFFFF,
        0 if message.parent == TC_H_ROOT else message.parent & 0xFFFF,
        _number(options, TCA_HTB_RATE64) or rate,
        _number(options, TCA_HTB_CEIL64) or ceil,
        quantum,
    )


def read_filter(message: TcMessage) -> Part | None:
    version, handle = message.priority, message.handle
    if version not in (4, 6) or message.kind != "u32" or not handle:
        return None
    table, bucket, node = handle >> 20, handle >> 12 & 0xFF, handle & 0xFFF
    table = 0 if table >= ROOT_TABLE else table
    if not node:
        return HashTable(version, table) if table else None
    options, place = _attributes(message.options), (version, table, bucket, node)
    selector = options[TCA_U32_SEL]
    if link := _number(options, TCA_U32_LINK):
        at, mask = unpack_from("10xh4s", selector)
        return Jump(*place, link >> 20, at + (32 - int.from_bytes(mask).bit_length()) // 8)
    if not table:
        return None
    masks, values, offsets = zip(*iter_unpack("I4si4x", selector[16:]), strict=True)
    packed = b"".join(values).ljust(4 if version == 4 else 16, b"\0")
    return Match(
        *place,
        Prefix(packed, sum(mask.bit_count() for mask in masks)),
        offsets[0] == address_offset(version, by_source=True),
        _number(options, TCA_U32_CLASSID) & 0xFFFF,
    )


def _attributes(packed: bytes) -> dict[int, bytes]:
    found, at = {}, 0
    while at < len(packed):
        length, kind = unpack_from("HH", packed, at)
        found[kind & ~NLA_F_NESTED] = packed[at + 4 : at + length]
        at += length + -length % 4
    return found


def _number(attributes: dict[int, bytes], kind: int) -> int:
    """Zero if it is absent."""
    return int.from_bytes(attributes.get(kind, b""), sys.byteorder)
