"""What the status page's history adds at 10,000 links: to an event's cost, and to memory.

python -m benchmarks.history

The engine takes batches of messages with its tallies on and off in turn, so that a busy machine
slows both alike. The difference, with the sweeps, is set against the whole daemon's CPU.
"""

import gc
import json
import statistics
import sys
import time
from unittest.mock import patch

import msgspec
import psutil

from benchmarks.daemon import EVENTS_A_LINK, feed, running, traffic
from headend.controller.config.profiles import Profiles
from headend.controller.core.engine import Engine
from headend.controller.core.statistics import Statistics
from headend.controller.history import DAY, HOUR, History
from headend.controller.mqtt.payloads import Message
from headend.controller.mqtt.translator import Translator
from tests.rig import example_link

LINKS, BATCH, SWEEP = 10_000, 1000, 60


def measure_without_tally(self, state, fixed, used, usable, now):
    elapsed, self.measured_at = now - self.measured_at, now
    self.used += self.used_share * elapsed
    self.usable += self.usable_share * elapsed
    self.used_share, self.usable_share = used, usable


def stepper():
    profiles = Profiles.load({"links": {"*": example_link("hfc")}})
    engine, translator = Engine(profiles), Translator(profiles, print)

    def step(batch, seconds):
        """Returns the CPU seconds that it took."""
        messages = [
            Message(f"headend/links/{link}/events", json.dumps(payload).encode())
            for link, payload in batch
        ]
        began = time.process_time()
        output = engine.step(translator.translate(messages), engine.metadata.clock + seconds)
        translator.conclude(output)
        return time.process_time() - began

    return engine, step


def tally_cost(step, stream, size):
    """The median CPU seconds that the tallies add to an event."""
    count = BATCH // size
    batches = [stream[first : first + count] for first in range(0, len(stream), count)]
    seconds, added = BATCH / LINKS / EVENTS_A_LINK, []
    for one, other in zip(batches[::2], batches[1::2], strict=True):
        with patch.object(Statistics, "measure", measure_without_tally):
            without = step(one, seconds)
        added.append((step(other, seconds) - without) / BATCH)
    return statistics.median(added)


def daemon_cost(first, stream, size):
    with running("headend") as (broker, daemon):
        feed(broker, daemon, first + stream[: len(stream) // 2])
        return feed(broker, daemon, stream[len(stream) // 2 :])[1] / (len(stream) // 2 * size)


def a_day_of_sweeps(engine):
    """The CPU seconds of a sweep, and the most bytes that the history has taken."""
    history, process = History(engine, longest_step=2 * SWEEP), psutil.Process()
    before, most, began = process.memory_info().rss, 0, time.process_time()
    sweeps = (DAY + HOUR) // SWEEP
    for number in range(sweeps):
        engine.metadata.clock += SWEEP
        history.advance(ts := 1e9 + SWEEP * number, hears_feed=True)
        while history.sweeping:
            history.advance(ts, hears_feed=True)
        most = max(most, process.memory_info().rss - before)
    cost, link = (time.process_time() - began) / sweeps, engine.links["0"]
    history.efficiency(link)
    assert len(history.periods(link, DAY, ts)) >= 72
    parts = link.statistics.tally, *msgspec.structs.astuple(link.statistics.tally)
    tallies = LINKS * sum(map(sys.getsizeof, parts))
    return cost, max(most, process.memory_info().rss - before) + tallies


def main():
    gc.disable()  # the daemon all but does so
    (engine, step), (first, _) = stepper(), traffic(LINKS, 0, 1)
    for start in range(0, LINKS, 100):  # in small batches, whose memory is not worth reusing
        step(first[start : start + 100], 0)
    sweep, memory = a_day_of_sweeps(engine)
    print(f"a day of {LINKS:,} links: {memory / 1e6:.0f} MB; {sweep * 1e3:.0f} ms of CPU a minute")
    for size, messages in (1, 300_000), (100, 10_000):
        (_, step), (first, stream) = stepper(), traffic(LINKS, messages, size)
        step(first, 0)
        added = tally_cost(step, stream, size) + sweep / (SWEEP * LINKS * EVENTS_A_LINK)
        whole = daemon_cost(first, stream, size)
        print(
            f"{size} a message: adds {added * 1e6:.2f} us to the daemon's "
            f"{(whole - added) * 1e6:.1f} us of CPU an event, or {added / (whole - added):.1%}"
        )


if __name__ == "__main__":
    main()
