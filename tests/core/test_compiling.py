"""Kernels of a small package of their own, each run in a new process."""

import os
import subprocess
import sys

import pytest

from upslope.cli.waiting import NOTICE

KERNEL = "from upslope.core.compiling import kernel\n{}\n@kernel\ndef {}():\n    return {}\n"
PROGRAM = """
from upslope.cli.waiting import show_progress
with show_progress():
    from loops.outer import outer
    print(outer())
"""


@pytest.fixture
def package(tmp_path):
    (tmp_path / "loops").mkdir()
    (tmp_path / "loops/inner.py").write_text(KERNEL.format("", "inner", 1))
    outer = KERNEL.format("from loops.inner import inner", "outer", "inner()")
    (tmp_path / "loops/outer.py").write_text(outer)
    return tmp_path


def run(folder, before=""):
    """What the kernel returns, and the lines on standard error. The home is not writable."""
    home = dict.fromkeys(["HOME", "XDG_CACHE_HOME"], str(folder / "loops/inner.py"))
    env = os.environ | home | {"NUMBA_CACHE_DIR": ""}
    command = [sys.executable, "-B", "-c", before + PROGRAM]
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
    return done.stdout.strip(), done.stderr.splitlines()


def test_code_is_kept_until_a_callee_changes_and_compiling_is_announced_once(package):
    assert run(package) == ("1", [NOTICE])
    assert run(package) == ("1", [])
    (package / "loops/inner.py").write_text(KERNEL.format("", "inner", 2))
    assert run(package) == ("2", [NOTICE])


def test_with_no_place_to_write(package):
    (package / "loops/__pycache__").touch()  # a file in its way stops even the superuser
    assert run(package) == ("1", [NOTICE])


def test_with_a_full_disk(package):
    pytest.importorskip("resource")
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))"
    assert run(package, limit) == ("1", [NOTICE])
