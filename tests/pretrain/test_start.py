"""What can go wrong between the command and the first step."""

import os
import signal
import socket
from contextlib import suppress

import psutil
import pytest
import torch

from relspace.errors import UserError
from relspace.model.folder.stored import load_model
from relspace.pretrain.checkpoints import newest_checkpoint, save_checkpoint
from relspace.pretrain.distributed import rendezvous
from relspace.pretrain.distributed.placement import RankPlacement
from relspace.pretrain.distributed.stopping import RankError, stopping_at_once
from tests.pretrain.jobs import Process, free_port


def test_a_rank_waits_for_the_first_only_while_it_prepares(monkeypatch):
    monkeypatch.setattr(rendezvous, "SECONDS_TO_MEET", 0.05)
    preparing = [True] * 4
    with pytest.raises(RankError, match=r"first rank.*did not come"):
        rendezvous.rendezvous(RankPlacement(1, 2, 0, port=free_port()), lambda: preparing and preparing.pop())
    assert not preparing


def test_a_waiting_rank_heeds_a_signal(tmp_path):
    with pytest.raises(RankError, match="stopped on request") as stop, stopping_at_once():
        rendezvous.rendezvous(
            RankPlacement(0, 2, 0, tmp_path / "meeting"), lambda: os.kill(os.getpid(), signal.SIGUSR1)
        )
    assert stop.value.exit_status != os.EX_TEMPFAIL  # or Slurm would queue it again


def test_a_busy_port_is_named():
    with socket.create_server(("127.0.0.1", 0)) as busy, pytest.raises(UserError, match="--master_port"):
        rendezvous.rendezvous(RankPlacement(0, 1, 0, port=busy.getsockname()[1]), lambda: False)


def test_one_ranks_failure_to_reach_ray_ends_the_job(words, tmp_path):
    with Process("relspace", "pretrain", *words, "--ranks", 2, "--out", tmp_path / "run") as job:

        def second_ranks_feeder():
            # Between fork and exec, any child of a rank or a feeder has its parent's command line.
            for each in job.family("spawn_main"):
                with suppress(psutil.Error):
                    command, parent = each.cmdline(), each.parent()
                    is_spawned = "spawn_main" in " ".join(command) and command != parent.cmdline()
                    if is_spawned and parent.ppid() == job.popen.pid:
                        return each
            return None

        job.wait_for(second_ranks_feeder, "the second rank's feeder").kill()
        assert job.finish() == 1
    assert "Ray has died on this node" in job.output


def test_a_users_copy_of_a_checkpoint_is_neither_resumed_nor_pruned(model, tmp_path):
    stored, moments = load_model(model), {"exp_avg": {"any": torch.zeros(1)}}
    save_checkpoint(tmp_path, 2, stored, moments, keep=1)
    (tmp_path / "checkpoints/step-00000002").rename(tmp_path / "checkpoints/step-best")
    for step in (4, 5):
        save_checkpoint(tmp_path, step, stored, moments, keep=1)
    assert newest_checkpoint(tmp_path, pytest.fail).step == 5
    assert sorted(path.name for path in tmp_path.glob("checkpoints/*")) == ["step-00000005", "step-best"]
