import os
import sys

import pytest

from relspace.errors import JobError, UserError
from relspace.runtime import parallel

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="forks only on Linux")


@pytest.fixture(autouse=True)
def two_cores(monkeypatch):
    monkeypatch.setattr(parallel, "available_cpus", lambda: 2)


def mapped(work, items):
    return parallel.ordered_map(work, lambda: items)


def test_results_keep_their_order_and_only_a_single_item_stays_in_this_process():
    numbers, processes = zip(*mapped(lambda n: (n, os.getpid()), range(20)), strict=True)
    assert numbers == tuple(range(20)) and os.getpid() not in processes
    assert list(mapped(lambda _: os.getpid(), [0])) == [os.getpid()]


def test_a_worker_s_error_and_its_death_reach_the_user():
    def refuse(number):
        raise UserError(f"row {number}")

    with pytest.raises(UserError, match=r"^row 0$"):
        list(mapped(refuse, range(9)))
    with pytest.raises(JobError, match="killed"):
        list(mapped(os._exit, [1, 1]))
