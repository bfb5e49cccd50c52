import csv
import json
import math
from collections import defaultdict
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from scipy.optimize import brentq

import headend
from headend.controller.config.profiles import Profiles
from headend.controller.config.settings import read
from headend.controller.core.engine import Engine
from headend.controller.core.inputs import Arrival, CapacityReport, Departure, Heartbeat, LinkEvents
from headend.controller.core.outputs import RateUpdate
from headend.policies.per_user import table
from headend.policies.per_user.terms import MAX_CLASSES, MAX_STEPS
from headend.policies.terms import MAX_CHANNELS
from headend.simulator import traffic
from headend.simulator.per_user import rivals, training
from headend.simulator.per_user.score import LinkTraffic, score

M = 1e6
CLASSES = {"gold": {"weight": 5}, "basic": {"weight": 2, "max_rate": 4 * M}}
EQUAL = {"capacity": 20 * M, "min_rate": M, "max_rate": 8 * M, "updates_per_hour": 30}
PLAIN = EQUAL | {"sharing": "per-user", "classes": CLASSES}
STEPS = PLAIN | {"steps": [M, 2 * M, 4 * M, 8 * M], "bucket": 3}
DAY = headend.Load(2, 12, holding=180, hours=24)
simulate, plan = headend.simulate, headend.plan


def config(link):
    return {"links": {"a": link}}


