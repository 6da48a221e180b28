"""The manual's command lines. As a script, it runs the README's with the installed `upslope`.

python tests/examples_in_docs.py plain|extras    # those that need no extra, or the others
"""

import re
import shlex
import shutil
import subprocess
import sys
import time
from pathlib import Path

import loopback

ROOT = Path(__file__).parents[1]
NEED_EXTRAS = ("export", "sweep")


def commands_in(page):
    """The arguments of each `$ upslope` line."""
    lines = re.findall(r"^\$ upslope (.*)", page.read_text("utf-8"), re.M)
    return [shlex.split(line, comments=True) for line in lines]


def run_installed(arguments):
    command = [shutil.which("upslope", path=Path(sys.executable).parent), *arguments]
    if arguments[0] == "sweep":
        if reason := loopback.why_not_isolated():
            return f"skipped, since {reason}"
        command = loopback.isolated(*command)
    started = time.perf_counter()
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0 and done.stdout and "Traceback" not in done.stderr, done
    return f"{time.perf_counter() - started:.1f} s {done.stderr.strip()}"


if __name__ == "__main__":
    for arguments in commands_in(ROOT / "README.md"):
        if (arguments[0] in NEED_EXTRAS) == (sys.argv[1] == "extras"):
            sys.stdout.write(f"upslope {shlex.join(arguments)}: {run_installed(arguments)}\n")
