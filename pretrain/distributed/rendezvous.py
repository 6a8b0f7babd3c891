"""How a job's ranks find each other. They wait in Python, where signals reach them, and not for ever."""

import ipaddress
import os
import socket
import time
from collections.abc import Callable
from datetime import timedelta

import psutil
import torch.distributed as dist

from relspace.errors import UserError
from relspace.pretrain.distributed.placement import RankPlacement
from relspace.pretrain.distributed.stopping import RankError
from relspace.runtime.ray_session import LOOPBACK, is_reachable

SECONDS_TO_MEET = 300
TIMEOUT = timedelta(minutes=30)


def rendezvous(place: RankPlacement, is_preparing: Callable[[], bool]) -> dist.Store:
    """The first rank comes last: it checks the input, and may have a large corpus to prepare."""
    store: dist.Store
    if place.rendezvous_file:
        store = dist.FileStore(str(place.rendezvous_file), place.count)
    else:
        if place.rank:
            address = f"{place.host}:{place.port}"
            _wait(lambda: is_reachable(address), f"the first rank, at {address},", is_preparing)
        store = _network_store(place)
    store.set_timeout(TIMEOUT)
    keys = [f"address of {rank}" for rank in range(place.count)]
    store.set(keys[place.rank], _own_address(place.host))
    _wait(lambda: store.check(keys), f"one of the {place.count} ranks", is_preparing)
    _choose_interface([store.get(key).decode() for key in keys], place.rank)
    return store


def _network_store(place: RankPlacement) -> dist.Store:
    """Left alone, the store would listen on all interfaces."""
    listener = None
    try:
        if place.rank == 0 and place.host == LOOPBACK:
            listener = socket.create_server((LOOPBACK, place.port)).detach()
        return dist.TCPStore(
            place.host,
            place.port,
            place.count,
            place.rank == 0,
            wait_for_workers=False,
            master_listen_fd=listener,
        )
    except (dist.DistError, OSError) as error:
        if "address already in use" not in str(error).lower():
            raise
        raise UserError(f"port {place.port} is in use; give the launcher another --master_port") from None


def _wait(has_come: Callable[[], bool], who: str, is_preparing: Callable[[], bool]) -> None:
    since = time.monotonic()
    while not has_come():
        if is_preparing():
            since = time.monotonic()
        if time.monotonic() - since > SECONDS_TO_MEET:
            raise RankError(f"{who} did not come within {SECONDS_TO_MEET} seconds; see its output")
        time.sleep(0.1)


def _own_address(peer: str) -> str:
    """The address from which this node reaches `peer`. A datagram socket picks it without sending."""
    family, _, _, _, target = socket.getaddrinfo(peer, 1, type=socket.SOCK_DGRAM)[0]
    with socket.socket(family, socket.SOCK_DGRAM) as probe:
        probe.connect(target)
        return str(probe.getsockname()[0])


def _choose_interface(addresses: list[str], rank: int) -> None:
    """Listen only where the other ranks are. Left alone, gloo takes the host name's address."""
    remote = [each for each in addresses if not ipaddress.ip_address(each).is_loopback]
    # Debian maps a node's own name to loopback, so the first node looks toward another.
    own = _own_address(remote[-1]) if remote and addresses[rank] not in remote else addresses[rank]
    for interface, entries in psutil.net_if_addrs().items():
        if any(entry.address == own for entry in entries):
            os.environ.setdefault("GLOO_SOCKET_IFNAME", interface)
            if not remote:
                os.environ.setdefault("NCCL_SOCKET_IFNAME", interface)