@pytest.fixture
def files(tmp_path, monkeypatch):
    """A log out of order, with ties and a row to set aside, and a capacity that falls to zero."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(traffic, "CHUNK", 100)
    random = np.random.default_rng(1)
    start = random.integers(0, 9000, 500).astype(float)
    end = start + 1 + random.exponential(200, 500).round()
    end[7] = start[7]
    stays = list(zip(start, end, random.choice(["gold", "basic", "", "new"], 500), strict=True))
    fades = {float(t): float(random.choice([0, 7654321, 15e6, 20e6])) for t in range(90, 9999, 431)}
    for name, rows in (
        ("log.csv", [("start", "end", "plan"), *((a, b, c.title()) for a, b, c in stays)]),
        ("capacity.csv", [("seconds", "bps"), *fades.items()]),
    ):
        with (tmp_path / name).open("w") as file:
            csv.writer(file).writerows(rows)
    return stays, fades


def decided(link):
    log = headend.read_log("log.csv", class_column="plan")
    result = simulate(config(link), log, capacity="capacity.csv", decisions="out.csv", plot="a.png")
    return result, np.loadtxt("out.csv", delimiter=",", skiprows=1).tolist()


@pytest.mark.parametrize("link", [PLAIN, STEPS])
def test_the_simulator_gives_the_rates_that_the_daemons_engine_does(files, link):
    """The engine also hears heartbeats, which must change nothing."""
    stays, fades = files
    stays = sorted((a, row, b, kind) for row, (a, b, kind) in enumerate(stays, 1) if b > a)
    events = defaultdict(list, {now: [CapacityReport(bps)] for now, bps in fades.items()})
    for _, row, end, _ in stays:
        events[end].append(Departure(row))
    for start, row, _, kind in stays:
        events[start].append(Arrival(row, user_class=kind.title()))
    simulated = decided(link)[1]
    for start, row, _ in simulated[::7]:
        if start + 0.5 < next(end for _, each, end, _ in stays if each == row):
            events[start + 0.5].append(Heartbeat(int(row)))
    engine = Engine(Profiles.load(config(link | {"warmup": 0, "expire_after": "1d"})))
    times, wake, rows = sorted(events, reverse=True), math.inf, []
    while times:
        now = wake if wake < times[-1] else times.pop()
        output = engine.step([LinkEvents("a", events[now])] if now in events else [], now)
        wake = output.wake_at
        rows += [(now, int(r.user), r.rate_bps) for r in output.rates if isinstance(r, RateUpdate)]
    assert len(rows) > 700
    assert engine.links["a"].statistics.denied > 20
    np.testing.assert_allclose(simulated, rows, rtol=1e-6)


def shares(classes, capacity):
    weight = np.array([CLASSES.get(name, {}).get("weight", 1) for name in classes])
    most = np.array([CLASSES.get(name, {}).get("max_rate", 8 * M) for name in classes])
    total = np.clip(capacity, len(classes) * M, most.sum())
    level = brentq(lambda level: np.clip(weight * level, M, most).sum() - total, 0, 1e8)
    return weight, np.clip(weight * level, M, most)


@pytest.mark.parametrize("link", [PLAIN, STEPS])
def test_the_decisions_file_keeps_the_promises_and_accounts_for_the_score(files, link):
    stays, fades = files
    result, rows = decided(link)
    by_time, last = defaultdict(list), max(stay[0] for stay in stays)
    for time, user, rate in rows:
        by_time[time].append((int(user) - 1, rate))
    times = sorted({*by_time, *fades, *(time for stay in stays for time in stay[:2])})
    bucket, capacity, sums, retunes = link.get("bucket", 10), 20 * M, np.zeros(4), 0
    rates, tokens, pool = {}, {}, 20 + bucket
    for now, then in pairwise(times):
        capacity = fades.get(now, capacity)
        rates = {user: rate for user, rate in rates.items() if stays[user][1] > now}
        for user, rate in by_time[now]:
            if user in rates:
                tokens[user], pool, retunes = tokens[user] - 1, pool - 1, retunes + (now <= last)
            else:
                assert stays[user][0] == now
                tokens[user] = bucket
            assert min(tokens[user], pool) >= 0
            assert M <= rate <= CLASSES.get(stays[user][2], {}).get("max_rate", 8 * M)
            assert rate in link.get("steps", [rate])
            rose, rates[user] = rate > rates.get(user, 0), rate
            assert not rose or sum(rates.values()) <= capacity
        assert sum(rates.values()) <= max(capacity, len(rates) * M)
        if any(a == now < b and user not in rates for user, (a, b, _) in enumerate(stays)):
            assert (len(rates) + 1) * M > capacity
        gained = (then - now) * 30 / 3600
        tokens = {user: min(tokens[user] + gained, bucket) for user in rates}
        pool = min(pool + gained * len(rates), 20 + bucket)
        if rates and now < last:
            weight, fair = shares([stays[user][2] for user in rates], capacity)
            ratio = np.array(list(rates.values())) / fair
            parts = weight @ np.log(ratio), weight.sum(), (ratio < 0.5 - 1e-9).sum(), len(rates)
            sums += (then - now) * np.array(parts)
    assert result.fair_efficiency == pytest.approx(math.exp(sums[0] / sums[1]))
    assert result.under_half_share == pytest.approx(sums[2] / sums[3])
    assert result.retunes == retunes


def test_an_equal_link_scores_as_the_equal_rival_does():
    fades = headend.Fades(1800, 200)
    equal = simulate(config(EQUAL), DAY, capacity=fades)
    rival = simulate(config(PLAIN), DAY, capacity=fades, rivals="equal").rivals["equal"]
    for name in ("fair_efficiency", "retunes_per_stay", "under_half_share", "denied_share"):
        assert getattr(equal, name) == pytest.approx(getattr(rival, name), rel=1e-4)


def test_a_schedule_worked_by_hand():
    """A basic user stops at 4 Mbps, so a change above that doesn't retune it."""
    entry = read(config(PLAIN)).entries[0]
    classes = traffic.Classes(["basic", "gold"], np.array([0, 1, 1, 1]))
    trace = traffic.Trace(np.array([0.0, 0, 20, 30]), np.full(4, 99.0), classes=classes)
    schedule = rivals.scheduled(8 * M, np.array([10.0, 20]), np.array([5 * M, 3 * M]))
    got = score(LinkTraffic(entry.terms, entry.rates, trace), schedule)
    assert got.retunes == 1 + 2
    assert got.bandwidth_bps == pytest.approx((12 + 9 + 9) * M / 7)
    assert got.under_half_share == pytest.approx(2 / 7)  # the shares are 4, 8 and 8 Mbps
    log_ratios = 5 * math.log(5 / 8) + 2 * math.log(3 / 4) + 10 * math.log(3 / 8)
    assert got.fair_efficiency == pytest.approx(math.exp(log_ratios / (7 + 7 + 12)))


def test_the_largest_link_fits_the_compiled_record():
    classes = {f"c{number}": {"weight": number + 1} for number in range(MAX_CLASSES)}
    steps = [M * (1 + number / 10) for number in range(MAX_STEPS)]
    link = {"capacity": MAX_CHANNELS * M, "steps": steps, "updates_per_hour": 30}
    link |= {"sharing": "per-user", "classes": classes}
    load = headend.Load(2 * MAX_CHANNELS, holding=180, hours=0.05)
    got = simulate(config(link), load, mix=dict.fromkeys(classes, 1))
    assert got.denied_share > 0.05
    assert 0.7 < got.fair_efficiency <= 1


