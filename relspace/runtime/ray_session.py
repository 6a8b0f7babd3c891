"""The only place that starts or joins Ray. Enter a session before anything imports `ray`."""

import importlib.util
import logging
import os
import shutil
import socket
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from relspace.errors import UserError
from relspace.runtime.resources import available_cpus

LOOPBACK = "127.0.0.1"
# Ray's socket paths add about 70 bytes to its folder, and a Unix socket's path ends at 107.
LONGEST_TEMP_ROOT = 20
OBJECT_STORE_BYTES_PER_CPU = 128 * 2**20


def require_pretraining_extra(*packages: str) -> None:
    for package in packages:
        if importlib.util.find_spec(package) is None:
            raise UserError(f"this command needs {package}: install relspace with its `pretrain` extra")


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
        raise UserError(f"no Ray cluster answers at {address}; --ray-address takes its head's HOST:PORT")


@contextmanager
def ray_session(address: str | None = None, log_folder: Path | None = None) -> Iterator[str]:
    """Join the cluster at `address`, or run a private one on loopback. Yields the address in use.

    A private cluster's logs are copied to `log_folder` when it stops.
    """
    require_pretraining_extra("ray")
    check_cluster(address)
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    if address is None or address.startswith(("127.", "localhost:")):
        # Otherwise Ray probes a public DNS address to find this node's own, and listens on that.
        os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
    with _joined(address) if address else _embedded(log_folder) as found:
        yield found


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
    import ray
    from ray._private.node import Node

    # Even without a dashboard, the API server asks cloud metadata addresses about this machine.
    Node.start_api_server = lambda self, **options: None
    short_enough = len(os.fsencode(tempfile.gettempdir())) <= LONGEST_TEMP_ROOT
    scratch = Path(tempfile.mkdtemp(prefix="ray-", dir=None if short_enough else "/tmp"))
    cpus = available_cpus()
    try:
        context = ray.init(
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
        )
        yield context.address_info["gcs_address"]
    finally:
        _shut_down(scratch)
        if log_folder:
            with suppress(OSError):
                shutil.copytree(scratch / "session_latest" / "logs", log_folder, dirs_exist_ok=True)
        shutil.rmtree(scratch, ignore_errors=True)


def _shut_down(scratch: Path) -> None:
    """Stop Ray, then its agents, which otherwise outlive a killed raylet by a minute."""
    import ray

    descendants = psutil.Process().children(recursive=True)
    ray.shutdown()
    for process in descendants:
        with suppress(psutil.Error):
            if str(scratch) in " ".join(process.cmdline()):
                process.kill()
