import ipaddress
import os
import re
import shutil
import sys

import pytest

from tests.pretrain.jobs import Process

ONE_TASK = """
import os, signal, sys
from relspace.runtime.ray_session import ray_session
found = dict(os.environ), signal.getsignal(signal.SIGTERM), sys.excepthook
for _ in range(2):
    with ray_session():
        import ray
        print("answer", ray.get(ray.remote(lambda: 42).remote()))
assert found == (dict(os.environ), signal.getsignal(signal.SIGTERM), sys.excepthook)
assert ray._private.node.Node.start_api_server.__module__ == "ray._private.node"
assert ray._private.ray_constants.ENABLE_RAY_CLUSTER
"""
# In a network of its own, with one more interface that Ray could take for the node's address.
SEALED = """
ip link set lo up
ip link add name near type veth peer name far
ip address add 192.0.2.1/24 dev near
ip link set near up
ip link set far up
exec "$@"
"""


def test_a_private_cluster_stays_on_loopback_and_leaves_nothing(tmp_path):
    if os.geteuid() or not all(map(shutil.which, ("ip", "strace"))):
        pytest.skip("needs root, iproute2 and strace")
    traced = ["strace", "-f", "--seccomp-bpf", "-e", "trace=connect,bind", "-o", tmp_path / "calls"]
    sealed = ["unshare", "--net", "sh", "-ec", SEALED, "sh"]
    with Process(*sealed, *traced, sys.executable, "-c", ONE_TASK) as job:
        assert job.finish() == 0, job.output
    assert job.output.count("answer 42") == 2
    calls = (tmp_path / "calls").read_text()
    addresses = set(re.findall(r'(?:inet_addr\(|AF_INET6, )"(?:::ffff:)?([^"]+)"', calls))
    assert addresses and all(ipaddress.ip_address(each).is_loopback for each in addresses), addresses
    assert not any(map(os.path.exists, set(re.findall(r'sun_path="(.*?/ray-\w+)/', calls))))
