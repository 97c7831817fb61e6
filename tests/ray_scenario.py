"""Runs a group of seeds and a sweep on two real Ray nodes. `test_cluster.py` starts it where only loopback exists."""

import fcntl
import socket
import struct
import subprocess
import sys
from pathlib import Path

from ray.cluster_utils import Cluster

SIOCSIFFLAGS, UP_AND_RUNNING = 0x8914, 0x41

assert [name for _, name in socket.if_nameindex() if name.startswith(("eth", "en", "wl"))] == []
fcntl.ioctl(socket.socket(), SIOCSIFFLAGS, struct.pack("16sH14x", b"lo", UP_AND_RUNNING))
node = {"num_cpus": 1, "object_store_memory": 100 * 2**20, "include_dashboard": False}
cluster = Cluster(initialize_head=True, head_node_args=node)
Path("user/run").write_text('"$@"; exit $?')
try:
    cluster.add_node(**node)
    for command in sys.argv[1:]:
        # Below a process named `uv run`, Ray would by default upload the working folder, and start workers with uv.
        words = [sys.executable, "-m", "policygrad", *command.split(), "--ray", cluster.address]
        subprocess.run(["uv", "run", *words], executable="/bin/sh", check=True, cwd="user")
finally:
    cluster.shutdown()
