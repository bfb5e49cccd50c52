"""The shaper's parts, from netlink dumps of qdiscs, classes and filters."""

import sys
from struct import iter_unpack
from typing import Any

from pyroute2.netlink.rtnl import TC_H_ROOT

from headend.controller.gateways.shaper.addresses import Prefix
from headend.controller.gateways.shaper.encoding import ROOT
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

Parsed = Any
"""One of pyroute2's messages."""


def is_own_root(qdisc: Parsed) -> bool:
    return (qdisc["parent"], qdisc["handle"], qdisc.get("kind")) == (TC_H_ROOT, ROOT, "htb")


def read_leaf(qdisc: Parsed) -> LeafQdisc | None:
    if qdisc["parent"] >> 16 != MARK or qdisc.get("kind") != "tbf":
        return None
    limit = qdisc.get("options").get_attr("TCA_TBF_PARMS")["limit"]
    return LeafQdisc(qdisc["parent"] & 0xFFFF, 0, limit)


def read_class(message: Parsed) -> HtbClass:
    options = message.get("options")
    parameters = options.get_attr("TCA_HTB_PARMS")
    return HtbClass(
        message["handle"] & 0xFFFF,
        0 if message["parent"] == TC_H_ROOT else message["parent"] & 0xFFFF,
        options.get_attr("TCA_HTB_RATE64", parameters["rate"]),
        options.get_attr("TCA_HTB_CEIL64", parameters["ceil"]),
        parameters["quantum"],
    )


def read_filter(message: Parsed) -> Part | None:
    version, handle, options = message["info"] >> 16, message["handle"], message.get("options")
    if version not in (4, 6) or message.get("kind") != "u32" or not handle:
        return None
    table, bucket, node = handle >> 20, handle >> 12 & 0xFF, handle & 0xFFF
    table = 0 if table >= ROOT_TABLE else table
    if not node:
        return HashTable(version, table) if table else None
    selector, place = options.get_attr("TCA_U32_SEL"), (version, table, bucket, node)
    if link := options.get_attr("TCA_U32_LINK"):
        target = int.from_bytes(bytes.fromhex(link.replace(":", "")), sys.byteorder) >> 20
        return Jump(*place, target, selector["hoff"] + (32 - selector["hmask"].bit_length()) // 8)
    if not table:
        return None
    # pyroute2 reads the keys from the wrong offset.
    start = selector.offset + 20
    keys = [*iter_unpack("I4si4x", selector.data[start : start + 16 * selector["nkeys"]])]
    packed = b"".join(value for _, value, _ in keys)
    length = sum(mask.bit_count() for mask, _, _ in keys)
    return Match(
        *place,
        Prefix(packed.ljust(4 if version == 4 else 16, b"\0"), length),
        keys[0][2] == address_offset(version, by_source=True),
        options.get_attr("TCA_U32_CLASSID") & 0xFFFF,
    )
