"""The steps for one device, from what was found on it. No I/O, so a dry run has the same ones."""

import shlex
import zlib
from collections.abc import Collection, Iterator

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
    exists: bool = True
    """A device that has gone may have left its IFB behind."""
    mtu: int = 0
    parts: list[Part] = []
    """The shaper's own, and any ingress qdisc."""
    ifb_parts: list[Part] = []
    """Empty if there is no IFB."""
    foreign_root: str | None = None
    """The kind of a root qdisc that someone else has added."""
    foreign_ingress: bool = False
    """Whether someone else has filters on ingress."""


def ifb_name(device: str) -> str:
    """A name has at most 15 characters, so the device's own may not fit in it."""
    return f"headend{zlib.crc32(device.encode(errors='surrogateescape')):08x}"


class DevicePlan:
    """A tree for each of the directions. What the shaper made for any other is removed."""

    def __init__(self, found: DeviceState, directions: Collection[str], shares: Shares) -> None:
        _check_usable(found, directions)
        self._steps: list[Step] = []
        self.trees: list[Tree] = []
        if "download" in directions:
            self.trees.append(Tree(found.name, False, found.mtu, found.parts, shares, self._steps))
        else:
            self._steps += _remove_download(found)
        if "upload" in directions:
            self._plan_upload(found, shares)
        else:
            self._steps += _remove_upload(found)

    def take_steps(self) -> list[Step]:
        """Those that the trees have planned since the last call."""
        steps = self._steps.copy()
        self._steps.clear()
        return steps

    def _plan_upload(self, found: DeviceState, shares: Shares) -> None:
        steps, ifb = self._steps, ifb_name(found.name)
        redirected = Redirect(ifb) in found.parts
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


def removal_steps(found: DeviceState) -> list[Step]:
    """Those that take away all that the shaper has made."""
    return [*_remove_download(found), *_remove_upload(found)]


def _remove_download(found: DeviceState) -> Iterator[Step]:
    if RootQdisc() in found.parts:
        yield Step("del", found.name, RootQdisc())


def _remove_upload(found: DeviceState) -> Iterator[Step]:
    ifb = ifb_name(found.name)
    if Redirect(ifb) in found.parts:
        yield Step("del", found.name, Redirect(ifb))
        if IngressQdisc() in found.parts and not found.foreign_ingress:
            yield Step("del", found.name, IngressQdisc())
    if found.ifb_parts:
        yield Step("del", ifb, Ifb())


def _check_usable(found: DeviceState, directions: Collection[str]) -> None:
    if not found.exists:
        raise InputError(f"There is no device {found.name!r}. `ip link` lists them.")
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
