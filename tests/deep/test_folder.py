"""Saving, loading and resuming."""

import csv
import json
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from tiny_envs import QUICK, Match, Spot, same_weights

import upslope
from upslope.core.archive import write_archive
from upslope.deep.folder import RunFolder

SAMPLES = Path(__file__).parent / "samples"


def logged(folder, column):
    with (folder / "metrics.csv").open() as file:
        return [row[column] for row in csv.DictReader(file)]


@pytest.mark.parametrize(
    "settings", [QUICK, QUICK | {"curious": True}, {"algo": "reinforce", "episodes": 0}]
)
def test_a_compiled_run_resumes_to_the_same_weights_and_metrics(tmp_path, settings):
    settings = settings | {"steps": 2560}
    whole = upslope.train("CartPole-v1", out=tmp_path / "whole", **settings)
    half = upslope.train(
        "CartPole-v1", out=tmp_path / "halves", callback=lambda m: m.update == 5, **settings
    )
    resumed = upslope.train("CartPole-v1", out=tmp_path / "halves", resume=True)
    assert half.steps < resumed.steps == whole.steps
    assert same_weights(resumed.policy, whole.policy)
    for column in ("steps", "mean_return", "kl"):
        assert logged(tmp_path / "halves", column) == logged(tmp_path / "whole", column)
    assert len(resumed.history) == len(whole.history)


def test_a_python_run_resumes_with_all_but_the_environments_restored(tmp_path):
    # Every episode of this task is the same, so new ones change nothing.
    def make():
        env = Match()
        env.reset = lambda seed=None: (setattr(env, "side", 1) or env.observe(1), {})
        return env

    whole = upslope.train(make, steps=1280, **QUICK)
    upslope.train(make, steps=1280, out=tmp_path, callback=lambda m: m.update == 5, **QUICK)
    assert same_weights(upslope.train(make, out=tmp_path, resume=True).policy, whole.policy)


def test_a_finished_run_can_be_given_more_steps(tmp_path):
    upslope.train("CartPole-v1", steps=301, out=tmp_path, **QUICK)
    run = upslope.train("CartPole-v1", steps=1000, out=tmp_path, resume=True)
    assert [row.steps for row in run.history][:4] == [128, 256, 301, 429]
    assert run.steps == 1000
    assert run.history[-1].mean_return == run.history[-1].mean_length


