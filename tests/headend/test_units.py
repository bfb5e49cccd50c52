import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from headend.policies.terms import channel_range
from headend.units import format_duration, format_rate, parse_duration, parse_number, parse_rate


@pytest.mark.parametrize(
    "text", ["2.5 Mbps", "2,5 mbps", "2500kbit/s", "2.5M", "2.5e6", "2.5 MBPS"]
)
def test_rates(text):
    assert parse_rate(text) == 2.5e6


@pytest.mark.parametrize("text", ["90", "90s", "1.5 min", "1m30s", "0,025 H", "90000ms"])
def test_durations(text):
    assert parse_duration(text) == pytest.approx(90)


@pytest.mark.parametrize(
    ("parse", "text", "cause"),
    [
        (parse_rate, "2 MB/s", "bytes"),
        (parse_rate, "2,000 kbps", "ambiguous"),
        (parse_rate, "-2 Mbps", "not a rate"),
        (parse_duration, "1h30", "not a duration"),
        (parse_duration, "3 months", "not a duration"),
        (parse_number, "nan", "not a usable number"),
    ],
)
def test_refusals(parse, text, cause):
    with pytest.raises(ValueError, match=cause):
        parse(text)


@given(
    st.sampled_from([parse_rate, parse_duration]), st.text("0123456789.,e-+ kMbpsh/", max_size=12)
)
def test_any_text_gives_a_finite_amount_or_a_message(parse, text):
    try:
        assert 0 <= parse(text) < math.inf
    except ValueError as error:
        assert ";" in str(error)  # the cause, then the cure


@given(st.integers(1, 10**4), st.integers(1, 500), st.integers(0, 500))
def test_the_channel_range_is_every_count_with_a_rate_in_bounds(capacity, low, more):
    fitting = [k for k in range(1, capacity + 1) if low * k <= capacity <= (low + more) * k]
    if fitting and fitting[-1] <= 5000:
        assert channel_range(capacity / 10, low / 10, (low + more) / 10) == (
            fitting[0],
            fitting[-1],
        )
    else:
        with pytest.raises(ValueError):
            channel_range(capacity, low, low + more)


def test_a_rate_that_rounds_up_takes_the_next_prefix():
    assert format_rate(999_999.99) == "1 Mbps"


def test_years_are_written_as_days_with_no_exponent():
    assert format_duration(3 * 366 * 86400) == "1,100 d"
