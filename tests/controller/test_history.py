"""The history of a real engine, on a wall clock that tests turn, against closed forms."""

import random

import pytest

from headend.controller.core.inputs import LinkEvents, Snapshot
from headend.controller.history import DAY, HOUR, MOST_GAPS, History, total
from headend.policies.rules import terms_of
from tests.controller.harness import (
    LARGE,
    Core,
    arrivals,
    capacity,
    departures,
    event,
    message,
    snapshot,
)

MIDNIGHT = 20_000.0 * DAY


class Watched(Core):
    """Links of 2 Mbps, in 10 to 100 channels. A step comes at least every 30 s."""

    def __init__(self, policy=LARGE, **settings):
        super().__init__(policy, **settings)
        self.history, self.offset = History(self.engine, longest_step=45), MIDNIGHT
        self.step()

    @property
    def ts(self):
        return self.now + self.offset

    def step(self, *items):
        self.engine.step(self.translator.translate(items), self.now)
        self.history.advance(self.ts, hears_feed=True)

    def wait(self, seconds, every=30):
        for _ in range(seconds // every):
            self.now += every
            self.step()

    def pin(self, channels):
        self.step(message({"pin": channels, "seconds": 10 * DAY}, kind="control"))

    def periods(self, span=DAY, link="a"):
        return self.history.periods(self.engine.links[link], span, self.ts)

    def total(self, span=DAY, link="a"):
        return total(reading for *_, reading in self.periods(span, link))


def test_the_rates_are_the_integrals_of_what_users_had():
    core = Watched()
    core.pin(50)
    core.send(snapshot(range(20)))
    core.wait(600)
    assert core.link.state.channels in range(50, 60)
    reading, rate = core.total(), 2e6 / core.link.state.channels
    assert (reading.seconds, reading.user_seconds, reading.peak_users) == (600, 12_000, 20)
    bits = reading.fixed_bits, reading.used_bits, reading.ideal_bits
    assert [each / 12_000 for each in bits] == pytest.approx([20e3, rate, 100e3], rel=0.02)
    assert core.history.efficiency(core.link) == pytest.approx(rate / 100e3, rel=0.02)


def test_the_ideal_of_a_per_user_link_stops_at_its_users_ceilings():
    core = Watched(terms_of(LARGE), sharing="per-user", classes={"basic": {"max_rate": 50e3}})
    core.send([event("arrival", user, **{"class": "basic"}) for user in range(3)])
    core.wait(600)
    reading = core.total()
    assert (reading.fixed_bits, reading.ideal_bits) == pytest.approx((1800 * 20e3, 1800 * 50e3))
    assert core.history.efficiency(core.link) > 0.99


@pytest.mark.parametrize(
    "events",
    [
        [snapshot(range(100)), snapshot(range(20))],
        arrivals(range(100)) + departures(range(20, 100)),
    ],
)
def test_a_peak_within_one_step_shows_for_a_day_in_its_own_period(events):
    core = Watched()
    core.send(snapshot(range(20)))
    core.wait(90)
    core.send(events)
    moment = core.ts
    for wait in 0, 600, HOUR, 22 * HOUR:
        core.wait(wait)
        core.step() if wait else core.wait(1, 1)
        ((start, end),) = [each[:2] for each in core.periods() if each[2].peak_users == 100]
        assert start <= moment <= end
    core.wait(2 * HOUR)
    assert core.total().peak_users == 20


def test_nothing_is_lost_or_counted_twice_as_periods_merge_and_their_number_is_bounded():
    core, chance = Watched(warmup=1000), random.Random(0)
    for user in range(2500):
        core.send(arrivals([user] * 2), departures([user - chance.randrange(130)]))
        core.wait(30)
    reading, counts = core.total(), core.link.statistics
    assert (reading.updates, reading.retunes) == (counts.updates, counts.retunes)
    assert (reading.denied, reading.seconds) == (counts.denied, core.now)
    assert counts.denied and reading.warmup_seconds == pytest.approx(1000, abs=30)
    assert reading.used_bits == pytest.approx(2e6 * counts.usage(core.now)[0], rel=1e-5)
    core.wait(DAY)
    assert (len(core.periods()), len(core.periods(HOUR))) == (72 + 1, 60)
    assert len(core.history._periods) < 160


def test_a_fade_takes_channels_and_its_depth_shows():
    core = Watched()
    core.pin(100)
    core.send(snapshot(range(10)), capacity(0.5e6))
    core.wait(60)
    core.send(capacity(2e6))
    core.wait(60)
    reading = core.total()
    assert (reading.channel_seconds, reading.carried_channel_seconds) == (12_000, 7_500)
    assert (reading.lowest_capacity_bps, reading.capacity_bits / 120) == (0.5e6, 1.25e6)
    core.wait(60)
    assert core.total(20).lowest_capacity_bps == 2e6


def test_an_outage_is_a_gap_and_no_period_reaches_into_it():
    core = Watched()
    core.send(snapshot(range(20)))
    core.wait(630)
    core.history.interrupt("no broker")
    began, core.offset = core.ts, core.offset + 2 * HOUR
    assert (core.history.following, core.periods()[-1][1]) == (False, began)
    assert core.periods(HOUR) == []
    core.send(snapshot(range(80)))
    core.wait(60)
    (gap,) = core.history.gaps
    assert (gap.start, gap.end, gap.cause) == (began, began + 2 * HOUR, "no broker")
    before, after = core.periods()
    assert (before[1], after[0]) == (gap.start, gap.end)
    assert (before[2].user_seconds / 630, after[2].user_seconds / 60) == (20, 80)


def test_gaps_stay_few_and_still_cover_every_outage():
    core, moments = Watched(), []
    for _ in range(2 * MOST_GAPS):
        core.wait(1, 1)
        core.history.interrupt("no broker")
        moments.append(core.ts + 1)
        core.offset += 2
    core.step()
    gaps = core.history.gaps
    assert len(gaps) == MOST_GAPS
    assert all(any(gap.start < ts < gap.end for gap in gaps) for ts in moments)


def test_a_clock_set_back_keeps_the_history_and_one_set_forward_invents_none():
    core = Watched()
    core.send(snapshot(range(20)))
    core.wait(600)
    core.offset -= 2 * DAY
    core.step()
    assert (core.total().seconds, core.periods()[0][0]) == (600, core.ts - 600)
    core.offset += HOUR
    core.step()
    assert "set forward" in core.history.gaps[0].cause
    assert core.periods()[-1][1] == core.ts - HOUR


def test_a_link_has_no_history_from_before_it_came_nor_that_of_one_that_went():
    core = Watched()
    for users, name in enumerate(["x", "y", "ay"], 1):
        core.step(message(snapshot(range(users)), name))
        core.wait(2 * HOUR + 30)
    core.reload(LARGE, name="*y")
    core.wait(30)
    for users, name in (2, "y"), (3, "ay"):
        reading = core.total(link=name)
        assert reading.user_seconds / reading.seconds == users
        assert core.periods(link=name)[0][0] == MIDNIGHT + (users - 1) * (2 * HOUR + 30)
    assert core.history._rows.keys() == {"y", "ay"}


def test_many_links_are_swept_a_few_at_a_step_and_read_right_meanwhile():
    core = Watched()
    core.step(*(LinkEvents(str(link), [Snapshot(["1", "2"])]) for link in range(1200)))
    core.wait(30)
    for _ in range(2):
        assert core.history.sweeping
        assert {core.total(link=name).user_seconds for name in core.engine.links} == {60}
        core.step()
    assert not core.history.sweeping
