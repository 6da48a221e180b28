"""A bandit's file, across restarts, processes and kills."""

import os
import random
import shutil
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from upslope import Bandit, InputError, UpslopeError
from upslope.bandits import estimate, snapshots
from upslope.bandits.learner import Learner

WORKER = """
import os, sys, upslope
bandit = upslope.Bandit(["a", "b", "c"], path=sys.argv[1], seed=0)
while True:
    decision = bandit.choose()
    os.write(1, f"chose {decision.id} {decision.arm}\\n".encode())
    bandit.reward(decision.id, decision.id % 7)
    os.write(1, f"paid {decision.id} -\\n".encode())
"""


def sql(path, statement):
    with closing(sqlite3.connect(path)) as connection, connection:
        return connection.execute(statement).fetchall()


def visits(bandits, steps, with_context):
    """Decisions made by the bandits in turn; every reward comes one decision late."""
    rows, made = np.random.default_rng(0).normal(size=(steps, 2)).tolist(), []
    for step, (x, y) in enumerate(rows):
        bandit = bandits(step)
        context = {"x": x, "side": "left" if y < 0 else "right", "gap": None}
        offer = ["a", "c"] if step > 30 and step % 3 == 0 else None
        made.append(bandit.choose(context if with_context else None, arms=offer))
        if step:
            bandit.reward(made[-2].id, rows[step - 1][0] * (made[-2].arm == "a"))
        if step == 30:
            bandit.add_arm("c")
        if step == 50:
            bandit.retire_arm("b")
    return made


@pytest.mark.parametrize(
    ("rule", "with_context"),
    [("auto", False), ("exp3", None), ("auto", True), ("squarecb", True), ("thompson", True)],
)
def test_restarts_and_other_processes_change_no_decision(tmp_path, monkeypatch, rule, with_context):
    monkeypatch.setattr(snapshots, "FEWEST_EVENTS", 25)
    options = {"rule": rule, "seed": 3, "reward_range": (-9, 9)}
    alone = Bandit(["a", "b"], **options)
    pair = [Bandit(["a", "b"], path=tmp_path / "pair.db", **options) for _ in range(2)]
    Bandit(["a", "b"], path=tmp_path / "restarted.db", **options)
    expected = visits(lambda _: alone, 80, with_context)
    for bandits in (lambda step: pair[step % 2], lambda _: Bandit.open(tmp_path / "restarted.db")):
        made = visits(bandits, 80, with_context)
        assert [decision[:2] for decision in made] == [decision[:2] for decision in expected]
        assert [d.probability for d in made] == pytest.approx([d.probability for d in expected])


def test_opening_replays_only_what_follows_the_snapshot(tmp_path, monkeypatch):
    monkeypatch.setattr(snapshots, "FEWEST_EVENTS", 50)
    bandit = Bandit(["a", "b"], path=tmp_path / "b.db")
    for step in range(310):
        bandit.reward(bandit.choose().id, step % 2)
    learn, calls = Learner.learn, []
    monkeypatch.setattr(Learner, "learn", lambda *arguments: calls.append(learn(*arguments)))
    assert Bandit.open(tmp_path / "b.db").status() == bandit.status()
    assert len(calls) == 10


