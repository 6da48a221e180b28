import subprocess
import sys

import pytest

import upslope
from upslope.cli.main import COMMANDS

HEAVY = {"jax", "numba", "scipy", "gymnasium", "polars", "matplotlib"}


def test_help_loads_no_heavy_library():
    program = f"""
import sys
from upslope.cli.main import COMMANDS, main
assert not any(main([*command, "--help"]) for command in [[], *zip(COMMANDS)])
sys.exit(str({HEAVY} & set(sys.modules)))
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.stderr.strip() == "set()"
    assert all(summary in done.stdout for summary in COMMANDS.values())


@pytest.mark.parametrize("name", upslope.__all__)
def test_every_public_name_loads_and_is_documented(name):
    assert getattr(upslope, name).__doc__
