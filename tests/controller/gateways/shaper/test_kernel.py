"""Plans, applied to the real kernel and read back with `tc`."""

import random
import re
import socket
import subprocess
from ipaddress import ip_address, ip_network

import pytest

from headend.controller.core.outputs import RateCleared
from headend.controller.gateways.shaper.kernel import Kernel
from headend.controller.gateways.shaper.plan import DevicePlan, ifb_name
from headend.controller.gateways.shaper.shares import Shares
from headend.controller.gateways.shaper.steps import Match
from headend.errors import InputError
from tests.controller.gateways.shaper.router import follow, limits, listing, rate, settings, tc
from tests.deploy.parts import run
from tests.rig import EXAMPLES

BOTH, IFB = ("download", "upload"), ifb_name("lan")


@pytest.fixture
async def kernel(router):
    async with Kernel.open() as kernel:
        yield kernel


async def planned(kernel, rates, directions=BOTH):
    """The steps of a shaper that has just started."""
    shares = Shares(settings())
    return follow(DevicePlan(await kernel.read("lan"), directions, shares), shares, rates)


async def converge(kernel, rates, directions=BOTH):
    assert await kernel.apply(await planned(kernel, rates, directions)) == []
    assert await planned(kernel, rates, directions) == []


def mixed_users(count):
    """Every fourth has a prefix, and the IPv6 addresses all end alike."""
    return [
        rate(str(n), f"10.0.{n}.1 2001:db8:{n:x}::2" if n % 4 else f"2001:db8:0:{n:x}0::/60")
        for n in range(1, count + 1)
    ]


async def test_each_packet_reaches_its_own_class(kernel):
    rng = random.Random(1)
    rates = mixed_users(250) + [rate(f"r{n}", f"10.1.{n % 3}.{n // 3}") for n in range(600)]
    rates += [rate("wide", "10.1.0.0/16"), rate("narrow", "10.1.7.8/29")]
    await converge(kernel, rates, ["download"])
    run("ip", "link", "set", "lan", "arp", "off")
    for own in "10.255.0.1/8", "2001:db8:ffff::1/32":
        run("ip", "address", "add", own, "dev", "lan", *["nodad"] * (":" in own))
    parts, expected = (await kernel.read("lan")).parts, {}
    for match in (part for part in parts if isinstance(part, Match)):
        network = ip_network(str(match.prefix))
        address = ip_address("10.1.200.9") if network.prefixlen == 16 else network[-1]
        family = socket.AF_INET if network.version == 4 else socket.AF_INET6
        with socket.socket(family, socket.SOCK_DGRAM) as sender:
            for _ in range(packets := rng.randint(1, 3)):
                sender.sendto(b"", (str(address), 9))
        expected[match.class_id] = expected.get(match.class_id, 0) + packets
    pattern = r"class htb 4845:(\w+) parent.*\n Sent \d+ bytes (\d+) pkt"
    sent = {int(id, 16): int(n) for id, n in re.findall(pattern, tc("-s class show dev lan"))}
    assert sent == expected
    assert len(sent) == len(rates)


async def test_the_printed_commands_do_what_the_messages_do(kernel):
    first = mixed_users(12)
    then = [rate("1", "10.0.1.1", 5, most=10**5), rate("2", "10.0.2.1", link="y"), *first[6:]]
    states, scripts = [], []
    for rates, directions in (first, BOTH), (then, BOTH), ([], ()):
        steps = await planned(kernel, rates, directions)
        assert await kernel.apply(steps) == []
        assert await planned(kernel, rates, directions) == []  # 100 Gbps needs 64 bits
        states.append(listing() + (listing(IFB) if directions else []))
        scripts.append("\n".join(map(str, steps)))
    for script, state in zip(scripts, states, strict=True):
        done = subprocess.run(["sh", "-ec", f"PATH=$PATH:/usr/sbin\n{script}"], capture_output=True)
        assert (done.returncode, done.stderr) == (0, b"")
        assert listing() + (listing(IFB) if IFB in run("ip", "link") else []) == state


