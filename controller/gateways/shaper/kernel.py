"""Reads devices, and applies steps to them, through netlink."""

import asyncio
import errno
import socket
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from itertools import groupby
from struct import pack, unpack_from
from typing import Any

from pyroute2 import AsyncIPRoute, NetlinkError
from pyroute2.netlink import (
    NETLINK_EXT_ACK,
    NLM_F_ACK,
    NLM_F_REQUEST,
    NLMSG_DONE,
    NLMSG_ERROR,
    NLMSG_NOOP,
    SOL_NETLINK,
)
from pyroute2.netlink.marshal import Marshal
from pyroute2.netlink.rtnl import (
    RTM_GETQDISC,
    RTM_GETTCLASS,
    RTM_GETTFILTER,
    TC_H_INGRESS,
    TC_H_ROOT,
)

from headend.controller.gateways.shaper.decoding import (
    TcMessage,
    decode,
    is_own_root,
    read_class,
    read_filter,
    read_leaf,
    split_messages,
)
from headend.controller.gateways.shaper.encoding import INGRESS_FILTERS, ROOT, dump_request, encode
from headend.controller.gateways.shaper.plan import DeviceState, ifb_name
from headend.controller.gateways.shaper.steps import (
    MARK,
    Ifb,
    IngressQdisc,
    Part,
    Redirect,
    RootQdisc,
    Step,
)

_DATAGRAM = 1 << 16
_BATCH = 64
"""Steps sent at once. The socket must have room for an error from each."""
_END = pack("IHHII", 16, NLMSG_NOOP, NLM_F_REQUEST | NLM_F_ACK, _BATCH, 0)
"""Only a failure is answered, so the answer to this facts the end."""


class Kernel:
    """pyroute2 handles the devices themselves. All of traffic control goes over a plain socket."""

    def __init__(self, route: AsyncIPRoute, tc: socket.socket) -> None:
        self._route, self._socket, self._marshal = route, tc, Marshal()
        self._indexes: dict[str, int] = {}

    @staticmethod
    @asynccontextmanager
    async def open() -> AsyncIterator["Kernel"]:
        with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, socket.NETLINK_ROUTE) as tc:
            tc.setsockopt(SOL_NETLINK, NETLINK_EXT_ACK, 1)
            async with AsyncIPRoute(ext_ack=True) as route:
                yield Kernel(route, tc)

    async def fingerprint(self, device: str) -> list[object]:
        """Quick to take. It changes when a device or a root goes, or an MTU or a redirect."""
        link, ifb = await self._link(device), await self._link(ifb_name(device))
        facts: list[object] = [ifb and (ifb["index"], ifb["state"], ifb.get("qdisc"))]
        if link:
            facts += link["index"], link.get("mtu"), link.get("qdisc") == "htb"
            facts.append(await self._ingress_priorities(link["index"]))
        return facts

    async def read(self, device: str) -> DeviceState:
        found, name = DeviceState(device, exists=False), ifb_name(device)
        qdiscs = [qdisc async for qdisc in self._dump(RTM_GETQDISC)]
        if (ifb := await self._link(name)) and ifb.get(("linkinfo", "kind")) == "ifb":
            self._indexes[name] = ifb["index"]
            found.ifb_parts = [Ifb(ifb["state"] == "up"), *await self._tree(ifb["index"], qdiscs)]
        if not (link := await self._link(device)):
            return found
        index = self._indexes[device] = link["index"]
        found.exists, found.mtu = True, link.get("mtu")
        found.parts = await self._tree(index, qdiscs)
        for qdisc in (qdisc for qdisc in qdiscs if qdisc.device == index):
            if qdisc.parent == TC_H_INGRESS:
                found.parts.append(IngressQdisc(qdisc.kind))
            # The kernel's own default has no handle.
            elif qdisc.parent == TC_H_ROOT and qdisc.handle and not is_own_root(qdisc):
                found.foreign_root = qdisc.kind
        priorities = await self._ingress_priorities(index)
        if MARK in priorities:
            found.parts.append(Redirect(name))
        found.foreign_ingress = bool(priorities - {MARK})
        return found

    async def apply(self, steps: Sequence[Step]) -> list[str]:
        """Try each in order. Returns what went wrong with those that failed."""
        failures: list[str] = []
        for is_ifb, group in groupby(steps, lambda step: isinstance(step.part, Ifb)):
            run = list(group)
            if is_ifb:
                try:
                    for step in run:
                        await self._apply_to_ifb(step)
                except NetlinkError as error:
                    return [*failures, _explain(step, error)]  # the rest would have no device
                continue
            for start in range(0, len(run), _BATCH):
                if start:
                    await asyncio.sleep(0)
                failures += self._send(run[start : start + _BATCH])
        return failures

    def _send(self, steps: list[Step]) -> list[str]:
        """The kernel has done the work, and queued its answers, by the time that `send` returns."""
        messages = (encode(step, self._indexes, number) for number, step in enumerate(steps))
        self._socket.send(b"".join(messages) + _END)
        failures: list[str] = []
        while True:
            for answer in self._marshal.parse(self._socket.recv(_DATAGRAM)):
                header = answer["header"]
                if header["sequence_number"] == _BATCH:
                    return failures
                failures.append(_explain(steps[header["sequence_number"]], header["error"]))

    async def _apply_to_ifb(self, step: Step) -> None:
        if step.verb == "add":
            await self._route.link("add", ifname=step.device, kind="ifb", state="up")
            self._indexes[step.device] = (await self._link(step.device))["index"]
        elif step.verb == "change":
            await self._route.link("set", index=self._indexes[step.device], state="up")
        else:
            await self._route.link("del", index=self._indexes.pop(step.device))

    async def _link(self, name: str) -> Any:
        try:
            return (await self._route.link("get", ifname=name))[0]
        except NetlinkError as error:
            if error.code == errno.ENODEV:
                return None
            raise

    async def _ingress_priorities(self, index: int) -> set[int]:
        return {each.priority async for each in self._dump(RTM_GETTFILTER, index, INGRESS_FILTERS)}

    async def _tree(self, index: int, qdiscs: list[TcMessage]) -> list[Part]:
        own = [qdisc for qdisc in qdiscs if qdisc.device == index]
        if not any(map(is_own_root, own)):
            return []
        parts: list[Part | None] = [RootQdisc(), *map(read_leaf, own)]
        parts += [read_class(each) async for each in self._dump(RTM_GETTCLASS, index, ROOT)]
        parts += [read_filter(each) async for each in self._dump(RTM_GETTFILTER, index, ROOT)]
        return [part for part in parts if part]

    async def _dump(self, what: int, index: int = 0, parent: int = 0) -> AsyncIterator[TcMessage]:
        """Read it to the end, since the socket can do nothing else until then."""
        self._socket.send(dump_request(what, index, parent))
        while True:
            for message_type, body in split_messages(self._socket.recv(_DATAGRAM)):
                if message_type in (NLMSG_DONE, NLMSG_ERROR):
                    if code := unpack_from("i", body)[0]:
                        raise NetlinkError(-code)
                    return
                yield decode(body)
            await asyncio.sleep(0)


def _explain(step: Step, error: NetlinkError) -> str:
    cure = " Run it as root, or with CAP_NET_ADMIN." if error.code == errno.EPERM else ""
    return f"The kernel refused `{step}`: {error.args[1]}.{cure}"
