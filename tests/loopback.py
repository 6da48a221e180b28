"""Ray for tests and benchmarks, only ever in a network namespace that has nothing but loopback.

python tests/loopback.py SCRIPT ARGUMENT...    # is what `isolated` runs in the namespace
"""

import contextlib
import fcntl
import functools
import os
import runpy
import socket
import struct
import subprocess
import sys
from pathlib import Path

# Its own process numbers too, so that nothing outlives it.
_UNSHARE = ["unshare", "--map-root-user", "--net", "--pid", "--kill-child", "--mount-proc"]
_SET_INTERFACE_FLAGS, _UP = 0x8914, 1


def isolated(script, *arguments):
    """The command that runs a Python script in such a namespace."""
    return [*_UNSHARE, sys.executable, __file__, str(script), *map(str, arguments)]


@functools.cache
def why_not_isolated():
    try:
        tried = subprocess.run(isolated(os.devnull), capture_output=True, text=True)
    except OSError as error:
        return f"no network namespace can be made here: {error}"
    return f"no network namespace can be made here: {tried.stderr}" if tried.returncode else None


def check_isolated():
    routes = Path("/proc/net/route").read_text().splitlines()[1:]
    if routes or os.environ.get("ONLY_LOOPBACK") != "1":
        sys.exit("Refusing to start Ray outside a namespace of its own.")


@contextlib.contextmanager
def cluster(worker_cores):
    """A head that takes no jobs, and a node on each of these cores. Gives it and those nodes."""
    check_isolated()
    from ray.cluster_utils import Cluster

    from upslope.sweeps.cluster import NO_PROBED_DEVICES, kept_private

    node = {"include_dashboard": False, "resources": NO_PROBED_DEVICES}
    node |= {"object_store_memory": 100_000_000}
    # A dead node is noticed in seconds, and not in the usual half minute.
    impatient = {"health_check_period_ms": 1000, "health_check_failure_threshold": 3}
    with kept_private():
        head = node | {"num_cpus": 0, "_system_config": impatient}
        nodes, everywhere = (
            Cluster(initialize_head=True, head_node_args=head),
            os.sched_getaffinity(0),
        )
        workers = []
        for core in worker_cores:
            os.sched_setaffinity(0, {core})
            workers.append(nodes.add_node(num_cpus=1, **node))
        os.sched_setaffinity(0, everywhere)
        try:
            yield nodes, workers
        finally:
            nodes.shutdown()


if __name__ == "__main__":
    with socket.socket() as handle:
        fcntl.ioctl(handle, _SET_INTERFACE_FLAGS, struct.pack("16sH22x", b"lo", _UP))
    os.environ["ONLY_LOOPBACK"] = "1"
    check_isolated()
    del sys.argv[0]
    runpy.run_path(sys.argv[0], run_name="__main__")
