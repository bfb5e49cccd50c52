"""Damaged and outlandish packets, through the core and the engine.

python -m tests.controller.gateways.radius.fuzz SEED PACKETS
"""

import random
import sys
from collections import Counter

from headend.controller.topics import PROBE_LINK, is_level
from tests.controller.gateways.radius.memory import NAS, OTHER_NAS, Hotspot
from tests.controller.gateways.radius.packets import (
    CODES,
    SECRET,
    answer,
    decode,
    encode,
    is_answer,
    signed,
)

ODD = [b"", b"\0", b"#", b"a/+", b"_probe", b"\xff\xfe", b"\xef\xbf\xbf", b"%41&ip=@", b"0x41"]
ODD += [b"x" * 253, b"\xff" * 253, b"\xff" * 4, b"aabbccddeeff:\n", b"sector-#", bytes(16)]


def body(draw):
    usual = {
        "status": draw.choices([1, 2, 3, 7, 8], [40, 30, 30, 1, 1])[0],
        "calling": f"u{draw.randrange(30)}",
        "called": draw.choice(["sector-1", "sector-2", "AA-BB-CC-00-11-22:cell-1"]),
        "session": str(draw.randrange(3)),
        "delay": draw.choice([0, 0, 3, 900]),
        "age": draw.randrange(100),
    }
    for key in draw.sample(sorted(CODES.keys() - {"signature"}), draw.randrange(4)):
        usual[key] = draw.choice(
            [*ODD, None, draw.randbytes(4), draw.randbytes(draw.randrange(40))]
        )
    vendor = draw.choice([14988, 14122]).to_bytes(4) + bytes([draw.randrange(9), 3, 65])
    return encode(**usual) + encode(vendor=damaged(draw, vendor))


def damaged(draw, data):
    data = bytearray(data)
    for _ in range(draw.randrange(1, 4)):
        at = draw.randrange(len(data) + 1)
        data[at : at + draw.choice([0, 1, 1, 1, 999])] = draw.randbytes(draw.choice([0, 1, 1, 3]))
    return bytes(data)


def fuzz(seed, packets):
    """Most damage is done before signing, so that it gets past the authenticator."""
    draw, counts = random.Random(seed), Counter()
    hotspot = Hotspot(link_from=["Called-Station-Id", "WISPr-Location-ID", "NAS-IP-Address"])
    for _ in range(packets):
        hotspot.now += draw.expovariate(5)
        if draw.random() < 0.01:
            hotspot.daemon_runs = draw.random() < 0.8
        if draw.random() < 0.002:
            counts += tally(hotspot.core)
            hotspot.restart()
        kind, data = draw.randrange(4), body(draw)
        data = signed(damaged(draw, data) if kind == 0 else data, identifier=draw.randrange(256))
        data = damaged(draw, data) if kind == 1 else data
        reply = hotspot.hear(data, draw.choice([NAS, OTHER_NAS]))
        if reply is not None:
            own = data[: int.from_bytes(data[2:4])]
            assert own == signed(own[20:], identifier=own[1]) and is_answer(reply, own)
        for link, _ in hotspot.kinds():
            assert is_level(link) and link != PROBE_LINK
            counts["events"] += 1
        for coa, (host, _) in hotspot.take():
            assert host in (NAS, OTHER_NAS) and coa == signed(coa[20:], 43, coa[1])
            assert int.from_bytes(decode(coa)["wispr_down"]) >= 1e6
            reply = answer(coa, draw.choice([None, None, None, 0, 503]))
            odd = signed(
                damaged(draw, reply[20:]), draw.randrange(43, 47), coa[1], SECRET, coa[4:20]
            )
            hotspot.core.hear_coa_answer(
                draw.choice([reply, reply, odd, damaged(draw, reply)]), host
            )
        assert SECRET.decode() not in str(hotspot.warnings)
        hotspot.warnings.clear()
    hotspot.daemon_runs = True
    hotspot.settle()  # nothing is stuck
    return counts + tally(hotspot.core)


def tally(core):
    return core.dropped + core.ignored + core.coa.results


if __name__ == "__main__":
    print(dict(fuzz(*map(int, sys.argv[1:]))))
