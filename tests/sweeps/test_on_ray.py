"""Sweeps on a real Ray. They skip where it cannot be kept off the network."""

import ipaddress
import json
import subprocess
import sys
from pathlib import Path

import pytest
from tiny_envs import QUICK

import upslope

pytest.importorskip("ray.tune")
if sys.platform != "linux":
    pytest.skip("network namespaces are Linux's", allow_module_level=True)

OWN_ENV = """
import os, pathlib, helper
def make():
    return helper.Lever(float(pathlib.Path("prize.txt").read_text()))
"""
HELPER = """
import gymnasium, numpy
class Lever(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(-1, 1, (1,))
    action_space = gymnasium.spaces.Discrete(2)
    def __init__(self, prize):
        self.prize = prize
    def reset(self, seed=None, options=None):
        return numpy.zeros(1, "float32"), {}
    def step(self, action):
        return numpy.zeros(1, "float32"), self.prize * action, True, False, {}
"""


def scenario(name, folder):
    import loopback

    if reason := loopback.why_not_isolated():
        pytest.skip(reason)
    command = loopback.isolated(Path(__file__).with_name("scenarios.py"), name)
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=400)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout.splitlines()[-1])


def test_a_local_sweep_is_private_and_ends_the_same_however_it_was_cut(tmp_path, without_ray):
    space = tmp_path / "space.toml"
    space.write_text("steps = 4000\nlr = [1e-6, 1e-5, 1e-3, 3e-3]")
    seen = scenario("local", tmp_path)

    addresses = map(ipaddress.ip_address, seen["listening"])
    assert {(getattr(one, "ipv4_mapped", None) or one).is_loopback for one in addresses} == {True}
    assert any("raylet" in program for program in seen["programs"])
    assert not any("dashboard.py" in program for program in seen["programs"])
    assert seen["unroutable"] == "0"

    assert seen["second"] == ["error: Another run is writing to out.\n", 2]
    message, status = seen["interrupted"]
    assert (status, message.splitlines()[-1].endswith("--resume continues it.")) == (130, True)
    assert "unfinished" in seen["statuses"]
    assert "Traceback" not in message + seen["errors"]

    whole = upslope.sweep(
        "CartPole-v1", space=space, out=tmp_path / "whole", **QUICK | {"episodes": 20}
    )
    assert [trial["returns"] for trial in seen["trials"]] == [t.returns for t in whole.trials]
    assert seen["fresh_returns"] == whole.fresh_returns


def test_a_cluster_gets_the_users_files_and_survives_the_loss_of_a_node(tmp_path):
    (tmp_path / "project/tasks").mkdir(parents=True)
    (tmp_path / "project/tasks/own.py").write_text(OWN_ENV)
    (tmp_path / "project/tasks/helper.py").write_text(HELPER)
    (tmp_path / "project/prize.txt").write_text("7")
    (tmp_path / "space.toml").write_text("steps = 2000\nlr = [1e-3, 2e-3, 3e-3]")
    seen = scenario("cluster", tmp_path)
    assert [(t["status"], t["returns"]) for t in seen["trials"]] == [("finished", [7, 7, 7])] * 3
    assert seen["fresh_returns"] == [7] * 5
    assert upslope.load(tmp_path / "out/winner/seed-3").act([0.0]) == 1
