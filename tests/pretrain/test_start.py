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
from relspace.pretrain.loop import Loop, StepPlan
from tests.pretrain.jobs import LAUNCH, Process, free_port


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


@pytest.mark.parametrize(
    ("count", "on_this_node", "host"), [(1, 1, "127.0.0.1"), (2, 2, "127.0.0.1"), (4, 2, "192.0.2.1")]
)
def test_the_launchers_address_counts_only_with_several_nodes(count, on_this_node, host, monkeypatch):
    launcher = {"RANK": 0, "LOCAL_RANK": 0, "WORLD_SIZE": count, "LOCAL_SIZE": on_this_node}
    for name, value in (launcher | {"MASTER_ADDR": "192.0.2.1", "MASTER_PORT": 29500}).items():
        monkeypatch.setenv(name, str(value))
    assert RankPlacement.from_launcher().host == host


@pytest.mark.parametrize(
    ("status", "requeued"), [(os.EX_TEMPFAIL, True), (0, False), (1, False), (143, False)]
)
def test_slurm_queues_a_job_again_only_if_it_stopped_with_new_steps(status, requeued, tmp_path):
    stand_ins = {"srun": f'echo "at $MASTER_ADDR"; exit {status}', "scontrol": 'echo "scontrol $*"'}
    for name, script in stand_ins.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)
    slurm = {"SLURM_JOB_ID": "17", "SLURM_JOB_NUM_NODES": "1", "PATH": f"{tmp_path}:{os.environ['PATH']}"}
    with Process("bash", LAUNCH / "pretrain.slurm", **slurm) as job:
        assert job.finish() == status
    assert ("scontrol requeue 17" in job.output) == requeued
    assert "at 127.0.0.1" in job.output


@pytest.mark.parametrize(("reached", "status"), [(40, 1), (41, os.EX_TEMPFAIL)])
def test_a_stop_counts_as_progress_only_after_a_new_step(reached, status):
    assert Loop._early_end(None, 40, reached, StepPlan(stop_requested=True)).exit_status == status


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
