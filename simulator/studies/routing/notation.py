"""Loads, sweeps, schedules and failures, from the text that users write."""

import math
import re

from headend.errors import InputError
from headend.simulator.studies.routing.network import Network
from headend.simulator.studies.routing.scenario import Failure, LoadStep

MAX_STEPS = 100
"""The most loads in a sweep or a schedule."""


def parse_load(text: str, bound: float, parameter: str = "load") -> float:
    """Packets a tick, from `3` or from a share of the bound, `80%`."""
    text = text.strip()
    try:
        load = float(text.removesuffix("%")) * (bound / 100 if text.endswith("%") else 1)
    except ValueError:
        load = math.nan
    if not 0 < load <= 100 * bound:
        raise InputError(
            f"`{parameter}={text!r}`: give packets a tick, like 2.5 (with a point), or a share "
            "of the bound, like 80%. It must be above 0 and at most 100 times the bound, "
            f"{bound:.3g}."
            + (" For several, use `sweep=` or `schedule=`." if re.search("[,:]", text) else "")
        )
    return float(f"{load:.3g}") if text.endswith("%") else load


def parse_sweep(text: str, bound: float) -> list[float]:
    """From `1,2,3`, from `LOW:HIGH:STEP`, or from `LOW:HIGH`, which takes ten loads."""
    if ":" not in text:
        return sorted({parse_load(word, bound, "sweep") for word in _words(text, "sweep")})
    low, high, *given = [parse_load(word, bound, "sweep") for word in text.split(":")]
    step = given[0] if given else (high - low) / 9
    if len(given) > 1 or not 0 < high - low < MAX_STEPS * step:
        raise InputError(
            f"`sweep={text!r}`: write it like 0.5:3.5:0.5, from low to high, "
            f"for at most {MAX_STEPS} loads."
        )
    steps = int((high - low) / step + 1e-9)
    return [float(f"{low + index * step:.6g}") for index in range(steps + 1)]


def parse_schedule(text: str, bound: float, ticks: int) -> tuple[LoadStep, ...]:
    """From `1,3,1`, which shares the run equally, or from `1,3@10000,1@25000`."""
    words = _words(text, "schedule")
    steps = []
    for index, word in enumerate(words):
        load, _, start = word.partition("@")
        if "@" not in text:
            start = str(index * ticks // len(words))
        steps.append(LoadStep(_tick(start or "0"), parse_load(load, bound, "schedule")))
    starts = [step.start for step in steps]
    if starts[0] != 0 or starts != sorted(set(starts)) or starts[-1] >= ticks:
        raise InputError(
            f"`schedule={text!r}`: write it like 1,3,1 or 1,3@10000,1@25000, with ticks that "
            f"rise from 0 and stay below `ticks=` ({ticks})."
        )
    return tuple(steps)


def parse_failure(text: str, network: Network, ticks: int) -> Failure:
    """From `20-21@10000:30000`. Without the second tick, the link never returns."""
    link, _, span = text.rpartition("@")
    first, _, last = span.partition(":")
    start, end = _tick(first), _tick(last) if last else ticks
    if not link or not 0 <= start < min(end, ticks):
        raise InputError(
            f"`fail={text!r}`: write it like 20-21@10000 or 20-21@10000:30000. "
            f"The link must fail before it returns, and before `ticks=` ({ticks})."
        )
    # Names may hold hyphens and commas too, so try every place to cut.
    cuts = [(link[: cut.start()], link[cut.end() :]) for cut in re.finditer("[-,]", link)]
    arcs = {network.arc(one.strip(), other.strip()) for one, other in cuts} - {-1}
    if len(arcs) != 1:
        example = f"{network.names[network.origin[0]]},{network.names[network.target[0]]}"
        raise InputError(
            f"`fail={text!r}`: {'several links match' if arcs else 'there is no link'} {link!r}. "
            f"Name the nodes at its ends, like {example!r}."
        )
    return Failure(arcs.pop(), start, end)


def _words(text: str, parameter: str) -> list[str]:
    words = text.split(",")
    if len(words) > MAX_STEPS:
        raise InputError(f"`{parameter}=`: give at most {MAX_STEPS} loads.")
    return words


def _tick(text: str) -> int:
    """-1 if it is none, which no caller accepts."""
    return int(text) if re.fullmatch(r"\s*[0-9]{1,12}\s*", text) else -1
