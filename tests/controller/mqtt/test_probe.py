"""Loss detection, against a model of a broker's queue."""

import math
from collections import deque

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from headend.controller.mqtt.probe import Finding, LossDetector, Probe


class Queue:
    """Holds `size` messages until they are acknowledged, and sends the first `window` of them."""

    def __init__(self, size, window, drops_oldest):
        self.size, self.window, self.drops_oldest = size, window, drops_oldest
        self.held, self.sent, self.lost = deque(), 0, 0

    def put(self, item):
        if len(self.held) >= self.size and not (self.drops_oldest and self.sent < len(self.held)):
            self.lost += item == "event"
            return
        if len(self.held) >= self.size:
            self.lost += self.held[self.sent] == "event"
            del self.held[self.sent]
        self.held.append(item)

    def take(self):
        first, self.sent = self.sent, min(self.window, len(self.held))
        return list(self.held)[first : self.sent]

    def acknowledge(self):
        for _ in range(self.sent):
            self.held.popleft()
        self.sent = 0


class Reader:
    """Reads as the daemon does: a probe goes ahead of every acknowledgement."""

    def __init__(self, queue):
        self.queue, self.detector, self.losses, self.runs = queue, None, 0, 0
        self.applied = 0
        self.restart(resumed=False)

    def restart(self, resumed=True):
        cursor, self.runs = self.detector and self.detector.cursor, self.runs + 1
        self.detector = LossDetector(str(self.runs), self.runs, "store", cursor)
        if resumed:
            self.queue.put(self.detector.preconnect_probe())
        self.queue.sent = self.received = 0
        self.detector.connected(resumed, self.queue.size if self.queue.drops_oldest else math.inf)
        self.detector.applied = self.applied
        self.detector.count_resent(0)
        self.detector.start_backlog()
        self.queue.put(self.detector.next_probe(0))

    def read(self):
        for item in self.queue.take():
            if item != "event":
                self.losses += Finding.LOSS in self.detector.hear(item, True, self.received, 0.0)
            self.received += 1
            self.detector.applied = self.applied = self.applied + (item == "event")
        self.queue.put(self.detector.next_probe(self.received))
        self.queue.acknowledge()


@settings(max_examples=400)
@given(st.booleans(), st.lists(st.integers(0, 150) | st.sampled_from(["read", "read", "restart"])))
def test_every_loss_is_found_and_a_queue_with_room_raises_no_alarm(drops_oldest, steps):
    queue = Queue(100, 5, drops_oldest)
    reader, deepest, interrupted = Reader(queue), 0, False
    for step in steps:
        if isinstance(step, int):
            for _ in range(step):
                queue.put("event")
        else:
            interrupted |= step == "restart" and reader.detector.draining
            getattr(reader, step)()
        deepest = max(deepest, len(queue.held))
    for _ in range(200):
        reader.read()
    assert reader.losses or not queue.lost
    assert not reader.losses or deepest >= 85 or interrupted
    assert not reader.detector.draining


def resumed_after(cursor):
    detector = LossDetector("new", 2.0, "store", cursor)
    preconnect = detector.preconnect_probe()
    detector.connected(True, math.inf)
    detector.start_backlog()
    return detector, [preconnect, detector.next_probe(0)]


@pytest.mark.parametrize(
    ("resent", "lost"),
    [
        ([], True),
        ([Probe("old", 1.0, 6, 5, "store", 50.0)], True),
        ([Probe("older", 0.0, 9, 8, "store", 40.0)], True),
        ([Probe("old", 1.0, 7, 6, "store", 50.0)], False),
        ([Probe("old", 1.0, 12, 11, "store", 50.0)], False),
        ([Probe("old", 1.0, 9, 7, "store", 50.0)], True),
    ],
)
def test_the_last_probe_must_come_again(resent, lost):
    detector, own = resumed_after(Probe("old", 1.0, 7, 6, "store", 50.0))
    for probe in resent + own:
        detector.hear(probe, True, 0, 0.0)
    assert (bool(detector.losses), detector.draining) == (lost, False)


def test_an_earlier_runs_probe_that_is_resent_late_shows_no_second_daemon():
    detector, own = resumed_after(None)
    for probe in own:
        detector.hear(probe, False, 0, 0.0)
    old = Probe("old", 1.0, 7, 0, "store", 50.0)
    assert detector.hear(old, True, 0, 0.0) == Finding.NONE
    assert detector.hear(old, False, 0, 0.0) == Finding.OLDER_DAEMON


def test_a_cursor_that_no_later_probe_accounts_for_must_be_saved():
    detector, own = resumed_after(None)
    for probe in own:
        detector.hear(probe, False, 0, 0.0)
    assert not detector.must_save
    first, _ = detector.next_probe(0), detector.next_probe(0)
    detector.hear(first, False, 0, 0.0)
    assert detector.must_save
