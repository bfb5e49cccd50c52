import subprocess
import sys

import pytest

from headend.parallel import cores, in_parallel
from headend.progress import silent

STUCK = """
import os, signal, time
from headend.parallel import in_parallel

signal.signal(signal.SIGINT, lambda *_: os._exit(130))
signal.siginterrupt(signal.SIGINT, False)  # as importing polars does

def job(*_):
    time.sleep(0.2)
    os.kill(os.getpid(), signal.SIGINT)
    time.sleep(20)
    os._exit(1)

in_parallel(job, [0], print)
"""


def test_results_keep_their_order_and_errors_come_through():
    assert in_parallel(lambda n, _: 6 // n, [1, 2, 3], silent) == [6, 3, 2]
    with pytest.raises(ZeroDivisionError):
        in_parallel(lambda n, _: 6 // n, [1, 0, *range(1, 50)], silent)


def test_ctrl_c_does_not_wait_for_a_job():
    assert subprocess.run([sys.executable, "-c", STUCK], capture_output=True).returncode == 130


def test_jobs_within_jobs_share_the_cores():
    def inner(*_):
        return in_parallel(lambda *_: cores(), [0, 1], silent)

    assert in_parallel(inner, range(2 * cores()), silent) == [[1, 1]] * 2 * cores()
