"""Real jobs that are stopped, killed and resumed."""

import ipaddress
import os
import re
import signal
import subprocess
from contextlib import suppress

import psutil
import pytest
import torch

from relspace.apps.cli import main
from relspace.pretrain.checkpoints import newest_checkpoint
from tests.pretrain.jobs import (
    LAUNCH,
    Process,
    assert_same_run,
    caught_saving,
    history,
    launcher,
    saved_steps,
    steps_logged,
    weights,
)

ALONE = ["relspace", "pretrain"]


def train_on(job, run, steps=8):
    """Waits until the job has logged steps beyond those of earlier jobs."""
    enough = steps_logged(run) + steps
    job.wait_for(lambda: steps_logged(run) >= enough, f"step {enough}")


def assert_stopped_and_saved(job, run, reason="stopped on request"):
    job.finish()
    (step,) = re.findall(f"{reason}.*: step (\\d+) is saved", job.output)
    assert saved_steps(run)[-1] == steps_logged(run) == int(step)


def assert_listens_only_on_loopback(job):
    listening = [
        ipaddress.ip_address(connection.laddr.ip.removeprefix("::ffff:"))
        for process in job.family()
        for connection in process.net_connections()
        if connection.status == psutil.CONN_LISTEN
    ]
    assert listening and all(address.is_loopback for address in listening)


def test_a_run_learns_and_leaves_its_records(unbroken):
    from transformers import AutoModel

    for loss in ("cp_loss", "mlm_loss"):
        values = [row[loss] for row in history(unbroken)]
        assert sum(values[-20:]) < 0.8 * sum(values[:20])
    scored = [row for row in history(unbroken) if "dev_p_at_10" in row]
    assert [row["step"] for row in scored] == [125, 250]
    assert scored[-1]["dev_5way_1shot"] > 20
    assert (unbroken / "loss.png").stat().st_size and any(unbroken.glob("tensorboard/events.*"))
    assert '"steps_done": 250' in (unbroken / "model" / "README.md").read_text()
    stock = AutoModel.from_pretrained(unbroken / "model").embeddings.word_embeddings.weight
    assert torch.equal(stock, weights(unbroken)["bert.embeddings.word_embeddings.weight"])


def test_two_ranks_come_through_every_fault_as_if_unbroken(long_job, unbroken, tmp_path):
    run = tmp_path / "run"

    def start():
        return Process(*launcher(2), *long_job, "--out", run)

    with start() as job:
        train_on(job, run)
        assert_listens_only_on_loopback(job)
        first_sampler, _ = job.family("ray::Sampler")
        first_sampler.kill()
        train_on(job, run, 14)
        job.signal_group(signal.SIGTERM)
        assert_stopped_and_saved(job, run)

    with start() as job:
        train_on(job, run)
        first = job.rank(0)
        job.wait_for(lambda: caught_saving(first, run), "a save")
        first.kill()
        assert job.finish() != 0

    *_, older, newest = saved_steps(run)
    os.truncate(run / f"checkpoints/step-{newest:08d}/exp_avg.safetensors", 1000)
    with start() as job:
        train_on(job, run, 14)
        job.popen.terminate()  # the launcher alone
        assert_stopped_and_saved(job, run)
        assert "exp_avg.safetensors is damaged" in job.output
        assert f"resuming after step {older}:" in job.output

    with start() as job:
        train_on(job, run)
        job.rank(1).kill()
        assert job.finish() != 0

    with start() as job:
        assert job.finish() == 0, job.output
    assert_same_run(run, unbroken)
    assert [path.name for path in run.glob("checkpoints/.*")] == []
    assert len(saved_steps(run)) == 2


def test_a_run_moves_between_rank_counts_and_stages(words, tmp_path, capsys):
    words = [*words, "--steps", 90, "--save-every", 5, "--dropout", 0, "--lr", 0.0003]
    run, unbroken = tmp_path / "run", tmp_path / "unbroken"
    with Process(*ALONE, *words, "--out", unbroken) as job:
        assert job.finish() == 0, job.output

    with Process(
        "bash", LAUNCH / "pretrain.sh", *words, "--out", run, "--ranks", 2, "--zero-stage", 3
    ) as job:
        train_on(job, run)
        job.popen.send_signal(signal.SIGSTOP)
        assert_listens_only_on_loopback(job)
        second_job = main(["pretrain", *map(str, words), "--out", str(run)])
        job.popen.send_signal(signal.SIGCONT)
        job.signal_group(signal.SIGINT)
        assert_stopped_and_saved(job, run)
        assert job.finish() == os.EX_TEMPFAIL
        assert "Traceback" not in job.output
    assert second_job == 2 and "another job is writing" in capsys.readouterr().err

    with Process(*ALONE, *words, "--out", run, "--chunk-size", 5) as job:
        train_on(job, run)
        job.popen.send_signal(signal.SIGUSR1)
        assert_stopped_and_saved(job, run)

    with Process(*launcher(2), *words, "--out", run, "--zero-stage", 3) as job:
        assert job.finish() == 0, job.output
    torch.testing.assert_close(history(run), history(unbroken), rtol=1e-3, atol=0)
    torch.testing.assert_close(weights(run), weights(unbroken), rtol=0, atol=1e-4)


@pytest.mark.parametrize(("part", "ranks"), [("gcs/gcs_server", 2), ("raylet/raylet", 1)])
def test_a_killed_ray_head_stops_the_job_with_a_checkpoint(words, part, ranks, tmp_path):
    large = ["--batch-size", 1024 // ranks, "--steps", 10**6]  # 1,024 go through Ray's object store
    with Process(*ALONE, *words, *large, "--ranks", ranks, "--out", tmp_path / "run") as job:
        train_on(job, tmp_path / "run", 1)
        (head,) = job.family(part)
        head.kill()
        assert_stopped_and_saved(job, tmp_path / "run", "Ray")
        assert job.finish() == 1


def test_a_loss_that_is_not_finite_stops_all_ranks_unsaved(words, tmp_path):
    run = tmp_path / "run"
    with Process(*launcher(2), *words, "--lr", 1e30, "--save-every", 2, "--out", run) as job:
        assert job.finish() == 1
    assert len(re.findall("is not finite .* at step 2", job.output)) == 1
    assert "Traceback" not in job.output
    assert saved_steps(run) == [] and not (run / "model").exists()


@pytest.fixture
def small_disk(tmp_path):
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=8m", "small", tmp_path]).returncode:
        pytest.skip("mounting a small disk needs root")
    yield tmp_path
    subprocess.run(["umount", "--lazy", tmp_path], check=True)


def test_a_full_disk_leaves_the_last_checkpoint_whole(words, small_disk):
    run = small_disk / "run"
    with Process(*ALONE, *words, "--steps", 10**6, "--save-every", 20, "--out", run) as job:
        job.wait_for(lambda: saved_steps(run), "a checkpoint")
        with (small_disk / "filler").open("ab", buffering=0) as filler:

            def fill():
                with suppress(OSError):
                    filler.write(bytes(2**23))
                return job.popen.poll() is not None

            job.wait_for(fill, "the job to stop")
        assert job.finish() != 0
    assert "No space left on device" in job.output and "Traceback" not in job.output
    assert newest_checkpoint(run, pytest.fail).step == saved_steps(run)[-1]