@pytest.mark.parametrize("link", [PLAIN, STEPS])
def test_the_product_beats_its_rivals_within_its_budget(link):
    own = simulate(config(link), DAY, mix={"gold": 1, "basic": 1, "none": 1}, rivals="all")
    fixed, equal, hold = (own.rivals[name] for name in ("fixed", "equal", "hold"))
    assert fixed.fair_efficiency < equal.fair_efficiency < hold.fair_efficiency
    assert hold.fair_efficiency < own.fair_efficiency > 0.88
    assert (fixed.retunes, fixed.bandwidth_bps) == (0, pytest.approx(M))
    assert max(own.retunes_per_user_hour, hold.retunes_per_user_hour) < 30.5


@pytest.mark.parametrize(
    ("rates", "least"),
    [({"min_rate": M, "max_rate": 10 * M}, 0.981), ({"steps": [M, 2 * M, 4 * M, 8 * M]}, 0.954)],
)
def test_the_shipped_table_wastes_little_on_a_two_peak_day(rates, least):
    link = rates | {"capacity": 100 * M, "updates_per_hour": 50, "sharing": "per-user"}
    result = simulate(config(link), headend.Load(18, 84, holding=180, hours=48))
    assert result.fair_efficiency > least
    assert result.retunes_per_stay < 2.55


def test_a_larger_budget_never_loses_on_a_busy_link():
    link = {"capacity": 300 * M, "min_rate": M, "max_rate": 3 * M, "sharing": "per-user"}
    load = headend.Load(200, holding=150, hours=0.5)
    scores = [
        simulate(config(link | {"updates_per_hour": budget}), load).fair_efficiency
        for budget in (200, 700, 2000, 20_000)
    ]
    assert scores == sorted(scores)


def test_the_hold_rival_keeps_room_whatever_its_knobs():
    entry = read(config(STEPS)).entries[0]
    stays = replace(DAY, hours=6).traffic()
    ends, seen = next(stays.stays()).end, []
    scenario = LinkTraffic(entry.terms, entry.rates, stays, {"gold": 1, "none": 1})
    score(scenario, rivals.holding(5.0, 0.0), [lambda _, rows: seen.extend(rows.tolist())])
    rates = {}
    for now, stay, rate in seen:
        rates = {user: rate for user, rate in rates.items() if ends[user] > now}
        rose, rates[stay] = rate > rates.get(stay, 0), rate
        assert not rose or sum(rates.values()) <= 20 * M
    assert len(seen) > 1000


def test_plan_compares_both_kinds_and_finds_the_budget():
    result = plan(config(PLAIN), DAY, budgets=[10, 3000], target=0.95)
    scarce, own, ample = result.comparison
    assert (own.budget, result.suits, ample.suits) == (30, "per-user", "per-user")
    assert scarce.per_user.fair_efficiency < 0.95 < ample.per_user.fair_efficiency
    enough = config(PLAIN | {"updates_per_hour": result.least_budget})
    assert 0.95 <= simulate(enough, DAY).fair_efficiency < 0.955
    ample = config(EQUAL | {"max_rate": 10 * M, "updates_per_hour": 3000})
    assert plan(ample, DAY, budgets=[3000]).suits == "equal"


def test_the_command_prints_both_measures(headend, tmp_path):
    (tmp_path / "a.yaml").write_text(json.dumps(config(PLAIN)))
    words = "simulate", "a.yaml", "--load", "8", "--holding", "3min", "--hours", "5"
    got = json.loads(headend(*words, "--mix", "gold=1, none=3", "--json").stdout)
    assert 0.8 < got["fair_efficiency"] < 1 < got["retunes_per_stay"] < 1.6


@pytest.mark.parametrize(
    ("link", "options", "message"),
    [
        (PLAIN, {"mix": {"silver": 1}}, "no class 'silver'.*gold, basic, none"),
        (PLAIN, {"mix": {"gold": 0}}, "at least one above zero"),
        (EQUAL, {"mix": {"gold": 1}}, "has no classes"),
        (PLAIN, {"rivals": "root"}, "Choose from equal, fixed, hold"),
    ],
)
def test_errors_name_the_cure(link, options, message):
    with pytest.raises(headend.InputError, match=message):
        simulate(config(link), DAY, **options)


@pytest.mark.slow
def test_training_improves_on_its_starting_point():
    random = np.random.default_rng(5)
    trials = [training.random_trial(random, False) for _ in range(30)]
    untrained, trained, shipped = (
        np.mean([math.log(trial.waste(np.asarray(each))) for trial in trials])
        for each in (
            training.train(False, rounds=1),
            training.train(False, rounds=8),
            table.shipped_table(False),
        )
    )
    assert shipped < trained < untrained
