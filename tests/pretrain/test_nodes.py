"""Two nodes, as network namespaces that reach each other and nothing else."""

import os
import secrets
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import ExitStack

import psutil
import pytest

from tests.pretrain.jobs import LAUNCH, Process, assert_same_run, saved_steps, steps_logged, wait_until

ADDRESSES = ["192.0.2.1", "192.0.2.2"]
RAY_ADDRESS = f"{ADDRESSES[0]}:6379"
# `ray start`, without the API server that asks cloud metadata addresses about the machine.
START_RAY = """
from ray._private.node import Node
from ray.scripts.scripts import main
Node.start_api_server = lambda self, **options: None
main()
"""
# On Debian, the first node finds its own name at 127.0.1.1.
SRUN = """#!/bin/bash
while [[ $1 == --* ]]; do shift; done
export SLURM_NTASKS=2 SLURM_LOCALID=0
SLURM_PROCID=1 ip netns exec {1} "$@" &
SLURM_PROCID=0 MASTER_ADDR=127.0.1.1 ip netns exec {0} "$@"
status=$?
wait
exit $status
"""
SCONTROL = """#!/bin/sh
if [ "$1" = show ]; then printf '{0}\\n{1}\\n'; else echo "scontrol $*"; fi
"""


@pytest.fixture
def nodes():
    if os.geteuid() or not shutil.which("ip"):
        pytest.skip("network namespaces need root and iproute2")
    names = [f"relspace-{secrets.token_hex(4)}" for _ in ADDRESSES]

    def ip(command):
        subprocess.run(["ip", *command.split()], check=True)

    with ExitStack() as stack:
        for name in names:
            ip(f"netns add {name}")
            stack.callback(ip, f"netns delete {name}")
        ip(f"link add cable netns {names[0]} type veth peer name cable netns {names[1]}")
        for name, address in zip(names, ADDRESSES, strict=True):
            ip(f"-n {name} address add {address}/24 dev cable")
            ip(f"-n {name} link set cable up")
            ip(f"-n {name} link set lo up")
        yield names


def start_ray_cluster(stack, nodes, environment):
    scratch = stack.enter_context(tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True))
    common = ["--block", "--num-cpus=1", "--disable-usage-stats", "--object-store-memory=100000000"]
    roles = [["--head", "--include-dashboard=false", f"--temp-dir={scratch}"], [f"--address={RAY_ADDRESS}"]]
    for node, address, role in zip(nodes, ADDRESSES, roles, strict=True):
        start = [
            sys.executable,
            "-u",
            "-c",
            START_RAY,
            "start",
            *common,
            *role,
            f"--node-ip-address={address}",
        ]
        # A driver looks for its raylet in the list of processes, so each node needs a list of its own.
        own_processes = ["unshare", "--pid", "--fork", "--mount-proc"]
        ray = stack.enter_context(Process("ip", "netns", "exec", node, *own_processes, *start, **environment))
        ray.wait_for(lambda: "Ray runtime started" in ray.output, "Ray's start")  # noqa: B023
        yield ray


def test_a_slurm_job_is_requeued_and_finished_from_a_hostfile(nodes, long_job, unbroken, tmp_path):
    run, scratch = tmp_path / "run", tmp_path / ("scratch" * 20)
    scratch.mkdir()
    for name, script in (("srun", SRUN.format(*nodes)), ("scontrol", SCONTROL.format(*ADDRESSES))):
        (tmp_path / name).write_text(script)
        (tmp_path / name).chmod(0o755)
    slurm = {
        "SLURM_JOB_ID": "17",
        "SLURM_JOB_NODELIST": "both",
        "SLURM_CPUS_ON_NODE": "1",
        "TMPDIR": str(scratch),
    }
    with_stand_ins = ["bash", "-c", 'PATH=$0:$PATH exec bash "$@"', tmp_path]
    with Process(*with_stand_ins, LAUNCH / "pretrain.slurm", *long_job, "--out", run, **slurm) as job:
        job.wait_for(lambda: steps_logged(run) > 20, "step 20")
        assert len(job.family("gcs_server")) == 2
        (second,) = [each for each in job.family("bin/relspace") if each.environ()["RANK"] == "1"]
        second.send_signal(signal.SIGUSR1)
        assert job.finish() == os.EX_TEMPFAIL
    assert "scontrol requeue 17" in job.output
    assert saved_steps(run)[-1] == steps_logged(run)

    hostfile = tmp_path / "hostfile"
    hostfile.write_text("".join(f"{address} slots=1\n" for address in ADDRESSES))
    cluster = {
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": secrets.token_hex(),
    }
    cluster |= {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "1", "RAY_worker_niceness": "0"}
    with ExitStack() as stack:
        rays, jobs = list(start_ray_cluster(stack, nodes, cluster)), []
        for rank, ray in enumerate(rays):
            (first,) = psutil.Process(ray.popen.pid).children()
            on_node = ["nsenter", "--target", first.pid, "--net", "--pid", "--mount", "--wd"]
            launch = ["deepspeed", "--hostfile", hostfile, "--no_ssh", "--node_rank", rank]
            launch += ["--master_addr", ADDRESSES[0], LAUNCH / "pretrain.sh", *long_job, "--out", run]
            words = [*on_node, *launch, "--ray-address", RAY_ADDRESS]
            jobs.append(stack.enter_context(Process(*words, **cluster)))
        jobs[0].wait_for(lambda: sum(len(ray.family("ray::Sampler")) for ray in rays) == 2, "its samplers")
        assert not any(job.family("gcs_server") for job in jobs)
        assert [job.finish() for job in jobs] == [0, 0], [job.output for job in jobs]
        wait_until(lambda: not any(ray.family("ray::Sampler") for ray in rays), "the samplers to end")
    assert_same_run(run, unbroken)
