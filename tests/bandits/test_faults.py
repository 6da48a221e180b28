"""A bandit's file when the disk is full, or when someone moves, restores or damages it."""

import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from upslope import Bandit, InputError, UpslopeError
from upslope.bandits import estimate, snapshots

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX files and limits")


def play(bandit, steps):
    for step in range(steps):
        bandit.reward(bandit.choose().id, step % 2)


def sql(path, statement):
    with closing(sqlite3.connect(path)) as connection, connection:
        return connection.execute(statement).fetchall()


@pytest.fixture
def path(tmp_path, monkeypatch):
    """A closed file of 30 settled decisions, with a snapshot of the first 25."""
    monkeypatch.setattr(snapshots, "FEWEST_EVENTS", 50)
    with Bandit(["a", "b"], seed=0, path=tmp_path / "bandit") as bandit:
        play(bandit, 30)
    return bandit.path


@posix_only
def test_a_full_disk_loses_nothing_and_work_resumes_when_there_is_room(path):
    import resource

    bandit, limits = Bandit.open(path), resource.getrlimit(resource.RLIMIT_FSIZE)
    waiting, made = bandit.choose(), []
    resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, limits[1]))
    try:
        with pytest.raises(UpslopeError, match=r"nothing was changed: .*disk"):
            for _ in range(100):
                made.append(bandit.choose())
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    bandit.reward(waiting.id, 1)
    assert bandit.choose().id == made[-1].id + 1
    assert bandit.status() == Bandit.open(path).status()


@pytest.mark.parametrize("kept", [0, 50, 4096, 10_000, -4096, -1])
def test_a_file_that_is_cut_short_is_refused_and_left_alone(path, kept):
    path.write_bytes(rest := path.read_bytes()[:kept])
    with pytest.raises(InputError, match="not an Upslope bandit"):
        Bandit.open(path).choose()
    assert path.read_bytes() == rest


@pytest.mark.parametrize("damage", ["arrays = substr(arrays, 1, 99)", "header = '{}'"])
def test_a_damaged_snapshot_is_rebuilt(path, damage):
    before = Bandit.open(path).status()
    sql(path, f"UPDATE snapshot SET {damage}")
    assert Bandit.open(path).status() == before
    assert sql(path, "SELECT event FROM snapshot") == [(60,)]


@pytest.mark.parametrize(
    "damage",
    [
        "DELETE FROM events WHERE number = 55",
        "DELETE FROM decisions WHERE id = 29",
        "UPDATE decisions SET arm = 1000000 WHERE id = 29",
        'UPDATE bandit SET settings = \'{"rule": "newer", "seed": 0}\'',
    ],
)
def test_a_damaged_record_is_refused(path, damage):
    sql(path, damage)
    with pytest.raises(InputError, match="is damaged"):
        Bandit.open(path).choose()


def test_a_read_only_file_can_be_looked_at(path, monkeypatch):
    before = Bandit.open(path).status()
    monkeypatch.setattr(os, "access", lambda *_: False)  # permissions do not bind root
    bandit = Bandit(["a", "b"], path=path)
    with pytest.raises(UpslopeError, match="read-only"):
        bandit.choose()
    assert (bandit.status(), estimate(path).rows) == (before, 30)
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize("overtaken", [0, 20])
def test_a_running_bandit_follows_a_restored_backup(path, overtaken):
    backup, bandit = shutil.copy(path, path.with_name("backup")), Bandit.open(path)
    play(bandit, 5)
    with closing(sqlite3.connect(backup)) as source, closing(sqlite3.connect(path)) as target:
        source.backup(target)
    for _ in range(overtaken):
        Bandit.open(path).choose()
    assert bandit.choose().id == 31 + overtaken
    assert bandit.status() == Bandit.open(path).status()


@posix_only
def test_a_file_that_is_moved_away_takes_all_its_decisions_and_gets_no_more(path):
    bandit = Bandit.open(path)
    play(bandit, 5)
    moved = path.rename(path.with_name("moved"))
    with pytest.raises(InputError, match="no bandit at"):
        bandit.choose()
    assert Bandit.open(moved).status().decisions == 35
    Bandit(["x"], path=path).close()
    with pytest.raises(InputError, match="another bandit"):
        bandit.choose()


def test_an_estimate_does_not_cost_a_live_bandit_its_locks(path):
    """A process that closes what it takes to be the last connection removes the log."""

    def decisions_seen_elsewhere():
        script = "import sys, upslope; print(upslope.Bandit.open(sys.argv[1]).status().decisions)"
        return int(subprocess.check_output([sys.executable, "-c", script, path]))

    bandit = Bandit.open(path)
    play(bandit, 1)
    estimate(bandit)
    decisions_seen_elsewhere()
    play(bandit, 5)
    assert decisions_seen_elsewhere() == 36
