"""The margin for a capacity that moves, against closed forms."""

import math

import pytest

from headend.policies import capacity
from headend.policies.capacity import FALLS, FULL, TROUGH, after_report, with_margins

REFILL = 0.01


def test_a_fall_is_forgotten_by_the_token_time():
    risen = after_report(after_report(FULL, REFILL, 0.5, 0), REFILL, 0.9, 0)
    later = after_report(risen, REFILL, 1.0, 200)
    assert later[FALLS] == pytest.approx(0.25 * math.exp(-2 / capacity._FALLS_MEMORY))
    assert later[TROUGH] == pytest.approx(0.9 - 0.4 * math.exp(-2 / capacity._TROUGH_MEMORY))


def test_a_rise_after_a_fall_leaves_a_margin_that_grows_as_tokens_run_low():
    fallen = after_report(FULL, REFILL, 0.5, 0)
    assert with_margins(fallen, REFILL, 5, 10, 0) == (0.5, 0.5)
    risen = after_report(fallen, REFILL, 0.9, 0)
    rich, poor = (with_margins(risen, REFILL, tokens, 10, 0)[0] for tokens in (9, 3))
    assert 0.5 <= poor < rich < 0.9
    assert with_margins(risen, REFILL, 3, 10, 1e4) == (0.9, 0.9)
