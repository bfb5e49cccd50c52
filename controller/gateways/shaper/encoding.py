"""Steps as netlink messages, in the layouts of linux/pkt_sched.h and linux/pkt_cls.h.

They are packed here because pyroute2 can't write u32's hash tables, and takes nearly half as long
to change a class as a whole `tc` process does.
"""

from collections.abc import Mapping
from socket import htons
from struct import pack

from pyroute2.netlink import NLM_F_CREATE, NLM_F_DUMP, NLM_F_EXCL, NLM_F_REQUEST
from pyroute2.netlink.rtnl import (
    RTM_NEWQDISC,
    RTM_NEWTCLASS,
    RTM_NEWTFILTER,
    TC_H_INGRESS,
    TC_H_ROOT,
)
from pyroute2.protocols import ETH_P_ALL, ETH_P_IP, ETH_P_IPV6

from headend.controller.gateways.shaper.steps import (
    BURST_SECONDS,
    MARK,
    NO_LIMIT,
    UNMATCHED_PACKETS,
    HashTable,
    HtbClass,
    IngressQdisc,
    Jump,
    LeafQdisc,
    Match,
    Part,
    Redirect,
    RootQdisc,
    Step,
    U32Node,
    U32Part,
    address_offset,
)

ROOT = MARK << 16
INGRESS_FILTERS = 0xFFFFFFF2
"""The parent of ingress filters, under an ingress qdisc or a clsact."""

TCA_KIND, TCA_OPTIONS, TCA_MIRRED_PARMS = 1, 2, 2
TCA_HTB_PARMS, TCA_HTB_INIT, TCA_HTB_DIRECT_QLEN, TCA_HTB_RATE64, TCA_HTB_CEIL64 = 1, 2, 5, 6, 7
TCA_TBF_PARMS, TCA_TBF_RATE64, TCA_TBF_BURST = 1, 4, 6
TCA_U32_CLASSID, TCA_U32_HASH, TCA_U32_LINK = 1, 2, 3
TCA_U32_DIVISOR, TCA_U32_SEL, TCA_U32_ACT = 4, 5, 7
_TERMINAL, _STOLEN, _EGRESS_REDIRECT, _ETHERNET = 1, 4, 1, 1
_BURST_TICKS = round(BURST_SECONDS / 64e-9)
_ANYTHING = [(0, 0, 0)]


def encode(step: Step, indexes: Mapping[str, int], sequence: int) -> bytes:
    """`indexes` gives each device's interface index."""
    message, kind, handle, parent, info = _header(step.part)
    body = pack("4xiIII", indexes[step.device], handle, parent, info)
    body += _attribute(TCA_KIND, kind)
    flags = NLM_F_REQUEST | (NLM_F_CREATE | NLM_F_EXCL if step.verb == "add" else 0)
    if step.verb == "del":
        message += 1  # each RTM_DEL follows its RTM_NEW
    else:
        body += _attribute(TCA_OPTIONS, _options(step.part, indexes))
    return pack("IHHII", 16 + len(body), message, flags, sequence, 0) + body


def dump_request(message: int, index: int, parent: int) -> bytes:
    return pack("IHHII4xiIII", 36, message, NLM_F_REQUEST | NLM_F_DUMP, 0, 0, index, 0, parent, 0)


def _header(part: Part) -> tuple[int, bytes, int, int, int]:
    """The message's type, and tc's kind, handle, parent and info."""
    match part:
        case HtbClass():
            return RTM_NEWTCLASS, b"htb\0", ROOT | part.id, ROOT | part.parent, 0
        case LeafQdisc():
            return RTM_NEWQDISC, b"tbf\0", part.id << 16, ROOT | part.id, 0
        case U32Part():
            handle = _bucket(part) | part.node if isinstance(part, U32Node) else part.table << 20
            info = part.version << 16 | htons(ETH_P_IP if part.version == 4 else ETH_P_IPV6)
            return RTM_NEWTFILTER, b"u32\0", handle, ROOT, info
        case RootQdisc():
            return RTM_NEWQDISC, b"htb\0", ROOT, TC_H_ROOT, 0
        case IngressQdisc():
            return RTM_NEWQDISC, b"ingress\0", 0xFFFF << 16, TC_H_INGRESS, 0
        case Redirect():
            return RTM_NEWTFILTER, b"u32\0", 0, INGRESS_FILTERS, MARK << 16 | htons(ETH_P_ALL)
    raise TypeError(part)


