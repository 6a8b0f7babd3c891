"""The only place that starts or joins Ray."""

import copy
import importlib.util
import logging
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import psutil

from relspace.errors import JobError, UserError, flag
from relspace.runtime.parallel import in_order
from relspace.runtime.process import environment, patched
from relspace.runtime.resources import available_cpus

LOOPBACK = "127.0.0.1"
# Ray's socket paths add about 70 bytes to its folder, and a Unix socket's path ends at 107.
LONGEST_TEMP_ROOT = 20
OBJECT_STORE_BYTES_PER_CPU = 128 * 2**20
START_ATTEMPTS = 2
PRIVATE_CLUSTER_SETTINGS = {
    "RAY_worker_niceness": "0",  # at Ray's 15, a busy trainer starves its own samplers
    "RAY_enable_worker_prestart": "0",  # or one idle process a core
    "RAY_prestart_worker_first_driver": "0",
}
# Ray's agents outlive a killed cluster by a minute. This script waits for its input to close, which
# happens however this process ends, and then removes them and the cluster's folder.
REAPER = """
trap '' HUP INT TERM USR1
read -r nothing
for pid; do grep -qs '^ray::' "/proc/$pid/cmdline" && kill -9 "$pid"; done
rm -rf "$0"
"""


def require_pretraining_extra(*packages: str) -> None:
    for package in packages:
        if importlib.util.find_spec(package) is None:
            raise UserError(f"this job needs {package}: install relspace with its `pretrain` extra")


def is_reachable(address: str) -> bool:
    host, _, port = address.rpartition(":")
    try:
        socket.create_connection((host.strip("[]"), int(port)), timeout=5).close()
    except (OSError, ValueError, OverflowError):
        return False
    return True


def check_cluster(address: str | None) -> None:
    """Ray itself would try again for minutes."""
    if address and not is_reachable(address):
        advice = f"{flag('ray_address')} takes its head's HOST:PORT"
        raise UserError(f"no Ray cluster answers at {address}; {advice}")


@contextmanager
def ray_session(address: str | None = None, log_folder: Path | None = None) -> Iterator[str]:
    """Join the cluster at `address`, or run a private one on loopback. Yields the address in use.

    A private cluster's logs are copied to `log_folder` when it stops.
    """
    require_pretraining_extra("ray")
    check_cluster(address)
    on_terminate = signal.getsignal(signal.SIGTERM)

    def displace_ray_handler() -> None:
        with suppress(ValueError, TypeError):  # off the main thread, or not a handler of Python's
            signal.signal(signal.SIGTERM, on_terminate)

    with ExitStack() as stack:
        stack.enter_context(environment(RAY_USAGE_STATS_ENABLED="0"))
        stack.enter_context(patched(sys, excepthook=sys.excepthook))  # which importing Ray replaces
        import ray
        from ray._private import ray_constants

        if ray.is_initialized():
            raise UserError("this process already runs Ray; call ray.shutdown() first")
        if address is None or address.startswith(("127.", "localhost:")):
            # Otherwise Ray probes a public DNS address to find this node's own, and listens on that.
            os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
            stack.enter_context(patched(ray_constants, ENABLE_RAY_CLUSTER=False))
        stack.callback(displace_ray_handler)
        found = stack.enter_context(_joined(address) if address else _embedded(log_folder))
        displace_ray_handler()  # it prints a native stack first
        yield found


def results_in_order(requests: Iterable[Any], in_flight: int) -> Iterator[Any]:
    """Of lazily made Ray calls. They are copied, since the last may outlive Ray's shared memory."""
    import ray

    return in_order(requests, in_flight, lambda request: copy.deepcopy(ray.get(request)))


@contextmanager
def _joined(address: str) -> Iterator[str]:
    import ray

    try:
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    except (ConnectionError, ValueError) as error:
        raise UserError(f"cannot join the Ray cluster at {address}: {error}") from None
    try:
        yield address
    finally:
        ray.shutdown()


@contextmanager
def _embedded(log_folder: Path | None) -> Iterator[str]:
    for name, value in PRIVATE_CLUSTER_SETTINGS.items():
        os.environ.setdefault(name, value)
    import ray
    from ray._private.node import Node

    # Even without a dashboard, the API server asks cloud metadata addresses about this machine.
    # The autoscaler and the log relay have no work here, and only slow the start.
    skipped = dict.fromkeys(("start_api_server", "start_monitor", "start_log_monitor"), lambda *_, **__: None)
    short_enough = len(os.fsencode(tempfile.gettempdir())) <= LONGEST_TEMP_ROOT
    scratch = Path(tempfile.mkdtemp(prefix="ray-", dir=None if short_enough else "/tmp"))
    with ExitStack() as stack:
        stack.callback(shutil.rmtree, scratch, ignore_errors=True)
        with patched(Node, **skipped):
            address = _start(scratch)
        agents = [str(agent.pid) for parent in _processes_of(scratch) for agent in parent.children()]
        stack.enter_context(
            subprocess.Popen(
                ["sh", "-c", REAPER, scratch, *agents],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
            )
        )
        try:
            yield address
        finally:
            ray.shutdown()
            _end_processes_of(scratch)
            if log_folder:
                with suppress(OSError):
                    shutil.copytree(scratch / "session_latest" / "logs", log_folder, dirs_exist_ok=True)


def _start(scratch: Path) -> str:
    """Ray's parts give each other a fixed time to come up, which a busy node can miss."""
    import ray

    cpus = available_cpus()
    for _ in range(START_ATTEMPTS):
        try:
            return ray.init(
                "local",
                num_cpus=cpus,
                num_gpus=0,
                resources={"TPU": 0},  # or Ray asks the TPU metadata server
                object_store_memory=OBJECT_STORE_BYTES_PER_CPU * min(cpus, 16),
                include_dashboard=False,
                logging_level=logging.ERROR,
                log_to_driver=False,
                _node_ip_address=LOOPBACK,
                _temp_dir=str(scratch),
            ).address_info["gcs_address"]
        except JobError:  # a stop signal
            raise
        except Exception as error:  # Ray raises no narrower type
            cause = error
            _end_processes_of(scratch)
    raise JobError(f"Ray did not start: {cause}")


def _processes_of(scratch: Path) -> Iterator[psutil.Process]:
    for process in psutil.Process().children():
        with suppress(psutil.Error):
            if f"{scratch}/" in " ".join(process.cmdline()):
                yield process


def _end_processes_of(scratch: Path) -> None:
    for process in _processes_of(scratch):
        with suppress(psutil.Error):
            process.kill()
