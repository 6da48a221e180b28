"""A run survives being killed at any moment, and a disk that fills."""

import errno
import os
import random
import resource
import signal
import subprocess
import sys
import time

import pytest
from tiny_envs import QUICK, same_weights

import upslope

FLAGS = ["--envs=4", "--rollout=32", "--minibatch=64", "--epochs=4", "--hidden=16", "--episodes=0"]
EAGER_SAVER = "import upslope.deep.loop as l; l.SECONDS_BETWEEN_SAVES = 0; import upslope.__main__"


def logged_updates(folder):
    lines = (folder / "metrics.csv").read_text().splitlines()[1:]
    return [int(line.partition(",")[0]) for line in lines]


def test_seeds_that_are_killed_at_random_moments_end_as_if_they_had_not_been(tmp_path):
    chance, steps = random.Random(0), 600_000
    command = [sys.executable, "-c", EAGER_SAVER, "train", "CartPole-v1", "--seeds=2", "--resume"]
    command += [f"--steps={steps}", f"--out={tmp_path}", *FLAGS]
    described = tmp_path / "seed-0/settings.json"
    for longest_wait in (0.005, 0.05, 1.5):
        described.unlink(missing_ok=True)
        with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
            while not described.exists():
                assert process.poll() is None
                time.sleep(0.001)
            time.sleep(chance.uniform(0, longest_wait))
            process.kill()
    resumed = upslope.train("CartPole-v1", seeds=2, out=tmp_path, resume=True)
    whole = upslope.train("CartPole-v1", seeds=2, steps=steps, **QUICK)
    for run, expected in zip(resumed.runs, whole.runs, strict=True):
        assert same_weights(run.policy, expected.policy)
        assert logged_updates(run.out) == list(range(1, -(-steps // 128) + 1))
    assert not list(tmp_path.rglob("*partial*"))


@pytest.fixture
def largest_file():
    before, handler = (
        resource.getrlimit(resource.RLIMIT_FSIZE),
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN),
    )
    yield lambda size: resource.setrlimit(resource.RLIMIT_FSIZE, (size or before[0], before[1]))
    resource.setrlimit(resource.RLIMIT_FSIZE, before)
    signal.signal(signal.SIGXFSZ, handler)


@pytest.mark.parametrize(
    ("room", "file"), [(1000, "checkpoint.safetensors"), (9000, "metrics.csv")]
)
def test_a_full_disk_is_named_and_the_run_resumes(tmp_path, largest_file, room, file):
    settings = QUICK | {"steps": 30_000}
    whole = upslope.train("CartPole-v1", **settings)
    upslope.train("CartPole-v1", out=tmp_path, pause_at=256, **settings)
    with pytest.raises(OSError, match=f"(?s)Cannot write .*{file}.*Step 256 is saved") as caught:
        largest_file(room)
        try:
            upslope.train("CartPole-v1", out=tmp_path, resume=True)
        finally:
            largest_file(None)
    assert os.strerror(errno.EFBIG) in str(caught.value)
    assert same_weights(
        upslope.train("CartPole-v1", out=tmp_path, resume=True).policy, whole.policy
    )
    assert logged_updates(tmp_path) == list(range(1, 236))
