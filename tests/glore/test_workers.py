import os
import sys

import pytest

from relspace.errors import JobError, UserError
from relspace.glore import workers

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="forks only on Linux")


@pytest.fixture(autouse=True)
def two_cores(monkeypatch):
    monkeypatch.setattr(workers, "available_cpus", lambda: 2)


def test_results_keep_their_order_and_only_a_single_item_stays_in_this_process():
    numbers, processes = zip(*workers.on_all_cores(lambda n: (n, os.getpid()), range(20)), strict=True)
    assert numbers == tuple(range(20)) and os.getpid() not in processes
    assert list(workers.on_all_cores(lambda _: os.getpid(), [0])) == [os.getpid()]


def test_a_worker_s_error_and_its_death_reach_the_user():
    def refuse(number):
        raise UserError(f"row {number}")

    with pytest.raises(UserError, match=r"^row 0$"):
        list(workers.on_all_cores(refuse, range(9)))
    with pytest.raises(JobError, match="killed"):
        list(workers.on_all_cores(os._exit, [1, 1]))
