"""The chaos run's kinds of link: the entries that reloads move each among, and its feeds."""

import dataclasses
from itertools import cycle
from typing import NamedTuple

from msgspec.structs import replace

from headend.policies import policy_file
from tests.rig import EXAMPLES, example_link
from tests.simulator.live.feed import Feed, FeedOptions

SPEED = 72
"""A mean stay takes 2.5 s. The large link earns ten tokens a second, and the small one, one."""
HOLDING = 180 / SPEED


class LinkKind(NamedTuple):
    entries: list[dict]
    """The run starts with the first."""
    loads: tuple[float, ...]
    """Peak loads, which links take in turn. Some fill the link."""
    options: list[FeedOptions]
    """Taken in turn too."""


def link_kinds(folder):
    large, small = example_link("hfc"), example_link(expire_after=None)
    # The warm-up never runs out, so only evidence may bring these down from k_max.
    timers = {"expire_after": "15 min", "warmup": "100 days"}
    plain, lossy = FeedOptions(HOLDING), FeedOptions(HOLDING, lossy=True)
    fading, jittering = (FeedOptions(HOLDING, capacity=how) for how in ("fades", "jitter"))
    cell = small | {"policy": None, "min_rate": "100 kbps", "updates_per_hour": 200}
    resized = [
        cell,
        cell | {"capacity": "1.3 Mbps"},
        cell | {"capacity": "3 Mbps"},
        cell | {"min_rate": "160 kbps"},
        cell | {"min_rate": "70 kbps"},
        cell | {"updates_per_hour": 40, "bucket": 3},
        cell | {"updates_per_hour": 600, "bucket": 20},
        small,
    ]
    hall = cell | {"presence": True}
    beating = [FeedOptions(HOLDING, snapshots=False, lossy=each) for each in (False, True)]
    # Short stays, so that a warm-up with no evidence can end between two faults.
    silent = FeedOptions(HOLDING / 8, snapshots=False, heartbeats=False)
    own = cell | {"sharing": "per-user"}
    classes = {"gold": {"weight": 5}, "basic": {"max_rate": "150 kbps"}}
    plans = [
        own | {"classes": classes},
        own | {"classes": {"gold": {"max_rate": "200 kbps"}, "basic": {"weight": 2}}},
        own | {"classes": classes, "capacity": "1.3 Mbps"},
        own | {"classes": classes, "min_rate": "130 kbps"},
        own | {"min_rate": "70 kbps", "capacity": "3 Mbps"},
        own | {"updates_per_hour": 40, "bucket": 3},
    ]
    stepped = [
        own | {"min_rate": None, "max_rate": None, "classes": classes, "steps": steps}
        for steps in ([1e5, 1.5e5, 2.5e5, 5e5], [1e5, 2e5, 4e5], [7e4, 1.4e5, 2.8e5])
    ]
    tight = own | {"updates_per_hour": 10, "bucket": 2}
    classed = [
        dataclasses.replace(options, classes=("gold", "basic", "unknown", None))
        for options in (fading, plain, jittering, lossy, beating[1])
    ]
    return {
        "plans": LinkKind(plans, (14, 24, 7), classed),
        "stepped": LinkKind(stepped, (12, 22), classed[1:] + classed[:1]),
        "tight": LinkKind([tight], (12, 18), [FeedOptions(4 * HOLDING, capacity="jitter"), fading]),
        "switching": LinkKind([own, cell, stepped[0], small], (12, 20, 6), classed),
        "lobby": LinkKind(
            [own | {"presence": True}, own, hall], (9, 20), [FeedOptions(HOLDING, devices=0.6)]
        ),
        "node": LinkKind(
            [large | timers, large, large | {"policy": None}], (84, 125), [plain, fading, lossy]
        ),
        "sector": LinkKind([small | timers], (14, 4.4, 8), [lossy, plain, jittering, plain]),
        "starved": LinkKind([_starved(folder / "starved.npz")], (30,), [plain, fading]),
        "resized": LinkKind(resized, (22, 9), [plain, fading, jittering]),
        "hall": LinkKind([hall, cell, hall], (20, 9), [FeedOptions(HOLDING, devices=0.6)]),
        "beating": LinkKind([cell, small], (20, 6, 12), beating),
        "silent": LinkKind([cell], (16, 6), [silent]),
    }


def feeds(kinds, each, seed):
    """So many links of each kind."""
    made = {}
    for name, kind in kinds.items():
        for n, load, options in zip(range(each), cycle(kind.loads), cycle(kind.options)):
            made[f"{name}-{n}"] = Feed(load, options, 1000 * seed + len(made))
    return made


def _starved(path, budget=5):
    """A link whose tables expect a hundred times its budget, and so spend any excess token."""
    policy = policy_file.load(EXAMPLES / "hfc.npz")
    terms = replace(policy.header.terms, updates_per_hour=budget)
    policy_file.save(policy.amended(terms=terms), path)
    return example_link("hfc", updates_per_hour=budget, policy=str(path))