@pytest.mark.skipif(not hasattr(signal, "SIGKILL"), reason="needs SIGKILL")
def test_four_processes_killed_at_random_lose_nothing_acknowledged(tmp_path):
    warm = Bandit(["a"])  # so that the workers find compiled code
    warm.reward(warm.choose().id, 1)
    path, delays, acknowledged = tmp_path / "b.db", random.Random(0), []
    for _ in range(2):
        command = [sys.executable, "-c", WORKER, path]
        workers = [subprocess.Popen(command, stdout=subprocess.PIPE, text=True) for _ in range(4)]
        try:
            acknowledged += [worker.stdout.readline() for worker in workers]
        finally:
            for worker in workers:
                time.sleep(delays.random() / 10)
                worker.kill()
        for worker in workers:
            with worker.stdout:
                acknowledged += worker.stdout.readlines()
            assert worker.wait() == -signal.SIGKILL
    stored = {id: rest for id, *rest in sql(path, "SELECT id, arm, reward FROM decisions")}
    chosen = [int(line.split()[1]) for line in acknowledged if line.startswith("chose")]
    assert len(chosen) == len(set(chosen)) > 50
    for kind, id, arm in map(str.split, acknowledged):
        position, reward = stored[int(id)]
        assert "abc"[position] == arm if kind == "chose" else reward == int(id) % 7
    assert sql(path, "PRAGMA integrity_check") == [("ok",)]
    status = Bandit.open(path).status()
    assert status.decisions == len(stored)
    assert status.pending == sum(reward is None for _, reward in stored.values())


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_bandit_opened_before_a_fork_works_on_both_sides(tmp_path):
    script = """
import os, sys, upslope
bandit = upslope.Bandit(["a", "b"], path=sys.argv[1])
bandit.choose()
child = os.fork()
for _ in range(100):
    bandit.reward(bandit.choose().id, 1)
os._exit(child and os.waitpid(child, 0)[1])
"""
    subprocess.run([sys.executable, "-c", script, tmp_path / "b.db"], check=True, timeout=100)
    status = Bandit.open(tmp_path / "b.db").status()
    assert (status.decisions, status.pending) == (201, 1)


def test_a_failed_write_leaves_memory_and_file_in_step(tmp_path):
    bandit = Bandit(["a"], path=tmp_path / "b.db")
    bandit.choose()
    failing = "CREATE TRIGGER full BEFORE INSERT ON events BEGIN SELECT RAISE(FAIL, 'full'); END"
    sql(bandit.path, failing)
    for call in (bandit.choose, lambda: bandit.reward(1, 5), lambda: bandit.add_arm("b")):
        with pytest.raises(UpslopeError, match="nothing was changed"):
            call()
    sql(bandit.path, "DROP TRIGGER full")
    bandit.reward(1, 3)
    assert (bandit.choose().id, bandit.arms, bandit.status().arms["a"].estimate) == (2, ["a"], 3)


def test_an_existing_file_is_never_overwritten(tmp_path):
    with Bandit(["a", "b"], path=tmp_path / "b.db") as bandit:
        bandit.choose()
    assert Bandit(["a", "b"], path=tmp_path / "b.db").choose().id == 2
    (tmp_path / "notes.txt").write_text("Some notes that matter. " * 20)
    sql(tmp_path / "other.db", "CREATE TABLE orders (id)")
    others = {name: (tmp_path / name).read_bytes() for name in ("notes.txt", "other.db")}
    for name, options in [("b.db", {"rule": "ucb"}), ("notes.txt", {}), ("other.db", {})]:
        with pytest.raises(InputError, match=r"made with rule='auto'|not an Upslope bandit"):
            Bandit(["a", "b"], path=tmp_path / name, **options)
    assert others == {name: (tmp_path / name).read_bytes() for name in others}


def test_missing_and_newer_files_are_refused(tmp_path):
    with pytest.raises(InputError, match="no bandit at"):
        Bandit.open(tmp_path / "b.db")
    assert not list(tmp_path.iterdir())
    Bandit(["a"], path=tmp_path / "b.db").close()
    sql(tmp_path / "b.db", "PRAGMA user_version = 99")
    with pytest.raises(InputError, match="upgrade Upslope"):
        Bandit.open(tmp_path / "b.db")


@pytest.mark.parametrize("snapshot", ["version", "version + 1000"])
def test_a_file_of_version_1_opens(tmp_path, snapshot):
    """Never make the sample again: it stands for the files that users have."""
    path = shutil.copy(Path(__file__).with_name("bandit-v1.db"), tmp_path)
    sql(path, f"UPDATE snapshot SET version = {snapshot}")
    bandit = Bandit.open(path)
    assert bandit.arms == ["tea", "cocoa"]
    by_arm = sql(path, "SELECT count(*), count(reward), avg(reward) FROM decisions GROUP BY arm")
    assert [arm[:3] for arm in bandit.status().arms.values()] == list(map(pytest.approx, by_arm))
    bandit.reward(25, 1)
    assert bandit.choose({"hour": 8, "sky": "grey"})[:2] == (26, "tea")
    assert estimate(path, policy="tea").rows == 25
