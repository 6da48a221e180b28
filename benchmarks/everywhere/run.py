"""Time every command and public call: first run and warm, at three sizes, with peak memory.

    python benchmarks/everywhere/run.py               # every case
    python benchmarks/everywhere/run.py solve grid    # those whose name holds one of these words
    python benchmarks/everywhere/run.py cases_solving # those of one file
    python benchmarks/everywhere/run.py --warm solve  # no first run: use the caches that are there

Each `cases_*.py` in this folder lists its cases as `name: (prepare, unit, small, usual)`:

    def solve_grid(cells: int, folder: Path):
        mdp = make_grid(cells)  # not timed
        return lambda: upslope.solve(mdp)

    def solve_table(rows: int, folder: Path):
        write_rows(folder / "model.csv", rows)
        return ["solve", "model.csv", "--gamma", "0.9"]

    CASES = {
        "solve(grid)": (solve_grid, "cells", 100, 10_000),
        "upslope solve TABLE": (solve_table, "rows", 100, 100_000),
    }

`prepare(size, folder)` makes the inputs, in a new folder that is also the working directory. It
returns a call to time, or the arguments of a command, whose case's name then begins with
"upslope ". A case's work should be proportional to its size. Import heavy libraries inside
`prepare`, since a child's peak memory starts from this process's.

Every figure comes from a new process. "First" is the small size with empty Numba and JAX caches.
A command's time is that of its whole process. A call's time includes its imports and loading its
compiled code at the small size; at the larger two, a small call has been made before it. A call's
memory includes its inputs. Growth is the time at ten times the usual size over the time at the
usual size, without a command's start-up.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import threading
import time
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from platformdirs import user_cache_path

HERE = Path(__file__).resolve().parent
STEEP = 15.0  # linear growth is 10; sorting and cache misses add a little
NOISE = 0.1  # of a command's start-up time
COMPILED = (".nbc", "-cache")  # how the names of Numba's and JAX's files end


class Measurement(NamedTuple):
    seconds: float
    megabytes: float
    is_command: bool


class CaseError(Exception):
    """A case's process failed, or ran out of time."""


def cases_in(module: str) -> dict[str, tuple]:
    return import_module(module).CASES


def run_child(module: str, name: str, size: int, folder: Path) -> None:
    """Prepare a case, and leave in `folder` its command or the time of its call."""
    prepare, _, small, _ = cases_in(module)[name]

    def prepared(size: int, subfolder: str):
        (folder / subfolder).mkdir()
        os.chdir(folder / subfolder)
        return prepare(size, folder / subfolder)

    if size != small and callable(warm_up := prepared(small, "warm-up")):
        warm_up()
    job = prepared(size, "work")
    if callable(job):
        start = time.perf_counter()
        job()
        report = {"seconds": time.perf_counter() - start}
    else:
        report = {"command": [str(argument) for argument in job]}
    (folder / "report.json").write_text(json.dumps(report))


def run_process(arguments: list, folder: Path, env: dict, limit: float) -> tuple[float, float]:
    """Run Python to its end, and return the seconds and the peak megabytes."""
    with tempfile.TemporaryFile("w+") as errors:
        start = time.perf_counter()
        process = subprocess.Popen(
            [sys.executable, *map(str, arguments)],
            cwd=folder,
            env=env,
            stdout=subprocess.DEVNULL,
            stderr=errors,
        )
        timer = threading.Timer(limit, process.kill)
        timer.start()
        _, status, usage = os.wait4(process.pid, 0)
        timer.cancel()
        seconds = time.perf_counter() - start
        if status:
            errors.seek(0)
            raise CaseError(f"over {limit:g} s" if seconds >= limit else errors.read()[-2000:])
    return seconds, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)


def measure(module: str, name: str, size: int, caches: dict, limit: float) -> Measurement:
    env = os.environ | caches
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        child = [HERE / "run.py", "--child", module, name, size, folder]
        # Preparing a command must not compile what the command is about to need.
        is_command = name.startswith("upslope ")
        _, megabytes = run_process(child, folder, dict(os.environ) if is_command else env, limit)
        report = json.loads((folder / "report.json").read_text())
        if "seconds" in report:
            return Measurement(report["seconds"], megabytes, is_command=False)
        command = ["-m", "upslope", *report["command"]]
        return Measurement(*run_process(command, folder / "work", env, limit), is_command=True)


def measure_warm(module: str, name: str, size: int, caches: dict, limit: float) -> Measurement:
    """A larger input may need code that the small one did not; then it is measured again."""
    package = Path(find_spec("upslope").origin).parent
    folders = [*map(Path, caches.values())] or [package, user_cache_path("upslope")]

    def compiled() -> set:
        files = (file for folder in folders for file in folder.rglob("*"))
        return {(file, file.stat().st_mtime) for file in files if file.name.endswith(COMPILED)}

    before, found = compiled(), measure(module, name, size, caches, limit)
    return found if compiled() == before else measure(module, name, size, caches, limit)


def growth(small: Measurement, usual: Measurement, large: Measurement) -> str:
    start_up = small.seconds if small.is_command else 0.0
    if usual.seconds - start_up < NOISE * start_up:
        bound = max(large.seconds - start_up, 0) / (NOISE * start_up)
        return f"**over {bound:.0f}x**" if bound > STEEP else "start-up"
    ratio = (large.seconds - start_up) / (usual.seconds - start_up)
    return f"**{ratio:.0f}x**" if ratio > STEEP else f"{ratio:.1f}x"


def row(module: str, name: str, warm: bool, limit: float) -> list[str]:
    _, unit, small, usual = cases_in(module)[name]
    with tempfile.TemporaryDirectory() as folder:
        caches = {} if warm else {"NUMBA_CACHE_DIR": f"{folder}/numba", "XDG_CACHE_HOME": folder}
        first = "" if warm else f"{measure(module, name, small, caches, limit).seconds:.3g}"
        sizes = small, usual, 10 * usual
        later = [measure_warm(module, name, size, caches, limit) for size in sizes]
    return [
        f"{small:,} / {usual:,} {unit}",
        first,
        *(f"{found.seconds:.3g}" for found in later),
        " / ".join(f"{found.megabytes:.0f}" for found in later),
        growth(*later),
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("words", nargs="*", help="run cases whose name or file holds one of these")
    parser.add_argument("--warm", action="store_true", help="leave out the first run")
    parser.add_argument("--limit", type=float, default=300, help="seconds for one process")
    options = parser.parse_args()
    print("| Case | Small / usual size | First, s | Small, s | Usual, s | 10x, s | MB | Growth |")
    print("|---|---|--:|--:|--:|--:|--:|--:|")
    failed = False
    for module in sorted(path.stem for path in HERE.glob("cases_*.py")):
        for name in cases_in(module):
            if options.words and not any(word in name or word == module for word in options.words):
                continue
            try:
                cells = row(module, name, options.warm, options.limit)
            except CaseError as error:
                print(f"{name}: {error}", file=sys.stderr)
                cells, failed = ["**failed**", *[""] * 6], True
            print(f"| `{name}` | {' | '.join(cells)} |", flush=True)
    return int(failed)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--child"]:
        run_child(sys.argv[2], sys.argv[3], int(sys.argv[4]), Path(sys.argv[5]))
    else:
        sys.exit(main())
