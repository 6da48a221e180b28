"""Sweeps on a real Ray, each run by test_on_ray.py in a namespace. Each prints one JSON object."""

import json
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import loopback
import psutil

from upslope import Sweep

QUICK = ["--envs=4", "--rollout=32", "--minibatch=64", "--epochs=4", "--hidden=16", "--episodes=20"]
# A background job inherits an ignored SIGINT, which Python would respect.
UPSLOPE = "import signal as s; s.signal(s.SIGINT, s.default_int_handler); import upslope.__main__"


def start(*arguments, **options):
    command = [sys.executable, "-c", UPSLOPE, "sweep", *arguments, *QUICK, "--json"]
    return subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options
    )


def wait_for_runs(process, out, count):
    while len(list(out.glob("trials/*/*/scores.json"))) < count:
        assert process.poll() is None, process.communicate()
        time.sleep(0.02)


def finish(process):
    printed, errors = process.communicate()
    assert process.returncode == 0, errors
    return json.loads(printed) | {"errors": errors}


def local():
    """Interrupt a sweep, kill it, and finish it. Note what listens, and what Ray has started."""
    out, arguments = Path("out"), ["CartPole-v1", "--space=space.toml", "--out=out", "--resume"]
    sweep = start(*arguments)
    wait_for_runs(sweep, out, 2)
    sockets = psutil.net_connections()
    seen = {
        "listening": sorted({one.laddr.ip for one in sockets if one.status == "LISTEN"}),
        "programs": [" ".join(one.cmdline()) for one in psutil.Process(sweep.pid).children(True)],
    }
    second = start(*arguments)
    sweep.send_signal(signal.SIGSTOP)
    seen["second"] = second.communicate()[1], second.returncode
    sweep.send_signal(signal.SIGCONT)
    sweep.send_signal(signal.SIGINT)
    seen["interrupted"] = sweep.communicate()[1], sweep.returncode
    seen["statuses"] = [trial.status for trial in Sweep.read(out).trials]
    sweep = start(*arguments)
    wait_for_runs(sweep, out, 9)
    sweep.kill()
    sweep.wait()
    seen |= finish(start("CartPole-v1", "--out=out", "--resume"))
    # The kernel counts every packet for which it had no route, as any to another host would be.
    names, counts = Path("/proc/net/snmp").read_text().splitlines()[:2]
    return seen | {
        "unroutable": dict(zip(names.split(), counts.split(), strict=True))["OutNoRoutes"]
    }


def cluster():
    """Once the sweep has begun, its own files vanish; later, so does one of two nodes."""
    with loopback.cluster(psutil.Process().cpu_affinity()[:1] * 2) as (nodes, workers):
        out = Path("out").absolute()
        sweep = start(
            *("tasks/own.py:make", "--space=../space.toml", f"--out={out}", "--send=prize.txt"),
            f"--address={nodes.address}",
            cwd="project",
        )
        while not (out / "sweep.json").exists():
            assert sweep.poll() is None, sweep.communicate()
            time.sleep(0.02)
        shutil.rmtree("project/tasks")
        Path("project/prize.txt").unlink()
        wait_for_runs(sweep, out, 4)
        nodes.remove_node(workers[0], allow_graceful=False)
        return finish(sweep)


if __name__ == "__main__":
    loopback.check_isolated()
    json.dump(globals()[sys.argv[1]](), sys.stdout)
