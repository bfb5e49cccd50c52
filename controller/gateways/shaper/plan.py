"""The steps for one device, from what was found on it. No I/O, so a dry run has the same ones."""

import shlex
import zlib
from collections.abc import Collection

from msgspec import Struct

from headend.controller.gateways.shaper.shares import Shares
from headend.controller.gateways.shaper.steps import (
    Ifb,
    IngressQdisc,
    Part,
    Redirect,
    RootQdisc,
    Step,
)
from headend.controller.gateways.shaper.tree import Tree
from headend.errors import InputError


class DeviceState(Struct):
    """What the kernel has."""

    name: str
    mtu: int
    parts: list[Part]
    """The shaper's own, and any ingress qdisc."""
    ifb_parts: list[Part]
    """Empty if there is no IFB."""
    foreign_root: str | None = None
    """The kind of a root qdisc that someone else has added."""
    foreign_ingress: bool = False
    """Whether someone else has filters on ingress."""


def ifb_name(device: str) -> str:
    """A name has at most 15 characters, so the device's own may not fit in it."""
    return f"headend{zlib.crc32(device.encode(errors='surrogateescape')):08x}"


class DevicePlan:
    """With no directions, it removes all that the shaper has made."""

    def __init__(self, found: DeviceState, directions: Collection[str], shares: Shares) -> None:
        self._steps: list[Step] = []
        self.trees: list[Tree] = []
        name, ifb = found.name, ifb_name(found.name)
        _refuse_foreign(found, directions)
        if "download" in directions:
            self.trees.append(Tree(name, False, found.mtu, found.parts, shares, self._steps))
        elif RootQdisc() in found.parts:
            self._steps.append(Step("del", name, RootQdisc()))
        if "upload" in directions:
            self._plan_upload(found, ifb, shares)
        else:
            self._remove_upload(found, ifb)

    def take_steps(self) -> list[Step]:
        """Those that the trees have planned since the last call."""
        steps = self._steps.copy()
        self._steps.clear()
        return steps

    def _plan_upload(self, found: DeviceState, ifb: str, shares: Shares) -> None:
        steps, redirected = self._steps, Redirect(ifb) in found.parts
        if not found.ifb_parts:
            # A redirect to an IFB that has gone drops every packet, even once there is a new one.
            if redirected:
                steps.append(Step("del", found.name, Redirect(ifb)))
            steps.append(Step("add", ifb, Ifb()))
        elif Ifb() not in found.ifb_parts:
            steps.append(Step("change", ifb, Ifb()))
        self.trees.append(Tree(ifb, True, found.mtu, found.ifb_parts, shares, steps))
        if not any(isinstance(part, IngressQdisc) for part in found.parts):
            steps.append(Step("add", found.name, IngressQdisc()))
        if not (redirected and found.ifb_parts):
            steps.append(Step("add", found.name, Redirect(ifb)))

    def _remove_upload(self, found: DeviceState, ifb: str) -> None:
        if Redirect(ifb) in found.parts:
            self._steps.append(Step("del", found.name, Redirect(ifb)))
            if IngressQdisc() in found.parts and not found.foreign_ingress:
                self._steps.append(Step("del", found.name, IngressQdisc()))
        if found.ifb_parts:
            self._steps.append(Step("del", ifb, Ifb()))


def _refuse_foreign(found: DeviceState, directions: Collection[str]) -> None:
    name = shlex.quote(found.name)
    if "download" in directions and found.foreign_root:
        raise InputError(
            f"{name} has a root qdisc ({found.foreign_root}) that headend didn't make, so it is "
            f"left alone. If nothing needs it, remove it: tc qdisc del dev {name} root"
        )
    if "upload" in directions and found.foreign_ingress:
        raise InputError(
            f"{name} has ingress filters that headend didn't make, so it is left alone. Shape "
            "downloads only or, if nothing needs them, remove them: "
            f"tc filter del dev {name} ingress"
        )