def test_signals_save_and_a_killed_run_resumes_to_the_same_weights(tmp_path):
    flags = [
        "--steps=1500000",
        "--envs=4",
        "--rollout=32",
        "--minibatch=64",
        "--epochs=4",
        "--hidden=16",
    ]
    # A background job inherits an ignored SIGINT, which Python would respect.
    starter = (
        "import signal as s; s.signal(s.SIGINT, s.default_int_handler); import upslope.__main__"
    )
    command = [
        sys.executable,
        "-c",
        starter,
        "train",
        "CartPole-v1",
        f"--out={tmp_path}",
        "--resume",
        *flags,
    ]
    metrics, saved = tmp_path / "metrics.csv", 0
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGKILL):
        size = metrics.stat().st_size if metrics.exists() else 1000
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
            while not metrics.exists() or metrics.stat().st_size <= size + 50_000:
                assert process.poll() is None, process.stderr.read()
                time.sleep(0.01)
            process.send_signal(number)
            message = process.stderr.read()
        steps = int(RunFolder(tmp_path).read().arrays["tally.steps"])
        if number != signal.SIGKILL:
            assert (process.returncode, steps > saved) == (130, True)
            assert f"Step {steps:,} is saved" in message
        saved = steps
    resumed = upslope.train("CartPole-v1", out=tmp_path, resume=True, episodes=0)
    assert same_weights(
        resumed.policy, upslope.train("CartPole-v1", steps=1_500_000, **QUICK).policy
    )
    assert logged(tmp_path, "update") == [str(n + 1) for n in range(-(-1_500_000 // 128))]


def test_a_policy_acts_the_same_in_a_new_process_without_jax(tmp_path):
    policy = upslope.train(Match(1000, 1, 3e4), steps=2000, out=tmp_path, **QUICK).policy
    program = (
        "import sys, upslope; policy = upslope.load(sys.argv[1]);"
        "print([(policy.act([x]), policy.value([x])) for x in (999, 1001)], 'jax' in sys.modules)"
    )
    printed = subprocess.check_output([sys.executable, "-c", program, tmp_path], text=True)
    assert printed.strip() == f"{[(policy.act([x]), policy.value([x])) for x in (999, 1001)]} False"


def test_nothing_is_overwritten_unasked(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    for resume in (False, True):
        with pytest.raises(upslope.InputError, match="not an empty folder"):
            upslope.train(Match, out=tmp_path, resume=resume)
    upslope.train(Match, steps=128, out=tmp_path / "run", **QUICK)
    with pytest.raises(upslope.InputError, match="--resume"):
        upslope.train(Match, out=tmp_path / "run")


def test_two_runs_cannot_share_a_folder(tmp_path):
    def second_run(_):
        upslope.train(Match, out=tmp_path, resume=True)

    with pytest.raises(upslope.InputError, match="Another run is writing"):
        upslope.train(Match, steps=128, out=tmp_path, callback=second_run, **QUICK)


@pytest.mark.parametrize(
    ("env", "settings", "message"),
    [
        ("CartPole-v1", {"gamma": 0.5}, "gamma=0.99, not 0.5"),
        ("Acrobot-v1", {}, "trained on CartPole-v1"),
    ],
)
def test_resuming_as_another_run_is_refused_and_changes_nothing(tmp_path, env, settings, message):
    upslope.train("CartPole-v1", steps=128, out=tmp_path, **QUICK)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(upslope.InputError, match=message):
        upslope.train(env, out=tmp_path, resume=True, **settings)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_env_args_that_json_cannot_hold_must_be_given_again(tmp_path):
    env_args = {"prize": np.float64(2), "centre": np.zeros(1)}

    def make(prize, centre):
        return Match(centre[0], prize=prize)

    upslope.train(make, env_args=env_args, steps=4000, out=tmp_path, **QUICK)
    with pytest.raises(upslope.InputError, match="give them again"):
        upslope.evaluate(tmp_path, env=make)
    assert upslope.evaluate(tmp_path, env=make, env_args=env_args).mean_return == 2


@pytest.mark.parametrize("name", ["planted.py:make", "planted:Env-v0"])
def test_opening_a_run_never_runs_code_that_it_names(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    Path("planted.py").write_text("open('ran', 'w')")
    folder = RunFolder(shutil.copytree(SAMPLES / "version-1", "run"))
    arrays, header, _ = folder.read()
    folder.save(arrays, header | {"env": header["env"] | {"name": name}})
    with pytest.raises(upslope.InputError, match="name it again"):
        upslope.evaluate("run")
    assert not Path("ran").exists()


def test_damaged_missing_and_newer_checkpoints_are_named(tmp_path):
    with pytest.raises(upslope.InputError, match="no saved run"):
        upslope.load(tmp_path)
    checkpoint = tmp_path / "checkpoint.safetensors"
    checkpoint.write_bytes((SAMPLES / "version-1" / checkpoint.name).read_bytes()[:-10])
    with pytest.raises(upslope.InputError, match="damaged"):
        upslope.load(tmp_path)
    write_archive(checkpoint, "run", 99, {}, {})
    with pytest.raises(upslope.InputError, match=r"version 99.*upgrade"):
        upslope.load(tmp_path)


def test_a_run_saved_in_format_1_opens_and_resumes(tmp_path):
    folder = shutil.copytree(SAMPLES / "version-1", tmp_path / "run")
    assert json.loads((folder / "settings.json").read_text())["version"] == 1
    assert upslope.evaluate(folder, episodes=5).mean_return == 500
    run = upslope.train("CartPole-v1", out=folder, resume=True, steps=41_000, episodes=5)
    assert (run.history[0].update, run.steps, run.mean_return) == (1, 41_000, 500)


def test_an_image_run_saved_in_format_1_acts_and_resumes_as_its_release_did(tmp_path):
    folder, env = shutil.copytree(SAMPLES / "version-1-images", tmp_path / "run"), Spot((8, 8, 1))

    def opinions():
        policy, seen = upslope.load(folder), env.observe(1)
        return policy.value(seen), policy.probabilities(seen)[1]

    assert opinions() == pytest.approx((0.4478055, 0.5079515), abs=1e-5)
    upslope.train(env, steps=640, out=folder, resume=True)
    assert opinions() == pytest.approx((0.5109600, 0.5197756), abs=1e-3)


def test_an_image_run_saved_in_format_2_opens_and_resumes(tmp_path):
    folder, env = shutil.copytree(SAMPLES / "version-2", tmp_path / "run"), Spot((8, 8, 1))
    assert upslope.load(folder).value(env.observe(1)) == pytest.approx(0.4727447, abs=1e-5)
    assert upslope.train(env, steps=1280, out=folder, resume=True, episodes=20).mean_return == 1


def test_tensorboard_events_hold_the_metrics(tmp_path):
    events = pytest.importorskip("tensorboardX.proto.event_pb2")
    run = upslope.train(Match, steps=512, out=tmp_path, tensorboard=True, **QUICK)
    (file,) = tmp_path.glob("events.*")
    records, found = file.read_bytes(), []
    while records:  # each is a length, a checksum, an event and a checksum
        length = int.from_bytes(records[:8], "little")
        event, records = events.Event.FromString(records[12 : 12 + length]), records[16 + length :]
        found += [
            (event.step, v.simple_value) for v in event.summary.value if v.tag == "mean_return"
        ]
    np.testing.assert_allclose(found, [(row.steps, row.mean_return) for row in run.history], 1e-6)
