import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

from headend.controller.checking import check_all
from headend.controller.config.profiles import Profiles
from headend.controller.config.settings import read
from headend.errors import InputError
from tests.rig import EXAMPLES

GOOD = """\
broker:
  url: mqtt://127.0.0.1:1883
links:
  "sector-*":
    capacity: 2 Mbps
    min_rate: 200 kbps
    max_rate: 500 kbps
    updates_per_hour: 50
    bucket: 10
    policy: wireless.npz
"""


@pytest.fixture
def path(tmp_path):
    shutil.copy(EXAMPLES / "wireless.npz", tmp_path)
    return tmp_path / "headend.yaml"


def load(path, text, encoding="utf-8"):
    path.write_bytes(text.encode(encoding))
    return Profiles.load(path)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("capacity", "capacty", r"line 5: links.sector-\*.capacty: unknown key; did you mean capa"),
        ("2 Mbps", "fast", r"line 5: .*'fast' is not a rate; write it like"),
        ("200 kbps", "3 Mbps", r"line 4: .*min_rate is above max_rate"),
        ("200 kbps", "20", r"more than 5,000 channels; check the units"),
        ("bucket: 10", "bucket: 1", r"bucket is 1; make it 2 or more"),
        ("bucket: 10", "bucket: 10\n    bucket: 5", r"line 10: .*given twice"),
        ("hour: 50", "hour: 0", r"updates_per_hour must be above zero"),
        ("hour: 50", "hour: 60", r"trained for updates_per_hour 50 \(the link has 60\).* train "),
        ("    capacity: 2 Mbps\n", "", r"capacity is missing"),
        ("wireless.npz", "absent.npz", r"doesn't exist.*headend train \S+ --load \S+ --holding"),
        ("wireless.npz", "headend.yaml", r"not a policy file.*headend train"),
        ('"sector-*"', "*", r"line 4: not valid YAML.*quotes"),
        ('"sector-*"', "a/b", r"one level of a topic"),
        ("mqtt://", "http://", r"line 2: broker.url: write the url as"),
        ("1883", "1883\n  username: u\n  password_env: UNSET_NAME", r"is not set"),
        ("1883", "1883\n  ca_file: ca.pem", r"start it mqtts://"),
        ("links:", "http: nowhere\nlinks:", r"line 3: http: .*not an address"),
        ("links:", f"prefix: {'[' * 99}{']' * 99}\nlinks:", r"nests more than 16"),
        ("policy", "presence: a/+\n    policy", r"put \{link\} in the topic"),
    ],
    ids=lambda value: value[:20],
)
def test_a_mistake_names_its_place_and_cure(path, old, new, message):
    with pytest.raises(InputError, match=message):
        load(path, GOOD.replace(old, new))


@pytest.mark.parametrize(
    "url", ["mqtt://me:hunter2@host", "mqtt://host\n  password: hunter2", '"mqtt://me:hunter2@']
)
def test_no_error_repeats_a_password(path, url):
    with pytest.raises(InputError) as error:
        load(path, GOOD.replace("mqtt://127.0.0.1:1883", url))
    assert "hunter2" not in str(error.value)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_from_windows_reads_the_same(path, encoding):
    typed = "---\n\n" + GOOD.replace("2 Mbps", "2,0 mbit/s ").replace("\n", "\r\n")
    assert load(path, typed, encoding).config == load(path, GOOD).config


def test_time_scale_multiplies_the_budget_and_divides_durations(path):
    profile = load(path, GOOD + "    warmup: 10 min\ntime_scale: 600\n").get("sector-1")
    assert profile.rules.refill * 3600 == pytest.approx(30_000)
    assert (profile.warmup, profile.expire_after, profile.rules.holding) == (1, None, 0.3)


def test_the_first_match_wins_and_entries_can_share_settings(path):
    shared = GOOD.replace('"sector-*":', "sector-1: &usual")
    path.write_text(shared + '  "sector-*": {<<: *usual, bucket: 5}\n  sector-2: *usual\n')
    config = read(path)
    assert [config.entry_for(f"sector-{n}").terms.bucket for n in (1, 2)] == [10, 5]
    assert config.entry_for("node-1") is None
    with pytest.raises(InputError, match="Choose `link=`"):
        config.pick(None)


@given(
    st.integers(0, len(GOOD)), st.integers(0, 12), st.text(" \n\t:-[]{}&*<!\"'0.e\0é", max_size=5)
)
def test_any_edit_loads_or_names_the_file(path, place, removed, added):
    try:
        profiles = load(path, GOOD[:place] + added + GOOD[place + removed :])
    except InputError as error:
        assert str(path.parent) in str(error)
    else:
        assert [profile.rules.k_max for profile in profiles.by_entry.values()] == [10]


def test_every_error_is_reported_in_one_run(path):
    text = GOOD.replace("wireless.npz", "absent.npz") + "shadow: perhaps\nhttp: nowhere\n"
    bad = "  b: {capacty: 1M, min_rate: x, max_rate: y, updates_per_hour: z, bucket: 1.5}\n"
    with pytest.raises(InputError, match="There are 8 errors") as raised:
        load(path, text.replace("links:\n", "links:\n" + bad))
    for place in [
        "b.capacty",
        "b.min_rate",
        "b.max_rate",
        "b.updates",
        "b.bucket",
        "shadow",
        "http",
        "absent",
    ]:
        assert place in str(raised.value)


def test_a_long_list_of_errors_says_that_it_is_cut_short(path):
    with pytest.raises(InputError, match=r"(?s)There are 130 errors.*and 30 more"):
        load(path, "links:\n" + "".join(f"  l{number}: 5\n" for number in range(130)))


def test_check_reads_the_gateways_sections_and_needs_no_broker(path):
    text = (EXAMPLES / "hotspot.yaml").read_text().replace("broker: embedded", "")
    path.write_text(text + "shape: {hard_cap: true}")
    assert list(check_all(path).by_entry) == ["sector-*"]
    path.write_text(text.replace("listen:", "lisen:") + "shape: {hard_cap: soft}")
    with pytest.raises(InputError, match=r"(?s)2 errors.*radius.lisen.*shape.hard_cap"):
        check_all(path)