async def test_the_kernel_takes_any_history_and_ends_as_a_fresh_start_would(kernel):
    rng, present = random.Random(2), {}
    for _ in range(3):
        shares = Shares(settings())
        plan = DevicePlan(await kernel.read("lan"), BOTH, shares)
        changes = list(present.values())
        for _ in range(40):
            steps = follow(plan, shares, changes)
            assert await kernel.apply(steps) == []
            key = link, user = rng.choice("xyz"), str(rng.randrange(6))
            address = " ".join(f"10.0.{rng.randrange(14)}.1" for _ in range(rng.randrange(3)))
            changes = [rate(user, address, rng.randint(1, 9), link, weight=rng.randint(1, 3))]
            if rng.random() < 0.3:
                changes = [RateCleared(link, user)]
                present.pop(key, None)
            else:
                present[key] = changes[0]
        # The last change is missed, as in a crash.
    await converge(kernel, list(present.values()))
    expected = {
        address: (each.rate_bps / 1e6, 30, 40)
        for each in sorted(present.values(), key=lambda each: each.ts)
        for address in each.address.split()
    }
    assert limits() == limits(IFB) == expected != {}


@pytest.mark.slow
async def test_a_run_that_is_killed_after_any_step_is_completed(kernel):
    rates, bare = [rate("a", "10.0.0.1"), rate("b", "2001:db8::1")], listing()
    for done in range(len(await planned(kernel, rates))):
        await kernel.apply((await planned(kernel, rates))[:done])
        await converge(kernel, rates)
        assert limits() == {"10.0.0.1": (2, 30, 40)}
        await converge(kernel, [], ())
    assert listing() == bare


@pytest.mark.parametrize("root", ["handle 1: htb", "handle 4845: tbf rate 1mbit burst 2k limit 9k"])
async def test_a_foreign_root_is_refused_and_never_removed(kernel, root):
    tc(f"qdisc add dev lan root {root}")
    before = listing()
    with pytest.raises(InputError, match=r"lan has a root qdisc \((htb|tbf)\).*del dev lan root"):
        await planned(kernel, [])
    await converge(kernel, mixed_users(1), ["upload"])
    await converge(kernel, [], ())
    assert listing() == before


@pytest.mark.parametrize("kind", ["ingress", "clsact"])
async def test_foreign_ingress_filters_are_refused_and_never_removed(kernel, kind):
    tc(f"qdisc add dev lan {kind}")
    await converge(kernel, mixed_users(1))
    tc("filter add dev lan parent ffff:fff2 prio 1 u32 match u32 0 0 classid 1:1")
    with pytest.raises(InputError, match="lan has ingress filters"):
        await planned(kernel, [])
    await converge(kernel, [], ())
    assert "flowid 1:1" in (left := tc("filter show dev lan ingress"))
    assert "mirred" not in left


@pytest.mark.parametrize(
    "damage",
    [
        f"ip link del {IFB}",
        f"ip link set {IFB} down",
        f"tc qdisc del dev {IFB} root",
        "tc qdisc del dev lan ingress",
        "tc qdisc del dev lan root",
        "ip link set lan mtu 9000",
    ],
)
async def test_damage_is_noticed_and_repaired(kernel, damage):
    await converge(kernel, rates := mixed_users(1))
    before = await kernel.fingerprint("lan")
    assert await kernel.fingerprint("lan") == before
    run(*damage.split())
    assert await kernel.fingerprint("lan") != before
    assert await planned(kernel, rates)
    await converge(kernel, rates)
    assert limits() == limits(IFB) == {"10.0.1.1": (2, 30, 40)}
    assert f"Redirect to device {IFB}" in tc("filter show dev lan ingress")


@pytest.mark.slow
async def test_removal_needs_neither_the_device_nor_a_per_user_link(kernel, headend):
    await converge(kernel, mixed_users(1))
    run("ip", "link", "delete", "lan")
    done = headend("shape", EXAMPLES / "hfc.yaml", "--device", "lan", "--remove")
    assert done.stdout == f"# There is no device 'lan'.\nip link del dev {IFB}\n"
    assert IFB not in run("ip", "link")


async def test_a_refused_step_is_named_and_the_others_are_done(kernel):
    steps = await planned(kernel, mixed_users(1), ["download"])
    (failure,) = await kernel.apply([steps[0], *steps])
    assert failure.startswith("The kernel refused `tc qdisc add dev lan root")
    assert limits() == {"10.0.1.1": (2, 30, 40)}
