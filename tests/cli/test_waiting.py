"""What a command says on a pipe while it waits, and what it prints at the end."""

import json
import os
import subprocess
import sys
import threading

import numpy as np

from upslope.cli import waiting
from upslope.cli.common import Output
from upslope.core.result import Result


def finish_timers():
    for thread in threading.enumerate():
        if isinstance(thread, threading.Timer):
            thread.join()


def test_a_long_compile_gets_one_line(monkeypatch, capsys):
    monkeypatch.setattr(waiting, "NOTICE_AFTER", 0)
    with waiting.show_progress() as progress:
        for _ in range(2):
            progress(0, None, "compiling")
            finish_timers()
            progress(1, None, "steps")
    assert capsys.readouterr() == ("", waiting.NOTICE + "\n")


def test_a_short_one_gets_none(monkeypatch, capsys):
    monkeypatch.setattr(waiting, "NOTICE_AFTER", 60)
    with waiting.show_progress() as progress:
        progress(0, None, "compiling")
    finish_timers()
    assert capsys.readouterr() == ("", "")


def test_json_is_strict(capsys):
    class Odd(Result):
        def summary(self):
            return ""

        def to_dict(self):
            return {"a": {"b": 1.0, "c": np.inf}, "d": [1.0, np.nan], "e": {np.int64(1): 2}}

    Output(json=True).run(lambda _: Odd())
    expected = {"a": {"b": 1, "c": None}, "d": [1, None], "e": {"1": 2}}
    assert json.loads(capsys.readouterr().out) == expected


def test_a_reader_that_leaves_early_is_no_error():
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "upslope", "solve", "star-grid"]
    done = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE, text=True)
    os.close(writer)
    assert (done.returncode, done.stderr.replace(waiting.NOTICE, "").strip()) == (0, "")