def _options(part: Part, indexes: Mapping[str, int]) -> bytes:
    match part:
        case HtbClass():
            sizes = pack("5I", _BURST_TICKS, _BURST_TICKS, part.quantum, 0, 0)
            return (
                _attribute(TCA_HTB_PARMS, _rate(part.rate) + _rate(part.ceil) + sizes)
                + _attribute(TCA_HTB_RATE64, pack("Q", part.rate))
                + _attribute(TCA_HTB_CEIL64, pack("Q", part.ceil))
            )
        case LeafQdisc():
            return (
                _attribute(TCA_TBF_PARMS, _rate(NO_LIMIT) + _rate(0) + pack("3I", part.limit, 0, 0))
                + _attribute(TCA_TBF_RATE64, pack("Q", NO_LIMIT))
                + _number(TCA_TBF_BURST, part.frame)
            )
        case Match():
            return (
                _number(TCA_U32_HASH, _bucket(part))
                + _number(TCA_U32_CLASSID, ROOT | part.class_id)
                + _selector(_TERMINAL, _keys(part))
            )
        case Jump():
            return (
                (_number(TCA_U32_HASH, _bucket(part)) if part.table else b"")
                + _number(TCA_U32_LINK, part.target << 20)
                + _selector(0, _ANYTHING, *part.hash_key())
            )
        case HashTable():
            return _number(TCA_U32_DIVISOR, 256)
        case RootQdisc():
            # Version 3, the usual r2q, and no default class: what matches nothing is sent at once.
            init = _attribute(TCA_HTB_INIT, pack("5I", 3, 10, 0, 0, 0))
            return init + _number(TCA_HTB_DIRECT_QLEN, UNMATCHED_PACKETS)
        case Redirect():
            mirred = pack("IIiiiiI", 0, 0, _STOLEN, 0, 0, _EGRESS_REDIRECT, indexes[part.ifb])
            options = _attribute(TCA_OPTIONS, _attribute(TCA_MIRRED_PARMS, mirred))
            first_action = _attribute(1, _attribute(TCA_KIND, b"mirred\0") + options)
            return _attribute(TCA_U32_ACT, first_action) + _selector(_TERMINAL, _ANYTHING)
    return b""


def _keys(match: Match) -> list[tuple[int, int, int]]:
    """The mask, the value and the offset of each 32-bit word."""
    (packed, length), start = match.prefix, address_offset(match.version, match.by_source)
    return [
        (
            0xFFFFFFFF << max(32 - (length - 8 * at), 0) & 0xFFFFFFFF,
            int.from_bytes(packed[at : at + 4]),
            start + at,
        )
        for at in range(0, (length + 7) // 8, 4)
    ]


def _selector(flags: int, keys: list[tuple[int, int, int]], mask: int = 0, at: int = 0) -> bytes:
    head = pack("BxB7xh", flags, len(keys), at) + mask.to_bytes(4)
    body = (pack(">II", mask, value) + pack("ii", offset, 0) for mask, value, offset in keys)
    return _attribute(TCA_U32_SEL, head + b"".join(body))


def _bucket(node: U32Node) -> int:
    return node.table << 20 | node.bucket << 12


def _rate(rate: int) -> bytes:
    """Naming the link layer spares the kernel a table of times."""
    return pack("xB6xI", _ETHERNET, min(rate, 0xFFFFFFFF))


def _number(kind: int, value: int) -> bytes:
    return _attribute(kind, pack("I", value))


def _attribute(kind: int, value: bytes) -> bytes:
    return pack("HH", 4 + len(value), kind) + value + bytes(-len(value) % 4)
